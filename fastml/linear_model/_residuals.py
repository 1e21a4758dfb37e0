"""From a few rows' scores to their log loss and residuals, with vector `exp` and `log`.

One output means two classes; more mean a softmax.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import helper
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.elementary import exp, log1p
from fastml._primitives.lanes import maximum, select, total, width, zeros

#: The entries of `totals`. Each output's sum of residuals follows them.
LOSS, CURVATURE, INTERCEPTS = range(3)
#: By a float's size, the exponent below which odds count as zero: their products would be slow subnormals.
LEAST_EXPONENT = {4: -40.0, 8: -600.0}


class Pass(NamedTuple):
    """What a pass over rows start..stop needs, however it reads X."""

    intercept: Vector
    codes: Indices
    #: Empty if all are 1.
    weights: Vector
    totals: Vector
    #: Empty, or it receives each output's residuals.
    kept: Matrix
    #: Whether a residual is weight * p(1 - p), and not weight * (p - truth).
    curvatures: bool
    least_exponent: float
    start: int
    stop: int


@helper(inline=False)
def to_residuals(scores: Matrix, job: Pass, first: int, count: int) -> None:
    """Turn one row of `scores` per output into residuals, adding to the totals. Two more rows are scratch."""
    like, scratch = zeros(scores.dtype, 1), len(scores) - 2
    for row in range(count):
        scores[scratch, row] = entry(job.codes, first + row)
        scores[scratch + 1, row] = entry(job.weights, first + row) if len(job.weights) else 1.0
    for row in range(count, scores.shape[1]):
        # The residual too: rows are added four at a time, which passes the last vector if that has two lanes.
        scores[scratch + 1, row] = scores[0, row] = 0.0
    losses = curvatures = like
    for row in range(0, count, width(like)):
        code, weight = load(scores, (scratch, row), like), load(scores, (scratch + 1, row), like)
        losses += weight * _to_errors(scores, row, code, job)
    for k in range(len(job.intercept)):
        sums = like
        for row in range(0, count, width(like)):
            error, weight = load(scores, (k, row), like), load(scores, (scratch + 1, row), like)
            curvature = weight * abs(error) * (1.0 - abs(error))
            residual = curvature if job.curvatures else weight * error
            store(scores, (k, row), residual)
            sums, curvatures = sums + residual, curvatures + curvature
        job.totals[INTERCEPTS + k] += total(sums)
    job.totals[LOSS] += total(losses)
    job.totals[CURVATURE] += total(curvatures)
    for k in range(len(job.kept)):
        for row in range(count):
            job.kept[k, first - job.start + row] = scores[k, row]


@helper
def _to_errors(scores: Matrix, row: int, code: Any, job: Pass) -> Any:
    """Turn one vector of rows' scores into p - truth, and return their losses.

    The wrong classes' odds are summed apart, since 1 - p would lose the digits of a confident row.
    """
    intercept, zero = job.intercept, zeros(scores.dtype, 1)
    if len(intercept) == 1:
        sign = 1.0 - 2.0 * code
        against = sign * (load(scores, (0, row), zero) + intercept[0])
        rest, gap = _odds(-abs(against), job), maximum(0.0, against)
        store(scores, (0, row), sign * select(against > 0.0, 1.0, rest) / (1.0 + rest))
    else:
        top, truth, right, wrong = zero - np.inf, zero, zero, zero
        for k in range(len(intercept)):
            score = load(scores, (k, row), zero) + intercept[k]
            top, truth = maximum(top, score), select(code == k, score, truth)
        for k in range(len(intercept)):
            odds = _odds(load(scores, (k, row), zero) + intercept[k] - top, job)
            store(scores, (k, row), odds)
            right, wrong = select(code == k, odds, right), wrong + select(code == k, 0.0, odds)
        rest, gap, scale = (right - 1.0) + wrong, top - truth, 1.0 / (right + wrong)
        for k in range(len(intercept)):
            store(scores, (k, row), scale * select(code == k, -wrong, load(scores, (k, row), zero)))
    return gap + log1p(rest)


@helper
def _odds(exponent: Any, job: Pass) -> Any:
    return select(exponent < job.least_exponent, 0.0, exp(maximum(job.least_exponent, exponent)))
