"""Training rows that stay in a Dask collection: each partition is searched where it lies.

Only a partition's k best rows for each query travel, with their targets, and merging keeps the k best.
Import this module only on meeting a Dask collection, since Dask is optional.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NoReturn

import dask
import numpy as np

from fastml._core.distributed import DaskRows, join_rows, merge_tree, rows_between
from fastml._core.memory import require_memory
from fastml._core.table import Table, read_only
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.distance import Metric
from fastml.neighbors._ballots import Ballots, row_weights
from fastml.neighbors._blocks import best_places
from fastml.neighbors._search import make_index

#: The neighbours' row numbers, and their ballots.
Candidates = tuple[Indices, Ballots]


def _search(
    metric: Metric,
    algorithm: str,
    k: int,
    by_class: Vector | None,
    first_row: int,
    queries: Any,
    X: Matrix,
    targets: Array | None,
    weights: Vector | None,
) -> Candidates:
    """Return one partition's k best rows for each query, or all of them if it has fewer with a weight."""
    targets = np.zeros(len(X), bool) if targets is None else targets
    weights = row_weights(weights, by_class, targets)
    rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    distances, indices = np.empty((queries.shape[0], 0)), np.empty((queries.shape[0], 0), np.intp)
    if len(rows):
        kept = read_only(np.ascontiguousarray(X if len(rows) == len(X) else X[rows]))
        # One thread: Dask already gives each of a worker's cores a task.
        distances, indices = make_index(kept, metric, algorithm).nearest(queries, min(k, len(rows)), 1)
    indices = rows[indices]
    return first_row + indices, Ballots(
        targets[indices], distances, None if weights is None else weights[indices]
    )


def _merge(k: int, first: Candidates, second: Candidates) -> Candidates:
    indices = np.hstack([first[0], second[0]])
    best = best_places(np.hstack([first[1].distances, second[1].distances]), indices, k)
    pairs: Any = zip(first[1], second[1], strict=True)
    fields: list[Any] = [None if pair[0] is None else np.hstack(pair)[best] for pair in pairs]
    return indices[best], Ballots(*fields)


def _finish(k: int, count: Callable[[Indices, Ballots], Any], candidates: Candidates) -> Any:
    if candidates[0].shape[1] < k:
        raise ValueError(f"n_neighbors = {k}, but only {candidates[0].shape[1]} rows have a weight.")
    return count(*candidates)


def _finite(names: list[str] | None, queries: Matrix) -> Matrix:
    Table(queries, names, "X").require_finite(1)
    return queries


class Partitions:
    """Finite Dask rows, and beside them their targets and weights, which may be None or in memory."""

    def __init__(self, X: DaskRows, metric: Metric, algorithm: str) -> None:
        self.X, self.metric, self.algorithm = X, metric, algorithm
        self.targets: Any = None
        self.weights: Any = None
        self.by_class: Vector | None = None

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A neighbours model fitted on Dask rows only refers to them, and cannot be stored. "
            "Fit it again after loading the rows, or fit it on X.compute() to store them with it."
        )

    def _candidates(self, queries: Any, k: int, voting: bool) -> Any:
        by_class, beside = (self.by_class, (self.targets, self.weights)) if voting else (None, (None, None))
        found = [
            dask.delayed(partial(_search, self.metric, self.algorithm, k, by_class, start))(
                queries, *(rows_between(rows, start, stop) for rows in (self.X, *beside))
            )
            for start, stop in pairwise(self.X.bounds)
        ]
        return merge_tree(partial(_merge, k), found)

    def answer(self, queries: Table, k: int, count: Callable[[Indices, Ballots], Array], voting: bool) -> Any:
        """Return `count` of each query's candidates: lazily if the queries are in Dask too."""
        X, finish = queries.values, partial(_finish, k, count)
        if not isinstance(X, DaskRows):
            require_memory(32 * X.shape[0] * k, "The table of neighbours", "Ask for fewer, or in batches.")
            queries.require_finite(1)
            shared = dask.delayed(X, traverse=False)
            return finish(self._candidates(shared, k, voting).compute())
        # One made-up query shows the result's shape.
        targets = (
            np.zeros((1, k, *self.targets.shape[1:]), self.targets.dtype) if voting else np.zeros((1, k))
        )
        first = count(np.zeros((1, k), np.intp), Ballots(targets, np.ones((1, k)), None))
        parts = X.then(partial(_finite, queries.names), X.shape[1:], X.dtype).parts()
        found = [self._candidates(part, k, voting) for part in parts]
        return join_rows(finish, found, np.diff(X.bounds).tolist(), first.shape[1:], first.dtype)
