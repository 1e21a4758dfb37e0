"""Prediction: kernel values against the support vectors, summed with their coefficients."""

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import kernel
from fastml._core.table import Table, read_only
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.panels import pack_panels, place_rows
from fastml._primitives.rows import dot
from fastml._primitives.tile import TILE_ROWS
from fastml.svm._kernels import FAR_RBF, RBF, Formula, fill_values, frame_for, value_cost

# Queries and support vectors whose kernel values are held at once, in the second-level cache.
QUERY_ROWS, PIECE_ROWS = 8 * TILE_ROWS, 512


class Expansion:
    """Support vectors packed for the tile."""

    def __init__(self, vectors: Matrix, formula: Formula, gamma: float) -> None:
        vectors = read_only(np.ascontiguousarray(vectors, np.float64))
        self.frame, self.shape = frame_for(vectors, formula.kind, gamma), vectors.shape
        self.panels, self.norms = pack_panels(vectors, self.frame, np.float64, 1)
        self.formula = formula.for_norms(self.norms)

    def sums(self, table: Table, coef: Matrix, counts: Indices, n_jobs: int | None) -> Matrix:
        """Return `add_sums`' result for each row of the table."""
        X = table.values
        coef, ends, out = prepare_sums(coef, counts, self.shape[0], len(X))

        def add(X: Matrix, start: int, stop: int) -> None:
            A, a_norms = place_rows(X, self.frame, np.float64, start, stop)
            if a_norms[: stop - start].max() == np.inf:
                table.require_finite()
                if self.formula.kind not in (RBF, FAR_RBF):
                    self.formula.for_norms(a_norms)
            values = np.empty((min(QUERY_ROWS, len(A)), PIECE_ROWS))
            _expand(self.formula, A, a_norms, self.panels, self.norms, coef, ends, values, out[start:stop])

        cost = self.shape[0] * (value_cost(X.shape[1], np.float64) + len(coef) / 4) + 4 * X.shape[1]
        for_blocks(add, (X,), cost, n_jobs, TILE_ROWS if len(X) < 8 * QUERY_ROWS else QUERY_ROWS)
        return out


def prepare_sums(
    coef: Matrix, counts: Indices, n_vectors: int, n_rows: int
) -> tuple[Matrix, Indices, Matrix]:
    """Return `add_sums`' arguments, having checked that they agree."""
    coef, ends = read_only(np.ascontiguousarray(coef, np.float64)), np.cumsum(counts, dtype=np.intp)
    if coef.shape != (max(1, len(ends) - 1), n_vectors) or ends[-1] != n_vectors or min(counts) < 0:
        raise ValueError("dual_coef_, n_support_ and the support vectors do not agree in size.")
    return coef, ends, np.zeros((n_rows, max(1, len(ends) * (len(ends) - 1) // 2)))


@kernel
def add_sums(values: Matrix, first: int, coef: Matrix, ends: Indices, out: Matrix) -> None:
    """Add the share of the support vectors from `first` on, whose kernel `values` are given, to `out`.

    Vectors are grouped by class, and `out` has a column for each pair of classes. `coef[k]` holds each
    vector's coefficient against the k-th class other than its own.
    """
    n_classes = len(ends)
    for own in range(n_classes):
        start, stop = max(first, ends[own - 1] if own else 0), min(first + values.shape[1], ends[own])
        for k in range(len(coef) if start < stop else 0):
            low, high = (k, own) if k < own else (own, k + 1)
            pair = low * (2 * n_classes - low - 3) // 2 + high - 1
            for row in range(len(out)):
                out[row, pair] += dot(values[row][start - first : stop - first], coef[k][start:stop])


@kernel
def _expand(
    formula: Formula,
    A: Matrix,
    a_norms: Vector,
    panels: Array,
    norms: Vector,
    coef: Matrix,
    ends: Indices,
    values: Matrix,
    out: Matrix,
) -> None:
    wide = panels.shape[2]
    for first in range(0, len(norms), PIECE_ROWS):
        piece = panels[first // wide : (first + PIECE_ROWS) // wide]
        for row in range(0, len(out), QUERY_ROWS):
            count = min(QUERY_ROWS, len(out) - row)
            fill_values(formula, A[row:], a_norms[row:], piece, norms[first:], values, np.intp(0), count)
            add_sums(values, first, coef, ends, out[row : row + count])
