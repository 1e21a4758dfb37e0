"""k-means on `Chunked` rows. Nothing is kept for a row between passes, so no row is skipped."""

import zlib
from functools import partial
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.table import Table, read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.panels import Frame
from fastml.cluster._assign import Assigner, farthest, merge_totals
from fastml.cluster._exact import Totals
from fastml.cluster._ledger import Ledger


def cut(X: Matrix, weights: Vector | None, start: int, stop: int) -> tuple[Matrix, Vector | None]:
    """Return a block of a chunk, in a layout that the kernels are compiled for, and its weights."""
    block = X[start:stop] if X[start:stop].flags.forc else np.ascontiguousarray(X[start:stop])
    return read_only(block), None if weights is None else read_only(weights[start:stop])


def _assign(centres: Matrix, frame: Frame | None, names: Any, block: Matrix) -> Indices:
    return Assigner(block, None, centres, frame, 1).nearest(Table(block, names, "X"))[0]


def lazy_labels(table: Table, centres: Matrix) -> Any:
    """Return each row's nearest centre: lazily for Dask."""
    nearest = partial(_assign, np.array(centres, np.float64), None, table.names)
    return table.values.map_rows(nearest, (), np.int32)


def _block_totals(
    centres: Matrix,
    about: Matrix,
    frame: Frame | None,
    X: Matrix,
    weights: Vector | None,
    start: int,
    stop: int,
) -> tuple[Totals, int]:
    X, weights = cut(X, weights, start, stop)
    in_place = np.array_equal(centres, about)
    labels, totals = Assigner(X, weights, centres, frame, 1).nearest(Table(X, None, "X"), counting=in_place)
    checksum = zlib.crc32((labels if weights is None else labels[weights > 0]).tobytes())
    return totals if in_place else Assigner(X, weights, about, frame, 1).totals(labels), checksum


def _merge(a: tuple[Totals, int], b: tuple[Totals, int]) -> tuple[Totals, int]:
    return merge_totals(a[0], b[0]), hash((a[1], b[1]))


def _block_farthest(
    count: int,
    centres: Matrix,
    about: Matrix,
    frame: Frame | None,
    X: Matrix,
    weights: Vector | None,
    start: int,
    stop: int,
) -> tuple[Vector, Matrix]:
    X, weights = cut(X, weights, start, stop)
    return Assigner(X, weights, about, frame, 1).far_rows(_assign(centres, frame, None, X), count)


def _keep_farthest(count: int, a: tuple[Vector, Matrix], b: tuple[Vector, Matrix]) -> tuple[Vector, Matrix]:
    gaps, rows = np.concatenate([a[0], b[0]]), np.concatenate([a[1], b[1]])
    kept = farthest(gaps, count)
    return gaps[kept], rows[kept]


class ChunkedRows:
    """The methods of `Rows`, each as one pass. A pass finds the labels again from `assigned`."""

    def __init__(
        self, table: Table, weights: Any, centres: Matrix, frame: Frame | None, n_jobs: int | None
    ) -> None:
        self.X, self.weights, self.centres = table.values, weights, centres
        self.frame, self.n_jobs = frame, n_jobs
        self.assigned = centres.copy()
        self.checksum: int | None = None

    def _reduce(self, summarise: Any, merge: Any) -> Any:
        # The cost is understated, so that a block is long enough to repay placing the centres.
        cost = self.X.shape[1] * (1 + len(self.centres) / 16) / 4
        bound = partial(summarise, self.assigned, self.centres.copy(), self.frame)
        return reduce_blocks(bound, merge, (self.X, self.weights), cost, self.n_jobs)

    def assign(self, ledger: Ledger) -> bool:
        self.assigned, before = self.centres.copy(), self.checksum
        totals, self.checksum = self._reduce(_block_totals, _merge)
        ledger.take_losses(np.empty(len(self.centres), np.float32))  # There are no margins to wear.
        ledger.replace(*totals)
        return self.checksum != before

    def recount(self) -> Totals:
        return self._reduce(_block_totals, _merge)[0]

    def far_rows(self, count: int) -> Matrix:
        return self._reduce(partial(_block_farthest, count), partial(_keep_farthest, count))[1]
