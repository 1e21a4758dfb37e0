"""fastml's float32 tile, as a filter: whatever rounding might have hidden is measured again in float64."""

from fastml._core.table import check_table
from fastml._core.types import Indices, Matrix
from fastml._primitives.distance import Euclidean
from fastml.neighbors._index import Index

PARENT = "tile_threads"


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    index = Index(check_table(X).values, Euclidean(), method="float32")
    return index.nearest(check_table(queries).values, k)[1]
