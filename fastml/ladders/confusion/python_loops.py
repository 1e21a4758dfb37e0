"""One increment for each row, in plain Python."""

import numpy as np

from fastml._core.types import Indices

PARENT = None


def run(truth: Indices, predicted: Indices) -> Indices:
    size = max(max(truth), max(predicted)) + 1
    table = np.zeros((size, size), np.int64)
    for i in range(len(truth)):
        table[truth[i], predicted[i]] += 1
    return table
