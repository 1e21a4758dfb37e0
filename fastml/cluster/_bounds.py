"""For each row, a bound on its distance to each of eight groups of centres, as in Yinyang k-means.

With one bound for all the other centres, one centre that is still on its way closes every row's
margin, and a row between two centres never has one. These bounds say which groups are a threat.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch, store
from fastml._primitives.distance import EIGHT_LANES
from fastml._primitives.lanes import (
    bits,
    convert,
    lowest_bit,
    smallest,
    width,
    zeros,
)
from fastml._primitives.tile import TILE_REGISTERS, aligned_zeros
from fastml.cluster._exact import ROWS_AHEAD, Marks, mark, without_lowest_bit

GROUPS = 8
# At most 16 centres to a panel, even where the registers hold more: a wider one would skip less.
PANEL_REGISTERS = min(TILE_REGISTERS, EIGHT_LANES)
PANEL = PANEL_REGISTERS * REGISTER_BYTES // 4
# Covers the float32 roundings in storing and reading a bound.
ROUNDING = 2.0**-21
# Threats are read a whole register at a time, also at the end of the list.
THREAT_PADDING = REGISTER_BYTES
# With more centres their table of distances is too large, and they are grouped as they come.
MOST_TOURED = 2048


class Bounds(NamedTuple):
    """What is known of each row's distances.

    It is within `upper[row] + moved[label]` of its own centre, and at least
    `lower[row, group] - group_moved[group]` from every other centre of a group.
    """

    upper: Vector
    lower: Matrix
    moved: Vector
    group_moved: Vector
    #: Each `group_size` centres of `order` are a group, which is a whole number of panels.
    order: Indices
    group_size: int
    #: For each centre, the bit of its group.
    group_bits: Array


def _tour(centres: Matrix) -> Indices:
    """Return an order in which each centre is followed by the nearest one left, so rivals share a group."""
    order = np.arange(len(centres))
    if len(centres) <= MOST_TOURED:
        near = centres / 2 - centres[0] / 2
        near /= np.abs(near).max() or 1
        # In the order of their distances, near enough: a poor grouping only costs time.
        distances = np.square(near).sum(axis=1) - 2 * near @ near.T
        for place in range(1, len(centres)):
            distances[:, order[place - 1]] = np.inf
            order[place] = distances[order[place - 1]].argmin()
    return order


def new_bounds(n_rows: int, centres: Matrix) -> Bounds:
    """Return bounds that rule out only the groups that have no centre."""
    order, size = _tour(centres), -(-len(centres) // (GROUPS * PANEL)) * PANEL
    lower = aligned_zeros((n_rows, GROUPS), np.float32)
    group_moved = np.where(size * np.arange(GROUPS) < len(centres), 0, -np.inf)
    group_bits = (1 << order.argsort() // size).astype(np.uint8)
    return Bounds(np.zeros(n_rows), lower, np.zeros(len(centres)), group_moved, order, size, group_bits)


def loosen(bounds: Bounds, shifts: Vector) -> None:
    """Take account of the centres having moved by `shifts`."""
    shifts = shifts * (1 + ROUNDING)
    bounds.moved[:] += shifts
    furthest = np.maximum.reduceat(shifts[bounds.order], range(0, len(shifts), bounds.group_size))
    bounds.group_moved[: len(furthest)] += furthest


@helper
def load_group_moved(bounds: Bounds) -> Any:
    """Return `group_moved` as float32 lanes."""
    return convert(load(bounds.group_moved, 0, zeros(np.float64, EIGHT_LANES)), np.float32)


@kernel
def find_threatened(rows: Indices, bounds: Bounds, marks: Marks, threats: Array) -> int:
    """Keep the `rows` that some group might win, with bits in `threats` for those groups and their own."""
    moved = load_group_moved(bounds)
    for at, row in enumerate(rows):
        prefetch(bounds.lower, (entry(rows, min(at + 4 * ROWS_AHEAD, len(rows) - 1)), 0))
        label = entry(marks.labels, row)
        upper = np.float32((entry(bounds.upper, row) + entry(bounds.moved, label)) * (1 + ROUNDING))
        lower = load(bounds.lower, (row, 0), moved) - moved
        mark(marks, row, label, smallest(lower) - upper)
        unsafe = np.uint8(~bits(lower > upper))
        threats[at] = unsafe | entry(bounds.group_bits, label) * np.uint8(unsafe != 0)
    count, like = 0, zeros(np.uint8, 1)
    store(threats, len(rows), like)
    for first in range(0, len(rows), width(like)):
        word = bits(load(threats, first, like) != 0)
        while word:
            at, word = first + lowest_bit(word), without_lowest_bit(word)
            rows[count], threats[count] = entry(rows, at), entry(threats, at)
            count += 1
    return count
