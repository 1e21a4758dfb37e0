"""Each row's mean distance to its own cluster and to the nearest other, in linear memory.

Rows come in order of cluster and are taken a band at a time. A band meets only itself and the rows
after it, so each pair is measured once and counted for both its rows.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastml._core.blocks import for_blocks, reduce_blocks
from fastml._core.compile import kernel
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.distance import Metric
from fastml._primitives.tile import TILE_ROWS, round_up
from fastml.metrics._pairwise import DistanceBlocks

# A strip's distances to a band stay in the second-level cache. Only a band's own pairs are measured twice.
STRIP_ROWS, BAND_ROWS = 16 * TILE_ROWS, 512
# Where pairs are dear, a band is at most this share of the rows, in whole tiles of any CPU.
DEAR_PAIR, BAND_SHARE = 16, 1 / 9


class Known(NamedTuple):
    """What each row has learnt from the bands before it."""

    #: Its least mean distance to a cluster that is complete.
    outside: Vector
    #: Its summed distance to the cluster that the last band ended in the middle of.
    unfinished: Vector


class Band(NamedTuple):
    """Rows start..stop. Its i-th cluster has `sizes[i]` rows in all, and ends `ends[i]` after `start`."""

    start: int
    stop: int
    ends: Indices
    sizes: Indices


@kernel(reassociate=True)
def _count_strip(
    distances: Matrix, first: int, band: Band, known: Known, codes: Indices, sums: Matrix
) -> None:
    """Add the distances from the rows that begin at `first` to `sums[their code]`, and to what they know."""
    for at in range(len(distances)):
        row, across, down = first + at, distances[at], sums[codes[at]]
        if row < band.stop:
            across[row - band.start] = 0
        for other in range(len(across)):
            down[other] += across[other]
        if row < band.stop:
            continue
        total, begin = known.unfinished[row], 0
        for cluster, end in enumerate(band.ends):
            part = across[begin:end]
            for other in range(len(part)):
                total += part[other]
            if end <= len(across):
                known.outside[row] = min(known.outside[row], total / band.sizes[cluster])
                total, begin = 0.0, end
        known.unfinished[row] = total


def _meet(
    blocks: DistanceBlocks,
    squared: bool,
    band: Band,
    known: Known,
    X: Matrix,
    codes: Indices,
    start: int,
    stop: int,
) -> list[tuple[int, Matrix]]:
    """Return the first cluster in rows start..stop, and their distances to the band summed by cluster."""
    lowest, room = codes[start], np.empty((STRIP_ROWS, band.stop - band.start))
    sums = np.zeros((codes[stop - 1] - lowest + 1, room.shape[1]))
    for first in range(start, stop, STRIP_ROWS):
        last = min(first + STRIP_ROWS, stop)
        distances = room[: last - first]
        blocks.fill(X[first:last], range(band.start, band.stop), distances, band.start)
        if squared:
            np.square(distances, out=distances)
        _count_strip(distances, band.start + first, band, known, codes[first:last] - lowest, sums)
    return [(lowest, sums)]


def _means(sums: Matrix, codes: Indices, sizes: Indices) -> tuple[Vector, Vector]:
    """Return the two means of rows from their summed distances to each cluster."""
    own, means = (np.arange(len(codes)), codes), sums / sizes
    means[own] = np.inf
    return sums[own] / np.maximum(sizes[codes] - 1, 1), means.min(axis=1)


def means_from_rows(
    X: Matrix, codes: Indices, sizes: Indices, metric: Metric, squared: bool, n_jobs: int | None
) -> tuple[Vector, Vector]:
    """Return the mean distances inside and outside, for rows with ascending `codes`."""
    inside, known, ends = np.empty(len(X)), Known(np.full(len(X), np.inf), np.zeros(len(X))), sizes.cumsum()
    blocks, length = DistanceBlocks(X, metric, len(X), n_jobs), BAND_ROWS
    if blocks.pair_cost >= DEAR_PAIR:
        length = min(BAND_ROWS, round_up(math.ceil(len(X) * BAND_SHARE), 32))
    for start in range(0, len(X), length):
        rows = slice(start, min(start + length, len(X)))
        lowest, highest = codes[start], codes[rows.stop - 1]
        band = Band(start, rows.stop, ends[lowest : highest + 1] - start, sizes[lowest : highest + 1])
        meet = partial(_meet, blocks, squared, band, known)
        later = X[start:], codes[start:]
        sums = np.zeros((len(sizes) - lowest, rows.stop - start))
        sums[0] = known.unfinished[rows]
        row_cost = (rows.stop - start) * blocks.pair_cost
        for first, part in reduce_blocks(meet, list.__add__, later, row_cost, n_jobs, STRIP_ROWS):
            sums[first - lowest :][: len(part)] += part
        inside[rows], outside = _means(sums.T, codes[rows] - lowest, sizes[lowest:])
        known.outside[rows] = np.minimum(known.outside[rows], outside)
    return inside, known.outside


def means_from_table(
    distances: Matrix, order: Indices, codes: Indices, sizes: Indices, n_jobs: int | None
) -> tuple[Vector, Vector]:
    """As `means_from_rows`, for the rows in `order` of a table that need not be symmetric."""
    inside, outside = np.empty((2, len(order)))
    firsts = sizes.cumsum() - sizes

    def add_up(order: Indices, start: int, stop: int) -> None:
        rows = distances[order[start:stop]].take(order, axis=1)
        sums = np.add.reduceat(rows, firsts, axis=1, dtype=np.float64)
        inside[start:stop], outside[start:stop] = _means(sums, codes[start:stop], sizes)

    for_blocks(add_up, (order,), 16 * len(order), n_jobs)
    return inside, outside
