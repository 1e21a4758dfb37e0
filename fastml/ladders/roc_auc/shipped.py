"""fastml's area: split without branches, sort each class on its own thread, and walk both once."""

from fastml._core.types import Indices, Vector
from fastml.metrics import roc_auc_score

PARENT = "numpy_search"


def run(truth: Indices, scores: Vector) -> float:
    return roc_auc_score(truth, scores)
