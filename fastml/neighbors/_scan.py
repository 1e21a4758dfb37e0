"""The kernels of brute force: every row against a block of queries, with a filter or without.

Rows are visited in chunks that fit the first-level cache. `chunks` lists each one's first and last row.
"""

from typing import Any

import numpy as np

from fastml._core.compile import by_type, helper, kernel
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.distance import Metric, distance
from fastml._primitives.lanes import bits, lowest_bit
from fastml._primitives.metric import reach
from fastml._primitives.rows import prefetch_row
from fastml._primitives.tile import TILE_ROWS, tile_columns
from fastml.neighbors._codes import CodeQueries, CodeRows, pass_codes, set_code_bar
from fastml.neighbors._floats import pass_floats, set_float_bar
from fastml.neighbors._found import Found, limit_of, record

# Survivors wait until there are this many, while their rows arrive from memory.
BATCH = 16
#: Room for a batch and for all of the tile that completes it.
WAITING_ROOM = BATCH + TILE_ROWS * tile_columns(np.float32)


@by_type
def _passing(rows: Any, panel: Any, asked: Any, query: Any, metric: Any) -> Any:
    """Return, for six queries from `query` on, masks of the panel's rows that may be within reach."""
    return pass_codes if rows.instance_class is CodeRows else pass_floats


@by_type
def _set_bar(asked: Any, query: Any, reach: Any, metric: Any) -> Any:
    """Make `_passing` rule out what is farther from the query than `reach`, in the frame's units."""
    return set_code_bar if asked.instance_class is CodeQueries else set_float_bar


@helper(inline=False)
def _recheck(
    X: Matrix, queries: Matrix, metric: Metric, found: Found, asked: Any, scale: float, pairs: Indices
) -> int:
    """Measure (query, row) pairs exactly, raise the bars, and return how many were not worth it."""
    wasted = 0
    for pair in range(len(pairs)):
        query, row = pairs[pair, 0], pairs[pair, 1]
        if record(found, query, distance(metric, X[row], queries[query]), row):
            _set_bar(asked, query, scale * reach(metric, limit_of(found, query), X.shape[1]), metric)
        else:
            wasted += 1
    return wasted


@kernel
def filtered_scan(
    X: Matrix,
    queries: Matrix,
    metric: Metric,
    found: Found,
    rows: Any,
    asked: Any,
    scale: float,
    chunks: Indices,
    waiting: Indices,
    credit: Vector,
    earned: float,
) -> int:
    """Record the rows that pass the filter, and return how many chunks were done.

    `credit[0]` gains `earned` for each chunk and loses 1 for each needless recheck. The scan ends
    early when it runs out: the filter is then costing more than it saves.
    """
    lanes = rows.panels.shape[2]
    for query in range(len(queries)):
        _set_bar(asked, query, scale * reach(metric, limit_of(found, query), X.shape[1]), metric)
    done = count = 0
    while done < len(chunks) and credit[0] >= 0:
        first, last = chunks[done, 0] // lanes, (chunks[done, 1] + lanes - 1) // lanes
        for group in range(0, len(queries), TILE_ROWS):
            for panel in range(first, last):
                m0, m1, m2, m3, m4, m5 = _passing(rows, panel, asked, group, metric)
                if not bits(m0 | m1 | m2 | m3 | m4 | m5):
                    continue
                words = (bits(m0), bits(m1), bits(m2), bits(m3), bits(m4), bits(m5))
                for member in range(TILE_ROWS):
                    word = words[member]
                    while word:
                        row = panel * lanes + lowest_bit(word)
                        word &= word - 1
                        prefetch_row(X, row)
                        waiting[count, 0], waiting[count, 1] = group + member, row
                        count += 1
                if count >= BATCH:
                    credit[0] -= _recheck(X, queries, metric, found, asked, scale, waiting[:count])
                    count = 0
        credit[0] += earned
        done += 1
    _recheck(X, queries, metric, found, asked, scale, waiting[:count])
    return done


@kernel
def direct_scan(X: Matrix, queries: Matrix, metric: Metric, found: Found, chunks: Indices) -> None:
    """Measure every pair exactly."""
    for chunk in range(len(chunks)):
        for query in range(len(queries)):
            for row in range(chunks[chunk, 0], chunks[chunk, 1]):
                record(found, query, distance(metric, X[row], queries[query]), row)
