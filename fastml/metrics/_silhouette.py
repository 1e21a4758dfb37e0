"""How well each row sits in its cluster."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from fastml._core.parameters import check_choice, check_integer
from fastml._core.table import check_table
from fastml._core.targets import check_rows, encode_labels
from fastml._core.types import Array, Data, Matrix, Vector
from fastml._primitives.metric import NAMED, check_metric
from fastml._primitives.panels import scale_for
from fastml.metrics._cluster_distances import means_from_rows, means_from_table
from fastml.metrics._pairwise import distance_table

# Band by band, each row is placed again for every band. For few, wide rows one whole table is quicker.
TABLE_ROWS, ROWS_PER_COLUMN = 700, 3


def _read(X: Data, labels: Data, metric: str) -> tuple[Matrix, Array]:
    check_choice("metric", metric, ("precomputed", "sqeuclidean", "minkowski", *NAMED))
    table = check_table(X)
    table.require_finite()
    X = table.values
    if metric == "precomputed":
        if X.shape[0] != X.shape[1] or X.min() < 0:
            raise ValueError(f"Precomputed distances must be square and 0 or more; X has shape {X.shape}.")
        if X.diagonal().max() > 100 * np.finfo(X.dtype).eps * X.max():
            raise ValueError("The precomputed distance matrix contains non-zero elements on the diagonal.")
    return X, check_rows(labels, len(X), "labels")


def _silhouettes(X: Matrix, labels: Array, metric: str, n_jobs: int | None = None, **options: Any) -> Vector:
    classes, codes = encode_labels(labels, "labels")
    if not 1 < len(classes) < len(X):
        raise ValueError(
            f"Number of labels is {len(classes)}. Valid values are 2 to n_samples - 1 (inclusive)"
        )
    order, sizes = codes.argsort(kind="stable"), np.bincount(codes)
    measure = check_metric(metric if metric in (*NAMED, "minkowski") else "euclidean", 2, options)
    squared = metric == "sqeuclidean"
    if squared:  # The result has no unit, so choose one whose squares are in range.
        X = X * np.float64(scale_for(np.ptp(X, axis=0).max(keepdims=True)))
    if metric == "precomputed":
        inside, outside = means_from_table(X, order, codes[order], sizes, n_jobs)
    elif len(X) <= min(TABLE_ROWS, ROWS_PER_COLUMN * X.shape[1]):
        distances = distance_table(X, None, measure, squared, n_jobs)
        inside, outside = means_from_table(distances, order, codes[order], sizes, n_jobs)
    else:
        X = X[order]
        inside, outside = means_from_rows(X, codes[order], sizes, measure, squared, n_jobs)
    larger, widths = np.maximum(inside, outside), np.empty(len(X))
    defined = (larger > 0) & (sizes[codes[order]] > 1)
    widths[order] = np.divide(outside - inside, larger, out=np.zeros(len(X)), where=defined)
    return widths


def silhouette_samples(X: Data, labels: Data, *, metric: str = "euclidean", **kwds: Any) -> Vector:
    """Return (b - a) / max(a, b) for each row, or 0 for one that is alone in its cluster.

    a is the row's mean distance to the rest of its cluster, and b that to the nearest other cluster.
    Time grows with the square of the rows, and memory with the rows.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
    labels : array-like of shape (n_samples,)
        Each row's cluster. There must be two clusters or more, and fewer than rows.
    metric : str, default="euclidean"
        One of `pairwise_distances`'s, or "precomputed".
    **kwds
        `n_jobs`; `p` for "minkowski".

    Examples
    --------
    >>> from fastml.metrics import silhouette_samples
    >>> silhouette_samples([[0], [1], [4]], ["a", "a", "b"]).round(2).tolist()
    [0.75, 0.67, 0.0]
    """
    return _silhouettes(*_read(X, labels, metric), metric, **kwds)


def silhouette_score(
    X: Data,
    labels: Data,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """Return the mean of `silhouette_samples`: near 1 for tight, distant clusters, and near 0 for none.

    Parameters
    ----------
    X, labels, metric, **kwds
        As in `silhouette_samples`.
    sample_size : int, optional
        Use only this many rows, drawn at random.
    random_state : int, RandomState or None
        Fixes that draw.

    Examples
    --------
    >>> from fastml.metrics import silhouette_score
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 2)
    0.9
    """
    X, labels = _read(X, labels, metric)
    if sample_size is not None:
        rows = check_random_state(random_state).permutation(len(X))[
            : check_integer("sample_size", sample_size)
        ]
        X, labels = X[np.ix_(rows, rows)] if metric == "precomputed" else X[rows], labels[rows]
    return float(_silhouettes(X, labels, metric, **kwds).mean())
