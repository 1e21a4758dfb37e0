"""A frame's columns, read where they lie, although each is an array of its own or several."""

from bisect import bisect
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload

from fastml._core.blocks import for_blocks
from fastml._core.cells import COST_OF_COPY, column_label, is_readable, require_room, to_numbers
from fastml._core.compile import kernel
from fastml._core.frames import LONG_FRAME, column_chunks, float_type, joined
from fastml._core.types import Array, Data, Indices, Matrix, Vector

# Chosen rows are picked from gathered runs of at most this many.
RUN_ROWS = 4096


class Columns(NamedTuple):
    """Runs of floats at separate addresses, as a kernel takes them. It does not keep their memory alive."""

    addresses: Indices
    #: Empty: it gives the dtype.
    like: Vector
    shape: tuple[int, int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.like.dtype


def reading_columns(summarise: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a summary that takes `Columns` as well as a matrix, so that a frame of floats is not gathered."""
    vars(summarise)["reads_columns"] = True
    return summarise


def column_of(X: Any, column: int) -> Vector:
    """Return `X[:, column]`, of `Columns` or of a Fortran-ordered matrix."""
    raise TypeError("column_of can only be called from compiled code")


# Pasted into its caller before compilation, since a helper cannot return an array.
@overload(column_of, inline="always", strict=False, jit_options={"_nrt": True})
def _column_of(X: Any, column: Any) -> Any:
    if isinstance(X, types.Array):
        return lambda X, column: X.T[column]
    return lambda X, column: _array_at(X.addresses[column], X.shape[0], X.like)


@intrinsic
def _array_at(_typing: Any, address: Any, length: Any, like: Any) -> Any:
    """Return a read-only array like `like`, which is empty, with another address and length."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        array = context.make_array(like)(context, builder, values[2])
        array.data = builder.inttoptr(values[0], array.data.type)
        array.nitems, array.shape = values[1], cgutils.pack_array(builder, [values[1]])
        array.strides = cgutils.pack_array(builder, [array.itemsize])
        return impl_ret_borrowed(context, builder, like, array._getvalue())

    return like.copy(readonly=True)(types.intp, types.intp, like), generate


@kernel
def _copy_columns(X: Columns, places: Indices, out: Matrix, first: int) -> None:
    """Write each column of X to the row of `out` that `places` names, from entry `first` on."""
    for column in range(X.shape[1]):
        source, target = column_of(X, column), out[places[column]][first:]
        for row in range(len(source)):
            target[row] = source[row]


def numeric_chunks(frame: Data, names: list[str] | None, argument: str) -> list[list[Array]]:
    """Return `column_chunks` as numbers, refusing a column of anything else."""
    return [
        chunks
        if chunks[0].dtype.kind in "biuf"
        else [to_numbers(joined(chunks), f"{argument}, {column_label(names, index)},")]
        for index, chunks in enumerate(column_chunks(frame))
    ]


class FrameRows:
    """A frame of numbers. Indexing it by rows gathers them into a read-only matrix of floats."""

    def __init__(self, frame: Data, names: list[str] | None, argument: str) -> None:
        self.shape, self.dtype = tuple(frame.shape), np.dtype(float_type(frame))
        #: Columns that kernels read by address, and those that NumPy converts.
        self._floats: dict[int, list[Array]] = {}
        self._others: dict[int, Array] = {}
        for index, chunks in enumerate(numeric_chunks(frame, names, argument)):
            if chunks[0].dtype == self.dtype and is_readable(chunks[0]):
                self._floats[index] = chunks
            else:
                self._others[index] = joined(chunks)
        self._places = np.array(list(self._floats), np.intp)
        self._bounds, self._addresses = _address_table(list(self._floats.values()), self.shape[0])

    @property
    def all_floats(self) -> bool:
        """Whether `runs` holds every column."""
        return not self._others

    def runs(self, start: int, stop: int) -> Iterator[tuple[int, Columns]]:
        """Yield the float columns of rows start..stop, cut where a chunk ends, each with its first row."""
        like, run = np.empty(0, self.dtype), bisect(self._bounds, start) - 1
        while start < stop:
            end = min(stop, self._bounds[run + 1])
            addresses = self._addresses[run] + start * like.itemsize
            yield start, Columns(addresses, like, (end - start, len(addresses)))
            start, run = end, run + 1

    def _fill(self, out: Matrix, first: int, start: int, stop: int) -> None:
        """Write rows start..stop to `out`, which begins at row `first`."""
        for row, columns in self.runs(start, stop) if self._floats else ():
            _copy_columns(columns, self._places, out.T, row - first)
        for index, column in self._others.items():
            out[start - first : stop - first, index] = column[start:stop]

    def __getitem__(self, rows: slice | Indices) -> Matrix:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.shape[0])
            out = np.empty((stop - start, self.shape[1]), self.dtype, order="F")
            self._fill(out, start, start, stop)
        else:
            out, order = np.empty((len(rows), self.shape[1]), self.dtype), np.argsort(rows, kind="stable")
            for places in np.split(order, np.flatnonzero(np.diff(rows[order] // RUN_ROWS)) + 1):
                if len(near := rows[places]):
                    out[places] = self[near[0] : near[-1] + 1][near - near[0]]
        out.setflags(write=False)
        return out

    def gather(self, n_jobs: int | None) -> Matrix:
        """Return all the rows."""
        out, cost = np.empty(self.shape, self.dtype, order="F"), COST_OF_COPY * self.shape[1]
        for_blocks(self._fill, (out, 0), cost, n_jobs)
        return out


@kernel
def _address(chunk: Vector) -> int:
    return chunk.ctypes.data  # In Python this takes five times as long, and a frame has thousands of chunks.


def _address_table(columns: list[list[Array]], n_rows: int) -> tuple[list[int], Indices]:
    """Return the rows at which any chunk starts, and for each, where every column's row 0 would then lie."""
    starts = [list(accumulate(map(len, chunks[:-1]), initial=0)) for chunks in columns]
    bounds = sorted({0, n_rows}.union(*starts))
    table = np.empty((len(bounds) - 1, len(columns)), np.intp)
    for index, (chunks, own) in enumerate(zip(columns, starts, strict=True)):
        size = chunks[0].itemsize
        origins = [_address(chunk) - row * size for chunk, row in zip(chunks, own, strict=True)]
        aligned = own == bounds[:-1]
        table[:, index] = origins if aligned else [origins[bisect(own, row) - 1] for row in bounds[:-1]]
    return bounds, table


def gather(frame: Data, names: list[str] | None, argument: str, n_jobs: int | None) -> Matrix:
    """Return a frame's columns as one matrix of floats."""
    dtype = float_type(frame)
    require_room(frame.shape, dtype, argument)
    if len(frame) >= LONG_FRAME:
        return FrameRows(frame, names, argument).gather(n_jobs)
    return np.array(list(map(joined, numeric_chunks(frame, names, argument))), dtype).T
