"""Building a k-d tree on all cores. The splitting itself is in Cython."""

from typing import NamedTuple

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.threads import run_tasks
from fastml._core.types import Array, Indices, Matrix
from fastml._primitives.panels import pieces
from fastml._primitives.tile import round_up
from fastml.neighbors._split import fit_boxes, grow

# The entries of a node, and the two kinds of leaf, as in _split.pyx.
START, STOP, CHILD = range(3)
LEAF, COPIES = -1, -2
#: A leaf is searched this many points at a time.
LEAF_LANES = 16
# A subtree with this many entries is grown in one go, inside the second-level cache.
SUBTREE_ENTRIES = 131_072


class Tree(NamedTuple):
    #: The points, column by column in the order of the leaves, with room to read whole lanes.
    columns: Matrix
    #: Each point's row in the training data; ascending within a leaf of COPIES.
    ids: Indices
    #: The root is first, and children come after their parent.
    nodes: Indices
    #: Each node's lowest and highest corner, padded with zeros to whole registers.
    boxes: Array
    height: int


def split_points(X: Matrix, leaf_size: int, n_jobs: int | None) -> tuple[Matrix, Indices, Indices]:
    """Return a tree's `columns`, `ids` and `nodes`."""
    n_rows, n_columns = X.shape
    columns, ids = np.zeros((n_columns, n_rows + LEAF_LANES), X.dtype), np.arange(n_rows)

    def transpose(X: Matrix, start: int, stop: int) -> None:
        for first, last in pieces(start, stop, n_columns, 1):
            columns[:, first:last] = X[first:last].T

    def grow_leaf(task: int) -> None:
        start, stop, _ = leaf = nodes[large[task]]
        size = stop - start
        # Large leaves are only halved, so that the next round has work for more threads.
        wanted = leaf_size if size * n_columns <= SUBTREE_ENTRIES else max(leaf_size, size - 1)
        subtree = np.empty((3 + 8 * size // wanted, 3), np.intp)
        subtree[0] = leaf
        subtrees[task] = subtree[: grow(columns, ids, subtree, wanted)]

    for_blocks(transpose, (X,), 3 * n_columns, n_jobs)
    nodes = np.array([[0, n_rows, LEAF]], np.intp)
    subtrees: dict[int, Indices] = {}
    while len(
        large := np.flatnonzero((nodes[:, CHILD] == LEAF) & (nodes[:, STOP] - nodes[:, START] > leaf_size))
    ):
        run_tasks(grow_leaf, len(large), n_jobs)
        parts, count = [nodes], len(nodes)
        for task, leaf in enumerate(large):
            subtree = subtrees.pop(task)
            children = subtree[:, CHILD]
            children += (children >= 0) * (count - 1)
            nodes[leaf] = subtree[0]
            parts.append(subtree[1:])
            count += len(subtree) - 1
        nodes = np.concatenate(parts)
    return columns, ids, nodes


def build_tree(X: Matrix, n_jobs: int | None) -> Tree:
    """Return a k-d tree of the rows of X, which must be finite."""
    n_columns = X.shape[1]
    # With more columns a search rules out fewer boxes, and larger leaves spare it their tests.
    leaf_size = LEAF_LANES * (2 if n_columns <= 8 else 4)
    columns, ids, nodes = split_points(X, leaf_size, n_jobs)
    boxes = np.zeros((len(nodes), 2, round_up(n_columns, REGISTER_BYTES // 8)), X.dtype)
    heights = np.empty(len(nodes), np.intp)
    for first, last in reversed(pieces(0, len(nodes), n_columns, 1)):
        fit_boxes(columns, nodes, boxes, heights, first, last)
    return Tree(columns, ids, nodes, boxes, int(heights[0]))
