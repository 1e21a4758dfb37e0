"""Rows as a per-row learner sees them: z = (x - mean) / deviation.

A small table is standardised once. A large one is standardised a few rows at a time, by `_relay`.
A sparse row would fill in if it were centred, so it stays s = x / deviation, with z = s - centre.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._core.blocks import for_blocks
from fastml._core.compile import by_type, kernel
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.sparse import SparseRows, row_cost, to_sparse_rows
from fastml._core.table import read_only
from fastml._core.threads import thread_count
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, load_first, prefetch, store
from fastml._primitives.chunks import copy_shifted
from fastml._primitives.lanes import zeros
from fastml._primitives.moments import Moments
from fastml._primitives.rows import prefetch_row
from fastml._primitives.tile import aligned_zeros, round_up

LANES = REGISTER_BYTES // 8
# Centring implicitly squares the ratio of a column's mean to its deviation. Past this, it is done outright.
FAR_FROM_ZERO = 1000.0
COPY_ROWS = 256
# A standardised copy of this many values stays in the last cache. A tiny one is not worth compiling for.
MOST_COPIED_VALUES, TINY_TABLE = 2**21, 2**12


class Frame(NamedTuple):
    """Coordinates z = (x - mean) * gain. A column that carries no information has gain zero."""

    mean: Vector
    gain: Vector

    @classmethod
    def of(cls, moments: Moments, centred: bool, least: float = 0.0) -> "Frame":
        """Return the frame in which each column's mean square, with `least`² added, is 1."""
        spread = moments.deviation if centred else np.hypot(moments.deviation, moments.mean)
        gain = np.zeros(len(spread))
        np.divide(1, np.hypot(spread, least) if least else spread, out=gain, where=spread > 1e-308)
        return cls(moments.mean * centred, gain)

    def from_user(self, coef: Matrix, intercept: Vector) -> tuple[Matrix, Vector]:
        """Return the same linear functions in this frame."""
        return coef / np.where(self.gain, self.gain, np.inf), intercept + (coef * self.mean).sum(axis=-1)

    def to_user(self, coef: Matrix, intercept: Vector, dtype: Any = np.float64) -> tuple[Matrix, Vector]:
        """Return the same linear functions in the user's units. The intercept absorbs the rounding."""
        coef = (coef * self.gain).astype(dtype, copy=False)
        return coef, (intercept - (coef * self.mean).sum(axis=-1)).astype(dtype, copy=False)

    def is_identity(self) -> bool:
        """Return whether z is x."""
        return not self.mean.any() and bool((self.gain == 1).all())

    def far_columns(self) -> Vector:
        """Return which columns lose too many digits unless their mean is subtracted from each value."""
        return np.abs(self.mean * self.gain) > FAR_FROM_ZERO


def centre_far_columns(X: SparseRows, frame: Frame) -> tuple[SparseRows, Vector]:
    """Centre the columns that are far from zero, which are dense anyway. Return the means that are left."""
    far = np.flatnonzero(frame.far_columns())
    if not far.size:
        return X, frame.mean
    n_rows, left = X.shape[0], frame.mean.copy()
    pattern = (np.tile(left[far], n_rows), np.tile(far, n_rows), np.arange(n_rows + 1) * len(far))
    left[far] = 0
    return to_sparse_rows(X.to_scipy() - csr_array(pattern, shape=X.shape), "X"), left


class ReadyRows(NamedTuple):
    """Standardised dense rows."""

    X: Matrix


class RawRows(NamedTuple):
    """Dense rows that are copied into a `ReadyRows` before use."""

    X: Matrix
    #: The mean and the gain, padded with zeros to whole registers.
    frame: Matrix
    #: 0, 1, 2... for the rows of such a copy.
    places: Indices


class ScaledRows(NamedTuple):
    X: SparseRows
    #: For each row, s . centre, z . centre and z . z.
    products: Matrix
    centre: Vector


