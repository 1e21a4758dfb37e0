"""Rows as a per-row learner sees them: z = (x - mean) / deviation.

A small table is standardised once. A large one is standardised a few rows at a time, by `_relay`.
A sparse row would fill in if it were centred, so it stays s = x / deviation, with z = s - centre. Adding z
to the weights then adds s, and only counts how much of `centre` is owed. Both answer `score` and `move`.

A weight vector holds the coefficients, padding, and three more numbers at its end.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._core.blocks import for_blocks
from fastml._core.compile import by_type, kernel
from fastml._core.cpu import CACHE_LINE_BYTES, REGISTER_BYTES
from fastml._core.sparse import SparseRows, row_cost, to_sparse_rows
from fastml._core.table import read_only
from fastml._core.threads import thread_count
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, load_first, prefetch, store
from fastml._primitives.chunks import copy_shifted
from fastml._primitives.lanes import fma, total, zeros
from fastml._primitives.moments import Moments
from fastml._primitives.rows import add_scaled, dot, row_of
from fastml._primitives.tile import aligned_zeros, round_up

#: The intercept; the multiple of `centre` not yet subtracted; the coefficients' dot product with `centre`.
BIAS, OWED, AT_CENTRE = -1, -2, -3
LANES, VALUES_PER_LINE = REGISTER_BYTES // 8, CACHE_LINE_BYTES // 8
# Centring implicitly squares the ratio of a column's mean to its deviation. Past this, it is done outright.
FAR_FROM_ZERO = 1000.0
COPY_ROWS = 256
# A standardised copy of this many values stays in cache.
MOST_COPIED_VALUES = 2**19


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
    if X.size <= MOST_COPIED_VALUES:
        Z = np.subtract(X, frame.mean, order="C")
        Z *= frame.gain
        return ReadyRows(Z)
    if shuffled and not X.flags.c_contiguous:
        copy = np.empty(X.shape, X.dtype)
        for_blocks(_copy_rows, (X, np.zeros(X.shape[1]), copy), 3 * X.shape[1], n_jobs, COPY_ROWS)
        X = read_only(copy)
    # Memory that is read in order keeps up with one thread, and a lone thread gains nothing by copying.
    if frame.is_identity() and X.flags.c_contiguous and (not shuffled or thread_count(n_jobs) == 1):
        return ReadyRows(X)
    padded = aligned_zeros((2, round_up(X.shape[1], LANES)), np.float64)
    padded[:, : X.shape[1]] = frame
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


@by_type
def score(rows: Any, row: Any, weights: Any, upcoming: Any) -> Any:
    """Return z . coefficients + intercept, and z . z, which is compiled away where it is not used.

    On the way, ask memory for the row `upcoming`.
    """

    def dense(rows: ReadyRows, row: int, weights: Vector, upcoming: int) -> tuple[float, float]:
        X, column = rows.X, 0
        # Two sets of sums, since each multiply-add waits for the one before it in its register.
        even = odd = even_squares = odd_squares = like = zeros(np.float64, 1)
        while column + 2 * LANES <= X.shape[1]:
            for line in range(0, 2 * LANES, VALUES_PER_LINE):
                prefetch(X, (upcoming, column + line))
            z = load(X, (row, column), like)
            even, even_squares = fma(z, load(weights, column, like), even), fma(z, z, even_squares)
            column += LANES
            z = load(X, (row, column), like)
            odd, odd_squares = fma(z, load(weights, column, like), odd), fma(z, z, odd_squares)
            column += LANES
        while column < X.shape[1]:
            prefetch(X, (upcoming, column))
            z = load_first(X, (row, column), like, X.shape[1] - column)
            # The sets go on taking turns, so that a row padded with zeros gives the same bits.
            even, odd = odd, fma(z, load(weights, column, like), even)
            even_squares, odd_squares = odd_squares, fma(z, z, even_squares)
            column += LANES
        prefetch(X, (upcoming, X.shape[1] - 1))
        return total(even + odd) + weights[BIAS], total(even_squares + odd_squares)

    def sparse(rows: ScaledRows, row: int, weights: Vector, upcoming: int) -> tuple[float, float]:
        data, indices, indptr, _ = rows.X
        stored, stop = entry(indptr, row), entry(indptr, row + 1)
        wanted, wanted_stop = entry(indptr, upcoming), entry(indptr, upcoming + 1)
        prefetch(rows.products, (upcoming, 0))
        even = odd = 0.0
        # Requests that are spread among the products are served meanwhile; a burst of them would stall.
        while stored + VALUES_PER_LINE <= stop or wanted < wanted_stop:
            if wanted < wanted_stop:
                prefetch(data, wanted)
                prefetch(indices, wanted)
                wanted += VALUES_PER_LINE
            if stored + VALUES_PER_LINE <= stop:
                for pair in range(0, VALUES_PER_LINE, 2):
                    even += entry(data, stored + pair) * entry(weights, entry(indices, stored + pair))
                    odd += entry(data, stored + pair + 1) * entry(weights, entry(indices, stored + pair + 1))
                stored += VALUES_PER_LINE
        prefetch(data, wanted_stop - 1)
        prefetch(indices, wanted_stop - 1)
        for rest in range(stored, stop):
            even += entry(data, rest) * entry(weights, entry(indices, rest))
        correction = weights[OWED] * entry(rows.products, (row, 0)) + weights[AT_CENTRE]
        return even + odd - correction + weights[BIAS], entry(rows.products, (row, 2))

    return sparse if rows.instance_class is ScaledRows else dense


@by_type
def move(rows: Any, row: Any, weights: Any, step: Any, one: Any) -> Any:
    """Add `step * z` to the coefficients, and `step * one` to the intercept."""

    def dense(rows: ReadyRows, row: int, weights: Vector, step: float, one: float) -> None:
        X, column, like = rows.X, 0, zeros(np.float64, 1)
        # In the same pieces as `score`, since a load waits long for stores of another shape.
        while column + LANES <= X.shape[1]:
            z = load(X, (row, column), like)
            store(weights, column, fma(step, z, load(weights, column, like)))
            column += LANES
        if column < X.shape[1]:
            z = load_first(X, (row, column), like, X.shape[1] - column)
            store(weights, column, fma(step, z, load(weights, column, like)))
        weights[BIAS] += step * one

    def sparse(rows: ScaledRows, row: int, weights: Vector, step: float, one: float) -> None:
        add_scaled(weights, step, row_of(rows.X, row))
        weights[OWED] += step
        weights[AT_CENTRE] += step * entry(rows.products, (row, 1))
        weights[BIAS] += step * one

    return sparse if rows.instance_class is ScaledRows else dense


@by_type(inline=False)
def settle(rows: Any, weights: Any) -> Any:
    """Subtract what is owed of the centre from each weight vector, so that its coefficients can be read."""

    def sparse(rows: ScaledRows, weights: Matrix) -> None:
        for output in range(len(weights)):
            add_scaled(weights[output], -weights[output, OWED], rows.centre)
            weights[output, OWED], weights[output, AT_CENTRE] = 0.0, dot(rows.centre, weights[output])

    return sparse if rows.instance_class is ScaledRows else lambda rows, weights: None
