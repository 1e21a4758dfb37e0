"""Classification and regression by the vote of the nearest rows."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from fastml._core.sparse import SparseRows
from fastml._core.table import Table, read_only
from fastml._core.targets import (
    check_classes,
    check_rows,
    check_targets,
    check_weights,
    class_weights,
    encode_labels,
)
from fastml._core.types import Array, Data, Indices, Vector
from fastml.metrics import accuracy_score, r2_score
from fastml.neighbors._base import _NeighborsBase
from fastml.neighbors._blocks import Searchable, take_rows
from fastml.neighbors._search import check_k, make_index, nearest_others
from fastml.neighbors._vote import (
    Ballots,
    check_weighting,
    class_shares,
    vote_weights,
    weighted_mean,
    winners,
)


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

    def _finish_fit(self, table: Table, row_weights: Vector | None, **fitted: Any) -> Self:
        check_weighting(self.weights)
        fitted |= self._learn_rows(table)
        if row_weights is not None:
            if not row_weights.any():
                raise ValueError("sample_weight times class_weight is zero for every row.")
            row_weights = np.ldexp(row_weights, -np.frexp(row_weights.max())[1])
        voters = self._find_voters(fitted["_index"], row_weights)
        self._set_fitted(table, _row_weights_=row_weights, _voters=voters, **fitted)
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

    def _ballots(self, X: Data) -> Ballots:
        self._require_fitted()
        if self._voters is None:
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


class KNeighborsClassifier(ClassifierMixin, _Voting):
    """Predict the class with the largest vote among the nearest training rows.

    A neighbour's vote is the product of its weights by distance, by sample and by class. A tied vote
    goes to the first class. Scale the columns first if their units differ.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs by the inverse distance; a callable maps an array of distances to weights.
    class_weight : dict, "balanced" or None
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array, or a list of one array for each output
    outputs_2d_ : bool
    n_samples_fit_ : int
    effective_metric_ : str
    effective_metric_params_ : dict

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [8], [9]], ["low", "low", "low", "high", "high"])
    >>> model.predict([[1.5], [7]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[7]]).round(2)
    array([[0.67, 0.33]])
    """

    classes_: Any
    outputs_2d_: bool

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
        class_weight: Any = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Keep a copy of the rows and their labels, of which each row may have several.

        A row whose weight is zero is never among the `n_neighbors` that vote.
        """
        table = self._check_table(X)
        n_rows = table.values.shape[0]
        labels = check_rows(y, n_rows, several=True)
        weights = check_weights(sample_weight, n_rows)
        several = labels.ndim == 2 and labels.shape[1] > 1
        if several:
            if self.class_weight is not None:
                raise ValueError("class_weight needs one label for each row; use sample_weight instead.")
            encoded = [encode_labels(column) for column in labels.T]
            classes: Any = [own for own, _ in encoded]
            codes = np.column_stack([own for _, own in encoded])
        else:
            classes, codes = check_classes(labels, n_rows)
            if self.class_weight is not None:
                by_class = class_weights(self.class_weight, classes, codes, weights)[codes]
                weights = by_class if weights is None else by_class * weights
        return self._finish_fit(table, weights, classes_=classes, _targets_=codes, outputs_2d_=several)

    def predict(self, X: Data) -> Array:
        """Return each query's class. For None, each training row's, by the vote of the others."""
        return self._decide(self._ballots(X))

    def _decide(self, ballots: Ballots) -> Array:
        codes, weights = ballots.targets, vote_weights(ballots, self.weights)
        if not self.outputs_2d_:
            return self.classes_[winners(codes, weights, len(self.classes_), self.n_jobs)]
        return np.column_stack(
            [
                own[winners(codes[:, :, i], weights, len(own), self.n_jobs)]
                for i, own in enumerate(self.classes_)
            ]
        )

    def predict_proba(self, X: Data) -> Any:
        """Return each class's share of the vote; with several outputs, a list of such arrays."""
        return self._shares(self._ballots(X))

    def _shares(self, ballots: Ballots) -> Any:
        codes, weights = ballots.targets, vote_weights(ballots, self.weights)
        if not self.outputs_2d_:
            return class_shares(codes, weights, len(self.classes_))
        return [class_shares(codes[:, :, i], weights, len(own)) for i, own in enumerate(self.classes_)]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the share of rows whose labels are all predicted right."""
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)


class KNeighborsRegressor(RegressorMixin, _Voting):
    """Predict the weighted mean target of the nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs by the inverse distance; a callable maps an array of distances to weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    n_samples_fit_ : int
    effective_metric_ : str
    effective_metric_params_ : dict

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [10, 20, 30, 70]).predict([[2.4]])
    array([50.])
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Keep a copy of the rows and their targets, of which each row may have several.

        A row whose weight is zero is never among the `n_neighbors` that vote.
        """
        table = self._check_table(X)
        n_rows = table.values.shape[0]
        given = check_rows(y, n_rows, several=True)
        targets = check_targets(given, n_rows, several=True)
        targets = targets.astype(np.float32 if given.dtype == np.float32 else np.float64)
        return self._finish_fit(table, check_weights(sample_weight, n_rows), _targets_=targets)

    def predict(self, X: Data) -> Array:
        """Return each query's target. For None, each training row's, from the others."""
        return self._decide(self._ballots(X))

    def _decide(self, ballots: Ballots) -> Array:
        targets, weights = ballots.targets, vote_weights(ballots, self.weights)
        means = weighted_mean(targets.astype(np.float64, copy=False), weights)
        return means.astype(targets.dtype, copy=False) if weights is None else means

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², the share of the targets' variance that the predictions explain."""
        return r2_score(y, self.predict(X), sample_weight=sample_weight)
