"""Asynchronous recall, for as many probes at once as a tile has columns.

The weights are `basis @ basis.T` without the diagonal, and are never formed. Each probe keeps its overlaps
with the basis, so a neuron's field costs one product per stored pattern, not one per neuron.
"""

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Matrix
from fastml._primitives.access import entry, load, store
from fastml._primitives.lanes import bits, fma, select, zeros
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, dot_tile

# This many rows of the basis stay in the first-level cache while a product walks along them.
CHUNK_NEURONS = 48


@helper
def _add_overlaps(basis: Matrix, changes: Matrix, overlaps: Matrix) -> None:
    """Add `basis.T @ changes` to `overlaps`."""
    for row in range(0, len(overlaps), TILE_ROWS):
        sums = dot_tile(basis.T, row, changes, 0)
        for offset in range(TILE_ROWS):
            store(overlaps, (row + offset, 0), load(overlaps, (row + offset, 0), sums[0]) + sums[offset])


@helper
def _sweep(
    basis: Matrix, near: Matrix, tie: float, states: Matrix, free: Matrix, overlaps: Matrix, changes: Matrix
) -> bool:
    """Turn each free neuron in order to the sign of its field; return whether any changed."""
    like, moved = zeros(np.float32, TILE_REGISTERS), False
    for first in range(0, len(basis), TILE_ROWS):
        fields, changed = dot_tile(basis, first, overlaps, 0), 0
        for offset in range(TILE_ROWS):
            neuron = first + offset
            state = load(states, (neuron, 0), like)
            field = fields[offset] - state * entry(near, (neuron, offset))
            if changed:  # The overlaps do not yet know what the tile's earlier neurons did.
                for other in range(offset):
                    field = fma(entry(near, (neuron, other)), load(changes, (other, 0), like), field)
            # A tie leaves a known neuron as it is, and makes an unknown one +1.
            turned = select(fma(select(state < 0, -1.0, like + 1), tie, field) < 0, -1.0, like + 1)
            change = (turned - state) * load(free, (neuron, 0), like)
            store(changes, (offset, 0), change)
            store(states, (neuron, 0), state + change)
            changed |= bits(change != 0)
        if changed:
            _add_overlaps(basis[first : first + TILE_ROWS], changes, overlaps)
            moved = True
    return moved


@kernel
def settle(
    probes: Matrix,
    basis: Matrix,
    near: Matrix,
    tie: float,
    low: float,
    clamp: bool,
    max_iter: int,
    room: Matrix,
    out: Matrix,
    start: int,
    stop: int,
) -> int:
    """Recall rows start..stop into `out`. Return -1 at a bad entry, else 1 if `max_iter` stopped any row.

    `near[i]` is row i of `basis @ basis.T` within its own tile. `room` is scratch, one tile wide.
    """
    n_neurons, padded, lanes = probes.shape[1], len(basis), room.shape[1]
    states, free = room[:padded], room[padded : 2 * padded]
    changes, overlaps = room[2 * padded : 2 * padded + TILE_ROWS], room[2 * padded + TILE_ROWS :]
    like, unsettled = zeros(np.float32, TILE_REGISTERS), 0
    for first in range(start, stop, lanes):
        count, valid = lanes if first + lanes < stop else stop - first, True
        for lane in range(lanes):  # Spare lanes repeat the first probe.
            row = first + (lane if lane < count else 0)
            for neuron in range(n_neurons):
                states[neuron, lane] = entry(probes, (row, neuron))
            for neuron in range(n_neurons):  # A loop of its own, which can be vectorised.
                value = entry(probes, (row, neuron))
                valid &= (value == 1) | (value == low) | (value != value)
        if not valid:
            return -1
        for neuron in range(n_neurons):
            given = load(states, (neuron, 0), like)
            state = select(given == 1, 1.0, select(given == low, -1.0, like))
            store(states, (neuron, 0), state)
            store(free, (neuron, 0), 1 - abs(state) * (1.0 if clamp else 0.0))
        for row in range(len(overlaps)):
            store(overlaps, (row, 0), like)
        for neuron in range(0, padded, CHUNK_NEURONS):
            _add_overlaps(basis[neuron : neuron + CHUNK_NEURONS], states[neuron:], overlaps)
        sweeps = 0
        while sweeps < max_iter and _sweep(basis, near, tie, states, free, overlaps, changes):
            sweeps += 1
        unsettled |= sweeps == max_iter
        for neuron in range(n_neurons):
            store(states, (neuron, 0), select(load(states, (neuron, 0), like) < 0, low, like + 1))
        for lane in range(count):
            for neuron in range(n_neurons):
                out[first + lane, neuron] = entry(states, (neuron, lane))
    return unsettled
