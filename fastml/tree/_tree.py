"""A fitted tree as parallel arrays, and what can be read from them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fastml._core.blocks import for_blocks
from fastml._core.table import Table, check_table, read_only
from fastml._core.types import Array, Data, Indices, Vector
from fastml.tree._walks import Router, node_depths, reachable, weakest_links, write_paths

#: What a leaf holds in each array that describes a split.
LEAF = {"children_left": -1, "children_right": -1, "feature": -2, "threshold": -2, "missing_go_to_left": 0}
# One step down the tree, in the units of `fastml._core.blocks`.
STEP_COST = 5


class Tree:
    """Read-only arrays with one entry a node, named as in scikit-learn's `tree_`.

    Node 0 is the root, and nodes are numbered depth first. A row goes to `children_left` if its value of
    `feature` is at most `threshold`, or is missing and `missing_go_to_left` is set. A leaf's children
    are -1. `value` is shaped (nodes, outputs, classes): class shares, or for a regressor the prediction.
    """

    def __init__(self, arrays: dict[str, Array], n_features: int, n_classes: Any = 1) -> None:
        self.children_left = read_only(arrays["children_left"])
        self.children_right = read_only(arrays["children_right"])
        self.feature = read_only(arrays["feature"])
        self.threshold = read_only(arrays["threshold"])
        self.missing_go_to_left = read_only(arrays["missing_go_to_left"])
        self.impurity = read_only(arrays["impurity"])
        self.n_node_samples = read_only(arrays["n_node_samples"])
        self.weighted_n_node_samples = read_only(arrays["weighted_n_node_samples"])
        self.value = read_only(arrays["value"])
        self.n_features = n_features
        self.node_count, self.n_outputs, self.max_n_classes = self.value.shape
        self.capacity, self.n_leaves = self.node_count, (self.node_count + 1) // 2
        self.n_classes = np.full(self.n_outputs, n_classes, np.intp)
        self._arrays = arrays
        self._row_cost = n_features + STEP_COST * self.node_count.bit_length()
        splits = (self.children_left, self.children_right, self.feature, self.threshold)
        self._router = Router(*splits, self.missing_go_to_left, n_features)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Array], int, Indices]]:
        return Tree, (self._arrays, self.n_features, self.n_classes)

    @cached_property
    def max_depth(self) -> int:
        """The number of splits on the longest path."""
        return int(node_depths(self.children_left, self.children_right)[0].max())

    @cached_property
    def likeliest(self) -> Indices:
        """Each node's likeliest class, by output."""
        return np.ascontiguousarray(self.value.argmax(axis=2).T)

    def apply(self, X: Data) -> Indices:
        """Return the leaf that each row reaches."""
        return self.leaves(check_table(X), None)

    def leaves(self, table: Table, n_jobs: int | None) -> Indices:
        """As `apply`, for checked input."""
        X = table.values
        leaves = np.empty(len(X), np.intp)
        for_blocks(self._route, (X, table, leaves), self._row_cost, n_jobs)
        return leaves

    def _route(self, X: Array, table: Table, leaves: Indices, start: int, stop: int) -> None:
        if not self._router.route(X, leaves, start, stop):
            table.require_finite(allow_nan=True)

    def paths(self, leaves: Indices) -> csr_matrix:
        """Return a matrix with a row for each of `leaves`, and a 1 for each node on the way to it."""
        depth, parent = node_depths(self.children_left, self.children_right)
        starts = np.concatenate([[0], np.cumsum(depth[leaves] + 1)])
        nodes = write_paths(parent, leaves, starts[1:])
        return csr_matrix((np.ones(len(nodes), np.intp), nodes, starts), (len(leaves), self.node_count))

    def _costs(self) -> Vector:
        return self.impurity * (self.weighted_n_node_samples / self.weighted_n_node_samples[0])

    def compute_feature_importances(self, normalize: bool = True) -> Vector:
        """Return the fall in impurity that each feature's splits bring."""
        costs = self._arrays["loss_share"] if normalize else self._costs()
        splits = np.flatnonzero(self.children_left >= 0)
        gains = costs[splits] - costs[self.children_left[splits]] - costs[self.children_right[splits]]
        sums = np.bincount(self.feature[splits], gains.clip(0), self.n_features).astype(np.float64)
        return sums / sums.sum() if normalize and sums.any() else sums

    def pruning_path(self) -> tuple[Vector, Vector]:
        """Return the alphas at which pruning changes the tree, and the leaves' total impurity after each."""
        costs = self._costs()
        alphas, rises = weakest_links(self.children_left, self.children_right, costs)
        order = np.argsort(alphas, kind="stable")[: np.isfinite(alphas).sum()]
        return np.append(0.0, alphas[order]), np.append(
            costs[self.children_left < 0].sum(), rises[order]
        ).cumsum()

    def pruned(self, alpha: float) -> dict[str, Array]:
        """Return the arrays of the smallest subtree that minimises impurity + alpha * leaves."""
        cut = weakest_links(self.children_left, self.children_right, self._costs())[0] <= alpha
        kept = reachable(np.where(cut, -1, self.children_left), self.children_right)
        arrays = {name: array[kept] for name, array in self._arrays.items()}
        renumbered = np.cumsum(kept) - 1
        for side in ("children_left", "children_right"):
            arrays[side] = renumbered[arrays[side]]
        leaves = (cut | (self.children_left < 0))[kept]
        for name, blank in LEAF.items():
            arrays[name][leaves] = blank
        return arrays
