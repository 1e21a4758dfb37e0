"""fastml's recall: still one neuron at a time, but for a tile of probes, which never leave the cache."""

from fastml._core.types import Matrix
from fastml.associative import HopfieldNetwork

PARENT = "numpy_together"


def run(patterns: Matrix, probes: Matrix) -> Matrix:
    return HopfieldNetwork().fit(patterns).recall(probes)
