"""Copying some rows of [X, y, 1] so that each column is contiguous: a vector then holds several rows.

Every lane is busy however few the columns are, and the loops that follow need not know X's form.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastml._core.columns import Columns, column_of
from fastml._core.compile import by_type, kernel
from fastml._core.table import read_only
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.lanes import INT32, cast_lanes, convert, width, zeros
from fastml._primitives.moments import NO_WEIGHTS
from fastml._primitives.tile import round_up

#: Columns are padded with zeros to a multiple of this: the float32 values in the widest register.
ROW_MULTIPLE = 16
# Row-major data are turned this many rows at a time, whose lines the first-level cache holds at any stride.
TURNED_ROWS = 32
# A run of about this many entries stays in the second-level cache.
RUN_ENTRIES, SHORTEST_RUN = 2**15, 256
NO_TARGETS = read_only(np.empty((0, 0)))


def kernel_arguments(y: Array | None, weights: Vector | None) -> tuple[Matrix, Vector]:
    """Return targets and weights as `fill_transposed` takes them: one type each, empty if absent."""
    return (
        NO_TARGETS if y is None else read_only(y.reshape(len(y), -1)),
        NO_WEIGHTS if weights is None else read_only(weights),
    )


def transposed_rows(
    X: Any, y: Array | None, weights: Vector | None, origin: Vector, start: int, stop: int
) -> Matrix:
    """Return what `fill_transposed` makes of rows start..stop, as float64."""
    y, weights = kernel_arguments(y, weights)
    chunk = np.empty((X.shape[1] + y.shape[1] + 1, round_up(stop - start, ROW_MULTIPLE)))
    fill_transposed(X, y, weights, origin, chunk, start, stop - start)
    return chunk


def runs(start: int, stop: int, n_columns: int) -> Iterator[tuple[int, int]]:
    """Cut rows start..stop into runs whose copies stay in cache."""
    # An odd multiple, so that a row's entries spread over the cache's sets.
    step = (max(SHORTEST_RUN, RUN_ENTRIES // n_columns) // ROW_MULTIPLE | 1) * ROW_MULTIPLE
    return ((first, min(first + step, stop)) for first in range(start, stop, step))


@kernel
def fill_transposed(
    X: Any, y: Matrix, weights: Vector, origin: Vector, chunk: Matrix, first: int, count: int
) -> None:
    """Write `count` rows of sqrt(weight) * [X - origin, y - origin, 1] to `chunk`, transposed and padded."""
    n_columns, size = X.shape[1], X.shape[1] + y.shape[1]
    roots, nothing = chunk[size], zeros(chunk.dtype, 1)
    if count % ROW_MULTIPLE:
        for column in range(size + 1):
            for row in range(count - count % ROW_MULTIPLE, (count | ROW_MULTIPLE - 1), width(nothing)):
                store(chunk, (column, row), nothing)
    for row in range(count):
        roots[row] = np.sqrt(entry(weights, first + row)) if len(weights) else 1.0
    _copy(X, first, count, origin, roots, chunk)
    _copy(y, first, count, origin[n_columns:], roots, chunk[n_columns:])


@intrinsic
def _load_down(_typing: Any, X: Any, row: Any, column: Any, like: Any) -> Any:
    """Return `X[row:, column]`, shaped as `like`."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        array = context.make_array(X)(context, builder, values[0])
        lanes = ir.Constant(ir.VectorType(context.get_data_type(X.dtype), like.count), None)
        for lane in range(like.count):
            index = [builder.add(values[1], values[1].type(lane)), values[2]]
            pointer = cgutils.get_item_pointer(
                context, builder, X, array, index, boundscheck=context.enable_boundscheck
            )
            lanes = builder.insert_element(lanes, builder.load(pointer), INT32(lane))
        return cast_lanes(context, builder, lanes, X.dtype, like.dtype)

    return like(X, types.intp, types.intp, like), generate


@by_type(inline=False)
def _copy(X: Any, first: Any, count: Any, origin: Any, roots: Any, chunk: Any) -> Any:
    """Set `chunk[column, row]` to `(X[first + row, column] - origin[column]) * roots[row]`."""
    if isinstance(X, types.Array):
        return _copy_rows if X.layout == "C" else _copy_columns
    return _copy_columns if X.instance_class is Columns else _copy_sparse


def _copy_rows(X: Matrix, first: int, count: int, origin: Vector, roots: Vector, chunk: Matrix) -> None:
    like = zeros(np.float64, 2)
    whole = count - count % width(like)
    for low in range(0, whole, TURNED_ROWS):
        for column in range(X.shape[1]):
            row, high, shift = low, min(low + TURNED_ROWS, whole), entry(origin, column)
            while row < high:
                shifted = _load_down(X, first + row, column, like) - shift
                store(chunk, (column, row), convert(shifted * load(roots, row, like), chunk.dtype))
                row += width(like)
    for row in range(whole, count):
        for column in range(X.shape[1]):
            chunk[column, row] = (entry(X, (first + row, column)) - origin[column]) * roots[row]


def _copy_columns(X: Any, first: int, count: int, origin: Vector, roots: Vector, chunk: Matrix) -> None:
    for column in range(X.shape[1]):
        values, copy, shift = column_of(X, column)[first:], chunk[column], origin[column]
        for row in range(count):
            copy[row] = (values[row] - shift) * roots[row]


def _copy_sparse(X: Any, first: int, count: int, origin: Vector, roots: Vector, chunk: Matrix) -> None:
    for column in range(X.shape[1]):
        for row in range(count):
            chunk[column, row] = (0.0 - origin[column]) * roots[row]
    for row in range(count):
        for stored in range(X.indptr[first + row], X.indptr[first + row + 1]):
            column = X.indices[stored]
            chunk[column, row] = (X.data[stored] - origin[column]) * roots[row]
