"""A decorator on code that already spends its time in BLAS."""

from numba import njit

from fastml._core.types import Matrix, Vector

PARENT = "numpy_matmul"


@njit(cache=True)
def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    errors = X @ weights
    errors -= y
    return (errors @ X) * (2 / len(X))
