"""fastml's pass: the same four streams, with checked input and one pool of threads that stays alive."""

from fastml._core.types import Matrix, Vector
from fastml.linear_model import squared_error_gradient

PARENT = "numba_streams"


def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    return squared_error_gradient(X, y, weights)[1]
