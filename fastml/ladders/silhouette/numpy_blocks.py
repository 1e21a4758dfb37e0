"""A block of distances from one matrix product, and its sums by cluster from another."""

import numpy as np

from fastml._core.types import Indices, Matrix, Vector

PARENT = "python_loops"


BLOCK = 128


def run(X: Matrix, labels: Indices) -> Vector:
    norms, sizes = (X**2).sum(axis=1), np.bincount(labels)
    members = np.eye(len(sizes))[labels]
    sums = np.empty_like(members)
    for start in range(0, len(X), BLOCK):
        block = slice(start, start + BLOCK)
        squared = -2 * X[block] @ X.T
        squared += norms
        squared += norms[block, None]
        np.fill_diagonal(squared[:, start:], 0)
        sums[block] = np.sqrt(squared.clip(min=0, out=squared), out=squared) @ members
    inside = sums[members > 0] / (sizes[labels] - 1)
    outside = np.where(members > 0, np.inf, sums / sizes).min(axis=1)
    return (outside - inside) / np.maximum(inside, outside)
