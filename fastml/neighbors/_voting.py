"""What the classifier and the regressor share: finding who votes on each query."""

from copy import copy
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, clone

from fastml._core.chunked import Chunked
from fastml._core.row_wise import row_wise
from fastml._core.sparse import SparseRows
from fastml._core.table import Table, read_only
from fastml._core.types import Array, Data, Indices, Vector
from fastml.neighbors._ballots import (
    Ballots,
    check_weighting,
    row_weights,
)
from fastml.neighbors._base import _NeighborsBase
from fastml.neighbors._blocks import Searchable, take_rows
from fastml.neighbors._search import check_k, make_index, nearest_others


def _tell(teller: Any, count: str, _indices: Indices, ballots: Ballots) -> Array:
    return getattr(teller, count)(ballots)


class _Voting(MultiOutputMixin, _NeighborsBase):
    #: Each training row's weight, at most 1; None if all are equal.
    _row_weights_: Vector | None
    _targets_: Array

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _finish_fit(
        self, table: Table, targets: Any, weights: Any, by_class: Vector | None = None, **fitted: Any
    ) -> Self:
        check_weighting(self.weights)
        fitted |= self._learn_rows(table)
        index = fitted["_index"]
        if isinstance(table.values, Chunked):
            index.targets, index.weights, index.by_class = copy(targets), copy(weights), by_class
            self._set_fitted(table, **fitted)
            return self
        weights = row_weights(weights, by_class, targets)
        if weights is not None:
            if not weights.any():
                raise ValueError("sample_weight times class_weight is zero for every row.")
            weights = np.ldexp(weights, -np.frexp(weights.max())[1])
        voters = self._find_voters(index, weights)
        self._set_fitted(table, _targets_=targets, _row_weights_=weights, _voters=voters, **fitted)
        return self

    def _find_voters(self, index: Searchable, weights: Vector | None) -> tuple[Indices, Searchable] | None:
        """Return the rows that have a weight, and an index of them alone; None if all have one."""
        if weights is None or weights.all():
            return None
        voters = np.flatnonzero(weights)
        rows = take_rows(index.X, voters)
        rows = rows if isinstance(rows, SparseRows) else read_only(rows)
        return voters, make_index(rows, index.metric, self.algorithm)

    @cached_property
    def _voters(self) -> tuple[Indices, Searchable] | None:
        return self._find_voters(self._index, self._row_weights_)

    def _check_state(self) -> None:
        super()._check_state()
        self._require_state(len(self._targets_) == self.n_samples_fit_, "it lacks a target for each row")

    def _predict(self, X: Data, count: str) -> Any:
        """Return what the method named `count` makes of each query's ballots."""
        if not self._is_partitioned() or X is None:
            return self._count_here(X, count)
        # Workers get a copy that can count votes, but has no rows.
        teller = clone(self).set_params(n_jobs=1)
        vars(teller).update(
            {name: own for name, own in vars(self).items() if name in ("classes_", "outputs_2d_")}
        )
        return self._across_partitions(X, self.n_neighbors, partial(_tell, teller, count), voting=True)

    @row_wise
    def _count_here(self, X: Data, count: str) -> Any:
        return getattr(self, count)(self._ballots(X))

    def _ballots(self, X: Data) -> Ballots:
        if self._is_partitioned() or self._voters is None:
            distances, indices = self._nearest(X, self.n_neighbors)
        else:
            queries, (voters, index) = self._check_queries(X), self._voters
            k = check_k("n_neighbors", self.n_neighbors, len(voters) - (X is None), "rows with a weight")
            if X is None:
                own = np.full(queries.shape[0], -1)
                own[voters] = np.arange(len(voters))
                distances, indices = nearest_others(index, queries, own, k, self.n_jobs)
            else:
                distances, indices = index.nearest(queries, k, self.n_jobs)
            indices = voters[indices]
        own_weights = None if self._row_weights_ is None else self._row_weights_[indices]
        return Ballots(self._targets_.take(indices, axis=0), distances, own_weights)
