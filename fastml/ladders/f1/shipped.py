"""fastml's F1, from the margins of its threaded count of pairs."""

from fastml._core.types import Indices, Vector
from fastml.metrics import f1_score

PARENT = "numpy_bincount"


def run(truth: Indices, predicted: Indices) -> Vector:
    return f1_score(truth, predicted, average=None)
