"""Exact nearest neighbours of plain arrays, and the steps that the estimators share with it."""

from functools import partial
from operator import and_
from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import kernel
from fastml._core.parameters import check_choice, check_integer
from fastml._core.sparse import SparseRows
from fastml._core.table import Table, check_table, read_only
from fastml._core.threads import check_n_jobs
from fastml._core.types import Data, Indices, Matrix, Vector
from fastml._primitives.access import entry, store
from fastml._primitives.distance import Metric
from fastml._primitives.gather import four_columns
from fastml._primitives.lanes import bits
from fastml._primitives.metric import check_metric
from fastml.neighbors._blocks import Searchable
from fastml.neighbors._index import Index
from fastml.neighbors._sparse import SparseIndex

METHODS = {"auto": "auto", "brute": "brute", "kd_tree": "tree", "ball_tree": "auto"}
# Each column is read in runs this long, and the lines being written stay in the cache meanwhile.
TURNED_ROWS = 256


class Neighbors(NamedTuple):
    """Each query's nearest rows, ordered by distance and then by index."""

    distances: Matrix
    indices: Indices


@kernel
def _copy_finite(values: Vector, copy: Vector, start: int, stop: int) -> bool:
    """Copy values start..stop, and return whether all are finite."""
    source, target, found = values[start:stop], copy[start:stop], False
    for i in range(len(source)):
        target[i] = source[i]
        found |= not abs(source[i]) < np.inf
    return not found


@kernel
def _turn_finite(columns: Matrix, rows: Matrix, start: int, stop: int) -> bool:
    """Fill rows start..stop from their C-ordered transpose, and return whether all are finite."""
    n_columns, finite = len(columns), 255
    whole = stop - (stop - start) % 4 if n_columns >= 8 else start
    for first in range(start, whole, TURNED_ROWS):
        for column in range(0, n_columns, 8):
            at = min(column, n_columns - 8)
            eight = at, at + 1, at + 2, at + 3, at + 4, at + 5, at + 6, at + 7
            for row in range(first, min(first + TURNED_ROWS, whole), 4):
                four = four_columns(columns, eight, row)
                for member in range(4):
                    store(rows, (row + member, at), four[member])
                    finite &= bits(abs(four[member]) < np.inf)
    for row in range(whole, stop):
        for column in range(n_columns):
            rows[row, column] = value = entry(columns, (column, row))
            finite &= 255 * (abs(value) < np.inf)
    return finite == 255


def finite_rows(table: Table, n_jobs: int | None, *, copy: bool) -> Matrix:
    """Return dense rows in C order, having required them to be finite. With `copy`, never the caller's."""
    X = table.values
    if X.flags.c_contiguous and (table.copy is not None or not copy):
        table.require_finite(n_jobs)
        return X
    rows = np.empty(X.shape, X.dtype)
    if X.flags.c_contiguous:
        finite = reduce_blocks(_copy_finite, and_, (X.ravel(), rows.ravel()), 1, n_jobs)
    else:
        finite = reduce_blocks(partial(_turn_finite, X.T), and_, (rows,), 2 * X.shape[1], n_jobs, 16)
    if not finite:
        table.require_finite(n_jobs)
    return read_only(rows)


def make_index(X: Any, metric: Metric, algorithm: Any) -> Searchable:
    """Return an index of finite rows, sparse or C-ordered, which it keeps without a copy."""
    method = METHODS[check_choice("algorithm", algorithm, METHODS)]
    return SparseIndex(X, metric) if isinstance(X, SparseRows) else Index(X, metric, method)


def check_k(name: str, k: Any, n_rows: int, rows: str = "rows") -> int:
    """Require a number of neighbours that `n_rows` can supply."""
    if check_integer(name, k) > n_rows:
        raise ValueError(f"{name} = {k}, but there are only n_samples = {n_rows} {rows} to choose from.")
    return int(k)


def nearest_others(index: Searchable, queries: Any, own: Indices, k: int, n_jobs: int | None) -> Neighbors:
    """Return the k nearest rows to each query apart from row `own[query]`, which may be -1."""
    distances, indices = index.nearest(queries, k + 1, n_jobs)
    result = Neighbors(distances[:, 1:].copy(), indices[:, 1:].copy())
    # A row nearly always heads its own list, but earlier copies of it come first, and can crowd it out.
    odd = np.flatnonzero(indices[:, 0] != own)
    others = indices[odd] != own[odd, None]
    others[:, -1] &= ~others.all(axis=1)
    for kept, found in zip(result, (distances, indices), strict=True):
        kept[odd] = found[odd][others].reshape(-1, k)
    return result


def knn_search(
    X: Data,
    queries: Data,
    k: int,
    *,
    metric: str = "euclidean",
    p: float = 2,
    algorithm: str = "auto",
    n_jobs: int | None = None,
) -> Neighbors:
    """Find the k rows of X nearest to each query, exactly.

    To search the same rows many times, fit a `NearestNeighbors`, which keeps what it builds.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_columns), or (n_rows,) for one column
    queries : array or sparse matrix of shape (n_queries, n_columns)
        A 1-D array is one query, or one value for each query if X is 1-D too.
    k : int
        From 1 to the number of rows.
    metric : {"euclidean", "manhattan", "cosine", "chebyshev", "minkowski"}
    p : float
        The power of the Minkowski metric.
    algorithm : {"auto", "brute", "kd_tree"}
        A hint: it never changes the answer.
    n_jobs : int or None
        Threads; None uses all cores.

    Returns
    -------
    Neighbors
        float64 `distances` and `indices` into X, of shape (n_queries, k), or (k,) for one 1-D query.
        Of rows at the same distance, the earlier comes first.

    Examples
    --------
    >>> from fastml import knn_search
    >>> knn_search([[0, 0], [3, 4], [6, 8]], [6, 8], k=2)
    Neighbors(distances=array([0., 5.]), indices=array([2, 1]))
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(5000, 64))
    >>> knn_search(X, X[:300], k=3).indices[:4, 0]
    array([0, 1, 2, 3])
    """
    check_n_jobs(n_jobs)
    measure = check_metric(metric, p)
    known = check_table(X, one_dimension="column", sparse=True)
    n_rows, n_columns = known.values.shape
    asked_as = "column" if n_columns == 1 and np.ndim(X) == 1 else "row"
    asked = check_table(
        [queries] if np.isscalar(queries) else queries, "queries", one_dimension=asked_as, sparse=True
    )
    if known.names and asked.names and known.names != asked.names:
        raise ValueError(f"queries has the columns {asked.names}, but X has {known.names}.")
    k = check_k("k", k, n_rows)
    rows = known.values
    if isinstance(rows, np.ndarray):
        rows = finite_rows(known, n_jobs, copy=False)
    else:
        known.require_finite(n_jobs)
    asked.require_finite(n_jobs)
    distances, indices = make_index(rows, measure, algorithm).nearest(asked.values, k, n_jobs)
    if len(indices) == 1 and np.ndim(queries) < (2 if asked_as == "row" else 1):
        return Neighbors(distances[0], indices[0])
    return Neighbors(distances, indices)
