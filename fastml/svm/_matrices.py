"""The kernel matrix of the training rows, as the dual solver reads it. A computed one is never held whole."""

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.panels import as_panels
from fastml._primitives.rows import add_scaled
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns
from fastml.svm._kernels import Formula, fill_values, value_cost
from fastml.svm._smo import PADDING

# With fewer columns, computing a value again is about as quick as fetching it from memory.
FEWEST_CACHED_COLUMNS = 48
# From here, copying a value across the diagonal is quicker than computing it.
FEWEST_MIRRORED_COLUMNS = 40
# Packed rows that meet all changed rows before the next are read: they stay in the second-level cache.
PIECE_BYTES, MOST_PIECE_ROWS = 131_072, 512
# More than single-precision rounding. The solver can cycle for ever on a matrix that is not symmetric.
MOST_ASYMMETRY = 1e-4


class ComputedMatrix:
    """Kernel values among placed `rows`, with up to `cache_bytes` of the first rows used kept for reuse."""

    def __init__(
        self, formula: Formula, rows: Matrix, norms: Vector, cache_bytes: float, n_jobs: int | None
    ) -> None:
        self.formula, self.rows, self.norms, self.n_jobs = formula, rows, norms, n_jobs
        self.cache_bytes, self.cost = cache_bytes, value_cost(rows.shape[1], rows.dtype)
        self._packed: tuple[Array, Vector] | None = None
        # The other half is for the subsets.
        capacity = int(min(len(rows), cache_bytes / 2 / norms.nbytes)) * (
            rows.shape[1] >= FEWEST_CACHED_COLUMNS
        )
        self._cache = np.empty((capacity, len(rows)), rows.dtype)
        self._slots, self._n_cached = np.full(len(rows), -1), 0

    def subset(self, chosen: Indices, n_jobs: int | None, share: float = 0.5) -> "ComputedMatrix":
        """Return the matrix among some rows, with a `share` of the cache."""
        return ComputedMatrix(
            self.formula, self.rows[chosen], self.norms[chosen], share * self.cache_bytes, n_jobs
        )

    def _take(self, chosen: Indices, multiple: int) -> tuple[Matrix, Vector]:
        padded = np.zeros(round_up(len(chosen), multiple), np.intp)
        padded[: len(chosen)] = chosen
        return self.rows.take(padded, axis=0), self.norms.take(padded)

    def _pack(self, chosen: Indices) -> tuple[Matrix, Vector, Array, Vector]:
        """Return the rows with their norms twice: as the tile's A, and in panels."""
        wide = tile_columns(self.rows.dtype)
        tall, long = round_up(len(chosen), TILE_ROWS), round_up(len(chosen), max(wide, PADDING))
        rows, norms = self._take(chosen, max(tall, long))
        panels = aligned_zeros((long // wide, rows.shape[1], wide), rows.dtype)
        panels[:] = as_panels(rows[:long], wide)
        return rows[:tall], norms[:tall], panels, norms[:long]

    def block(self, chosen: Indices) -> Matrix:
        """Return the values among `chosen`, with rows padded by finite numbers for the solver's vectors."""
        A, a_norms, panels, norms = self._pack(chosen)
        out = np.empty((len(A), len(norms)), A.dtype)
        out[:, len(chosen) :] = 0
        halved, wide = A.shape[1] >= FEWEST_MIRRORED_COLUMNS, panels.shape[2]
        step = TILE_ROWS * max(1, PIECE_BYTES // (TILE_ROWS * max(A[0].nbytes, out[0].nbytes // 4)))

        def fill(A: Matrix, start: int, stop: int) -> None:
            for first in range(start, stop, step):
                last = min(first + step, stop)
                needed = panels[: -(-last // wide)] if halved else panels
                fill_values(self.formula, A, a_norms, needed, norms, out, first, last)

        for_blocks(fill, (A,), self.cost * len(norms) / (1 + halved), self.n_jobs, TILE_ROWS)
        if halved:
            for_blocks(_mirror, (out[: len(chosen)],), len(chosen), self.n_jobs)
        return out

    def add_rows(self, chosen: Indices, weights: Vector, sums: Vector) -> None:
        """Add `weights @ K[chosen]` to `sums`."""
        if self._packed is None:
            self._packed = self._pack(np.arange(len(sums)))[2:]
        panels, norms = self._packed
        known = self._slots[chosen] >= 0
        fresh = chosen[~known]
        kept = fresh[: len(self._cache) - self._n_cached]
        self._slots[kept] = np.arange(self._n_cached, self._n_cached + len(kept))
        self._n_cached += len(kept)
        rows = (weights, known, self._slots[chosen], *self._take(fresh, TILE_ROWS))
        wide = panels.shape[2]
        piece = round_up(min(MOST_PIECE_ROWS, 1 + PIECE_BYTES // self.rows[0].nbytes), wide)

        def add(sums: Vector, start: int, stop: int) -> None:
            values = np.empty((TILE_ROWS, piece), panels.dtype)
            _add_rows(self.formula, *rows, panels, norms, self._cache, values, sums, start, stop)

        for_blocks(add, (sums,), self.cost * len(fresh) + len(chosen) / 2, self.n_jobs, wide)


@kernel
def _mirror(values: Matrix, start: int, stop: int) -> None:
    """Fill rows start..stop above the diagonal from below, a few columns at a time to share cache lines."""
    for first in range(start, len(values), 16):
        for row in range(start, min(stop, first + 16)):
            for column in range(max(first, row + 1), min(first + 16, len(values))):
                values[np.uintp(row), np.uintp(column)] = values[np.uintp(column), np.uintp(row)]


@kernel
def _add_rows(
    formula: Formula,
    weights: Vector,
    known: Array,
    slots: Indices,
    A: Matrix,
    a_norms: Vector,
    panels: Array,
    norms: Vector,
    cache: Matrix,
    values: Matrix,
    sums: Vector,
    start: int,
    stop: int,
) -> None:
    """Add weighted rows to `sums[start:stop]`, in order, so that the cache's size changes no bit.

    Rows that are not `known` in the cache are computed from A, and kept if they have a slot.
    """
    wide = panels.shape[2]
    for first in range(start, stop, values.shape[1]):
        last = min(first + values.shape[1], stop)
        piece, fresh = panels[first // wide : (last + wide - 1) // wide], 0
        for row in range(len(weights)):
            if known[row]:
                source = cache[slots[row]][first:last]
            else:
                if fresh % TILE_ROWS == 0:
                    span = np.intp(0), np.intp(TILE_ROWS)
                    fill_values(formula, A[fresh:], a_norms[fresh:], piece, norms[first:], values, *span)
                source = values[fresh % TILE_ROWS][: last - first]
                fresh += 1
                if slots[row] >= 0:
                    target = cache[slots[row]][first:last]
                    for i in range(len(target)):
                        target[i] = source[i]
            add_scaled(sums[first:last], weights[row], source)


class GivenMatrix:
    """The rows and columns `members` of a kernel matrix, which may be known to be `symmetric`."""

    def __init__(self, values: Matrix, members: Indices, symmetric: bool = False) -> None:
        self.values, self.members, self.symmetric = values, members, symmetric

    @property
    def is_whole(self) -> bool:
        """Whether `values` can be read as they are."""
        return self.symmetric and len(self.members) == self.members[-1] + 1

    def subset(self, chosen: Indices, n_jobs: int | None, share: float = 0.5) -> "GivenMatrix":
        """Return the matrix among some rows."""
        return GivenMatrix(self.values, self.members[chosen], self.symmetric)

    def block(self, chosen: Indices) -> Matrix:
        """As `ComputedMatrix.block`."""
        out, rows = np.zeros((len(chosen), round_up(len(chosen), PADDING))), self.members[chosen]
        _gather(self.values, rows, out)
        square = out[:, : len(rows)]
        if not self.symmetric and np.abs(square - square.T).max() > MOST_ASYMMETRY * np.abs(square).max():
            raise ValueError("The kernel matrix is not symmetric. K[i, j] must equal K[j, i].")
        return out

    def add_rows(self, chosen: Indices, weights: Vector, sums: Vector) -> None:
        """Add `weights @ K[chosen]` to `sums`."""
        _add_given(self.values, self.members[chosen], weights, self.members, sums)


@kernel
def _gather(values: Matrix, rows: Indices, out: Matrix) -> None:
    for i in range(len(rows)):
        source = values[rows[i]]
        for j in range(len(rows)):
            out[i, j] = source[np.uintp(rows[j])]


@kernel
def _add_given(values: Matrix, rows: Indices, weights: Vector, members: Indices, sums: Vector) -> None:
    for i in range(len(rows)):
        for j in range(len(members)):
            sums[j] += weights[i] * values[rows[i], members[j]]
