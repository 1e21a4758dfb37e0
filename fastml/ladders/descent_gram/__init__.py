"""A whole descent fit: `run(X, y, learning_rate, steps)` returns the weights, then the intercept."""

from functools import partial

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders import descent
from fastml.ladders.checks import require_close
from fastml.ladders.registry import Ladder, Size, Version, Work


def make(rows: int, columns: int, steps: int) -> tuple[Matrix, Vector, float, int]:
    """Return a table, and a rate so low that the fit is still moving: a missing step shows in the answer."""
    X, y, _ = descent.make(rows, columns)
    curvature = 2 * (1 + (columns / rows) ** 0.5) ** 2  # About the largest, for standard normal columns.
    return X, y + 3, min(0.5, 2 / steps) / curvature, steps


def expect(X: Matrix, y: Vector, learning_rate: float, steps: int) -> Vector:
    """Return the last iterate in closed form: each step shrinks each eigenvector's error by one factor."""
    A = np.column_stack([X, np.ones(len(X))])
    wide = A.shape[1] > len(A)
    values, vectors = np.linalg.eigh(A @ A.T if wide else A.T @ A)
    covered = 1 - (1 - 2 * learning_rate / len(A) * values) ** steps
    partial_inverse = (vectors * (covered / values)) @ vectors.T
    return (partial_inverse @ y) @ A if wide else partial_inverse @ (y @ A)


def work(rows: int, columns: int, steps: int) -> Work:
    """One triangle of the Gram matrix and the steps through it, or the steps over the rows if cheaper."""
    flops = min(rows * columns * (columns + 1) + 2 * steps * columns**2, 4 * steps * rows * columns)
    return Work(flops=flops, bytes_moved=8 * rows * (columns + 1))


LADDER = Ladder(
    name="descent_gram",
    title="Gradient descent: a whole fit through the Gram matrix",
    make=make,
    expect=expect,
    check=partial(require_close, what="theta"),
    sizes=(
        Size("1kx10", "quick", {"rows": 1_000, "columns": 10, "steps": 20}),
        Size("100kx50", "default", {"rows": 100_000, "columns": 50, "steps": 100}),
        Size("hostile", "default", {"rows": 200, "columns": 2_000, "steps": 100}),
        Size("1Mx50", "full", {"rows": 1_000_000, "columns": 50, "steps": 100}, target=2),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_rows", "step"),
        Version("numpy_gram", "numpy"),
        Version("numba_triangle", "failed"),
        Version("numpy_threads", "ordinary"),
        Version("shipped", "shipped"),
    ),
    work=work,
    awkward={
        "one step": partial(make, 30, 4, 1),
        "one column": partial(make, 40, 1, 10),
        "more columns than rows": partial(make, 7, 29, 10),
    },
)
