"""fastml's machines: working sets, kernel rows from register tiles, shrinking and threads."""

from fastml._core.types import Matrix, Vector
from fastml.ladders.svm import fit_and_score

PARENT = "numpy_rows"


def run(X: Matrix, y: Vector, model: str) -> Vector:
    return fit_and_score("fastml.svm", X, y, model)
