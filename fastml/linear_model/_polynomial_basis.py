"""Monomials of centred, scaled inputs, and the way back to monomials of the inputs themselves.

Powers of a column such as the calendar year are nearly the same column. Powers of (x - centre) / scale
span the same polynomials and are not. The way back cancels heavily, so it is taken in decimal arithmetic.
"""

import math
from collections import defaultdict
from decimal import Context, Decimal, localcontext
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import kernel
from fastml._core.memory import require_memory
from fastml._core.table import Table, read_only
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.exact import two_product, two_sum
from fastml._primitives.product import multiply
from fastml._primitives.transposed import runs

# The solver's pairs of floats have 32.
DIGITS = 60
# Rows expanded at a time for a prediction hold about this many entries, which stay in cache.
RUN_ENTRIES, SHORTEST_RUN = 2**16, 64
to_decimals: Any = np.frompyfunc(Decimal, 1, 1)


def count_terms(n_columns: int, degree: int) -> int:
    """Return the number of monomials from degree 1 to `degree`."""
    return math.comb(n_columns + degree, n_columns) - 1


class Basis:
    """The monomials of (x - centre) / scale from degree 1 to `degree`, in `PolynomialFeatures`' order."""

    def __init__(self, centre: Vector, scale: Vector, degree: int) -> None:
        self.centre, self.scale, self.degree = centre, scale, degree
        columns = range(len(centre))
        #: Each term as the columns that it multiplies. The constant comes first, and is not expanded.
        self.terms = [
            term for power in range(degree + 1) for term in combinations_with_replacement(columns, power)
        ]
        self.position = {term: index for index, term in enumerate(self.terms)}
        #: Each expanded term past the inputs is the product of these two.
        self.pairs = [(self.position[term[:-1]] - 1, term[-1]) for term in self.terms[1 + len(centre) :]]

    @classmethod
    def around(cls, table: Table, weights: Vector | None, degree: int, n_jobs: int | None) -> Self:
        """Return the basis that suits some rows."""
        n_rows, n_columns = table.values.shape
        # Beside the expansion, each term has a tuple and some decimals that grow with the degree.
        each = 8 * n_rows + 200 * (degree + 2)
        require_memory(
            each * count_terms(n_columns, degree), f"A polynomial of degree {degree}", "Lower the degree."
        )
        shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
        mean, low, high = np.array([[0.0], [np.inf], [-np.inf]]).repeat(n_columns, axis=1)
        with np.errstate(all="ignore"):
            # Not `column_moments`, which would take the first call a second to compile.
            for first, last in runs(0, n_rows, n_columns):
                columns = np.array(table.values[first:last].T, np.float64, order="C")
                mean += np.einsum("ij,j->i", columns, shares[first:last])
                present = columns if weights is None else columns.compress(weights[first:last] > 0, axis=1)
                low = np.minimum(low, present.min(axis=1, initial=np.inf))
                high = np.maximum(high, present.max(axis=1, initial=-np.inf))
            if not np.isfinite(mean + (high - low)).all():
                table.require_finite(n_jobs)
                raise ValueError("The sums of X overflow. Divide it by a large number.")
        centre = mean.clip(low, high)
        reach = np.maximum(high - centre, centre - low)
        return cls(centre, np.ldexp(1.0, np.frexp(reach)[1]), degree)  # A power of two divides exactly.

    def expand(self, X: Matrix, n_jobs: int | None) -> Matrix:
        """Return the terms of each row, column-major."""
        expanded = np.empty((len(X), len(self.terms) - 1), order="F")
        for_blocks(self._expand_block, (X, expanded), 2 * len(self.terms), n_jobs)
        return read_only(expanded)

    @np.errstate(all="ignore")
    def _expand_block(self, X: Matrix, expanded: Matrix, start: int, stop: int) -> None:
        columns = expanded.T[:, start:stop]
        inputs = np.subtract(X[start:stop].T, self.centre[:, None], out=columns[: X.shape[1]])
        inputs /= self.scale[:, None]
        for term, (first, second) in enumerate(self.pairs, X.shape[1]):
            np.multiply(columns[first], columns[second], out=columns[term])

    def low_parts(self, X: Matrix, expanded: Matrix) -> Matrix:
        """Return what rounding took from `expanded`."""
        low = np.empty(expanded.shape, order="F")
        low[:, : X.shape[1]] = two_sum(X.astype(np.float64), -self.centre)[1] / self.scale
        _low_parts_of_products(expanded.T, np.array(self.pairs, np.intp).reshape(-1, 2), low.T)
        return low

    def evaluate(self, X: Matrix, points: Matrix, n_jobs: int | None) -> Matrix:
        """Return the polynomial of each row of `points`, [coef, intercept], at each row of X."""
        values = np.empty((len(X), len(points)))

        def work(X: Matrix, start: int, stop: int) -> None:
            step = max(SHORTEST_RUN, RUN_ENTRIES // len(self.terms))
            for first in range(start, stop, step):
                rows = slice(first, min(first + step, stop))
                terms = self.expand(X[rows], 1)
                if len(points) == 1:  # Needs no compiling.
                    values[rows, 0] = np.einsum("ij,j->i", terms, points[0, :-1]) + points[0, -1]
                else:
                    values[rows] = multiply(terms, points[:, :-1], points[:, -1], np.float64, 1)[0]

        for_blocks(work, (X,), 3 * len(self.terms), n_jobs)
        return values

    def powers(self) -> Indices:
        """Return each expanded term's exponents."""
        return np.array([np.bincount(term, minlength=len(self.centre)) for term in self.terms[1:]])

    @cached_property
    def _conversion(self) -> list[tuple[int, int, Decimal]]:
        """Triples (i, j, c): term j of this basis holds c times the raw monomial i."""
        centres, scales = to_decimals(self.centre).tolist(), to_decimals(self.scale).tolist()
        expansions: list[dict[tuple[int, ...], Decimal]] = [{(): Decimal(1)}]
        with localcontext(Context(DIGITS)):
            for term in self.terms[1:]:  # Each is an earlier term times (x - centre) / scale.
                expansion: dict[tuple[int, ...], Decimal] = defaultdict(Decimal)
                column = term[-1]
                for monomial, factor in expansions[self.position[term[:-1]]].items():
                    scaled = factor / scales[column]
                    expansion[monomial] -= scaled * centres[column]
                    expansion[*monomial, column] += scaled
                expansions.append(expansion)
        return [(self.position[raw], j, c) for j, parts in enumerate(expansions) for raw, c in parts.items()]

    def conversion(self) -> Array:
        """Return the matrix of decimals that turns [intercept, coef] in this basis into raw units."""
        # Those who ask for it go on to factorise it, with up to a dozen copies as floats.
        require_memory(
            12 * 8 * len(self.terms) ** 2,
            f"Relating all {len(self.terms):,} terms (for a penalty, too few rows, or inference)",
            "Lower the degree, or use Ridge on PolynomialFeatures.",
        )
        matrix = np.full((len(self.terms),) * 2, Decimal(0))
        for i, j, factor in self._conversion:
            matrix[i, j] = factor
        return matrix

    def to_raw(self, points: Matrix, low_parts: Matrix) -> Matrix:
        """Return each row's [coef, intercept] for the monomials of the raw inputs."""
        raw = []
        with localcontext(Context(DIGITS)):
            for point in (to_decimals(points) + to_decimals(low_parts)).tolist():
                sums = [Decimal(0)] * len(point)
                for i, j, factor in self._conversion:  # One place back, since the constant is last here.
                    sums[i - 1] += factor * point[j - 1]
                raw.append(sums)
        return np.array(raw, np.float64)


@kernel
def _low_parts_of_products(high: Matrix, pairs: Indices, low: Matrix) -> None:
    n_inputs = len(high) - len(pairs)
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        for row in range(high.shape[1]):
            a, b = high[first, row], high[second, row]
            low[n_inputs + pair, row] = two_product(a, b)[1] + (a * low[second, row] + low[first, row] * b)
