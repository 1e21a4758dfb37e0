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
from fastml._primitives.tile import TILE_ROWS, dot_tile
from fastml.cluster._filters import sparse_dots


class Sample(NamedTuple):
    """Rows as float64 panels or sparse, with squared norms and weights that zeros pad to whole panels."""

    rows: Any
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


@by_type
def _dots(rows: Any, scratch: Any, candidates: Any, dots: Any) -> Any:
    """Set `dots[c, r]` to the dot product of candidate c with row r."""

    def dense(rows: Array, scratch: Matrix, candidates: Indices, dots: Matrix) -> None:
        lanes = rows.shape[2]
        for c in range(len(candidates)):
            panel, lane = candidates[c] // lanes, candidates[c] % lanes
            for column in range(rows.shape[1]):
                scratch[c, column] = entry(rows, (panel, column, lane))
        for panel in range(len(rows)):
            tile = dot_tile(scratch, 0, rows[panel], 0)
            for c in range(TILE_ROWS):
                store(dots, (c, panel * lanes), tile[c])

    def sparse(rows: Any, scratch: Matrix, candidates: Indices, dots: Matrix) -> None:
        for c in range(len(candidates)):
            for stored in range(rows.indptr[candidates[c]], rows.indptr[candidates[c] + 1]):
                scratch[rows.indices[stored], c] = rows.data[stored]
        for row in range(rows.shape[0]):
            sparse_dots(rows, row, scratch, scratch[-1])
            for c in range(TILE_ROWS):
                dots[c, row] = scratch[-1, c]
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
    _dots(sample.rows, sample.scratch, room.candidates, room.gaps)
    best, most = 0, 0.0
    for c in range(len(room.candidates)):
        gains = like = zeros(np.float64, 2)
        norm = sample.norms[room.candidates[c]]
        for row in range(0, len(nearest), width(like)):
            gaps = maximum(
                fma(load(room.gaps, (c, row), like), -2.0, load(sample.norms, row, like) + norm), 0.0
            )
            store(room.gaps, (c, row), gaps)
            gains = fma(load(sample.weights, row, like), maximum(load(nearest, row, like) - gaps, 0.0), gains)
        room.gaps[c, room.candidates[c]] = 0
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
