"""A newcomer's first hour, in an empty folder: from the checkout, and from an installed wheel."""

import os
import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def journey(fastml):
    """`fastml(*arguments)` returns the exit status and the two outputs."""

    def succeeds(command):
        status, out, err = fastml(*command.split())
        assert status == 0, out + err
        return out

    assert "descent" in succeeds("lesson")
    lesson = succeeds("lesson descent")
    assert "```diff" in lesson
    assert "<!--" not in lesson
    assert "cdef" in succeeds("lesson descent cython_loops --code")

    succeeds("lesson descent --starter")
    status, out, _ = fastml("bench", "descent", "--quick", "--mine", "my_descent.py")
    assert status == 1
    assert re.fullmatch(r"Your version is wrong on an ordinary input .*gradient.*\n", out)

    Path("my_descent.py").write_text(succeeds("lesson descent solution --code"))
    out = succeeds("bench descent --quick --seconds 0 --threads 1 --mine my_descent.py --json run.json")
    assert re.search(
        r"version +median +spread +vs parent +vs Python +vs NumPy +memory +ceiling +compile", out
    )
    assert re.search(r"Your version is right .* 4 awkward inputs.\nAt \w+ it ranks \d+ of \d+", out)
    assert "1 thread\n" in out

    assert "0 regressions" in succeeds("report run.json --compare run.json --html report.html")
    page = Path("report.html").read_text("utf-8")
    assert all(text in page for text in ("Your version is right", "numba_loops", "Roofline", "<svg"))
    assert "1 thread" in succeeds("lesson descent numba_loops --run run.json")


def test_from_the_checkout(fastml):
    journey(fastml)


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="uses the layout of a POSIX environment")
def test_from_an_installed_wheel(tmp_path, monkeypatch):
    clean = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "*.so", "__pycache__")
    shutil.copytree(ROOT, tmp_path / "source", ignore=clean)
    venv.create(tmp_path / "env")
    # The dependencies are borrowed, so that no network is needed. Borrowed folders' own .pth files are not
    # read, so an editable install of the checkout stays out of sight.
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("CFLAGS", "-w")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", "..", "../source"], check=True)
    install = ["--python", "../env/bin/python", "install", "--no-deps", "--no-index", "--ignore-installed"]
    subprocess.run([*pip, *install, *tmp_path.glob("*.whl")], check=True)
    shutil.rmtree(tmp_path / "source")

    def fastml(*arguments):
        done = subprocess.run(["../env/bin/fastml", *arguments], capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    assert f"under {packages}" in fastml("info")[1]
    journey(fastml)
    assert fastml("bench", "knn", "--quick", "--seconds", "0", "--html", "knn.html")[0] == 0
    assert Path("knn.html").read_text("utf-8").count("<svg") >= 2
