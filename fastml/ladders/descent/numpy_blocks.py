"""Both products on one block of rows before the next, so that the second finds it in the cache."""

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = "numpy_matmul"
# Small enough for the last cache, and large enough for BLAS to use its threads.
BLOCK_BYTES = 6_000_000


def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    length = max(1, BLOCK_BYTES // X[0].nbytes)
    gradient = np.zeros(X.shape[1])
    for start in range(0, len(X), length):
        block = X[start : start + length]
        errors = block @ weights
        errors -= y[start : start + length]
        gradient += errors @ block
    return gradient * (2 / len(X))
