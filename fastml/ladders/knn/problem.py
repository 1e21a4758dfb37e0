"""The inputs and the right answer of the two nearest-neighbour ladders."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from fastml._core.types import Indices, Matrix
from fastml.ladders.checks import require_shape

Inputs = tuple[Matrix, Matrix, int]
CLUSTERS = 20
# Multiply-adds spent on the right answer: a second or so. Beyond that, a sample of the queries is checked.
CHECKING_BUDGET = 10**9
CHECKED_PAIRS = 10**8
# A float32 search may swap two rows whose squared distances agree to this share. Neighbours next in rank
# usually differ by ten to a hundred times more, so a search that misses one is caught.
TOLERANCE = 1e-4


class Expected(NamedTuple):
    """The inputs, the queries that are checked, and their k smallest squared distances."""

    X: Matrix
    queries: Matrix
    sample: Indices
    distances: Matrix


def make(
    rows: int, columns: int, queries: int, k: int = 10, approaching: bool = False, dtype: str = "float32"
) -> Inputs:
    """Return overlapping Gaussian clusters. With `approaching`, later rows are nearer to all the queries."""
    rng = np.random.default_rng(0)
    points = rng.standard_normal((rows + queries, columns), np.float32)
    points += rng.standard_normal((CLUSTERS, columns), np.float32)[rng.integers(CLUSTERS, size=len(points))]
    X, targets = np.split(points.astype(dtype, copy=False), [rows])
    if approaching:
        X, targets = X[np.argsort(-(X**2).sum(axis=1))], targets / 100
    return X, targets, k


def repeated_rows() -> Inputs:
    """Return each row three times over. Any of the copies is right, but not the same one twice."""
    X, queries, k = make(40, 5, 8)
    return np.tile(X, (3, 1)), queries, k


def far_from_origin() -> Inputs:
    """Return readings around 3,000 that differ by about 1."""
    X, queries, k = make(300, 8, 12)
    return X + 3000, queries + 3000, k


def far_apart() -> Inputs:
    """Return rows around -3,000 and 3,000, which no choice of origin brings near to zero."""
    X, queries, k = far_from_origin()
    return np.vstack([X, -X]), np.vstack([queries, -queries]), k


def expect(X: Matrix, queries: Matrix, k: int) -> Expected:
    """Search by subtraction in float64, for queries spread evenly from the first to the last."""
    count = min(len(queries), max(2, min(CHECKING_BUDGET // X.size, CHECKED_PAIRS // len(X))))
    sample = np.linspace(0, len(queries) - 1, count).round().astype(np.intp)
    distances = np.empty((count, 0))
    for start in range(0, len(X), 2048):
        block = cdist(queries[sample], X[start : start + 2048], "sqeuclidean")
        distances = np.hstack([distances, block])
        if distances.shape[1] > k:
            distances = np.partition(distances, k)[:, :k]
    return Expected(X, queries, sample, np.sort(distances))


def check(result: Any, expected: Expected) -> None:
    """Require k different rows for every query, and for those sampled, the true distance at every rank."""
    X, queries, sample, right = expected
    nearest = require_shape(result, (len(queries), right.shape[1]), "neighbours")
    if nearest.dtype.kind == "f" or nearest.min() < 0 or nearest.max() >= len(X):
        raise AssertionError(f"the neighbours should be whole row numbers from 0 to {len(X) - 1}")
    repeats = (np.diff(np.sort(nearest)) == 0).any(axis=1)
    if repeats.any():
        raise AssertionError(
            f"query {repeats.argmax()} has a row twice: {nearest[repeats.argmax()].tolist()}"
        )
    found = ((X[nearest[sample]].astype(np.float64) - queries[sample, None]) ** 2).sum(axis=2)
    wrong = np.abs(found - right) > TOLERANCE * right[:, -1:]
    if wrong.any():
        place, rank = np.argwhere(wrong)[0]
        raise AssertionError(
            f"neighbour {rank} of query {sample[place]} is row {nearest[sample[place], rank]}, at distance "
            f"{found[place, rank] ** 0.5:.6g}, but should be at {right[place, rank] ** 0.5:.6g} "
            f"({wrong.any(axis=1).sum()} of {len(sample)} checked queries are wrong)"
        )
