"""fastml's count: a Cython loop with no temporaries, and a private table for each block."""

from fastml._core.types import Indices
from fastml.metrics import confusion_matrix

PARENT = "numpy_bincount"


def run(truth: Indices, predicted: Indices) -> Indices:
    return confusion_matrix(truth, predicted)
