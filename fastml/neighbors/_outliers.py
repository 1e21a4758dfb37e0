"""The local outlier factor of Breunig, Kriegel, Ng and Sander (2000)."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from fastml._core.parameters import check_flag, check_integer, check_number
from fastml._core.row_wise import row_wise
from fastml._core.types import Data, Indices, Matrix, Vector
from fastml.neighbors._base import _NeighborsBase
from fastml.neighbors._search import nearest_others

# A row among more than k copies has infinite density. This share of the typical reach keeps it finite.
SMALLEST_REACH = 1e-10
# A factor that only such copies can cause.
ABSURD_FACTOR = 1e7
USUAL_OFFSET = -1.5


def _novelty_is(wanted: bool) -> Callable[[Any], bool]:
    def check(model: Any) -> bool:
        if bool(model.novelty) != wanted:
            raise AttributeError(
                f"This method needs novelty={wanted}. With novelty=False, fit_predict and "
                "negative_outlier_factor_ judge the training rows; with True, predict judges new ones."
            )
        return True

    return check


def _means(rows: Matrix) -> Vector:
    return np.einsum("ij->i", rows) / rows.shape[1]  # On short rows, several times as fast as `mean`.


def _mean_reaches(distances: Matrix, indices: Indices, radii: Vector) -> Vector:
    """Return the mean distance to the neighbours, each counted as no nearer than its own k-th neighbour."""
    reaches = radii.take(indices)
    return _means(np.maximum(reaches, distances, out=reaches))


def _factors(own_reaches: Vector, indices: Indices, reaches: Vector) -> Vector:
    ratios = reaches.take(indices)
    return _means(np.divide(own_reaches[:, None], ratios, out=ratios))


class LocalOutlierFactor(OutlierMixin, _NeighborsBase):
    """Flag rows that lie in thinner surroundings than their neighbours do.

    A row's reach is the mean, over its neighbours b, of max(distance to b, b's distance to its own
    k-th neighbour). Its factor is the mean ratio of its reach to theirs: near 1 inside a cluster.

    Parameters
    ----------
    n_neighbors : int, default=20
        Lowered to the number of other rows if there are fewer.
    contamination : "auto" or float in (0, 0.5], default="auto"
        The share of training rows to flag; "auto" flags factors above 1.5.
    novelty : bool, default=False
        False judges the training rows, with `fit_predict`. True takes them as normal and judges new
        rows, with `predict`, `decision_function` and `score_samples`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : array of shape (n_samples,)
    offset_ : float
        Rows whose negative factor is below this are outliers.
    n_neighbors_ : int

    Examples
    --------
    >>> from fastml.neighbors import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[1.0], [1.2], [0.9], [1.1], [7.0]])
    array([ 1,  1,  1,  1, -1])
    """

    _accepts_chunks = False

    negative_outlier_factor_: Vector
    offset_: float
    n_neighbors_: int
    _radii_: Vector
    _reaches_: Vector
    _smallest_reach_: float

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data = None) -> Self:
        """Work out the factor of each row. `y` is there for pipelines."""
        check_flag("novelty", self.novelty)
        share = None
        if not (isinstance(self.contamination, str) and self.contamination == "auto"):
            share = check_number("contamination", self.contamination, above=0, at_most=0.5)
        table = self._check_table(X)
        fitted = self._learn_rows(table)
        index, n_rows = fitted["_index"], fitted["n_samples_fit_"]
        if n_rows == 1:
            raise ValueError("X has only 1 sample, and a row can be an outlier only among others.")
        k = min(check_integer("n_neighbors", self.n_neighbors), n_rows - 1)
        if self.n_neighbors > n_rows:
            message = f"n_neighbors = {self.n_neighbors} is more than the {n_rows} rows; using {k}."
            warnings.warn(message, stacklevel=2)

        distances, indices = nearest_others(index, index.X, np.arange(n_rows), k, self.n_jobs)
        radii = distances[:, -1].copy()
        reaches = _mean_reaches(distances, indices, radii)
        if reaches.max() == np.inf:
            raise ValueError("X is too large: the distances between its rows overflow. Scale it down.")
        positive = reaches[reaches > 0]
        middle = len(positive) // 2
        smallest = SMALLEST_REACH * (float(np.partition(positive, middle)[middle]) if len(positive) else 1)
        np.maximum(reaches, smallest, out=reaches)
        scores = -_factors(reaches, indices, reaches).astype(index.X.dtype)
        if scores.min() < -ABSURD_FACTOR and reaches.min() == smallest and not self.novelty:
            message = "Duplicate values inflate the factors near them. Raise n_neighbors, or drop copies."
            warnings.warn(message, stacklevel=2)
        self._set_fitted(
            table,
            negative_outlier_factor_=scores,
            offset_=USUAL_OFFSET if share is None else np.percentile(scores, 100 * share),
            n_neighbors_=k,
            _radii_=radii,
            _reaches_=reaches,
            _smallest_reach_=smallest,
            **fitted,
        )
        return self

    @available_if(_novelty_is(False))
    def fit_predict(self, X: Data, y: Data = None) -> Indices:
        """Fit, and return -1 for each outlier among the rows and 1 for the others."""
        self.fit(X)
        return np.where(self.negative_outlier_factor_ < self.offset_, -1, 1)

    @available_if(_novelty_is(True))
    @row_wise
    def score_samples(self, X: Data) -> Vector:
        """Return the negative factor of each new row: the lower, the more unusual."""
        queries = self._check_queries(X)
        if X is None:
            return self.negative_outlier_factor_.copy()
        k = check_integer("n_neighbors_", self.n_neighbors_, at_most=len(self._radii_))
        distances, indices = self._index.nearest(queries, k, self.n_jobs)
        reaches = np.maximum(_mean_reaches(distances, indices, self._radii_), self._smallest_reach_)
        dtype = np.result_type(queries.dtype, self.negative_outlier_factor_.dtype)
        return -_factors(reaches, indices, self._reaches_).astype(dtype)

    @available_if(_novelty_is(True))
    @row_wise
    def decision_function(self, X: Data) -> Vector:
        """Return `score_samples` less `offset_`: negative for outliers."""
        return self.score_samples(X) - self.offset_

    @available_if(_novelty_is(True))
    @row_wise
    def predict(self, X: Data) -> Indices:
        """Return -1 for each outlier and 1 for the others; None asks about the training rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)
