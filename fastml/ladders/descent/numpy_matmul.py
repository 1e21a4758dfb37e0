"""Two matrix-vector products: no temporary is larger than a column."""

from fastml._core.types import Matrix, Vector

PARENT = "numpy_broadcast"


def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    errors = X @ weights
    errors -= y
    return (errors @ X) * (2 / len(X))
