"""fastml's fit: one threaded pass that centres as it goes, with no copy."""

from fastml._core.types import Matrix, Vector
from fastml.decomposition import PCA

PARENT = "numpy_covariance"


def run(X: Matrix, count: int) -> Vector:
    return PCA(count).fit(X).explained_variance_
