"""Choosing seeds among a sample of rows: greedy k-means++, then swaps that lower the inertia.

Each round draws one tile of candidates, with chances in proportion to their squared distance from
the seeds so far, and takes the one that lowers the inertia most. Once every place is filled, it replaces
the seed that is missed least, if that is a gain. The swaps are what find a cluster that k-means++ missed.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastml._core.compile import by_type, helper, kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.lanes import fma, maximum, total, width, zeros
from fastml._primitives.random import uniform
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, fold_tile
from fastml.cluster._filters import sparse_dots

# A sparse pair whose squared distance is under this share of its squared norms is measured again.
CANCELLED = 1e-9


class Sample(NamedTuple):
    """Rows as float64 panels or sparse, with weights that zeros pad to whole panels."""

    rows: Any
    #: The squared norms of sparse rows.
    norms: Vector
    weights: Vector
    #: Room for the candidates: as the tile's `A`, or as `by_column` with a spare last row.
    scratch: Matrix


class Seeds(NamedTuple):
    """The chosen rows, and for each row of the sample two seeds near it, the nearer first."""

    chosen: Indices
    places: Indices
    gaps: Matrix


class Round(NamedTuple):
    """Room for a round's candidates, their squared distances to all rows, and running sums."""

    candidates: Indices
    gaps: Matrix
    chances: Vector
    losses: Vector


@helper
def _add_squared_gap(a: Any, b: Any, sums: Any) -> Any:
    return fma(b - a, b - a, sums)


@helper
def _sparse_gap(X: Any, one: int, other: int) -> float:
    """Return the squared distance between two sparse rows, walking along both."""
    a, b, squared = X.indptr[one], X.indptr[other], 0.0
    while a < X.indptr[one + 1] or b < X.indptr[other + 1]:
        column_a = X.indices[a] if a < X.indptr[one + 1] else X.shape[1]
        column_b = X.indices[b] if b < X.indptr[other + 1] else X.shape[1]
        in_a, in_b = column_a <= column_b, column_b <= column_a
        squared += ((X.data[a] if in_a else 0.0) - (X.data[b] if in_b else 0.0)) ** 2
        a, b = a + in_a, b + in_b
    return squared


@by_type
def _fill_gaps(rows: Any, norms: Any, scratch: Any, candidates: Any, gaps: Any) -> Any:
    """Set `gaps[c, r]` to the squared distance from candidate c to row r, however far out both lie."""

    def dense(rows: Array, norms: Vector, scratch: Matrix, candidates: Indices, gaps: Matrix) -> None:
        lanes, start = rows.shape[2], zeros(np.float64, TILE_REGISTERS)
        for c in range(len(candidates)):
            panel, lane = candidates[c] // lanes, candidates[c] % lanes
            for column in range(rows.shape[1]):
                scratch[c, column] = entry(rows, (panel, column, lane))
        for panel in range(len(rows)):
            tile = fold_tile(_add_squared_gap, start, scratch, 0, rows[panel], 0, 0, rows.shape[1])
            for c in range(TILE_ROWS):
                store(gaps, (c, panel * lanes), tile[c])

    def sparse(rows: Any, norms: Vector, scratch: Matrix, candidates: Indices, gaps: Matrix) -> None:
        for c in range(len(candidates)):
            for stored in range(rows.indptr[candidates[c]], rows.indptr[candidates[c] + 1]):
                scratch[rows.indices[stored], c] = rows.data[stored]
        for row in range(rows.shape[0]):
            sparse_dots(rows, row, scratch, scratch[-1])
            for c in range(TILE_ROWS):
                size = norms[row] + norms[candidates[c]]
                gap = size - 2 * scratch[-1, c]
                gaps[c, row] = gap if gap > CANCELLED * size else _sparse_gap(rows, row, candidates[c])
        for c in range(len(candidates)):
            for stored in range(rows.indptr[candidates[c]], rows.indptr[candidates[c] + 1]):
                scratch[rows.indices[stored], c] = 0

    return dense if isinstance(rows, types.Array) else sparse


@helper
def _draw(sample: Sample, nearest: Vector, room: Round, stream: Array) -> None:
    running = 0.0
    for row in range(len(nearest)):
        running += sample.weights[row] * nearest[row]
        room.chances[row] = running
    for c in range(len(room.candidates)):
        target, low, high = uniform(stream) * running, 0, len(nearest) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if room.chances[middle] > target else (middle + 1, high)
        room.candidates[c] = low if room.chances[low] > target else 0  # Every row is on a seed already.


@helper
def _measure(sample: Sample, nearest: Vector, room: Round) -> tuple[int, float]:
    """Fill `room.gaps`; return which candidate would leave the least inertia, and what it would gain."""
    _fill_gaps(sample.rows, sample.norms, sample.scratch, room.candidates, room.gaps)
    best, most = 0, 0.0
    for c in range(len(room.candidates)):
        gains = like = zeros(np.float64, 2)
        for row in range(0, len(nearest), width(like)):
            gaps = load(room.gaps, (c, row), like)
            gains = fma(load(sample.weights, row, like), maximum(load(nearest, row, like) - gaps, 0.0), gains)
        if total(gains) > most:
            best, most = c, total(gains)
    return best, most


@helper
def _least_missed(sample: Sample, seeds: Seeds, gaps: Vector, losses: Vector) -> int:
    """Fill `losses` with the cost of dropping each seed once the candidate is in; return the cheapest."""
    for place in range(len(losses)):
        losses[place] = 0
    for row in range(len(gaps)):
        extra = min(gaps[row], seeds.gaps[1, row]) - min(gaps[row], seeds.gaps[0, row])
        losses[seeds.places[0, row]] += sample.weights[row] * extra
    least = 0
    for place in range(len(losses)):
        least = place if losses[place] < losses[least] else least
    return least


@helper
def _admit(seeds: Seeds, place: int, gaps: Vector) -> None:
    """Put a seed at `gaps` from the rows in `place`. A row that loses a seed keeps its other one."""
    for row in range(len(gaps)):
        first, second, gap = seeds.places[0, row], seeds.places[1, row], gaps[row]
        near, far = seeds.gaps[0, row], seeds.gaps[1, row]
        replaced = (first == place) | (second == place) | (gap < far)
        kept, kept_gap = (second, far) if first == place else (first, near)
        other, other_gap = (place, gap) if replaced else (second, far)
        swap = other_gap < kept_gap
        seeds.places[0, row], seeds.places[1, row] = (other, kept) if swap else (kept, other)
        seeds.gaps[0, row], seeds.gaps[1, row] = min(kept_gap, other_gap), max(kept_gap, other_gap)


@kernel
def play_rounds(sample: Sample, seeds: Seeds, room: Round, stream: Array, start: int, stop: int) -> None:
    """Play rounds start..stop. The first ones, as many as there are seeds, each fill a place."""
    n_seeds = len(seeds.chosen)
    for turn in range(start, stop):
        _draw(sample, seeds.gaps[0], room, stream)
        best, gain = _measure(sample, seeds.gaps[0], room)
        place = turn
        if turn == 0:
            best = 0  # With no seed yet there is no gain to compare: this is a plain weighted draw.
        elif turn >= n_seeds:
            place = _least_missed(sample, seeds, room.gaps[best], room.losses)
            if not room.losses[place] < gain:
                continue
        seeds.chosen[place] = room.candidates[best]
        _admit(seeds, place, room.gaps[best])
