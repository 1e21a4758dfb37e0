"""Rows as a per-row learner sees them: z = (x - mean) / deviation, without a standardised copy.

A dense row is standardised in registers each time it is used. A sparse row would fill in if it were
centred, so it stays s = x / deviation, with z = s - centre. Adding z to the weights then adds s, and
only counts how much of `centre` is owed. Both kinds answer `score` and `move`.

A weight vector holds the coefficients, padding, and three more numbers at its end.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._core.blocks import for_blocks
from fastml._core.compile import by_type, helper, kernel
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.sparse import SparseRows, row_cost, to_sparse_rows
from fastml._core.table import read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import entry, load, load_first, prefetch, store
from fastml._primitives.lanes import fma, total, width, zeros
from fastml._primitives.moments import Moments
from fastml._primitives.rows import add_scaled, dot, prefetch_row, row_of
from fastml._primitives.tile import aligned_zeros, round_up

#: The intercept; the multiple of `centre` not yet subtracted; the coefficients' dot product with `centre`.
BIAS, OWED, AT_CENTRE = -1, -2, -3
LANES = REGISTER_BYTES // 8
# Centring implicitly squares the ratio of a column's mean to its deviation. Past this, it is done outright.
FAR_FROM_ZERO = 1000.0
COPY_ROWS = 64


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


class DenseRows(NamedTuple):
    X: Matrix
    #: The mean and the gain, padded with zeros to whole registers.
    frame: Matrix
    #: Empty: nothing is ever owed.
    centre: Vector


class ScaledRows(NamedTuple):
    X: SparseRows
    #: For each row, s . centre, z . centre and z . z.
    products: Matrix
    centre: Vector


def standard_rows(X: Any, frame: Frame, n_jobs: int | None) -> DenseRows | ScaledRows:
    """Prepare X for visits in any order. Column-major input is copied, since its rows are scattered."""
    if not isinstance(X, SparseRows):
        padded = aligned_zeros((2, round_up(X.shape[1], LANES)), np.float64)
        padded[:, : X.shape[1]] = frame
        return DenseRows(_row_major(X, n_jobs), padded, np.empty(0))
    X, mean = centre_far_columns(X, frame)
    centre, scaled, products = mean * frame.gain, np.empty(len(X.data)), np.empty((X.shape[0], 3))
    # Side by side, so that one cache line serves an entry.
    columns = np.column_stack([frame.gain, centre])
    arguments = (X, columns, float((centre * centre).sum()), scaled, products)
    for_blocks(_scale_entries, arguments, row_cost(X), n_jobs)
    return ScaledRows(X._replace(data=read_only(scaled)), products, centre)


def _row_major(X: Matrix, n_jobs: int | None) -> Matrix:
    """Return X in C order, copying it if need be."""
    if X.flags.c_contiguous:
        return X
    copy = np.empty(X.shape, X.dtype)
    for_blocks(_copy_rows, (X, copy), 3 * X.shape[1], n_jobs, COPY_ROWS)
    return read_only(copy)


def _copy_rows(X: Matrix, copy: Matrix, start: int, stop: int) -> None:
    rows = max(COPY_ROWS, 16_384 // X.shape[1])  # What is read stays in cache until it is written.
    for first in range(start, stop, rows):
        copy[first : min(first + rows, stop)] = X[first : min(first + rows, stop)]


@kernel
def _scale_entries(
    X: Any, columns: Matrix, length: float, scaled: Vector, products: Matrix, start: int, stop: int
) -> None:
    for row in range(start, stop):
        overlap = square = 0.0
        for stored in range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1])):
            value = X.data[stored] * columns[X.indices[stored], 0]
            overlap += value * columns[X.indices[stored], 1]
            square += value * value
            scaled[stored] = value
        products[row, 0], products[row, 1] = overlap, overlap - length
        products[row, 2] = max(square - 2 * overlap + length, 0.0)


@helper
def _z(rows: DenseRows, row: int, column: int, like: Any) -> Any:
    """Return lanes of a standardised row, with zeros past its end."""
    left = rows.X.shape[1] - column
    if left >= width(like):
        x = load(rows.X, (row, column), like)
    else:
        x = load_first(rows.X, (row, column), like, left)
    return (x - load(rows.frame, (0, column), like)) * load(rows.frame, (1, column), like)


@by_type
def fetch(rows: Any, row: Any) -> Any:
    """Ask memory for a row whose turn comes soon."""

    def sparse(rows: ScaledRows, row: int) -> None:
        prefetch_row(rows.X, row)
        prefetch(rows.products, (row, 0))

    return (lambda rows, row: prefetch_row(rows.X, row)) if rows.instance_class is DenseRows else sparse


@by_type
def score(rows: Any, row: Any, weights: Any) -> Any:
    """Return z . coefficients + intercept, and z . z, which is compiled away where it is not used."""

    def dense(rows: DenseRows, row: int, weights: Vector) -> tuple[float, float]:
        sums = squares = like = zeros(np.float64, 2)
        column = 0
        while column + width(like) <= rows.X.shape[1]:
            z = _z(rows, row, column, like)
            sums, squares = fma(z, load(weights, column, like), sums), fma(z, z, squares)
            column += width(like)
        last_sums = last_squares = one = zeros(np.float64, 1)
        while column < rows.X.shape[1]:
            end = _z(rows, row, column, one)
            last_sums, last_squares = (
                fma(end, load(weights, column, one), last_sums),
                fma(end, end, last_squares),
            )
            column += width(one)
        return total(sums) + (total(last_sums) + weights[BIAS]), total(squares) + total(last_squares)

    def sparse(rows: ScaledRows, row: int, weights: Vector) -> tuple[float, float]:
        correction = weights[OWED] * entry(rows.products, (row, 0)) + weights[AT_CENTRE]
        return dot(row_of(rows.X, row), weights) - correction + weights[BIAS], entry(rows.products, (row, 2))

    return dense if rows.instance_class is DenseRows else sparse


@by_type
def move(rows: Any, row: Any, weights: Any, step: Any, one: Any) -> Any:
    """Add `step * z` to the coefficients, and `step * one` to the intercept."""

    def dense(rows: DenseRows, row: int, weights: Vector, step: float, one: float) -> None:
        column = 0
        pair, single = zeros(np.float64, 2), zeros(np.float64, 1)
        # In the same pieces as `score`, since a load waits long for stores of another shape.
        while column + width(pair) <= rows.X.shape[1]:
            store(weights, column, fma(step, _z(rows, row, column, pair), load(weights, column, pair)))
            column += width(pair)
        while column < rows.X.shape[1]:
            store(weights, column, fma(step, _z(rows, row, column, single), load(weights, column, single)))
            column += width(single)
        weights[BIAS] += step * one

    def sparse(rows: ScaledRows, row: int, weights: Vector, step: float, one: float) -> None:
        add_scaled(weights, step, row_of(rows.X, row))
        weights[OWED] += step
        weights[AT_CENTRE] += step * entry(rows.products, (row, 1))
        weights[BIAS] += step * one

    return dense if rows.instance_class is DenseRows else sparse


@kernel
def pay_centre(centre: Vector, weights: Matrix) -> None:
    """Subtract what is owed of `centre` from each weight vector, so that its coefficients can be read."""
    for output in range(len(weights)):
        add_scaled(weights[output], -weights[output, OWED], centre)
        weights[output, OWED], weights[output, AT_CENTRE] = 0.0, dot(centre, weights[output])
