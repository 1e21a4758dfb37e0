import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(*arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_chosen_cases_are_timed_in_one_table_for_each_size(tmp_path):
    chosen = "descent- and (numpy_matmul or cython_loops) and not hostile"
    saved = tmp_path / "saved.json"
    output = python("benchmarks/fair.py", "-k", chosen, "--seconds=0", f"--benchmark-json={saved}")
    benchmarks = json.loads(saved.read_text())["benchmarks"]
    assert (len(benchmarks), len({each["group"] for each in benchmarks})) == (4, 2)
    assert "BLAS kernels" in output
    assert "NARROWED" not in output


@pytest.mark.slow
def test_pytest_benchmarks_own_comparison_works(tmp_path):
    options = ["benchmarks/fair.py", "-k", "knn- and numpy_partition", f"--benchmark-storage={tmp_path}"]
    python(*options, "--benchmark-autosave")
    output = python(*options, "--benchmark-compare")
    assert "(NOW)" in output
    assert "(0001_" in output


@pytest.mark.slow
def test_full_adds_sizes_and_plain_pytest_runs_no_benchmark():
    listing = ["-m", "pytest", "--collect-only", "-q"]
    assert "descent-1Mx50-shipped" in python(*listing, "benchmarks", "--full")
    assert "descent-1Mx50-shipped" not in python(*listing, "benchmarks")
    assert "test_loop[" not in python(*listing)
