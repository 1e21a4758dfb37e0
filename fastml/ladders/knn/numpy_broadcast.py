"""Subtract a query from all the rows at once."""

import numpy as np

from fastml._core.types import Indices, Matrix, Vector

PARENT = "python_loops"


def squared_distances(X: Matrix, query: Vector) -> Vector:
    return ((X - query) ** 2).sum(axis=1)


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    return np.array([np.argsort(squared_distances(X, query))[:k] for query in queries])
