"""Rows as a per-row learner sees them: z = (x - mean) / deviation, without a standardised copy.

A dense row is standardised into a buffer when it is visited. A sparse row would fill in if it were
centred, so it stays s = x / deviation, with z = s - centre. Adding z to the weights then adds s, and
only counts how much of `centre` is owed. Both kinds answer `visit`, `score` and `move`.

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
from fastml._primitives.lanes import width, zeros
from fastml._primitives.moments import Moments
from fastml._primitives.rows import add_scaled, dot, prefetch_row, row_of
from fastml._primitives.tile import round_up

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
    #: The mean, the gain and the row being visited, each padded to whole registers.
    buffers: Matrix
    #: Empty: nothing is ever owed.
    centre: Vector


class ScaledRows(NamedTuple):
    X: SparseRows
    #: For each row, s . centre, z . centre and z . z.
    products: Matrix
    centre: Vector


def standard_rows(X: Any, frame: Frame, n_jobs: int | None) -> DenseRows | ScaledRows:
    """Prepare X for visits in any order. Column-major input is copied, since its rows are scattered."""
    if isinstance(X, SparseRows):
        X, mean = centre_far_columns(X, frame)
        centre, scaled, products = mean * frame.gain, np.empty(len(X.data)), np.empty((X.shape[0], 3))
        arguments = (X, frame.gain, centre, float((centre * centre).sum()), scaled, products)
        for_blocks(_scale_entries, arguments, row_cost(X), n_jobs)
        return ScaledRows(X._replace(data=read_only(scaled)), products, centre)
    if not X.flags.c_contiguous:
        copy = np.empty(X.shape, X.dtype)
        for_blocks(_copy_rows, (X, copy), 3 * X.shape[1], n_jobs, COPY_ROWS)
        X = read_only(copy)
    buffers = np.zeros((3, round_up(X.shape[1], LANES)))
    buffers[:2, : X.shape[1]] = frame
    return DenseRows(X, buffers, np.empty(0))


def _copy_rows(X: Matrix, copy: Matrix, start: int, stop: int) -> None:
    rows = max(COPY_ROWS, 16_384 // X.shape[1])  # What is read stays in cache until it is written.
    for first in range(start, stop, rows):
        copy[first : min(first + rows, stop)] = X[first : min(first + rows, stop)]


@kernel
def _scale_entries(
    X: Any,
    gain: Vector,
    centre: Vector,
    length: float,
    scaled: Vector,
    products: Matrix,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        overlap = square = 0.0
        for stored in range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1])):
            value = X.data[stored] * gain[X.indices[stored]]
            scaled[stored] = value
            overlap += value * centre[X.indices[stored]]
            square += value * value
        products[row, 0], products[row, 1] = overlap, overlap - length
        products[row, 2] = max(square - 2 * overlap + length, 0.0)


@by_type
def visit(rows: Any, row: Any, upcoming: Any) -> Any:
    """Make `row` the one that `score` and `move` use, and ask memory for the `upcoming` one."""

    def dense(rows: DenseRows, row: int, upcoming: int) -> None:
        X, buffers, like = rows.X, rows.buffers, zeros(np.float64, 1)
        prefetch_row(X, upcoming)
        whole = X.shape[1] - X.shape[1] % width(like)
        for column in range(0, whole, width(like)):
            _standardise(load(X, (row, column), like), buffers, column)
        if whole < X.shape[1]:
            _standardise(load_first(X, (row, whole), like, X.shape[1] - whole), buffers, whole)

    def sparse(rows: ScaledRows, row: int, upcoming: int) -> None:
        prefetch_row(rows.X, upcoming)
        prefetch(rows.products, (upcoming, 0))

    return dense if rows.instance_class is DenseRows else sparse


@helper
def _standardise(x: Any, buffers: Matrix, column: int) -> None:
    store(buffers, (2, column), (x - load(buffers, (0, column), x)) * load(buffers, (1, column), x))


@by_type
def score(rows: Any, row: Any, weights: Any) -> Any:
    """Return z . coefficients + intercept."""

    def dense(rows: DenseRows, row: int, weights: Vector) -> float:
        return dot(rows.buffers[2], weights) + weights[BIAS]

    def sparse(rows: ScaledRows, row: int, weights: Vector) -> float:
        correction = weights[OWED] * entry(rows.products, (row, 0)) + weights[AT_CENTRE]
        return dot(row_of(rows.X, row), weights) - correction + weights[BIAS]

    return dense if rows.instance_class is DenseRows else sparse


@by_type
def squared_length(rows: Any, row: Any) -> Any:
    """Return z . z."""
    if rows.instance_class is DenseRows:
        return lambda rows, row: dot(rows.buffers[2], rows.buffers[2])
    return lambda rows, row: entry(rows.products, (row, 2))


@by_type
def move(rows: Any, row: Any, weights: Any, step: Any, one: Any) -> Any:
    """Add `step * z` to the coefficients, and `step * one` to the intercept."""

    def dense(rows: DenseRows, row: int, weights: Vector, step: float, one: float) -> None:
        add_scaled(weights, step, rows.buffers[2])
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
