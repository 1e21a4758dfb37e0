"""Number each cell of the table, and count the numbers."""

import numpy as np

from fastml._core.types import Indices

PARENT = "python_loops"


def run(truth: Indices, predicted: Indices) -> Indices:
    size = max(truth.max(), predicted.max()) + 1
    return np.bincount(truth * size + predicted, minlength=size * size).reshape(size, size)
