"""fastml's silhouettes: roots taken in the tile's registers, on all cores, with near pairs rechecked."""

from fastml._core.types import Indices, Matrix, Vector
from fastml.metrics import silhouette_samples

PARENT = "numpy_blocks"


def run(X: Matrix, labels: Indices) -> Vector:
    return silhouette_samples(X, labels)
