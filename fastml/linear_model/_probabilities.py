"""From scores to probabilities. One score a row means two classes, the first of which scores zero."""

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import helper, kernel
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Matrix
from fastml._primitives.access import entry, load, store
from fastml._primitives.elementary import exp, log1p
from fastml._primitives.lanes import maximum, select, width, zeros

# Values that stay in the first-level cache between the steps.
CHUNK_VALUES = 2048
COST_OF_VALUE = 6
# Two registers at a time, so that one need not wait for the other. This many float32 values fill them.
STEP_ROWS = 2 * REGISTER_BYTES // 4


def softmax(scores: Matrix, logarithms: bool, n_jobs: int | None) -> Matrix:
    """Return one probability per row and class, or their logarithms. `scores` may be overwritten."""
    out = scores if scores.shape[1] > 1 else np.empty((len(scores), 2), scores.dtype)
    for_blocks(_softmax_block, (scores, out, logarithms), COST_OF_VALUE * out.shape[1], n_jobs)
    return out


def _softmax_block(scores: Matrix, out: Matrix, logarithms: bool, start: int, stop: int) -> None:
    rows = (min(CHUNK_VALUES // out.shape[1], stop - start) // STEP_ROWS | 1) * STEP_ROWS
    _softmax(scores, out, logarithms, np.zeros((out.shape[1], rows), out.dtype), start, stop)


@kernel
def _softmax(scores: Matrix, out: Matrix, logarithms: bool, chunk: Matrix, start: int, stop: int) -> None:
    """Rows lie in the lanes, so that vectors are full however few the classes are."""
    unscored = len(chunk) - scores.shape[1]
    for first in range(start, stop, chunk.shape[1]):
        count = min(chunk.shape[1], stop - first)
        for k in range(len(chunk)):
            for row in range(count):
                chunk[k, row] = 0.0 if k < unscored else entry(scores, (first + row, k - unscored))
        for row in range(0, count, width(zeros(chunk.dtype, 2))):
            _normalise(chunk, row, logarithms)
        target = out[first : first + count]
        for k in range(len(chunk)):
            for row in range(count):
                target[row, k] = chunk[k, row]


@helper
def _normalise(chunk: Matrix, row: int, logarithms: bool) -> None:
    like = zeros(chunk.dtype, 2)
    top, rest, other_tops = load(chunk, (0, row), like), like, like - 1.0
    for k in range(1, len(chunk)):
        top = maximum(top, load(chunk, (k, row), like))
    for k in range(len(chunk)):
        score = load(chunk, (k, row), like)
        gap = select(score == top, 0.0, score - top)  # The top may have overflowed.
        odds = exp(gap)
        store(chunk, (k, row), gap if logarithms else odds)
        # The top's odds are 1. Summing the rest apart keeps the digits of a logarithm near zero.
        rest += select(score == top, 0.0, odds)
        other_tops += select(score == top, odds, 0.0)
    common = log1p(rest + other_tops) if logarithms else 1.0 / (1.0 + other_tops + rest)
    for k in range(len(chunk)):
        value = load(chunk, (k, row), like)
        store(chunk, (k, row), value - common if logarithms else value * common)
