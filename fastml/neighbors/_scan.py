"""The kernels of brute force on the tile: every row against a block of queries, through a filter.

Rows are visited in chunks that fit the first-level cache. `chunks` lists each one's first and last row.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import by_type, helper, kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.distance import Metric, distance
from fastml._primitives.lanes import bits, lowest_bit, maximum, minimum, select, width, zeros
from fastml._primitives.metric import reach
from fastml._primitives.rows import prefetch_row
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS
from fastml.neighbors._codes import (
    CodeQueries,
    CodeRows,
    code_margin,
    code_threshold,
    code_tile,
    set_code_reach,
)
from fastml.neighbors._floats import float_margin, float_threshold, float_tile, set_float_reach
from fastml.neighbors._found import Found, limit_of, record

# Survivors wait until there are this many, while their rows arrive from memory.
BATCH = 16
# Above any finite score: placed rows have squared norms up to 1e36.
HIGHEST_SCORE = 1e38


class Scratch(NamedTuple):
    #: Survivors as (query, row), and their distances. There is room for a batch and one more tile.
    waiting: Indices
    exact: Vector
    #: A tile that has survivors, and a bit mask of them for each of its queries.
    tile: Matrix
    masks: Indices


def new_scratch(lanes: int, dtype: Any) -> Scratch:
    """Return working space for one thread's `filtered_scan`."""
    waiting = np.empty((BATCH + TILE_ROWS * lanes, 2), np.intp)
    return Scratch(
        waiting, np.empty(len(waiting)), np.empty((TILE_ROWS, lanes), dtype), np.empty(TILE_ROWS, np.int64)
    )


@by_type
def _tile(rows: Any, panel: Any, asked: Any, group: Any, metric: Any) -> Any:
    """Return the sums for a panel's rows and each of six queries from `group` on."""
    return code_tile if rows.instance_class is CodeRows else float_tile(metric)


@by_type
def _margin(asked: Any, query: Any, sums: Any) -> Any:
    """Return a query's sums plus its allowance. For a row within reach, this meets the row's threshold."""
    return code_margin if asked.instance_class is CodeQueries else float_margin


@by_type
def _threshold(rows: Any, row: Any, asked: Any, query: Any, whole_group: Any) -> Any:
    """Return the thresholds of a panel's rows for a query, or the lowest for the group that it starts."""
    return code_threshold if rows.instance_class is CodeRows else float_threshold


@by_type
def _set_reach(asked: Any, query: Any, reach: Any, metric: Any) -> Any:
    """Make the filter rule out rows farther from the query than `reach`, in the frame's units."""
    return set_code_reach if asked.instance_class is CodeQueries else set_float_reach


@helper
def _set_limit(asked: Any, query: int, limit: float, metric: Metric, scale: float, n_columns: int) -> None:
    _set_reach(asked, query, scale * reach(metric, limit, n_columns), metric)


@helper(inline=False)
def _recheck(
    X: Matrix,
    queries: Matrix,
    metric: Metric,
    found: Found,
    asked: Any,
    scale: float,
    pairs: Indices,
    exact: Vector,
) -> int:
    """Measure (query, row) pairs exactly, lower the allowances, and return how many were not worth it."""
    # In a loop of their own the distances overlap in time; the heap's branches would keep them apart.
    for pair in range(len(pairs)):
        exact[pair] = distance(metric, X[pairs[pair, 1]], queries[pairs[pair, 0]])
    wasted = 0
    for pair in range(len(pairs)):
        query = pairs[pair, 0]
        if record(found, query, exact[pair], pairs[pair, 1]):
            _set_limit(asked, query, limit_of(found, query), metric, scale, X.shape[1])
        else:
            wasted += 1
    return wasted


@helper
def _any_survives(tile: Any, rows: Any, row: int, asked: Any, group: int) -> bool:
    """Test a whole tile with one comparison. `maximum` drops the NaN of a query that is only padding."""
    best = _margin(asked, group, tile[0])
    best = maximum(_margin(asked, group + 1, tile[1]), best)
    best = maximum(_margin(asked, group + 2, tile[2]), best)
    best = maximum(_margin(asked, group + 3, tile[3]), best)
    best = maximum(_margin(asked, group + 4, tile[4]), best)
    best = maximum(_margin(asked, group + 5, tile[5]), best)
    return bits(best >= _threshold(rows, row, asked, group, True)) != 0


