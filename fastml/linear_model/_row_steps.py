"""Scoring a standardised row, dense or sparse, and adding it to the weights.

Adding a sparse row z = s - centre adds s, and only counts how much of `centre` is owed.
A weight vector holds the coefficients, padding, and three more numbers at its end.
"""

from typing import Any

import numpy as np

from fastml._core.compile import by_type
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import entry, load, load_first, prefetch, store
from fastml._primitives.lanes import fma, total, zeros
from fastml._primitives.rows import add_scaled, dot, row_of
from fastml.linear_model._standard_rows import LANES, ReadyRows, ScaledRows

#: The intercept; the multiple of `centre` not yet subtracted; the coefficients' dot product with `centre`.
BIAS, OWED, AT_CENTRE = -1, -2, -3
VALUES_PER_LINE = CACHE_LINE_BYTES // 8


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
