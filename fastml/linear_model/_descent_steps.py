"""The step of batch gradient descent, and the two routes to the gradient that it needs.

A point is [coefficients, the prediction at `origin`]. A step on standardised columns is the same as one
on centred columns with each derivative multiplied by `metric`, 1 / variance. So X is never rescaled.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dsterf

from fastml._core.compile import kernel
from fastml._core.types import Matrix, Vector
from fastml._primitives.gram import Gram
from fastml._primitives.rows import dot
from fastml.linear_model._gradient import ERROR, SQUARED_ERROR, WEIGHT, error_sums

RUNNING, CONVERGED, RISING = range(3)
# A loss this many times the first is checked for divergence. The curve up to there makes a good picture.
LARGEST_RISE = 1e6
# A step that moves the point by less than this share of its length is lost in rounding.
ROUNDING = 8 * float(np.finfo(np.float64).eps)
# The chance that this many miss the largest curvature by half is under one in a million.
LANCZOS_STEPS = 16


class Rule(NamedTuple):
    """What a step does. `factor` is 1 for the mean squared error and 1/2 for half of it."""

    learning_rate: float
    factor: float
    alpha: float
    #: Negative to never stop.
    tol: float
    metric: Vector


@kernel
def take_step(rule: Rule, sums: Vector, point: Vector, limits: Vector, curve: Vector, step: int) -> int:
    """Move `point`, given its `error_sums`, and note the loss before the move in `curve[step]`.

    `limits` holds the gradient norm to stop at and the loss to worry at. The first step sets them.
    """
    scale = rule.factor / sums[WEIGHT]
    loss, norm, slopes_norm, length = scale * sums[SQUARED_ERROR], 0.0, 0.0, 0.0
    for i in range(len(point)):
        alpha = rule.alpha if i < len(point) - 1 else 0.0
        loss += scale * alpha * point[i] * point[i]
        if rule.metric[i]:
            derivative = 2 * scale * (sums[i] + alpha * point[i])
            slopes_norm = norm if i == len(point) - 1 else slopes_norm
            norm += derivative * rule.metric[i] * derivative
            length += point[i] / rule.metric[i] * point[i]
            point[i] -= rule.learning_rate * rule.metric[i] * derivative
    curve[step] = loss
    if limits[0] < 0:
        # Without the intercept's share, or a target far from zero would end the fit before the slopes move.
        limits[0] = rule.tol * np.sqrt(slopes_norm if rule.metric[-1] else norm) if rule.tol > 0 else 0.0
        limits[1] = LARGEST_RISE * loss
    if not (loss <= limits[1] and loss < np.inf):
        return RISING
    rounding = ROUNDING * (np.sqrt(length) / rule.learning_rate + np.sqrt(loss / rule.learning_rate))
    return CONVERGED if rule.tol >= 0 and np.sqrt(norm) <= max(limits[0], rounding) else RUNNING


class RowRoute:
    """Each step reads all the rows."""

    batch = 1

    def __init__(
        self,
        X: Any,
        y: Vector,
        weights: Vector | None,
        origin: Vector | None,
        n_jobs: int | None,
        shift: bool = False,
    ) -> None:
        self.y, self.sums = (
            y,
            partial(error_sums, X, weights=weights, origin=origin, n_jobs=n_jobs, shift=shift),
        )

    def curvature_sums(self, direction: Vector) -> Vector:
        """Return the `error_sums` of `direction` for a target of zero."""
        return self.sums(None, direction)

    def advance(
        self, rule: Rule, point: Vector, limits: Vector, curve: Vector, path: Matrix
    ) -> tuple[int, int]:
        """Take up to `len(curve)` steps, noting each new point in `path` if that has rows.

        Return the number of steps and the last one's status.
        """
        status = take_step(rule, self.sums(self.y, point), point, limits, curve, 0)
        path[:] = point
        return 1, status


class GramRoute:
    """One pass has made the Gram matrix of [X, y]. A step then costs its size, whatever the row count."""

    def __init__(self, summary: Gram, origin: Vector | None) -> None:
        self.scatter, self.weight = summary.scatter, summary.weight
        self.means = (summary.origin - (0.0 if origin is None else np.append(origin, 0.0))) + summary.offset
        # A few milliseconds of steps between returns to Python.
        self.batch = max(1, min(1024, 20_000_000 // self.scatter.size))

    def curvature_sums(self, direction: Vector) -> Vector:
        """As in `RowRoute`."""
        sums = np.empty(len(direction) + 2)
        _gram_sums(self.scatter, self.means, self.weight, direction, 0.0, sums)
        return sums

    def advance(
        self, rule: Rule, point: Vector, limits: Vector, curve: Vector, path: Matrix
    ) -> tuple[int, int]:
        """As in `RowRoute`."""
        sums = np.empty(len(point) + 2)
        return _gram_steps(self.scatter, self.means, self.weight, rule, sums, point, limits, curve, path)


@kernel
def _gram_sums(
    scatter: Matrix, means: Vector, weight: float, point: Vector, with_y: float, sums: Vector
) -> None:
    """Write what `error_sums` would return for the target `with_y * y`."""
    last = len(point) - 1
    coef = point[:last]
    mean_error = dot(coef, means) + (point[last] - with_y * means[last])
    squares = with_y * (scatter[last, last] - dot(coef, scatter[last]))
    for i in range(last):
        centred = dot(coef, scatter[i]) - with_y * scatter[i, last]
        squares += coef[i] * centred
        sums[i] = centred + weight * mean_error * means[i]
    sums[ERROR], sums[WEIGHT] = weight * mean_error, weight
    sums[SQUARED_ERROR] = (0.0 if squares < 0 else squares) + weight * mean_error * mean_error


@kernel
def _gram_steps(
    scatter: Matrix,
    means: Vector,
    weight: float,
    rule: Rule,
    sums: Vector,
    point: Vector,
    limits: Vector,
    curve: Vector,
    path: Matrix,
) -> tuple[int, int]:
    for step in range(len(curve)):
        _gram_sums(scatter, means, weight, point, 1.0, sums)
        status = take_step(rule, sums, point, limits, curve, np.intp(step))
        if len(path):
            for i in range(len(point)):
                path[step, i] = point[i]
        if status != RUNNING:
            return step + 1, status
    return len(curve), RUNNING


def largest_curvature(route: RowRoute | GramRoute, rule: Rule) -> float:
    """Estimate the largest eigenvalue of the loss's Hessian, from below, by the Lanczos iteration."""
    root = np.sqrt(rule.metric)
    vector = np.sin(np.arange(1.0, len(root) + 1) ** 2)  # As good as random, and the same every time.
    vector, previous = vector / np.sqrt(np.square(vector).sum()), np.zeros(len(root))
    diagonal, beside = [], [0.0]
    for _ in range(min(LANCZOS_STEPS, len(root))):
        sums = route.curvature_sums(root * vector)
        along, across = _lanczos_step(sums, root, rule.alpha, rule.factor, beside[-1], vector, previous)
        diagonal.append(along)
        beside.append(across)
        if not across > 1e-7 * max(diagonal):
            break
    if not np.isfinite(beside[-1]):
        return np.nan
    return float(dsterf(diagonal, beside[1:-1])[0][-1] if len(diagonal) > 1 else diagonal[0])


@kernel
def _lanczos_step(
    sums: Vector, root: Vector, alpha: float, factor: float, beside: float, vector: Vector, previous: Vector
) -> tuple[float, float]:
    """Advance `vector` and `previous`, using up `sums`. Return the tridiagonal matrix's next two entries."""
    scale, along, squares = 2 * factor / sums[WEIGHT], 0.0, 0.0
    for i in range(len(root)):
        penalty = alpha * root[i] * vector[i] if i < len(root) - 1 else 0.0
        sums[i] = (sums[i] + penalty) * root[i] * scale
        along += sums[i] * vector[i]
    for i in range(len(root)):
        sums[i] -= along * vector[i] + beside * previous[i]
        squares += sums[i] * sums[i]
    across = np.sqrt(squares)
    for i in range(len(root)):
        previous[i], vector[i] = vector[i], sums[i] / across
    return along, across
