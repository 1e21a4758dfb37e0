"""One count of pairs serves all three totals."""

from fastml._core.types import Indices, Vector
from fastml.ladders.confusion import numpy_bincount

PARENT = "python_loops"


def run(truth: Indices, predicted: Indices) -> Vector:
    table = numpy_bincount.run(truth, predicted)
    return 2 * table.diagonal() / (table.sum(axis=0) + table.sum(axis=1))
