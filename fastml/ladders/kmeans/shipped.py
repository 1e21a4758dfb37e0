"""fastml's k-means: a register tile of 16-bit integers, one bound a row, and sums of what changed."""

from fastml._core.types import Matrix
from fastml.cluster import KMeans

PARENT = "skip_by_bounds"


def run(X: Matrix, start: Matrix, steps: int) -> Matrix:
    return KMeans(len(start), init=start, max_iter=steps, tol=0).fit(X).cluster_centers_
