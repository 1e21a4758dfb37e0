"""Classification and regression by the vote of the nearest rows."""

from typing import Any, Self

import numpy as np

from fastml._core.beside import class_totals, classes_beside, target_columns_beside, weights_beside
from fastml._core.chunked import Chunked, is_dask
from fastml._core.targets import (
    check_rows,
    class_weights,
    encode_labels,
)
from fastml._core.types import Array, Data
from fastml.metrics._scored import Classifier, Regressor
from fastml.neighbors._ballots import (
    Ballots,
    class_shares,
    vote_weights,
    weighted_mean,
    winners,
)
from fastml.neighbors._voting import _Voting


class KNeighborsClassifier(Classifier, _Voting):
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
        rows = table.values
        weights = weights_beside(rows, sample_weight)
        labels = y if isinstance(rows, Chunked) else check_rows(y, rows.shape[0], several=True)
        if not isinstance(rows, Chunked) and labels.ndim == 2 and labels.shape[1] > 1:
            if self.class_weight is not None:
                raise ValueError("class_weight needs one label for each row; use sample_weight instead.")
            each, columns = zip(*map(encode_labels, labels.T), strict=True)
            return self._finish_fit(
                table, np.column_stack(columns), weights, classes_=list(each), outputs_2d_=True
            )
        classes, codes = classes_beside(rows, labels)
        by_class = None
        if self.class_weight is not None:
            totals = class_totals(rows, codes, weights, len(classes))
            by_class = class_weights(self.class_weight, classes, np.arange(len(classes)), totals)
        return self._finish_fit(table, codes, weights, by_class, classes_=classes, outputs_2d_=False)

    def predict(self, X: Data) -> Array:
        """Return each query's class. For None, each training row's, by the vote of the others."""
        return self._predict(X, "_decide")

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
        self._require_fitted()
        return self._shares(self._ballots(X)) if self.outputs_2d_ else self._predict(X, "_shares")

    def _shares(self, ballots: Ballots) -> Any:
        codes, weights = ballots.targets, vote_weights(ballots, self.weights)
        if not self.outputs_2d_:
            return class_shares(codes, weights, len(self.classes_))
        return [class_shares(codes[:, :, i], weights, len(own)) for i, own in enumerate(self.classes_)]


class KNeighborsRegressor(Regressor, _Voting):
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
        rows = table.values
        if not is_dask(y):
            y = check_rows(y, rows.shape[0], several=True)
        targets, n_dimensions = target_columns_beside(rows, y)
        if isinstance(targets, Chunked):
            targets = targets.then(np.ravel, (), np.float64) if n_dimensions == 1 else targets
        else:
            targets = targets.reshape(y.shape).astype(np.float32 if y.dtype == np.float32 else np.float64)
        return self._finish_fit(table, targets, weights_beside(rows, sample_weight))

    def predict(self, X: Data) -> Array:
        """Return each query's target. For None, each training row's, from the others."""
        return self._predict(X, "_decide")

    def _decide(self, ballots: Ballots) -> Array:
        targets, weights = ballots.targets, vote_weights(ballots, self.weights)
        means = weighted_mean(targets.astype(np.float64, copy=False), weights)
        return means.astype(targets.dtype, copy=False) if weights is None else means
