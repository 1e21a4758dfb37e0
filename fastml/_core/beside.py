"""Targets, labels and weights beside an X that may be a Dask collection, in which case they may be too.

For anything in memory, each function here is its namesake in `targets`.
"""

from functools import partial
from operator import add, or_
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.chunked import Chunked, is_dask
from fastml._core.mapped import MappedRows
from fastml._core.table import dask_rows
from fastml._core.targets import (
    check_classes,
    check_rows,
    check_targets,
    check_weights,
    encode_labels,
    require_some_weight,
    require_two_classes,
    unsigned_weights,
)
from fastml._core.types import Array, Data, Indices, Vector


def _lazy_rows(X: Any, data: Data, argument: str, several: bool = False) -> Chunked | None:
    if not (is_dask(data) and isinstance(X, Chunked)) or isinstance(X, MappedRows):
        return None
    rows = dask_rows(data)
    check_rows(np.broadcast_to(0, rows.shape), len(X), argument, several=several)
    return rows if several else rows.then(np.ravel, (), rows.dtype)


def targets_beside(X: Any, y: Data) -> Any:
    """Return one finite float64 target for each row."""
    rows = _lazy_rows(X, y, "y")
    if rows is None:
        return check_targets(y, X.shape[0])
    return rows.then(partial(check_targets, n_rows=None), (), np.float64)


def target_columns_beside(X: Any, y: Data) -> tuple[Any, int]:
    """Return one column for each target, and the number of dimensions that `y` came with."""
    rows = _lazy_rows(X, y, "y", several=True)
    if rows is None:
        values = check_targets(y, X.shape[0], several=True)
        return _as_columns(values), values.ndim
    checked = rows.then(partial(check_targets, n_rows=None, several=True), rows.shape[1:], np.float64)
    return checked.then(_as_columns, rows.shape[1:] or (1,), np.float64), rows.ndim


def _as_columns(chunk: Array) -> Array:
    return chunk.reshape(len(chunk), -1)


def weights_beside(X: Any, sample_weight: Data) -> Any:
    """Return weights that are not negative and not all zero, or None."""
    rows = _lazy_rows(X, sample_weight, "sample_weight")
    if rows is None:
        return check_weights(sample_weight, X.shape[0])
    weights = rows.then(partial(unsigned_weights, n_rows=None, argument="sample_weight"), (), np.float64)
    require_some_weight(reduce_blocks(_any_weight, or_, (weights,), 1, 1), "sample_weight")
    return weights


def _any_weight(weights: Vector, start: int, stop: int) -> bool:
    return bool(weights[start:stop].any())


def classes_beside(X: Any, y: Data) -> tuple[Array, Any]:
    """Return two classes or more, and each row's position among them."""
    rows = _lazy_rows(X, y, "y")
    if rows is None:
        return check_classes(y, X.shape[0])
    classes = require_two_classes(reduce_blocks(_classes_of, np.union1d, (rows,), 1, 1))
    return classes, rows.then(partial(_positions, classes), (), np.intp)


def _classes_of(labels: Array, start: int, stop: int) -> Array:
    return encode_labels(labels[start:stop])[0]


def _positions(classes: Array, labels: Array) -> Indices:
    own, codes = encode_labels(labels)
    return np.searchsorted(classes, own)[codes]


def class_totals(X: Any, codes: Any, weights: Any, n_classes: int) -> Vector:
    """Return the total weight of each class."""
    if not (isinstance(codes, Chunked) or isinstance(weights, Chunked)):
        return _totals(n_classes, X, codes, weights, 0, len(codes))
    return reduce_blocks(partial(_totals, n_classes), add, (X, codes, weights), 1, 1)


def _totals(n_classes: int, _X: Any, codes: Indices, weights: Vector | None, start: int, stop: int) -> Vector:
    return np.bincount(codes[start:stop], None if weights is None else weights[start:stop], n_classes) * 1.0
