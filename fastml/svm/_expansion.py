"""Prediction: kernel values against the support vectors, summed with their coefficients."""

from typing import Any

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import kernel
from fastml._core.table import Table, read_only
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.panels import Frame, pack_panels, place_rows
from fastml._primitives.rows import dot
from fastml._primitives.tile import TILE_ROWS, aligned_zeros
from fastml.svm._kernels import FAR_RBF, RBF, Formula, fill_values, frame_for, value_cost
from fastml.svm._one_against_one import pair_number

# Queries and support vectors whose kernel values are held at once, in the second-level cache.
QUERY_ROWS, PIECE_ROWS = 8 * TILE_ROWS, 512
# Float32 rows get float32 kernel values if the error is below this share of the spread of the sums, as a few
# support vectors show it. A smaller model takes too little time to repay compiling for that.
SINGLE_ERROR, PROBES, FEWEST_SINGLE_VECTORS = 1e-4, 24, 100


class Expansion:
    """Support vectors, which are packed for the tile when they are first used."""

    def __init__(self, vectors: Matrix, formula: Formula, gamma: float) -> None:
        self.vectors, self.formula, self.gamma = vectors, formula, gamma
        self._packed: dict[Any, tuple[Frame, Formula, Array, Vector]] = {}
        self._single: bool | None = None

    def _pack(self, dtype: Any) -> tuple[Frame, Formula, Array, Vector]:
        if dtype not in self._packed:
            vectors = read_only(np.ascontiguousarray(self.vectors, np.float64))
            frame = frame_for(vectors, self.formula.kind, self.gamma)
            panels, norms = pack_panels(vectors, frame, dtype, 1)
            self._packed[dtype] = frame, self.formula.for_norms(norms), panels, norms.astype(dtype)
        return self._packed[dtype]

    def _suits_single(self, coef: Matrix, counts: Indices) -> bool:
        """Say whether single precision's errors, adding up like a random walk, are small beside the sums."""
        if self._single is None:
            _, formula, _, norms = self._pack(np.float64)
            single = formula.kind == RBF and len(self.vectors) >= FEWEST_SINGLE_VECTORS
            if single:
                probes = read_only(np.array(self.vectors[:: len(self.vectors) // PROBES], np.float64))
                spread = np.ptp(
                    self._sums(Table(probes, None, "X"), coef, counts, np.float64, 1), axis=0
                ).min()
                error = np.finfo(np.float32).eps * (1 + np.nanmax(norms)) * np.linalg.norm(coef, axis=1).max()
                single = bool(error < SINGLE_ERROR * spread)
            self._single = single
        return self._single

    def sums(self, table: Table, coef: Matrix, counts: Indices, n_jobs: int | None) -> Matrix:
        """Return `add_sums`' result for each row of the table, whose dtype the kernel values may take."""
        single = table.values.dtype == np.float32 and self._suits_single(coef, counts)
        return self._sums(table, coef, counts, np.float32 if single else np.float64, n_jobs)

    def _sums(self, table: Table, coef: Matrix, counts: Indices, dtype: Any, n_jobs: int | None) -> Matrix:
        X, (frame, formula, panels, norms) = table.values, self._pack(dtype)
        coef, ends, out = prepare_sums(coef, counts, len(self.vectors), len(X))

        def add(X: Matrix, start: int, stop: int) -> None:
            A, a_norms = place_rows(X, frame, dtype, start, stop)
            if a_norms[: stop - start].max() == np.inf:
                table.require_finite()
                if formula.kind not in (RBF, FAR_RBF):
                    formula.for_norms(a_norms)
            values, a_norms = (
                aligned_zeros((min(QUERY_ROWS, len(A)), PIECE_ROWS), dtype),
                a_norms.astype(dtype),
            )
            _expand(formula, A, a_norms, panels, norms, coef, ends, values, out[start:stop])

        cost = len(self.vectors) * (value_cost(X.shape[1], dtype) + len(coef) / 4) + 4 * X.shape[1]
        multiple = TILE_ROWS if len(X) < 8 * QUERY_ROWS else QUERY_ROWS
        for_blocks(add, (X,), cost, n_jobs, multiple)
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
            pair = pair_number(low, high, n_classes)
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