def standard_rows(X: Any, frame: Frame, shuffled: bool, rows_per_leg: int, n_jobs: int | None) -> Any:
    """Prepare X for visits. Large column-major input is copied if `shuffled`, and else left as it is."""
    if isinstance(X, SparseRows):
        return _scaled_rows(X, frame, n_jobs)
    if X.size <= TINY_TABLE:
        return ReadyRows(np.subtract(X, frame.mean, order="C") * frame.gain)
    padded = aligned_zeros((2, round_up(X.shape[1], LANES)), np.float64)
    padded[:, : X.shape[1]] = frame
    if len(X) * padded.shape[1] <= MOST_COPIED_VALUES:
        Z = np.empty((len(X), padded.shape[1]))
        Z[:, X.shape[1] :] = 0  # Column-major input leaves the padding as it finds it.
        for_blocks(_standardise, (X, np.arange(len(X)), padded, Z), 2 * Z.shape[1], n_jobs)
        return ReadyRows(Z)
    if shuffled and not X.flags.c_contiguous:
        copy = np.empty(X.shape, X.dtype)
        for_blocks(_copy_rows, (X, np.zeros(X.shape[1]), copy), 3 * X.shape[1], n_jobs, COPY_ROWS)
        X = read_only(copy)
    # Memory that is read in order keeps up with one thread, and a lone thread gains nothing by copying.
    if frame.is_identity() and X.flags.c_contiguous and (not shuffled or thread_count(n_jobs) == 1):
        return ReadyRows(X)
    return RawRows(X, padded, np.arange(rows_per_leg))


def _scaled_rows(X: SparseRows, frame: Frame, n_jobs: int | None) -> ScaledRows:
    X, mean = centre_far_columns(X, frame)
    centre, products = mean * frame.gain, np.empty((X.shape[0], 3))
    scaled = np.empty(0 if frame.is_identity() else len(X.data))
    # Side by side, so that one cache line serves an entry.
    columns = np.column_stack([frame.gain, centre])
    arguments = (X, columns, float((centre * centre).sum()), scaled, products)
    for_blocks(_scale_entries, arguments, row_cost(X), n_jobs)
    return ScaledRows(X._replace(data=read_only(scaled)) if len(scaled) else X, products, centre)


@kernel
def _standardise(X: Matrix, rows: Indices, frame: Matrix, Z: Matrix, start: int, stop: int) -> None:
    for first in range(start, stop, COPY_ROWS):
        fetch(X, rows[first : min(first + COPY_ROWS, stop)], frame, np.intp(0), Z[first:])


@kernel
def _copy_rows(X: Matrix, origin: Vector, copy: Matrix, start: int, stop: int) -> None:
    for first in range(start, stop, COPY_ROWS):
        copy_shifted(X, first, min(COPY_ROWS, stop - first), origin, copy[first:])


@kernel
def _scale_entries(
    X: Any, columns: Matrix, length: float, scaled: Vector, products: Matrix, start: int, stop: int
) -> None:
    for row in range(start, stop):
        overlap = square = 0.0
        for stored in range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1])):
            value = np.float64(X.data[stored])
            if len(scaled):
                scaled[stored] = value = value * columns[X.indices[stored], 0]
                overlap += value * columns[X.indices[stored], 1]
            square += value * value
        products[row, 0], products[row, 1] = overlap, overlap - length
        products[row, 2] = max(square - 2 * overlap + length, 0.0)


@by_type(inline=False)
def fetch(X: Any, order: Any, frame: Any, ahead: Any, leg: Any) -> Any:
    """Copy the rows in `order` into `leg`, standardised. For column-major X the order must rise."""
    return _fetch_rows if X.layout == "C" else _fetch_columns


def _fetch_rows(X: Matrix, order: Indices, frame: Matrix, ahead: int, leg: Matrix) -> None:
    like, n_columns = zeros(np.float64, 1), X.shape[1]
    for row in order[:ahead]:
        prefetch_row(X, row)
    for place in range(len(order)):
        row, upcoming = entry(order, place), entry(order, min(place + ahead, len(order) - 1))
        column = 0
        while column + LANES < n_columns:
            prefetch(X, (upcoming, column))
            centred = load(X, (row, column), like) - load(frame, (0, column), like)
            store(leg, (place, column), centred * load(frame, (1, column), like))
            column += LANES
        prefetch(X, (upcoming, column))
        prefetch(X, (upcoming, n_columns - 1))
        centred = load_first(X, (row, column), like, n_columns - column) - load(frame, (0, column), like)
        store(leg, (place, column), centred * load(frame, (1, column), like))


def _fetch_columns(X: Matrix, order: Indices, frame: Matrix, ahead: int, leg: Matrix) -> None:
    like, place = zeros(np.float64, 1), 0
    count = len(order) if order[-1] - order[0] < len(order) else 1  # All at once, unless rows are skipped.
    while place < len(order):
        copy_shifted(X, order[place], count, frame[0], leg[place:])
        place += count
    for place in range(len(order)):
        for column in range(0, leg.shape[1], LANES):
            store(leg, (place, column), load(leg, (place, column), like) * load(frame, (1, column), like))
