from importlib import import_module
from pathlib import Path

import pytest

from fastml.bench.machine import Blas, Machine
from fastml.bench.results import Group, Result, Run, Timing
from fastml.ladders.registry import Work


def timed(name, role, median, parent=None):
    timing = Timing(median, 0.9 * median, 0.95 * median, 1.05 * median, 20)
    return Result(name, role, parent=parent, timing=timing, peak_bytes=0)


@pytest.fixture
def run():
    """An invented run with round numbers, so that every ratio can be worked out by hand."""
    results = [
        timed("python_loops", "naive", 8.0),
        timed("numpy_matmul", "numpy", 0.4, "python_loops"),
        timed("numba_loops", "ordinary", 0.2, "numpy_matmul"),
        timed("shipped", "shipped", 0.1, "numba_loops"),
        timed("rival", "peer", 0.3),
        Result("absent", "peer", "missing", "absent is not installed"),
    ]
    results[2].compile_seconds, results[1].peak_bytes = 1.5, 80_000_000
    work = Work(flops=1e9, bytes_moved=5e8)
    groups = [Group("descent", "large", "size", "default", 2, results, "rows=9", 4.0, 500_000_000, work)]
    for step in (1, 2):
        point = [timed("shipped", "shipped", 0.1 / step)]
        groups.append(Group("descent", f"{step}", "sweep", "default", 2, point, input_bytes=1000**step))
        groups.append(Group("descent", "large", "threads", "default", step, point))
    return Run(
        format=1,
        commands=["fastml bench descent"],
        date="2027-01-01",
        machine=Machine("Test CPU", 256, {"L1": 2**15, "L3": 2**25}, 2**34, "Linux x86_64"),
        threads=2,
        versions={"numpy": "2.0"},
        blas=[Blas("openblas", "Haswell", narrowed=False)],
        ceilings={"memory": 1e10, "cache": 1e11, "float32": 2e11, "float64": 1e11},
        titles={"descent": "One step"},
        groups=groups,
    )


@pytest.fixture
def script(monkeypatch):
    """Import a script of benchmarks/ by name."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module
