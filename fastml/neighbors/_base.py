"""What every neighbours estimator does: keep the rows, and find the nearest."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from fastml._core.chunked import Chunked, is_dask
from fastml._core.estimator import Estimator
from fastml._core.parameters import check_choice, check_integer
from fastml._core.row_wise import row_wise
from fastml._core.sparse import SparseRows, to_sparse_rows
from fastml._core.table import FLOATS, Table, check_table, read_only
from fastml._core.threads import check_n_jobs
from fastml._core.types import Array, Data, Indices, Vector
from fastml._primitives.distance import Minkowski
from fastml._primitives.metric import check_metric
from fastml.neighbors._ballots import Ballots
from fastml.neighbors._blocks import Searchable
from fastml.neighbors._search import METHODS, Neighbors, check_k, finite_rows, make_index, nearest_others

MODES = ("connectivity", "distance")


def as_graph(mode: str, distances: Vector, indices: Indices, starts: Indices, n_columns: int) -> Any:
    """Return compressed rows in the sparse class that scikit-learn's `sparse_interface` setting names."""
    kind = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
    values = distances if mode == "distance" else np.ones(len(indices))
    return kind((values, indices, starts), shape=(len(starts) - 1, n_columns))


def _stack(indices: Indices, ballots: Ballots) -> Array:
    return np.stack([ballots.distances, indices], axis=1)


class _NeighborsBase(Estimator):
    _accepts_sparse = True
    _accepts_chunks = True

    n_neighbors: int
    algorithm: str
    leaf_size: int
    metric: str
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    n_samples_fit_: int
    effective_metric_: str
    effective_metric_params_: dict[str, Any]
    #: A C-ordered matrix, the (data, indices, indptr) of compressed rows, or `Partitions`.
    _rows_: Any

    def _check_table(self, X: Data) -> Table:
        # The model keeps its own copy of a mapped file, so only Dask rows stay in chunks.
        return check_table(X, sparse=True, chunks=self._accepts_chunks and is_dask(X))

    def _is_partitioned(self) -> bool:
        self._require_fitted()
        return not isinstance(self._rows_, (np.ndarray, tuple))

    def _learn_rows(self, table: Table) -> dict[str, Any]:
        """Check the parameters and the rows; return the fitted state, with a copy of the rows."""
        metric = check_metric(self.metric, self.p, self.metric_params)
        check_n_jobs(self.n_jobs)
        check_integer("leaf_size", self.leaf_size)
        if self.n_neighbors is not None:
            check_integer("n_neighbors", self.n_neighbors)
        X = table.values
        if not isinstance(X, np.ndarray):
            table.require_finite(self.n_jobs)
        index: Any = None
        if isinstance(X, Chunked):
            from fastml.neighbors._partitions import Partitions  # Dask is optional.

            stored: Any = Partitions(table.values, metric, check_choice("algorithm", self.algorithm, METHODS))
            index = stored
        elif isinstance(X, SparseRows):
            stored = tuple(read_only(array.copy()) for array in X[:3])
            X = SparseRows(stored[0], stored[1], stored[2], X.shape)
        else:
            stored = X = finite_rows(table, self.n_jobs, copy=True)
        return {
            "_rows_": stored,
            "_index": index or make_index(X, metric, self.algorithm),
            "n_samples_fit_": X.shape[0],
            "effective_metric_": type(metric).__name__.lower() if self.metric == "minkowski" else self.metric,
            "effective_metric_params_": {"p": metric.power, "w": None}
            if isinstance(metric, Minkowski)
            else {},
        }

    @cached_property
    def _index(self) -> Searchable:
        if self._is_partitioned():
            return self._rows_
        if isinstance(self._rows_, tuple):
            data, indices, indptr = self._rows_
            shape = len(indptr) - 1, self.n_features_in_
            rows: Any = to_sparse_rows(csr_array((data, indices.view(np.int32), indptr), shape=shape), "X")
        else:
            rows = read_only(np.require(self._rows_, requirements=["C", "A", "E"]))
        metric = check_metric(self.effective_metric_, 2, self.effective_metric_params_)
        return make_index(rows, metric, self.algorithm)

    def _check_state(self) -> None:
        X = self._index.X
        self._require_state(
            X.shape == (self.n_samples_fit_, self.n_features_in_), "its rows have another shape"
        )
        self._require_state(X.dtype in FLOATS, "its rows are not floats")
        Table(X, None, "The stored model").require_finite(1)

    def _check_queries(self, X: Data) -> Any:
        """Return the finite queries, or for None the training rows."""
        if self._is_partitioned() or is_dask(X):
            raise TypeError(
                "With Dask rows or queries, only kneighbors(X), predict(X), score and predict_proba(X) for "
                "one output are supported. For anything else, load the data with .compute()."
            )
        if X is None:
            return self._index.X
        table = self._check_input(X)
        table.require_finite(self.n_jobs)
        return table.values

    def _nearest(self, X: Data, k: Any) -> Neighbors:
        queries, index = self._check_queries(X), self._index
        n_rows = index.X.shape[0]
        if X is None:
            k = check_k("n_neighbors", k, n_rows - 1, "other rows")
            return nearest_others(index, queries, np.arange(n_rows), k, self.n_jobs)
        return Neighbors(*index.nearest(queries, check_k("n_neighbors", k, n_rows), self.n_jobs))

    def _across_partitions(self, X: Data, k: Any, count: Any, *, voting: bool) -> Any:
        k = check_k("n_neighbors", k, self._rows_.X.shape[0])
        return self._rows_.answer(self._check_input(X), k, count, voting)

    @row_wise
    def _stacked_nearest(self, X: Data, k: Any) -> Array:
        return np.stack(self._nearest(X, k), axis=1)

    def kneighbors(self, X: Data = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find each query's nearest training rows, ordered by distance and then by index.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), or None
            None asks for each training row's neighbours among the others.
        n_neighbors : int or None
            None uses the estimator's.
        return_distance : bool

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors), if `return_distance`
        indices : array of shape (n_queries, n_neighbors)
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        partitioned = self._is_partitioned() and X is not None
        if partitioned or is_dask(X):  # One lazy array holds both results, so that one search makes them.
            both = (
                self._across_partitions(X, k, _stack, voting=False)
                if partitioned
                else self._stacked_nearest(X, k)
            )
            distances, indices = both[:, 0], both[:, 1].astype(np.intp)
        else:
            distances, indices = self._nearest(X, k)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Data = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a sparse matrix of queries by training rows.

        Its entries are ones for `mode="connectivity"`, and distances for `mode="distance"`.
        """
        check_choice("mode", mode, MODES)
        distances, indices = self._nearest(X, self.n_neighbors if n_neighbors is None else n_neighbors)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return as_graph(mode, distances.ravel(), indices.ravel(), starts, self.n_samples_fit_)
