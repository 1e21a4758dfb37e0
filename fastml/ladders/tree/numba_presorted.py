"""Sort once, and keep every column's order through each split."""

import numpy as np
from numba import njit

from fastml._core.types import Array, Indices, Matrix

PARENT = "numba_sorted"


@njit(cache=True)
def best_split(columns: Matrix, y: Indices, orders: Indices, totals: Indices) -> tuple[int, int]:
    best, best_column, best_count = -1.0, -1, 0
    for column in range(len(columns)):
        order, values = orders[column], columns[column]
        left, right = np.zeros_like(totals), totals.copy()
        left_squares, right_squares = 0, (totals**2).sum()
        for i in range(len(order) - 1):
            label = y[order[i]]
            left_squares += 2 * left[label] + 1
            right_squares -= 2 * right[label] - 1
            left[label] += 1
            right[label] -= 1
            score = left_squares / (i + 1) + right_squares / (len(order) - i - 1)
            if score > best and values[order[i]] < values[order[i + 1]]:
                best, best_column, best_count = score, column, i + 1
    return best_column, best_count


@njit(cache=True)
def partition(orders: Indices, goes_left: Array, spare: Indices) -> None:
    for order in orders:
        n_left = 0
        for i in range(len(order)):
            row = order[i]
            # Write to both sides and keep one: a branch would be mispredicted half of the time.
            order[n_left] = spare[i - n_left] = row
            n_left += goes_left[row]
        for i in range(n_left, len(order)):
            order[i] = spare[i - n_left]


@njit(cache=True)
def grow(columns: Matrix, y: Indices, orders: Indices, threshold: Array, nodes: Indices) -> int:
    goes_left, spare = np.zeros(len(y), np.uint8), np.empty(len(y), np.intp)
    spans, n_classes = [(0, len(y))], y.max() + 1
    node = 0
    while node < len(spans):
        start, stop = spans[node]
        own = orders[:, start:stop]
        totals = np.bincount(y[own[0]], minlength=n_classes)
        column, count = best_split(columns, y, own, totals) if totals.max() < stop - start else (-1, 0)
        if column >= 0:
            threshold[node] = columns[column, own[column, count - 1]]
            nodes[0, node], nodes[1, node], nodes[2, node] = column, len(spans), len(spans) + 1
            for i in range(stop - start):
                goes_left[own[column, i]] = i < count
            partition(own, goes_left, spare)
            spans.append((start, start + count))
            spans.append((start + count, stop))
        node += 1
    return node


def run(X: Matrix, y: Indices) -> tuple[Array, ...]:
    columns = np.ascontiguousarray(X.T)
    threshold, nodes = np.zeros(2 * len(y)), np.full((3, 2 * len(y)), -1)
    count = grow(columns, y, np.argsort(columns), threshold, nodes)
    return nodes[0, :count], threshold[:count], nodes[1, :count], nodes[2, :count]
