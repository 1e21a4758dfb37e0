"""Whole-array operations: the loops move into NumPy, and each leaves an array behind."""

from fastml._core.types import Matrix, Vector

PARENT = "python_loops"


def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    errors = (X * weights).sum(axis=1) - y
    return (X * errors[:, None]).sum(axis=0) * (2 / len(X))
