"""The k-means estimator."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from fastml._core.beside import weights_beside
from fastml._core.chunked import Chunked
from fastml._core.estimator import Estimator
from fastml._core.mapped import streamed
from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_flag, check_integer, check_number, check_seed
from fastml._core.progress import Progress
from fastml._core.row_wise import row_wise
from fastml._core.sparse import SparseRows
from fastml._core.table import Table, check_table
from fastml._core.threads import check_n_jobs
from fastml._core.types import Data, Indices, Matrix, Vector
from fastml._primitives.panels import Frame
from fastml.cluster._assign import Assigner
from fastml.cluster._chunks import ChunkedRows, lazy_labels
from fastml.cluster._exact import INERTIA, WEIGHT, Totals
from fastml.cluster._layout import arrange
from fastml.cluster._lloyd import lloyd
from fastml.cluster._scores import frame_for
from fastml.cluster._seeding import plus_plus, random_rows
from fastml.metrics import pairwise_distances

# Starts that n_init="auto" means when they are not chosen with care.
RANDOM_STARTS = 10
# A fit holds about this many float64 arrays the size of the centres.
COPIES_OF_CENTRES = 8


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Group rows around the centres that locally minimise the inertia, Σ w |x - nearest centre|².

    The steps are Lloyd's, and each row gets the centre that a direct float64 search would give it.

    Parameters
    ----------
    n_clusters : int, default=8
        How many centres.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        The start: greedy k-means++ improved by swaps; random rows; these centres; or the result of
        `init(X, n_clusters, random_state=...)`.
    n_init : int or "auto", default="auto"
        Starts to try, keeping the best. "auto" is 10 for "random" or a callable, and otherwise 1.
    max_iter : int, default=300
        The most steps from one start.
    tol : float, default=1e-4
        Stop when a step's squared shift of the centres is at most this times the columns' mean variance.
    verbose : int, default=0
        Show progress.
    random_state : int, RandomState, Generator or None
        Fixes the start.
    copy_x, algorithm
        Accepted as hints. X is never changed, and bounds always skip what work they can.
    n_jobs : int, optional
        Threads; by default all cores. The result does not depend on it.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        A lazy array after a fit on a Dask collection.
    inertia_ : float
    inertia_curve_ : ndarray of shape (n_iter_,)
        The inertia before each step moved the centres.
    cluster_weights_ : ndarray of shape (n_clusters,)
        The number, or weight, of each cluster's rows.
    n_iter_ : int

    Examples
    --------
    >>> from fastml.cluster import KMeans
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 0], [9, 2]])
    >>> sorted(model.cluster_centers_.tolist()), model.inertia_
    ([[0.0, 1.0], [9.0, 1.0]], 4.0)
    >>> from sklearn.datasets import load_digits
    >>> KMeans(10, random_state=0).fit(load_digits().data).cluster_centers_.shape
    (10, 64)
    """

    _accepts_sparse = _accepts_chunks = True
    cluster_centers_: Matrix
    cluster_weights_: Vector
    labels_: Indices
    inertia_curve_: Vector
    n_iter_: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the centres. `y` is not used."""
        n_clusters, max_iter = (
            check_integer("n_clusters", self.n_clusters),
            check_integer("max_iter", self.max_iter),
        )
        tol = check_number("tol", self.tol, at_least=0)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        check_flag("copy_x", self.copy_x)
        check_n_jobs(self.n_jobs)
        table = arrange(X, self._check_table(streamed(X)), self.n_jobs)
        X = table.values
        if X.shape[0] < n_clusters:
            raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={n_clusters}.")
        needed = 8 * COPIES_OF_CENTRES * n_clusters * X.shape[1]
        require_memory(
            needed, f"Fitting {n_clusters:,} centres of {X.shape[1]:,} columns", "Use fewer of either."
        )
        weights = weights_beside(X, sample_weight)
        if isinstance(self.init, str) or callable(self.init) or isinstance(X, Chunked):
            table.require_finite(self.n_jobs)  # Otherwise the first step looks.
        frame = None if isinstance(X, SparseRows) else frame_for(X, X.dtype)
        with Progress(self.verbose, "KMeans", None, "step") as progress:
            runs = (
                lloyd(table, weights, start, frame, max_iter, tol, self.n_jobs, progress)
                for start in self._starts(X, weights, n_clusters, frame)
            )
            best = min(runs, key=lambda run: run.scaled_inertia)
        if (found := np.count_nonzero(best.weights)) < n_clusters:
            message = f"Number of distinct clusters ({found}) found smaller than n_clusters ({n_clusters})."
            warnings.warn(
                f"{message} Possibly due to duplicate points in X.", ConvergenceWarning, stacklevel=2
            )
        self._set_fitted(
            table,
            cluster_centers_=best.centres,
            cluster_weights_=best.weights,
            labels_=lazy_labels(table, best.centres) if best.labels is None else best.labels,
            inertia_=best.inertia,
            inertia_curve_=best.curve,
            n_iter_=len(best.curve),
        )
        return self

    def _starts(
        self, X: Any, weights: Vector | None, n_clusters: int, frame: Frame | None
    ) -> Iterator[Matrix]:
        init, seed = self.init, check_seed(self.random_state)
        named = isinstance(init, str) and check_choice("init", init, ("k-means++", "random"))
        if isinstance(self.n_init, str) and self.n_init == "auto":
            count = RANDOM_STARTS if named == "random" or callable(init) else 1
        else:
            count = check_integer("n_init", self.n_init)
        if named:
            rng = np.random.default_rng(seed)
            if named == "k-means++":
                return (plus_plus(X, weights, n_clusters, frame, rng, self.n_jobs) for _ in range(count))
            return (random_rows(X, weights, n_clusters, rng) for _ in range(count))
        shape = n_clusters, X.shape[1]
        if callable(init):
            if isinstance(X, Chunked):
                raise TypeError(
                    "A callable init needs all the rows at once. Pass its centres as init instead."
                )
            rows, state = X.to_scipy() if frame is None else X, np.random.RandomState(seed % 2**32)
            return (_check_centres(init(rows, n_clusters, random_state=state), shape) for _ in range(count))
        if count != 1:
            message = f"Explicit initial center position passed: one start is made, not n_init={count}."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return iter([_check_centres(init, shape)])

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn from one batch. The first is fitted in full; each later one moves the centres once.

        A centre stays the mean of all the rows ever given to it. `labels_` and `inertia_` are the batch's.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        table = self._check_input(X)
        weights = weights_beside(table.values, sample_weight)
        values = self._centres()
        (offsets, tallies), scale = self._totals(table, weights, values)
        seen = self.cluster_weights_ + tallies[:, WEIGHT]
        moved = values + offsets / np.where(seen > 0, seen, 1)[:, None] / scale
        centres = moved.astype(self.cluster_centers_.dtype)
        labels, inertia = self._labels_and_inertia(table, weights, centres.astype(np.float64))
        self._update_fitted(
            cluster_centers_=centres,
            cluster_weights_=seen,
            labels_=labels,
            inertia_=inertia,
            inertia_curve_=np.append(self.inertia_curve_, tallies[:, INERTIA].sum() / scale / scale),
            n_iter_=self.n_iter_ + 1,
        )
        return self

    def _centres(self) -> Matrix:
        # Read afresh on each call, since users reorder or replace them.
        values = np.array(self.cluster_centers_, np.float64, order="C")
        if values.ndim != 2 or not len(values) or values.shape[1] != self.n_features_in_:
            raise ValueError(f"cluster_centers_ has shape {values.shape}, which does not suit X.")
        return values

    def _totals(self, table: Table, weights: Any, centres: Matrix) -> tuple[Totals, float]:
        if isinstance(table.values, Chunked):
            frame = frame_for(centres, table.values.dtype)
            return ChunkedRows(table, weights, centres, frame, self.n_jobs).recount(), frame.scale
        assigner = Assigner(table.values, weights, centres, None, self.n_jobs)
        return assigner.nearest(table, counting=True)[1], assigner.centres.scale

    def _labels_and_inertia(self, table: Table, weights: Any, centres: Matrix) -> tuple[Any, float]:
        if isinstance(table.values, Chunked):
            totals, scale = self._totals(table, weights, centres)
            return lazy_labels(table, centres), float(totals.tallies[:, INERTIA].sum()) / scale / scale
        assigner = Assigner(table.values, weights, centres, None, self.n_jobs)
        gaps, scale = np.empty(table.values.shape[0]), assigner.centres.scale
        labels, _ = assigner.nearest(table, gaps)
        inertia = gaps.sum() if weights is None else (np.where(weights > 0, gaps, 0) * weights).sum()
        return labels, float(inertia) / scale / scale

    @row_wise
    def predict(self, X: Data) -> Indices:
        """Return the index of each row's nearest centre, the lowest among equals."""
        table = self._check_input(X)
        if isinstance(table.values, Chunked):
            return lazy_labels(table, self._centres())
        return Assigner(table.values, None, self._centres(), None, self.n_jobs).nearest(table)[0]

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Return minus the inertia of X."""
        table = self._check_input(X)
        weights = weights_beside(table.values, sample_weight)
        return -self._labels_and_inertia(table, weights, self._centres())[1]

    @row_wise
    def transform(self, X: Data) -> Matrix:
        """Return the float64 distance from each row to each centre."""
        table, centres = self._check_input(X), self._centres()
        table.require_finite(self.n_jobs)
        X, measure = table.values, partial(pairwise_distances, Y=centres, n_jobs=self.n_jobs)
        if not isinstance(X, SparseRows):
            return X.map_rows(measure, (len(centres),), np.float64) if isinstance(X, Chunked) else measure(X)
        require_memory(
            8 * X.shape[0] * len(centres), "The table of distances", "Transform fewer rows at a time."
        )
        return Assigner(X, None, centres, None, self.n_jobs).sparse_distances()

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Matrix:
        """Fit, and return the distance from each row to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _check_state(self) -> None:
        shape = len(self.cluster_weights_), self.n_features_in_
        self._require_state(np.shape(self.cluster_centers_) == shape, "its centres have the wrong shape")


def _check_centres(centres: Data, shape: tuple[int, int]) -> Matrix:
    table = check_table(centres.toarray() if issparse(centres) else centres, "init")
    table.require_finite()
    if table.values.shape != shape:
        raise ValueError(
            f"The shape of the initial centers {table.values.shape} does not match "
            f"the number of clusters and of features, {shape}."
        )
    return np.array(table.values, np.float64, order="C")
