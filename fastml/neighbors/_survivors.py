"""From the tiles that a group of queries could not rule out, to exact distances in their heaps."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import helper
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch, store
from fastml._primitives.distance import Metric, distance
from fastml._primitives.lanes import bits, fma, lowest_bit, repeat, select, width, zeros
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, aligned_zeros, round_up, tile_columns
from fastml.neighbors._filter import Asked, Rows, set_limit
from fastml.neighbors._found import Found, limit_of, record_all

# Survivors wait until there are this many, while their rows arrive from memory.
BATCH = 16
# Ranking the leaders takes time in the square of their number. For more neighbours it does not pay.
MOST_RANKED = 300


class Survivors(NamedTuple):
    """One thread's working space."""

    #: For each query of the group, the scores of the tiles that were kept: the higher, the nearer.
    scores: Matrix
    #: The first row of each such tile.
    firsts: Indices
    #: For each slot its best score, and where in `scores` that is. Tiles take turns at the slots.
    leaders: Matrix
    k: int
    #: The queries and the rows of the pairs to be measured, and their distances.
    waiting: Indices
    exact: Vector


def new_survivors(n_queries: int, n_panels: int, k: int, dtype: Any) -> Survivors:
    """Return room for chunks of `n_panels`. k is 0 for a search by radius."""
    lanes, members = tile_columns(dtype), 1 if n_queries == 1 else TILE_ROWS
    room = BATCH + members * n_panels * lanes
    return Survivors(
        aligned_zeros((members, n_panels * lanes), dtype),
        np.empty(n_panels, np.intp),
        np.empty((2, round_up(2 * k, lanes) if k <= MOST_RANKED else 0), dtype),
        k,
        np.empty((2, room), np.intp),
        np.empty(room),
    )


@helper
def _queue(X: Matrix, rows: Rows, query: int, kept: Survivors, member: int, place: int, count: int) -> None:
    """Make the row whose score is at `place` the `count`-th to wait, and strike that score out."""
    lanes = width(zeros(kept.scores.dtype, TILE_REGISTERS))
    row = entry(rows.ids, entry(kept.firsts, place // lanes) + (place & (lanes - 1)))
    for line in range(4):  # The CPU follows a longer row by itself.
        prefetch(X, (row, line * CACHE_LINE_BYTES // 4))
    kept.scores[member, place] = np.nan
    kept.waiting[0, count], kept.waiting[1, count] = query, row


@helper
def queue_leaders(
    X: Matrix, rows: Rows, query: int, kept: Survivors, member: int, n_tiles: int, count: int
) -> int:
    """Add the k best of a query's leaders to the `count` rows that wait; return the new count."""
    leaders, like = kept.leaders, zeros(kept.scores.dtype, TILE_REGISTERS)
    n_slots = leaders.shape[1]
    for slot in range(0, n_slots, width(like)):
        best, where, place = repeat(-np.inf, like), like, slot
        here = repeat(slot, like)
        while place < n_tiles * width(like):
            scores = load(kept.scores, (member, place), like)
            # A row that always passes, such as zeros under the cosine, is seldom near: it must not lead.
            better = (scores > best) & (scores < np.inf)
            best, where = select(better, scores, best), select(better, here, where)
            place, here = place + n_slots, here + n_slots
        store(leaders, (0, slot), best)
        store(leaders, (1, slot), where)
    for slot in range(0, n_slots, width(like)):
        own, rank = load(leaders, (0, slot), like), like
        for other in range(n_slots):
            rank += select(entry(leaders, (0, other)) > own, 1.0, like)
        mask = bits((rank < kept.k) & (own > -np.inf))
        while mask:
            lane = lowest_bit(mask)
            mask ^= 1 << lane  # With 64 lanes, mask - 1 could overflow.
            _queue(X, rows, query, kept, member, np.intp(entry(leaders, (1, slot + lane))) + lane, count)
            count += 1
    return count


@helper
def queue_survivors(
    X: Matrix, rows: Rows, asked: Asked, query: int, kept: Survivors, member: int, n_tiles: int, count: int
) -> int:
    """Add a query's survivors to the `count` rows that wait; return the new count."""
    like = zeros(kept.scores.dtype, TILE_REGISTERS)
    reach, bar = entry(asked.reaches, query), -entry(asked.allowances, query)
    for tile in range(n_tiles):
        scores = load(kept.scores, (member, tile * width(like)), like)
        mask = bits(fma(reach, load(rows.errors, entry(kept.firsts, tile), like), scores) >= bar)
        while mask:
            lane = lowest_bit(mask)
            mask ^= 1 << lane
            _queue(X, rows, query, kept, member, tile * width(like) + lane, count)
            count += 1
    return count


@helper
def recheck(
    X: Matrix, queries: Matrix, metric: Metric, found: Found, asked: Asked, kept: Survivors, count: int
) -> int:
    """Measure the pairs that wait, lower their queries' limits, and return how many were not worth it."""
    asking, rows, exact = kept.waiting[0], kept.waiting[1], kept.exact
    # In a loop of their own the distances overlap in time; the heap's branches would keep them apart.
    for pair in range(count):
        exact[pair] = distance(metric, X[rows[pair]], queries[asking[pair]])
    wasted, first = count, 0
    for last in range(1, count + 1):
        query = entry(asking, first)
        if last == count or entry(asking, last) != query:
            wasted -= record_all(found, query, exact[first:last], rows[first:last])
            set_limit(asked, query, limit_of(found, query), metric, X.shape[1])
            first = last
    return wasted
