"""The points that a walk of the tree has met, ranked by their cheap measure until the walk ends.

Most points that are among the best when they are met are pushed out later. Here that costs them neither
an exact distance nor a place in the heap.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import helper
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.distance import Metric
from fastml._primitives.lanes import (
    bits,
    convert,
    largest,
    lowest_bit,
    maximum,
    reinterpret,
    select,
    smallest,
    zeros,
)
from fastml.neighbors._gaps import add_gaps, bar_behind
from fastml.neighbors._tree import LEAF_LANES, Tree

LEAF_REGISTERS = 8 * LEAF_LANES // REGISTER_BYTES
#: Points are added at most PIECE at a time, and ranking takes time in the square of their number.
ROOM, PIECE, MOST_RANKED = 256, 64, 128
NUMBERS, LANE_NUMBERS = np.arange(ROOM, dtype=np.int32), np.arange(LEAF_LANES, dtype=np.float32)


class Shortlist(NamedTuple):
    """Each matrix has the list in its first row, and working space in its second."""

    measures: Matrix
    #: The points' places in the tree.
    places: Indices
    keys: Matrix


def new_shortlist(dtype: Any) -> Shortlist:
    """Return an empty list for rows of `dtype`."""
    return Shortlist(np.zeros((2, ROOM), dtype), np.zeros((2, ROOM), np.intp), np.empty((2, ROOM), np.int32))


@helper
def add_points(
    tree: Tree,
    start: int,
    stop: int,
    metric: Metric,
    target: Vector,
    moved: float,
    bar: float,
    only_nearest: bool,
    met: Shortlist,
    count: int,
) -> tuple[int, float]:
    """Add those of the points start..stop that are within the bar; return the list's length and the bar."""
    like = convert(zeros(np.float64, LEAF_REGISTERS), target.dtype)
    for first in range(start, stop, LEAF_LANES):
        measures = like
        for column in range(len(tree.columns)):
            gaps = load(tree.columns, (column, first), like) - entry(target, column)
            measures = add_gaps(metric, measures, gaps)
        store(met.measures, (1, 0), measures)
        inside = load(LANE_NUMBERS, 0, like) < stop - first
        near = bits(inside & (measures <= bar))
        if near and only_nearest:  # That needs no ranking.
            lowest = smallest(select(inside, measures, np.inf))
            bar = min(bar, bar_behind(metric, lowest, moved, target))
            near &= bits(measures <= bar)
        while near:
            lane, at = lowest_bit(near), np.uintp(count)
            met.measures[0, at], met.places[0, at] = entry(met.measures, (1, lane)), first + lane
            near &= near - 1
            count += 1
    return count, bar


@helper
def rank_points(met: Shortlist, count: int, k: int) -> float:
    """Sort the list, all but for its last digits, and return the largest measure among the first k.

    A point's rank is the number of keys below its own: many comparisons, but in lanes and with no branch.
    """
    measures, places, keys = met
    like = kth = convert(zeros(np.float64, LEAF_REGISTERS), measures.dtype)
    integers = convert(like, np.int32)
    for first in range(0, count, LEAF_LANES):
        own = load(measures, (0, first), like)
        store(measures, (1, first), own)
        store(places, (1, first), load(places, (0, first), convert(like, np.intp)))
        # Floats of one sign are in the order of their bits. Numbering the lowest makes all keys differ.
        highest = reinterpret(convert(own, np.float32), np.int32) & -ROOM
        store(keys, (0, first), highest | load(NUMBERS, first, integers))
    for first in range(0, count, LEAF_LANES):
        own_keys, ranks = load(keys, (0, first), integers), integers
        for other in range(count):
            ranks += select(own_keys > entry(keys, (0, other)), 1, integers)
        store(keys, (1, first), ranks)
        leading = (ranks < k) & (load(NUMBERS, first, integers) < count)
        kth = maximum(select(leading, load(measures, (1, first), like), like), kth)
    for point in range(count):
        rank = np.uintp(entry(keys, (1, point)))
        measures[0, rank], places[0, rank] = entry(measures, (1, point)), entry(places, (1, point))
    return largest(kth)
