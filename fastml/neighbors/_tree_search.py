"""Searching a k-d tree: boxes and vectorised leaves filter, and the exact distance decides."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch
from fastml._primitives.distance import Metric, Minkowski, distance
from fastml._primitives.lanes import convert, maximum, width, zeros
from fastml.neighbors._found import Found, Nearest, limit_of, record_all
from fastml.neighbors._gaps import add_gaps, aim, bar_behind, bar_for, whole_measure
from fastml.neighbors._shortlist import (
    MOST_RANKED,
    PIECE,
    ROOM,
    Shortlist,
    add_points,
    new_shortlist,
    rank_points,
)
from fastml.neighbors._tree import CHILD, COPIES, START, STOP, Tree

# Once this many points tie with the k-th on the shortlist, the exact distance must decide.
MOST_TIED = 32


class Walk(NamedTuple):
    """One thread's settings and working space."""

    #: How many neighbours are wanted at most, and how many to rank by their measure: as many, or none.
    k: int
    ranked: int
    #: The query in the rows' dtype, padded as the boxes are.
    target: Vector
    #: Nodes yet to visit, and their boxes' measures.
    stack: Indices
    measures: Vector
    point: Vector
    exact: Vector


@helper
def _box_measure(metric: Metric, boxes: Array, node: int, query: Vector) -> float:
    """Return the measure from the padded query to the nearest point of a node's box."""
    measure = convert(zeros(np.float64, 1), boxes.dtype)
    for column in range(0, len(query), width(measure)):
        q = load(query, column, measure)
        below, above = load(boxes, (node, 0, column), q) - q, q - load(boxes, (node, 1, column), q)
        measure = add_gaps(metric, measure, maximum(maximum(below, above), 0.0))
    return whole_measure(metric, measure)


@helper
def _next_leaf(tree: Tree, metric: Metric, walk: Walk, depth: int, bar: float) -> tuple[int, int, int, int]:
    """Go down from the top of the stack. Return the points to search, the new depth, and the steps taken."""
    stack, measures, depth, steps = walk.stack, walk.measures, depth - 1, 0
    node, measure = stack[depth], measures[depth]
    # Go down on the nearer side, and leave the other for when the bar is lower.
    while measure <= bar and entry(tree.nodes, (node, CHILD)) >= 0:
        child = entry(tree.nodes, (node, CHILD))
        left = _box_measure(metric, tree.boxes, child, walk.target)
        right = _box_measure(metric, tree.boxes, child + 1, walk.target)
        # A branch, so that the CPU runs ahead on its guess instead of waiting for both measures.
        if left <= right:
            node, measure, stack[depth], measures[depth] = child, left, child + 1, right
            prefetch(tree.boxes, (entry(tree.nodes, (child + 1, CHILD)), 0, 0))
        else:
            node, measure, stack[depth], measures[depth] = child + 1, right, child, left
        depth += measures[depth] <= bar
        steps += 1
    if measure > bar:
        return 0, 0, depth, steps
    start, stop = entry(tree.nodes, (node, START)), entry(tree.nodes, (node, STOP))
    if stop - start > walk.k and entry(tree.nodes, (node, CHILD)) == COPIES:
        stop = start + walk.k  # The rest are as far, and come later in the training data.
    return start, stop, depth, steps


@helper
def _measure(
    tree: Tree, queries: Matrix, query: int, metric: Metric, found: Found, walk: Walk, places: Indices
) -> None:
    """Record the points at `places` with their exact distances. Their rows overwrite `places`."""
    point, exact = walk.point, walk.exact
    for at in range(len(places)):
        for column in range(len(point)):
            point[column] = entry(tree.columns, (column, places[at]))
        exact[at], places[at] = distance(metric, point, queries[query]), entry(tree.ids, places[at])
    record_all(found, query, exact[: len(places)], places)


@kernel
def _search(
    tree: Tree,
    queries: Matrix,
    metric: Metric,
    found: Found,
    query: int,
    budget: float,
    walk: Walk,
    met: Shortlist,
) -> tuple[int, float]:
    """Search for the queries from `query` on until `budget` is spent; return the next, and the cost."""
    target, ranked, n_columns, cost = walk.target, walk.ranked, len(walk.point), 0.0
    while query < len(queries) and cost <= budget:
        moved = aim(queries[query], target)
        bar = bar_for(metric, limit_of(found, query) + moved, target)
        walk.stack[0], walk.measures[0] = 0, 0.0
        # Typed, since a helper would be compiled once more for each literal.
        depth = np.intp(1)
        start = stop = count = np.intp(0)
        while depth or start < stop:
            if start == stop:
                start, stop, depth, steps = _next_leaf(tree, metric, walk, depth, bar)
                cost += 5 + steps * (12 + n_columns)
            end, before = start + PIECE if start + PIECE < stop else stop, count
            count, bar = add_points(tree, start, end, metric, target, moved, bar, ranked == 1, met, count)
            cost += (end - start) * (0.8 + (0.06 + 0.004 * target.itemsize) * n_columns)
            start = end
            if count > before and count >= ranked > 1:
                bar = min(bar, bar_behind(metric, rank_points(met, count, ranked), moved, target))
                cost += 25 + count * (1.5 + count / 32)
                while count > ranked and entry(met.measures, (0, count - 1)) > bar:
                    count -= 1
            if count > (ranked + MOST_TIED if ranked else 0) or not (depth or start < stop):
                _measure(tree, queries, query, metric, found, walk, met.places[0][:count])
                bar = bar_for(metric, limit_of(found, query) + moved, target)
                cost += count * (n_columns + (12 if ranked else 70))
                count = np.intp(0)
        query += 1
    return query, cost


def search_tree(tree: Tree, queries: Matrix, metric: Metric, found: Found, budget: float) -> Iterator[float]:
    """Search for all queries, and yield the cost in nanoseconds after each `budget` of it."""
    k = found.distances.shape[1] if isinstance(found, Nearest) else len(tree.ids)
    ranks = isinstance(found, Nearest) and k <= MOST_RANKED and not isinstance(metric, Minkowski)
    target = np.zeros(tree.boxes.shape[2], tree.boxes.dtype)
    stack, measures = np.empty(tree.height, np.intp), np.empty(tree.height)
    walk = Walk(k, k * ranks, target, stack, measures, np.empty(queries.shape[1]), np.empty(ROOM))
    met, done = new_shortlist(target.dtype), 0
    while done < len(queries):
        done, cost = _search(tree, queries, metric, found, done, budget, walk, met)
        yield cost
