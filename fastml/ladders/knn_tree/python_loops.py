"""A k-d tree of nested tuples, searched by recursion."""

import heapq
from typing import Any

import numpy as np

from fastml._core.types import Indices, Matrix

PARENT = None
LEAF_ROWS = 16


def build(points: list[list[float]], rows: list[int], depth: int) -> Any:
    """Return a leaf's list of rows, or (column, threshold, lower half, upper half)."""
    if len(rows) <= LEAF_ROWS:
        return rows
    column, middle = depth % len(points[0]), len(rows) // 2
    rows = sorted(rows, key=lambda row: points[row][column])
    halves = build(points, rows[:middle], depth + 1), build(points, rows[middle:], depth + 1)
    return column, points[rows[middle]][column], *halves


def visit(points: list[list[float]], node: Any, query: list[float], best: list[tuple[float, int]]) -> None:
    """Update `best`, a heap of negated squared distances with the worst on top."""
    if isinstance(node, list):
        for row in node:
            distance = sum((a - b) ** 2 for a, b in zip(points[row], query, strict=True))
            heapq.heappushpop(best, (-distance, row))
        return
    column, threshold, lower, upper = node
    gap = query[column] - threshold
    visit(points, lower if gap < 0 else upper, query, best)
    if gap * gap < -best[0][0]:
        visit(points, upper if gap < 0 else lower, query, best)


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    points = X.tolist()
    tree = build(points, list(range(len(points))), 0)
    nearest = []
    for query in queries.tolist():
        best = [(-np.inf, 0)] * k
        visit(points, tree, query, best)
        nearest.append([row for _, row in sorted(best, reverse=True)])
    return np.array(nearest)
