"""Growing a full Gini tree: `run(X, y)` returns (feature, threshold, left, right), one entry a node.

Node 0 is the root, rows with `X[row, feature] <= threshold` go left, and a leaf's children are -1.
"""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.types import Array, Indices, Matrix
from fastml.ladders.registry import Ladder, Peer, Size, Version

# Tied splits lead to different trees, so `check` searches nodes afresh, up to this many values' worth.
SEARCHED_VALUES = 3_000_000


def make(rows: int, columns: int, classes: int = 5, alternate: bool = False) -> tuple[Matrix, Indices]:
    """Return overlapping Gaussian clusters, four to a class; or rows in a line whose classes alternate."""
    if alternate:
        return np.tile(np.arange(rows, dtype=np.float32)[:, None], columns), np.arange(rows) % classes
    rng = np.random.default_rng(0)
    cluster = rng.integers(4 * classes, size=rows)
    X = 0.7 * rng.standard_normal((4 * classes, columns))[cluster] + rng.standard_normal((rows, columns))
    # On a grid, since scikit-learn takes values within 1e-7 as equal.
    return (np.round(X * 2**16) / 2**16).astype(np.float32), cluster % classes


def repeated_values() -> tuple[Matrix, Indices]:
    X, y = make(200, 3)
    return np.round(X), y


def best_score(X: Matrix, y: Indices) -> float:
    """Return the highest sum over both sides of (class counts)² / rows; -inf if there is no cut."""
    best, n_left = -np.inf, np.arange(1, len(y))
    for column in X.T:
        order = np.argsort(column)
        counts = np.cumsum(y[order] == np.unique(y)[:, None], axis=1)
        left, right = counts[:, :-1], counts[:, -1:] - counts[:, :-1]
        scores = (left**2).sum(axis=0) / n_left + (right**2).sum(axis=0) / n_left[::-1]
        best = max(best, scores[np.diff(column[order]) > 0].max(initial=-np.inf))
    return best


def check(result: Any, data: tuple[Matrix, Indices]) -> None:
    """Require that leaves cannot be improved, and that a sample of the splits are the best possible."""
    X, y = data
    arrays = [np.asarray(array) for array in result]
    if len(arrays) != 4 or len({array.shape for array in arrays}) != 1 or not arrays[0].size:
        raise AssertionError("the result should be four arrays with one entry a node")
    feature, threshold, left, right = arrays
    waiting, n_reached, budget = [(0, np.arange(len(y)))], 0, SEARCHED_VALUES
    while waiting:
        node, rows = waiting.pop()
        n_reached += 1
        if left[node] == -1:
            if np.ptp(y[rows]) and np.ptp(X[rows], axis=0).any():
                raise AssertionError(f"node {node} is a leaf, but its classes can still be separated")
            continue
        if not (node < left[node] < len(left) > right[node] > node and 0 <= feature[node] < X.shape[1]):
            raise AssertionError(f"node {node} names a child or a feature that it cannot have")
        goes_left = X[rows, int(feature[node])] <= np.float64(threshold[node])
        sides = rows[goes_left], rows[~goes_left]
        if not (len(sides[0]) and len(sides[1])):
            raise AssertionError(f"node {node} sends all its rows to one side")
        if (cost := (len(rows) + 300) * X.shape[1]) < budget / 8:
            budget -= cost
            score = sum((np.bincount(y[side]) ** 2).sum() / len(side) for side in sides)
            if abs(score - (best := best_score(X[rows], y[rows]))) > 1e-9 * best:
                raise AssertionError(
                    f"node {node} has a split that scores {score:.9g}; the best is {best:.9g}"
                )
        waiting += [(int(left[node]), sides[0]), (int(right[node]), sides[1])]
    if n_reached != len(left):
        raise AssertionError(f"the root leads to {n_reached} of the {len(left)} nodes")


def arrays_of(model: Any) -> tuple[Array, ...]:
    """Return a fitted estimator's tree in the ladder's form."""
    tree = model.tree_
    return tree.feature, tree.threshold, tree.children_left, tree.children_right


def scikit_learn(X: Matrix, y: Indices) -> tuple[Array, ...]:
    from sklearn.tree import DecisionTreeClassifier

    return arrays_of(DecisionTreeClassifier(random_state=0).fit(X, y))


LADDER = Ladder(
    name="tree",
    title="Decision tree: a better algorithm beats a better compiler",
    make=make,
    expect=lambda X, y: (X, y),
    check=check,
    sizes=(
        Size("150x4", "quick", {"rows": 150, "columns": 4}),
        Size("3kx10", "default", {"rows": 3_000, "columns": 10}),
        Size("hostile", "default", {"rows": 500, "columns": 4, "classes": 2, "alternate": True}),
        Size("200kx30", "full", {"rows": 200_000, "columns": 30}, target=20),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numba_recount", "failed", up_to="default"),
        Version("numpy_sorted", "numpy", up_to="default"),
        Version("numba_sorted", "step", up_to="default"),
        Version("numba_presorted", "ordinary", up_to="default"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("scikit-learn", "sklearn", scikit_learn),),
    awkward={"repeated values": repeated_values, "one column": partial(make, 40, 1)},
)
