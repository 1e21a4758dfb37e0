"""fastml's search: the cheapest filter that prunes, on 8-bit codes where it can, and an exact recheck."""

from fastml import knn_search
from fastml._core.types import Indices, Matrix

PARENT = "exact_recheck"


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    return knn_search(X, queries, k).indices
