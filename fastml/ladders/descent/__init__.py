"""One step of gradient descent: `run(X, y, weights)` returns 2/n X'(Xw - y), the gradient of the MSE."""

from functools import partial
from typing import Any, Literal

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.checks import require_close
from fastml.ladders.registry import Ladder, Size, Version, Work


def make(rows: int, columns: int, order: Literal["C", "F"] = "C") -> tuple[Matrix, Vector, Vector]:
    """Return standard normal rows, a noisy linear target, and weights that are far from the best."""
    rng = np.random.default_rng(0)
    X = np.asarray(rng.standard_normal((rows, columns)), order=order)
    y = X @ rng.standard_normal(columns) + rng.standard_normal(rows)
    return X, y, rng.standard_normal(columns)


def expect(X: Matrix, y: Vector, weights: Vector) -> Vector:
    """Return the gradient from NumPy's own loops, which share nothing with BLAS or the compiled versions."""
    return np.einsum("ij,i->j", X, np.einsum("ij,j->i", X, weights) - y) * (2 / len(X))


def work(rows: int, columns: int, **_: Any) -> Work:
    """Two multiply-adds for each number, and every number read once."""
    return Work(flops=4 * rows * columns, bytes_moved=8 * rows * (columns + 1))


LADDER = Ladder(
    name="descent",
    title="Gradient descent: one step over the rows",
    make=make,
    expect=expect,
    check=partial(require_close, what="gradient"),
    sizes=(
        Size("5kx50", "quick", {"rows": 5_000, "columns": 50}),
        Size("400kx50", "default", {"rows": 400_000, "columns": 50}),
        Size("hostile", "default", {"rows": 400_000, "columns": 50, "order": "F"}),
        Size("1Mx50", "full", {"rows": 1_000_000, "columns": 50}, target=2.5),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_broadcast", "step"),
        Version("numpy_matmul", "step"),
        Version("numpy_blocks", "numpy"),
        Version("numba_decorated", "failed"),
        Version("numba_loops", "step"),
        Version("cython_loops", "step"),
        Version("numba_fused", "step"),
        Version("numba_fastmath", "step"),
        Version("numba_prange", "step"),
        Version("numba_threads", "step"),
        Version("numba_streams", "ordinary"),
        Version("cython_four_rows", "ordinary"),
        Version("shipped", "shipped"),
    ),
    work=work,
    sweep=tuple({"rows": 80 * 4**power, "columns": 50} for power in range(7)),
    awkward={
        "one row": partial(make, 1, 3),
        "one column": partial(make, 40, 1),
        "a shape that no block or vector width divides": partial(make, 1031, 13),
        "more columns than rows": partial(make, 5, 67),
    },
)
