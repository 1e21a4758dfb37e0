"""Searching a k-d tree: boxes and vectorised leaves filter, and the exact distance decides."""

from collections.abc import Iterator

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch
from fastml._primitives.distance import Metric, distance
from fastml._primitives.lanes import bits, convert, lowest_bit, maximum, select, smallest, width, zeros
from fastml.neighbors._found import Found, limit_of, record
from fastml.neighbors._gaps import add_gaps, aim, bar_for, whole_measure
from fastml.neighbors._tree import CHILD, COPIES, LEAF_LANES, START, STOP, Tree

LEAF_REGISTERS = 8 * LEAF_LANES // REGISTER_BYTES
LANE_NUMBERS = np.arange(LEAF_LANES, dtype=np.float32)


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
def _search_leaf(
    tree: Tree,
    node: int,
    metric: Metric,
    queries: Matrix,
    found: Found,
    query: int,
    target: Vector,
    moved: float,
    point: Vector,
) -> float:
    """Record a leaf's points that are near the query, and return the cost."""
    start, stop, copies = tree.nodes[node, START], tree.nodes[node, STOP], tree.nodes[node, CHILD] == COPIES
    n_columns, cost = len(point), 20.0
    like = convert(zeros(np.float64, LEAF_REGISTERS), target.dtype)
    lanes = load(LANE_NUMBERS, 0, like)
    for first in range(start, stop, LEAF_LANES):
        measure = like
        for column in range(n_columns):
            gaps = load(tree.columns, (column, first), measure) - entry(target, column)
            measure = add_gaps(metric, measure, gaps)
        cost += 8 + (0.9 + 0.05 * target.itemsize) * n_columns
        measure = select(lanes < stop - first, measure, np.inf)
        left = (1 << min(LEAF_LANES, stop - first)) - 1
        # Nearestvb first, so that few points are kept only to be pushed out again.
        while left and smallest(measure) <= bar_for(metric, limit_of(found, query) + moved, target):
            lane = lowest_bit(bits(measure == smallest(measure)) & left)
            measure, left = select(lanes == lane, np.inf, measure), left ^ (1 << lane)
            for column in range(n_columns):
                point[column] = entry(tree.columns, (column, first + lane))
            kept = record(
                found, query, distance(metric, point, queries[query]), entry(tree.ids, first + lane)
            )
            cost += 45 + n_columns
            if copies and not kept:  # The rest are as far, and come later in the training data.
                return cost
    return cost


@kernel
def _search(
    tree: Tree,
    queries: Matrix,
    metric: Metric,
    found: Found,
    first: int,
    budget: float,
    stack: Indices,
    measures: Vector,
    point: Vector,
    target: Vector,
) -> tuple[int, float]:
    """Search for the queries from `first` on until `budget` is spent; return the next, and the cost."""
    query, cost = first, 0.0
    while query < len(queries) and cost <= budget:
        moved = aim(queries[query], target)
        stack[0], measures[0] = 0, 0.0
        depth = 1
        while depth:
            depth -= 1
            node, measure = stack[depth], measures[depth]
            bar = bar_for(metric, limit_of(found, query) + moved, target)
            # Go down on the nearer side, and leave the other for when the bar is lower.
            while measure <= bar and tree.nodes[node, CHILD] >= 0:
                child = tree.nodes[node, CHILD]
                left = _box_measure(metric, tree.boxes, child, target)
                right = _box_measure(metric, tree.boxes, child + 1, target)
                # A branch, so that the CPU runs ahead on its guess instead of waiting for both measures.
                if left <= right:
                    node, measure, stack[depth], measures[depth] = child, left, child + 1, right
                    prefetch(tree.boxes, (tree.nodes[child + 1, CHILD], 0, 0))
                else:
                    node, measure, stack[depth], measures[depth] = child + 1, right, child, left
                depth += measures[depth] <= bar
                cost += 14 + len(point)
            if measure <= bar:
                cost += _search_leaf(tree, node, metric, queries, found, query, target, moved, point)
        query += 1
    return query, cost


def search_tree(tree: Tree, queries: Matrix, metric: Metric, found: Found, budget: float) -> Iterator[float]:
    """Search for all queries, and yield the cost in nanoseconds after each `budget` of it."""
    scratch = np.empty(tree.height, np.intp), np.empty(tree.height), np.empty(queries.shape[1])
    target = np.zeros(tree.boxes.shape[2], tree.boxes.dtype)
    done = 0
    while done < len(queries):
        done, cost = _search(tree, queries, metric, found, done, budget, *scratch, target)
        yield cost
