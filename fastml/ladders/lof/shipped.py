"""fastml's estimator, on its exact search: a tree or a filter, and no table of distances."""

from fastml._core.types import Matrix, Vector
from fastml.neighbors import LocalOutlierFactor

PARENT = "numpy_table"


def run(X: Matrix, k: int) -> Vector:
    return -LocalOutlierFactor(k).fit(X).negative_outlier_factor_
