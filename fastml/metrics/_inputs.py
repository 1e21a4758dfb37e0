"""What the metrics read: labels, indicator matrices and numbers, one entry or one row of them per sample."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from fastml._core.beside import weights_beside
from fastml._core.blocks import reduce_blocks
from fastml._core.cells import FLOATS, to_numbers
from fastml._core.chunked import Chunked, is_dask
from fastml._core.table import dask_rows, to_array
from fastml._core.targets import check_rows
from fastml._core.types import Array, Data, Vector

# A block here makes a dozen small NumPy calls, so it is longer than a kernel's would be.
SHORTEST_BLOCK = 500_000


def _read_rows(data: Data, n_rows: int | None, argument: str) -> Array:
    values = data if type(data) is np.ndarray else to_array(data, argument)
    values = check_rows(values, n_rows, argument, several=True)
    if not len(values):
        raise ValueError(f"{argument} is empty, while a minimum of 1 sample is required.")
    return values[:, 0] if values.shape[1:] == (1,) else values


def read_lazily(read: Callable[..., Any], data: Data, n_rows: int | None, argument: str) -> Any:
    """Return `read(data, n_rows, argument)`; for a Dask collection, `Chunked` rows that do it when used."""
    if not is_dask(data):
        return read(data, n_rows, argument)
    rows = dask_rows(data)
    shape = _read_rows(np.broadcast_to(0, rows.shape), n_rows, argument).shape
    return rows.then(partial(read, n_rows=None, argument=argument), shape[1:], rows.dtype)


def _leader(rows: Sequence[Any]) -> Any:
    return next((column for column in rows if isinstance(column, Chunked)), rows[0])


def read_weights(sample_weight: Data, *rows: Any) -> Any:
    """Return checked weights for `rows`. Beside a Dask collection they may be one too."""
    return None if sample_weight is None else weights_beside(_leader(rows), sample_weight)


def _without_leader(summarise: Callable[..., Any], _leader: Any, *arguments: Any) -> Any:
    return summarise(*arguments)


def reduce_rows(
    summarise: Callable[..., Any], merge: Callable[..., Any], rows: Sequence[Any], row_cost: float
) -> Any:
    """As `reduce_blocks` on all cores, where any of `rows` may be the one that comes in chunks."""
    leader = _leader(rows)
    if leader is not rows[0]:
        summarise, rows = partial(_without_leader, summarise), (leader, *rows)
    return reduce_blocks(summarise, merge, rows, row_cost, None, math.ceil(SHORTEST_BLOCK / row_cost))


def read_numbers(data: Data, n_rows: int | None, argument: str) -> Array:
    """Return numbers of any dtype: 1-D, or 2-D with several columns. Nobody has looked for NaN yet."""
    values = _read_rows(data, n_rows, argument)
    return values if values.dtype.kind in "biuf" else to_numbers(values, argument)


def read_columns(data: Data, n_rows: int | None, argument: str) -> Any:
    """As `read_numbers`, but always 2-D, and lazy for a Dask collection."""
    values = read_lazily(read_numbers, data, n_rows, argument)
    if values.ndim == 2:
        return values
    return (
        values.then(itemgetter(np.s_[:, None]), (1,), values.dtype)
        if isinstance(values, Chunked)
        else values[:, None]
    )


def read_labels(data: Data, n_rows: int | None, argument: str) -> Any:
    """Return 1-D labels, not yet checked, or a 2-D indicator matrix of booleans, which may be sparse."""
    if issparse(data):
        check_rows(np.empty(data.shape[0], bool), n_rows, argument)
        values = csr_array(data, copy=True)
        values.sum_duplicates()
        cells = values.data
    else:
        if hasattr(data, "factorize") and not isinstance(data.dtype, np.dtype) and data.dtype.kind == "O":
            # pandas would otherwise build a new Python string for every row.
            codes, distinct = data.factorize(use_na_sentinel=False)
            data = np.asarray(distinct)[codes]
        values = cells = _read_rows(data, n_rows, argument)
        if values.ndim == 1:
            if values.dtype.kind == "U" and isinstance(data, list | tuple) and float in map(type, data):
                return np.array(data, object)  # NumPy has turned any missing label into the text "nan".
            return values.astype(object) if values.dtype.kind == "T" else values
    if values.ndim != 2 or cells.dtype.kind not in "biuf" or not ((cells == 0) | (cells == 1)).all():
        raise ValueError(
            f"{argument} has shape {values.shape}, so it must be a multilabel indicator matrix of 0 and 1. "
            "For one class per row, pass a 1d array of labels."
        )
    return values.astype(bool)


def as_doubles(values: Array) -> Array:
    """Return `values` as aligned float64, without a copy if they are that already."""
    return values.astype(np.float64, copy=not values.flags.aligned)


def as_floats(values: Array) -> Array:
    """As `as_doubles`, but float32 stays as it is."""
    return values if values.dtype in FLOATS and values.flags.aligned else values.astype(np.float64)


def block_weights(weights: Vector | None, start: int, stop: int) -> tuple[Vector | None, float]:
    """Return the weights of rows start..stop, and their total."""
    if weights is None:
        return None, stop - start
    return weights[start:stop], float(weights[start:stop].sum())
