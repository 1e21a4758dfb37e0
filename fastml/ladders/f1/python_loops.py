"""Count hits and mentions row by row, in plain Python."""

import numpy as np

from fastml._core.types import Indices, Vector

PARENT = None


def run(truth: Indices, predicted: Indices) -> Vector:
    hits, mentions = np.zeros((2, max(max(truth), max(predicted)) + 1))
    for i in range(len(truth)):
        hits[truth[i]] += truth[i] == predicted[i]
        mentions[truth[i]] += 1
        mentions[predicted[i]] += 1
    return 2 * hits / mentions
