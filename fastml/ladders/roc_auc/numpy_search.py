"""Sort each class's plain scores, and search one for the other."""

import numpy as np

from fastml._core.types import Indices, Vector

PARENT = "python_loops"


def run(truth: Indices, scores: Vector) -> float:
    negatives, positives = np.sort(scores[truth == 0]), np.sort(scores[truth == 1])
    twice = negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()
    return twice / (2 * len(negatives) * len(positives))
