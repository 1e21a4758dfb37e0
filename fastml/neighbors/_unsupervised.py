"""Neighbours as the answer itself: as lists, or as a graph."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from fastml._core.parameters import check_choice, check_flag, check_number
from fastml._core.types import Array, Data, Indices, Vector
from fastml._primitives.metric import check_metric
from fastml.neighbors._base import MODES, _NeighborsBase, as_graph


def _check_radius(radius: Any, n_queries: int) -> float | Vector:
    if np.ndim(radius) == 0:
        return check_number("radius", radius, at_least=0, infinite=True)
    radii = np.asarray(radius)
    if radii.shape != (n_queries,) or radii.dtype.kind not in "iuf" or not (radii >= 0).all():
        raise ValueError(f"radius must be a number at least 0, or one for each of the {n_queries} queries.")
    return radii


class NearestNeighbors(_NeighborsBase):
    """Exact search for the nearest rows, or for all rows within a radius.

    Distances are float64 whatever the input, and of rows at the same distance the earlier comes first.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default of `kneighbors`.
    radius : float, default=1.0
        The default of `radius_neighbors`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        A hint: it never changes the answer. "ball_tree" means "auto".
    leaf_size : int, default=30
        A hint, not followed: leaves are sized for the vector registers.
    metric : {"minkowski", "euclidean", "manhattan", "cosine", "chebyshev"}, default="minkowski"
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict or None
        May hold "p".
    n_jobs : int or None
        Threads; None uses all cores.

    Attributes
    ----------
    n_samples_fit_ : int
    effective_metric_ : str
    effective_metric_params_ : dict

    Examples
    --------
    >>> from fastml.neighbors import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0.0], [1.0], [3.0]])
    >>> model.kneighbors([[2.5]])
    (array([[0.5, 1.5]]), array([[2, 1]]))
    >>> model.radius_neighbors([[0.5]], radius=1, return_distance=False)[0]
    array([0, 1])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data = None) -> Self:
        """Keep a copy of the rows. `y` is there for pipelines."""
        if self.radius is not None:
            check_number("radius", self.radius, at_least=0, infinite=True)
        table = self._check_table(X)
        self._set_fitted(table, **self._learn_rows(table))
        return self

    def _within(self, X: Data, radius: Any, by_distance: bool) -> tuple[Vector, Indices, Indices]:
        queries = self._check_queries(X)
        radius = _check_radius(self.radius if radius is None else radius, queries.shape[0])
        by_distance = check_flag("sort_results", by_distance)
        distances, indices, starts = self._index.within(queries, radius, by_distance, self.n_jobs)
        if X is not None:
            return distances, indices, starts
        others = indices != np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        starts -= np.searchsorted(np.flatnonzero(~others), starts)
        return distances[others], indices[others], starts

    def radius_neighbors(
        self,
        X: Data = None,
        radius: float | Vector | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows whose distance from each query is at most `radius`.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), or None
            None asks for each training row's neighbours among the others.
        radius : float, array of shape (n_queries,), or None
            None uses the estimator's.
        return_distance : bool
        sort_results : bool
            Order each query's rows by distance, rather than by index.

        Returns
        -------
        distances : object array of one float64 array for each query, if `return_distance`
        indices : object array of one array for each query
        """
        distances, indices, starts = self._within(X, radius, sort_results)

        def split(values: Array) -> Array:
            lists = (values[start:stop] for start, stop in pairwise(starts.tolist()))
            return np.fromiter(lists, object, len(starts) - 1)

        return (split(distances), split(indices)) if return_distance else split(indices)

    def radius_neighbors_graph(
        self,
        X: Data = None,
        radius: float | Vector | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return `radius_neighbors` as a sparse matrix of queries by training rows.

        Its entries are ones for `mode="connectivity"`, and distances for `mode="distance"`.
        """
        check_choice("mode", mode, MODES)
        return as_graph(mode, *self._within(X, radius, sort_results), self.n_samples_fit_)


def _model_and_queries(X: Data, mode: str, include_self: Any, **parameters: Any) -> tuple[Any, Data]:
    """Return a model of X, and what to ask it so that each row is, or is not, its own neighbour."""
    if isinstance(include_self, str) and include_self == "auto":
        include_self = mode == "connectivity"
    check_flag("include_self", include_self)
    if isinstance(X, _NeighborsBase):
        asked = check_metric(parameters["metric"], parameters["p"], parameters["metric_params"])
        rows = X._check_queries(None)
        own = check_metric(X.effective_metric_, 2, X.effective_metric_params_)
        if repr(asked) != repr(own):
            raise ValueError(f"metric, p and metric_params give {asked}, but the estimator has {own}.")
        X = rows if isinstance(rows, np.ndarray) else rows.to_scipy()
    return NearestNeighbors(**parameters).fit(X), X if include_self else None


def kneighbors_graph(
    X: Data,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: str = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Return the sparse matrix that links each row of X to its `n_neighbors` nearest.

    Parameters
    ----------
    X : array, sparse matrix, or a fitted neighbours estimator
    n_neighbors : int
    mode : {"connectivity", "distance"}
        Whether the entries are ones or distances.
    metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.
    include_self : bool or "auto"
        Whether a row counts as its own neighbour; "auto" means only for "connectivity".

    Examples
    --------
    >>> from fastml.neighbors import kneighbors_graph
    >>> kneighbors_graph([[0.0], [1.0], [3.0]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """
    model, queries = _model_and_queries(
        X, mode, include_self, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs
    )
    return model.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: Data,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: str = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Return the sparse matrix that links each row of X to those within `radius` of it.

    The other parameters are those of `kneighbors_graph`.

    Examples
    --------
    >>> from fastml.neighbors import radius_neighbors_graph
    >>> radius_neighbors_graph([[0.0], [1.0], [3.0]], 1.5).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    model, queries = _model_and_queries(
        X, mode, include_self, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs
    )
    return model.radius_neighbors_graph(queries, radius, mode)
