"""Polynomial terms. Each is an earlier term times one column, so it costs one multiplication."""

import math
from functools import cached_property, partial
from operator import and_
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import kernel
from fastml._core.estimator import Estimator
from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_flag, check_integer
from fastml._core.row_wise import row_wise
from fastml._core.threads import check_n_jobs
from fastml._core.types import Array, Data, Indices, Matrix
from fastml._primitives.access import entry

# The terms of a chunk of rows should fit the second-level cache.
CHUNK_VALUES, MOST_CHUNK_ROWS = 32_768, 120
# Two indices, one buffered value, and the arrays that build the indices.
BYTES_PER_TERM = 64
REMEDY = "Lower the degree, or use fewer columns."


class PolynomialFeatures(TransformerMixin, Estimator):
    """Expand the columns into all their products up to a degree: (a, b) gives 1, a, b, a², ab, b².

    Parameters
    ----------
    degree : int or (lowest, highest), default=2
    interaction_only : bool, default=False
        Use each column at most once in a product.
    include_bias : bool, default=True
        Begin with a column of ones.
    order : {"C", "F"}, default="C"
        The layout of the result.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    n_output_features_ : int
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
        The power of each input column in each output column.

    Examples
    --------
    >>> from fastml.preprocessing import PolynomialFeatures
    >>> PolynomialFeatures(2).fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    """

    n_output_features_: int
    #: The lowest and highest degree, `interaction_only` and `include_bias`, as they were in the fit.
    _expansion_: tuple[int, int, bool, bool]

    def __init__(
        self,
        degree: int | tuple[int, int] = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: str = "C",
        n_jobs: int | None = None,
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.order = order
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Data, y: Data = None) -> Self:
        """Work out the terms for this many columns. `y` is unused."""
        distinct = check_flag("interaction_only", self.interaction_only)
        bias = check_flag("include_bias", self.include_bias)
        check_choice("order", self.order, ("C", "F"))
        check_n_jobs(self.n_jobs)
        degrees: Any = self.degree if np.iterable(self.degree) else (0, self.degree)
        if len(degrees) != 2:
            raise ValueError(f"degree must be a whole number or a pair (lowest, highest); got {degrees!r}.")
        lowest = check_integer("The lowest degree", degrees[0], at_least=0)
        highest = check_integer("degree", degrees[1], at_least=lowest)
        if highest == 0 and not bias:
            raise ValueError("degree=0 with include_bias=False leaves no columns.")
        table = self._check_table(X)
        table.require_finite(self.n_jobs)
        terms = _list_terms(table.values.shape[1], lowest, highest, distinct, bias)
        expansion = (lowest, highest, distinct, bias)
        self._set_fitted(table, n_output_features_=len(terms[2]), _expansion_=expansion, _terms=terms)
        return self

    @cached_property
    def _terms(self) -> tuple[Indices, Indices, Indices]:
        return _list_terms(self.n_features_in_, *self._expansion_)

    @property
    def powers_(self) -> Array:
        self._require_fitted()
        parents, factors, kept = self._terms
        require_memory(8 * len(kept) * self.n_features_in_, "powers_", REMEDY)
        powers = np.zeros((len(kept), self.n_features_in_), np.int64)
        while (unfinished := np.flatnonzero(kept)).size:
            powers[unfinished, factors[kept[unfinished]] - 1] += 1
            kept = parents[kept]
        return powers

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Return names such as "a^2 b" for the output columns."""
        self._require_fitted()
        inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        parents, factors, kept = (indices.tolist() for indices in self._terms)
        names = []
        for term in kept:
            powers: dict[int, int] = {}
            while term:
                powers[factors[term] - 1] = powers.get(factors[term] - 1, 0) + 1
                term = parents[term]
            parts = (f"{inputs[column]}" + f"^{power}" * (power > 1) for column, power in powers.items())
            names.append(" ".join(parts) or "1")
        return np.array(names, dtype=object)

    @row_wise
    def transform(self, X: Data) -> Matrix:
        """Return the terms of each row, in the dtype of X."""
        table = self._check_input(X)
        X, (parents, _, kept) = table.values, self._terms
        if len(parents) <= X.shape[1]:
            raise ValueError("n_features_in_ was changed after the fit. Call 'fit' again.")
        shape = (X.shape[0], len(kept))
        require_memory(math.prod(shape) * X.itemsize, f"An expansion of shape {shape}", REMEDY)
        out = np.empty(shape, X.dtype, "F" if self.order == "F" else "C")
        if not reduce_blocks(
            partial(_expand_block, self._terms), and_, (X, out), 4 * len(parents), self.n_jobs
        ):
            table.require_finite(self.n_jobs)
        return out


def _count_terms(n_columns: int, degree: int, distinct: bool) -> int:
    """Return the number of terms up to `degree`, or a part of it that already exceeds any memory."""
    if distinct:
        return sum(math.comb(n_columns, size) for size in range(min(degree, 64) + 1))
    return math.comb(n_columns + degree, min(n_columns, degree, 64))


def _list_terms(
    n_columns: int, lowest: int, highest: int, distinct: bool, bias: bool
) -> tuple[Indices, Indices, Indices]:
    """Return for each term the two earlier terms whose product it is, and which terms are output.

    Term 0 is the constant, and terms 1 to `n_columns` are the columns.
    """
    highest = min(highest, n_columns) if distinct else highest
    what = f"The list of terms of degree {highest} in {n_columns:,} columns"
    require_memory(BYTES_PER_TERM * _count_terms(n_columns, highest, distinct), what, REMEDY)
    columns = np.arange(1, n_columns + 1)
    parents, factors, ends = (
        [np.zeros(1 + n_columns, np.intp)],
        [np.zeros(1, np.intp), columns],
        [1, 1 + n_columns],
    )
    for _ in range(2, highest + 1):
        # A column multiplies the terms of the degree below that hold no earlier column: a run at their end.
        lengths = len(factors[-1]) - np.searchsorted(factors[-1], columns + distinct)
        stops = lengths.cumsum()
        parents.append(np.arange(stops[-1]) + np.repeat(ends[-1] - stops, lengths))
        factors.append(np.repeat(columns, lengths))
        ends.append(ends[-1] + stops[-1])
    kept = np.arange(ends[min(max(lowest - 1, 0), highest)] - bias, ends[highest])
    kept[: int(bias)] = 0
    return np.concatenate(parents), np.concatenate(factors), kept


def _expand_block(
    terms: tuple[Indices, Indices, Indices], X: Matrix, out: Matrix, start: int, stop: int
) -> bool:
    n_terms = len(terms[0])
    chunk = np.empty((n_terms, max(1, min(CHUNK_VALUES // n_terms, MOST_CHUNK_ROWS, stop - start))))
    return _expand(*terms, X, out, chunk, out.flags.c_contiguous, start, stop)


@kernel
def _expand(
    parents: Indices,
    factors: Indices,
    kept: Indices,
    X: Matrix,
    out: Matrix,
    chunk: Matrix,
    by_rows: bool,
    start: int,
    stop: int,
) -> bool:
    """Write the terms of rows start..stop to `out`; return whether those rows are finite."""
    finite = True
    for first in range(start, stop, chunk.shape[1]):
        count = min(chunk.shape[1], stop - first)
        for row in range(count):
            chunk[0, row] = 1.0
            for column in range(X.shape[1]):
                chunk[1 + column, row] = entry(X, (first + row, column))
                finite &= abs(chunk[1 + column, row]) < np.inf
        # One term of all the chunk's rows lies together, so these products are vectorised.
        for term in range(1 + X.shape[1], len(chunk)):
            product, parent, factor = (
                chunk[term],
                chunk[np.uintp(parents[term])],
                chunk[np.uintp(factors[term])],
            )
            for row in range(count):
                product[row] = parent[row] * factor[row]
        if by_rows:
            for row in range(count):
                for column in range(len(kept)):
                    out[first + row, column] = entry(chunk, (kept[column], row))
        else:
            for column in range(len(kept)):
                for row in range(count):
                    out[np.uintp(first + row), column] = entry(chunk, (kept[column], row))
    return finite
