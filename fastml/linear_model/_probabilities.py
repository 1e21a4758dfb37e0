"""From scores to probabilities. One score a row means two classes, the first of which scores zero."""

import math

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import helper, kernel
from fastml._core.cpu import MOST_LANES
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.elementary import exp
from fastml._primitives.lanes import width, zeros

# Values that stay in the first-level cache between the three steps.
CHUNK_VALUES = 1024
COST_OF_VALUE = 8


def softmax(scores: Matrix, logarithms: bool, n_jobs: int | None) -> Matrix:
    """Return one probability per row and class, or their logarithms. `scores` may be overwritten."""
    out = scores if scores.shape[1] > 1 else np.empty((len(scores), 2), scores.dtype)
    for_blocks(_softmax_block, (scores, out, logarithms), COST_OF_VALUE * out.shape[1], n_jobs)
    return out


def _softmax_block(scores: Matrix, out: Matrix, logarithms: bool, start: int, stop: int) -> None:
    rows = min(1 + CHUNK_VALUES // out.shape[1], stop - start)
    gaps, odds = np.zeros((2, rows * out.shape[1] + MOST_LANES))
    _softmax(scores, out, logarithms, gaps, odds, rows, start, stop)


@kernel
def _softmax(
    scores: Matrix,
    out: Matrix,
    logarithms: bool,
    gaps: Vector,
    odds: Vector,
    rows: int,
    start: int,
    stop: int,
) -> None:
    n_classes, like = out.shape[1], zeros(np.float64, 1)
    for first in range(start, stop, rows):
        count = min(rows, stop - first)
        for row in range(count):
            _below_the_top(scores[first + row], gaps[row * n_classes :])
        # The rows lie end to end, so that vectors are full however few the classes are.
        for value in range(0, count * n_classes, width(like)):
            store(odds, value, exp(load(gaps, value, like)))
        for row in range(count):
            target, at = out[first + row], row * n_classes
            # The top's odds are 1. Summing the rest apart keeps the digits of a logarithm near zero.
            rest, tops = 0.0, -1.0
            for k in range(n_classes):
                is_top = entry(gaps, at + k) == 0
                rest, tops = rest + entry(odds, at + k) * (not is_top), tops + is_top
            common = math.log1p(rest + tops) if logarithms else 1 / (1 + tops + rest)
            for k in range(n_classes):
                target[k] = entry(gaps, at + k) - common if logarithms else entry(odds, at + k) * common


@helper
def _below_the_top(scores: Vector, gaps: Vector) -> None:
    if len(scores) == 1:
        gaps[0], gaps[1] = min(-scores[0], 0.0), min(scores[0], 0.0)
        return
    top = np.float64(scores[0])
    for k in range(len(scores)):
        top = max(top, scores[k])
    for k in range(len(scores)):
        gaps[k] = 0.0 if scores[k] == top else scores[k] - top  # The top may have overflowed.
