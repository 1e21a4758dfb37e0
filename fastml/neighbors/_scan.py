"""The kernel of brute force on the tile: chunks of packed rows against groups of six queries."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastml._core.compile import by_type, helper, kernel
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.apart import stay_apart
from fastml._primitives.distance import Metric
from fastml._primitives.lanes import bits, fma, maximum, width, zeros
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS
from fastml.neighbors._cells import Route
from fastml.neighbors._codes import code_tile
from fastml.neighbors._filter import Asked, Rows, set_limit
from fastml.neighbors._floats import float_tile
from fastml.neighbors._found import Found, limit_of
from fastml.neighbors._survivors import BATCH, Survivors, queue_leaders, queue_survivors, recheck


class Line(NamedTuple):
    """The queries that must visit a chunk, by falling ceiling, and the six whose turn it is."""

    queries: Indices
    ceilings: Vector
    values: Matrix
    steps: Vector
    allowances: Vector


class LoneLine(Line):
    """A line of one query. The kernel is compiled for it apart."""


def new_line(asked: Asked) -> Line:
    """Return working space for a block of queries."""
    (n_queries, n_values), dtype = asked.values.shape, asked.values.dtype
    values = np.empty((n_values, TILE_ROWS), dtype)
    steps, allowances = np.empty((2, TILE_ROWS), asked.steps.dtype)
    kind = LoneLine if n_queries == 1 else Line
    return kind(np.empty(n_queries, np.intp), np.empty(n_queries), values, steps, allowances)


@by_type
def _full_tile(rows: Any, panel: Any, group: Any, metric: Any) -> Any:
    return code_tile if group.dtype == types.int32 else float_tile(metric)


@by_type
def _tile(rows: Any, panel: Any, line: Any, metric: Any) -> Any:
    """Return the sums for a panel's rows and each query of the group, times the rows' steps."""
    if line.instance_class is LoneLine:  # LLVM drops the other five sums.
        return lambda rows, panel, line, metric: (_full_tile(rows, panel, line.values.T, metric)[0],)
    return lambda rows, panel, line, metric: _full_tile(rows, panel, line.values.T, metric)


@helper
def _line_up(asked: Asked, route: Route, chunk: int, line: Line) -> int:
    """Sort the queries that may have a neighbour in a chunk into `line`, and return their number."""
    cell, lowest = route.chunks[chunk, 2], np.inf
    for panel in range(route.chunks[chunk, 0], route.chunks[chunk, 1]):
        lowest = entry(route.floors, panel) if entry(route.floors, panel) < lowest else lowest
    count = 0
    for query in range(route.start, route.stop):
        ceiling = entry(route.heights, (query, cell)) + entry(asked.reaches, query) * route.spans[cell]
        ceiling = ceiling if entry(asked.allowances, query) < np.inf else np.inf
        if ceiling >= lowest:
            place = count
            while place and line.ceilings[place - 1] < ceiling:
                line.queries[place], line.ceilings[place] = line.queries[place - 1], line.ceilings[place - 1]
                place -= 1
            line.queries[place], line.ceilings[place] = query, ceiling
            count += 1
    return count


@helper
def _gather(asked: Asked, line: Line, group: int, size: int) -> float:
    """Make `size` queries of the line the current group, the last repeated; return their longest reach."""
    reach = 0.0
    for member in range(TILE_ROWS):
        query = entry(line.queries, group + (member if member < size else size - 1))
        for column in range(len(line.values)):
            line.values[column, member] = entry(asked.values, (query, column))
        line.steps[member], line.allowances[member] = asked.steps[query], asked.allowances[query]
        reach = asked.reaches[query] if asked.reaches[query] > reach else reach
    return reach


@helper(inline=False)
def _score_chunk(
    rows: Rows,
    first: int,
    last: int,
    floors: Vector,
    ceiling: float,
    line: Line,
    reach: float,
    metric: Metric,
    kept: Survivors,
) -> tuple[int, int]:
    """Score the group against panels first..last; return how many were scored, and how many are kept."""
    stay_apart()
    like = zeros(rows.halves.dtype, TILE_REGISTERS)
    # Past this test the compiler knows both strides, and the tile needs no register for either.
    if rows.panels.shape[2] != width(like) or line.values.shape[1] != TILE_ROWS:
        raise ValueError("panels of the wrong width")
    steps, allowances, n_scored, n_kept = line.steps, line.allowances, 0, 0
    for panel in range(first, last):
        if entry(floors, panel) > ceiling:
            continue
        tile, row = _tile(rows, panel, line, metric), panel * width(like)
        n_scored += 1
        best = fma(steps[0], tile[0], allowances[0])
        for member in range(1, len(tile)):
            best = maximum(fma(steps[member], tile[member], allowances[member]), best)
        halves = load(rows.halves, row, like)
        if bits(best >= fma(-reach, load(rows.errors, row, like), halves)):  # One comparison for the tile.
            for member in range(len(tile)):
                store(kept.scores, (member, n_kept * width(like)), fma(steps[member], tile[member], -halves))
            kept.firsts[n_kept] = row
            n_kept += 1
    return n_scored, n_kept


@kernel
def filtered_scan(
    X: Matrix,
    queries: Matrix,
    metric: Metric,
    found: Found,
    rows: Rows,
    asked: Asked,
    route: Route,
    line: Line,
    kept: Survivors,
    credit: float,
    earned: float,
) -> float:
    """Record the rows along a route that pass the filter, and return what is left of `credit`.

    Each tile adds `earned` to it, and each needless recheck takes 1. The scan is abandoned when it runs
    out: the filter is then costing more than it saves.
    """
    lanes = width(zeros(rows.panels.dtype, TILE_REGISTERS))
    for query in range(route.start, route.stop):
        set_limit(asked, query, limit_of(found, query), metric, X.shape[1])
    for chunk in range(len(route.chunks)):
        first, last = route.chunks[chunk, 0], route.chunks[chunk, 1]
        in_line, count = _line_up(asked, route, chunk, line), np.intp(0)
        for group in range(0, in_line, TILE_ROWS):
            size = TILE_ROWS if group + TILE_ROWS <= in_line else in_line - group
            reach, ceiling = _gather(asked, line, group, size), line.ceilings[group]
            n_scored, n_kept = _score_chunk(
                rows, first, last, route.floors, ceiling, line, reach, metric, kept
            )
            # If nothing was ruled out, measure the best rows first. Their limit then rules out the rest.
            best_first = n_kept == n_scored and 0 < kept.leaders.size <= n_kept * lanes
            for turn in range(1 + best_first):
                leading = best_first and turn == 0
                for member in range(size if n_kept else 0):
                    query = line.queries[group + member]
                    if leading:
                        count = queue_leaders(X, rows, query, kept, member, n_kept, count)
                    else:
                        count = queue_survivors(X, rows, asked, query, kept, member, n_kept, count)
                if leading or count >= BATCH or group + size == in_line:
                    credit -= recheck(X, queries, metric, found, asked, kept, count)
                    count = np.intp(0)
            credit += earned * n_scored
            if credit < 0:
                return credit
    return credit
