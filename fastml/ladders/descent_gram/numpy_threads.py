"""Summarise blocks of rows on our own threads, with BLAS held to one thread in each."""

import numpy as np
from threadpoolctl import ThreadpoolController

from fastml._core.types import Matrix, Vector
from fastml.ladders.descent_gram.numpy_gram import summarise
from fastml.ladders.threads import map_blocks

PARENT = "numpy_gram"
LIBRARIES = ThreadpoolController()


def run(X: Matrix, y: Vector, learning_rate: float, steps: int) -> Vector:
    rows, columns = X.shape
    theta = np.zeros(columns + 1)
    with LIBRARIES.limit(limits=1, user_api="blas"):
        parts = map_blocks(lambda block: summarise(X[block], y[block]), rows)
    gram, moments = (np.sum(pieces, axis=0) for pieces in zip(*parts, strict=True))
    for _ in range(steps):
        gradient = gram @ theta - moments
        theta -= learning_rate * (2 / rows) * gradient
    return theta
