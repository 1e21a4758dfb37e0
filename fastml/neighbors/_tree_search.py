"""Searching a k-d tree: boxes and vectorised leaves filter, and the exact distance decides.

The filter works on a measure that grows column by column: the sum of squares for the Euclidean
distance, of absolute values for Manhattan's, and their largest, which no Minkowski distance is below.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.compile import by_type, helper, kernel
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch
from fastml._primitives.distance import Euclidean, Manhattan, Metric, distance
from fastml._primitives.lanes import (
    bits,
    fma,
    largest,
    lowest_bit,
    maximum,
    select,
    smallest,
    total,
    width,
    zeros,
)
from fastml._primitives.metric import SLACK
from fastml.neighbors._found import Found, limit_of, record
from fastml.neighbors._tree import CHILD, COPIES, LEAF_LANES, START, STOP, Tree

LEAF_REGISTERS = 8 * LEAF_LANES // REGISTER_BYTES
LANE_NUMBERS = np.arange(float(LEAF_LANES))
# Squares below this have lost digits to underflow.
SMALLEST_SQUARE = 1e-300


@by_type
def _add_gaps(metric: Any, measure: Any, gaps: Any) -> Any:
    return {
        Euclidean: lambda metric, measure, gaps: fma(gaps, gaps, measure),
        Manhattan: lambda metric, measure, gaps: measure + abs(gaps),
    }.get(metric.instance_class, lambda metric, measure, gaps: maximum(measure, abs(gaps)))


@by_type
def _fold(metric: Any, measure: Any) -> Any:
    fold = total if metric.instance_class in (Euclidean, Manhattan) else largest
    return lambda metric, measure: fold(measure)


@by_type
def _bar(metric: Any, limit: Any, n_columns: Any) -> Any:
    """Return the largest measure of a point whose exact distance is at most `limit`."""
    if metric.instance_class is Euclidean:
        return lambda metric, limit, n_columns: limit * limit * (1 + SLACK * n_columns) + SMALLEST_SQUARE
    return lambda metric, limit, n_columns: limit * (1 + SLACK * n_columns)


@helper
def _box_measure(metric: Metric, boxes: Array, node: int, query: Vector) -> float:
    """Return the measure from the padded query to the nearest point of a node's box."""
    measure = zeros(np.float64, 1)
    for column in range(0, len(query), width(measure)):
        q = load(query, column, measure)
        below, above = load(boxes, (node, 0, column), q) - q, q - load(boxes, (node, 1, column), q)
        measure = _add_gaps(metric, measure, maximum(maximum(below, above), 0.0))
    return _fold(metric, measure)


@helper
def _search_leaf(
    tree: Tree, node: int, metric: Metric, target: Vector, found: Found, query: int, point: Vector
) -> float:
    """Record a leaf's points that are near the target, and return the cost."""
    start, stop, copies = tree.nodes[node, START], tree.nodes[node, STOP], tree.nodes[node, CHILD] == COPIES
    n_columns, cost = len(point), 20.0
    lanes = load(LANE_NUMBERS, 0, zeros(np.float64, LEAF_REGISTERS))
    for first in range(start, stop, LEAF_LANES):
        measure = zeros(np.float64, LEAF_REGISTERS)
        for column in range(n_columns):
            gaps = load(tree.columns, (column, first), measure) - entry(target, column)
            measure = _add_gaps(metric, measure, gaps)
        cost += 8 + 1.3 * n_columns
        measure = select(lanes < stop - first, measure, np.inf)
        left = (1 << min(LEAF_LANES, stop - first)) - 1
        # Nearest first, so that few points are kept only to be pushed out again.
        while left and smallest(measure) <= _bar(metric, limit_of(found, query), n_columns):
            lane = lowest_bit(bits(measure == smallest(measure)) & left)
            measure, left = select(lanes == lane, np.inf, measure), left ^ (1 << lane)
            for column in range(n_columns):
                point[column] = entry(tree.columns, (column, first + lane))
            kept = record(found, query, distance(metric, point, target), entry(tree.ids, first + lane))
            cost += 45 + n_columns
            if copies and not kept:  # The rest are as far, and come later in the training data.
                return cost
    return cost


@kernel
def _search(
    tree: Tree,
    padded: Matrix,
    metric: Metric,
    found: Found,
    first: int,
    budget: float,
    stack: Indices,
    measures: Vector,
    point: Vector,
) -> tuple[int, float]:
    """Search for the queries from `first` on until `budget` is spent; return the next, and the cost."""
    n_columns = len(point)
    query, cost = first, 0.0
    while query < len(padded) and cost <= budget:
        target = padded[query]
        stack[0], measures[0] = 0, 0.0
        depth = 1
        while depth:
            depth -= 1
            node, measure = stack[depth], measures[depth]
            bar = _bar(metric, limit_of(found, query), n_columns)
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
                cost += 14 + n_columns
            if measure <= bar:
                cost += _search_leaf(tree, node, metric, target[:n_columns], found, query, point)
        query += 1
    return query, cost


def search_tree(tree: Tree, queries: Matrix, metric: Metric, found: Found, budget: float) -> Iterator[float]:
    """Search for all queries, and yield the cost in nanoseconds after each `budget` of it."""
    padded = np.zeros((len(queries), tree.boxes.shape[2]))
    padded[:, : queries.shape[1]] = queries
    scratch = np.empty(tree.height, np.intp), np.empty(tree.height), np.empty(queries.shape[1])
    done = 0
    while done < len(queries):
        done, cost = _search(tree, padded, metric, found, done, budget, *scratch)
        yield cost