@helper
def _queue_survivors(
    X: Matrix, rows: Any, row: int, asked: Any, group: int, scratch: Scratch, count: int
) -> int:
    """Add the survivors of the tile in `scratch` to the `count` that wait; return the new count."""
    waiting, _, tile, masks = scratch
    members = 0  # Those with survivors. A branch for each query would often be mispredicted.
    for member in range(TILE_ROWS):
        threshold = _threshold(rows, row, asked, group + member, False)
        mask = bits(_margin(asked, group + member, load(tile, (member, 0), threshold)) >= threshold)
        masks[member] = mask
        members |= (mask != 0) << member
    while members:
        member = lowest_bit(members)
        members ^= 1 << member
        mask = entry(masks, member)
        while mask:
            survivor = row + lowest_bit(mask)
            mask ^= 1 << lowest_bit(mask)  # With 64 lanes, mask - 1 could overflow.
            prefetch_row(X, survivor)
            waiting[count, 0], waiting[count, 1] = group + member, survivor
            count += 1
    return count


@helper
def _keep_leaders(
    rows: Any, row: int, asked: Any, group: int, tile: Matrix, panel: int, leaders: Array
) -> None:
    """Keep each lane's best score in `leaders[query, 0]`, and its panel in `leaders[query, 1]`."""
    slot = row & (leaders.shape[2] - 1)  # The length is a power of two: panels take turns at the slots.
    threshold = _threshold(rows, row, asked, group, True)
    for member in range(TILE_ROWS):
        query = group + member
        score = _margin(asked, query, load(tile, (member, 0), threshold)) - threshold
        best, where = load(leaders, (query, 0, slot), score), load(leaders, (query, 1, slot), score)
        # The cap and the sum change nothing. LLVM would make a plain choice a masked store: slow on AMD.
        store(leaders, (query, 0, slot), minimum(maximum(score, best), HIGHEST_SCORE))
        store(leaders, (query, 1, slot), where + select(score > best, panel - where, 0.0))


@kernel
def limits_from_leaders(
    X: Matrix, queries: Matrix, metric: Metric, leaders: Array, lanes: int, ranks: Matrix, limits: Matrix
) -> None:
    """Fill each query's empty heap with the largest exact distance of its k or more best leaders.

    They are different rows, so the k-th nearest is no farther. `ranks` holds each query's sorted scores.
    """
    k = limits.shape[1]
    for query in range(len(queries)):
        kth = ranks[query, ranks.shape[1] - k]
        if kth > -np.inf:
            limit = 0.0
            for slot in range(leaders.shape[2]):
                if leaders[query, 0, slot] >= kth:
                    row = np.intp(leaders[query, 1, slot]) * lanes + (slot & (lanes - 1))
                    exact = distance(metric, X[row], queries[query])
                    limit = exact if exact > limit else limit  # `max` is slow to compile.
            for place in range(k):
                limits[query, place] = limit


@kernel
def filtered_scan(
    X: Matrix,
    queries: Matrix,
    metric: Metric,
    found: Found,
    rows: Any,
    asked: Any,
    scale: float,
    scratch: Scratch,
    chunks: Indices,
    credit: Vector,
    earned: float,
    leaders: Array,
) -> int:
    """Record the rows that pass the filter, and return how many chunks were done.

    `credit[0]` gains `earned` for each chunk and loses 1 for each needless recheck. The scan ends
    early when it runs out: the filter is then costing more than it saves.

    If `leaders` is not empty, this only notes the best scores there, for `limits_from_leaders`.
    """
    lanes = width(zeros(rows.panels.dtype, TILE_REGISTERS))
    # Past this test the compiler knows both strides, and the tile needs no register for either.
    if rows.panels.shape[2] != lanes or asked.values.shape[2] != TILE_ROWS:
        raise ValueError("panels of the wrong width")
    waiting, exact, previewing = scratch.waiting, scratch.exact, leaders.size > 0
    for query in range(len(queries)):
        _set_limit(asked, query, 0.0 if previewing else limit_of(found, query), metric, scale, X.shape[1])
    done = count = 0
    while done < len(chunks) and credit[0] >= 0:
        first, last = chunks[done, 0] // lanes, (chunks[done, 1] + lanes - 1) // lanes
        for group in range(0, len(queries), TILE_ROWS):
            for panel in range(first, last):
                row = panel * lanes
                if group == len(queries) - 1:  # The other five are padding, and LLVM drops their sums.
                    sums = _tile(rows, panel, asked, group, metric)[0]
                    tile = sums, sums, sums, sums, sums, sums
                else:
                    tile = _tile(rows, panel, asked, group, metric)
                if not (_any_survives(tile, rows, row, asked, group) | previewing):
                    continue
                for member in range(TILE_ROWS):
                    store(scratch.tile, (member, 0), tile[member])
                if previewing:
                    _keep_leaders(rows, row, asked, group, scratch.tile, panel, leaders)
                    continue
                count = _queue_survivors(X, rows, row, asked, group, scratch, count)
                if count >= BATCH:
                    credit[0] -= _recheck(X, queries, metric, found, asked, scale, waiting[:count], exact)
                    count = 0
        credit[0] += earned
        done += 1
    _recheck(X, queries, metric, found, asked, scale, waiting[:count], exact)
    return done
