"""Scoring a standardised row, dense or sparse, and adding it to the weights.

Adding a sparse row z = s - centre adds s, and only counts how much of `centre` is owed.
A weight vector holds the coefficients, padding, and three more numbers at its end.
"""

from typing import Any

import numpy as np

from fastml._core.compile import by_type, helper
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, load_first, prefetch, store
from fastml._primitives.lanes import fma, total, zeros
from fastml._primitives.rows import add_scaled, dot, row_of
from fastml.linear_model._standard_rows import LANES, ReadyRows, ScaledRows

#: The intercept; the multiple of `centre` not yet subtracted; the coefficients' dot product with `centre`.
BIAS, OWED, AT_CENTRE = -1, -2, -3
VALUES_PER_LINE = CACHE_LINE_BYTES // 8


@helper
def _row_at(order: Indices, place: int) -> int:
    return entry(order, place if place < len(order) else len(order) - 1)


@by_type
def score(rows: Any, order: Any, place: Any, ahead: Any, weights: Any) -> Any:
    """For row `order[place]` return z . coefficients + intercept, and z . z (compiled away if unused).

    On the way, ask memory for the row that comes `ahead` places later.
    """

    def dense(
        rows: ReadyRows, order: Indices, place: int, ahead: int, weights: Vector
    ) -> tuple[float, float]:
        X, row, upcoming, column = rows.X, entry(order, place), _row_at(order, place + ahead), 0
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

    def sparse(
        rows: ScaledRows, order: Indices, place: int, ahead: int, weights: Vector
    ) -> tuple[float, float]:
        data, indices, indptr, _ = rows.X
        row, upcoming = entry(order, place), _row_at(order, place + ahead)
        prefetch(indptr, _row_at(order, place + 2 * ahead))
        stored, stop = entry(indptr, row), entry(indptr, row + 1)
        wanted, wanted_stop = entry(indptr, upcoming), entry(indptr, upcoming + 1)
        prefetch(rows.products, (upcoming, 0))
        a = b = c = d = 0.0  # Four sums, since each addition waits for the one before it.
        # Requests that are spread among the products are served meanwhile; a burst of them would stall.
        while stored + VALUES_PER_LINE <= stop:
            prefetch(data, wanted)
            prefetch(indices, wanted)
            for first in range(stored, stored + VALUES_PER_LINE, 4):
                a += entry(data, first) * entry(weights, entry(indices, first))
                b += entry(data, first + 1) * entry(weights, entry(indices, first + 1))
                c += entry(data, first + 2) * entry(weights, entry(indices, first + 2))
                d += entry(data, first + 3) * entry(weights, entry(indices, first + 3))
            stored, wanted = stored + VALUES_PER_LINE, min(wanted + VALUES_PER_LINE, wanted_stop)
        while wanted < wanted_stop:
            prefetch(data, wanted)
            prefetch(indices, wanted)
            wanted += VALUES_PER_LINE
        prefetch(data, wanted_stop - 1)
        prefetch(indices, wanted_stop - 1)
        while stored < stop:
            a += entry(data, stored) * entry(weights, entry(indices, stored))
            stored += 1
        correction = weights[OWED] * entry(rows.products, (row, 0)) + weights[AT_CENTRE]
        return (a + b) + (c + d) - correction + weights[BIAS], entry(rows.products, (row, 2))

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
