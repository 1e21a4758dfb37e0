"""L-BFGS on top of a preconditioner. With an L1 penalty, each step stays within one orthant."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from fastml._core.progress import Progress
from fastml._core.types import Matrix
from fastml.linear_model._logistic_objective import Objective
from fastml.linear_model._preconditioner import Preconditioner

MEMORY, MOST_TRIALS = 10, 50
SUFFICIENT_FALL = 1e-4
# A smaller relative fall in the objective is lost in rounding.
ROUNDING = 1e-14
# Without a penalty, separable data have no optimum: the objective counts as zero below this.
NEGLIGIBLE = 1e-8
# A diagonal misses how flat correlated columns make the objective, so its estimate gets this margin.
DIAGONAL_MARGIN = 0.03
# The share of the gradient's length that is added to the curvature under L1, where that may be zero.
# It hides flat directions, so it shrinks with each whole step, and must be small before the fit stops.
MOST_DAMPING, LAST_DAMPING = 1e-2, 1e-6
# A smaller relative slope in a column with outliers is lost in rounding.
LEAST_SLOPE = 1e-5
# While each gain is below this share of the last, the fit is ending too quickly to repay a new Hessian.
QUICK = 0.15
# A warm-up takes at most one row in this many, and this many rows per coefficient.
LEAST_STRIDE, WARM_UP_ROWS = 6, 500


class Solution(NamedTuple):
    point: Matrix
    n_iter: int
    converged: bool


def _inner(a: Matrix, b: Matrix) -> float:
    # For long vectors BLAS would start threads that then compete with the next pass.
    return float(np.vdot(a, b) if a.size < 8192 else np.einsum("ij,ij->", a, b))


def minimise(
    objective: Objective, point: Matrix, tol: float, max_iter: int, warm_up: bool, bar: Progress
) -> Solution:
    """Step until the fall that is still expected is below tol² of the objective."""
    stride = objective.n_rows // max(WARM_UP_ROWS * point.shape[1], 10_000)
    warm_up = warm_up and max_iter > 0 and not objective.outlying.size
    if warm_up and stride >= LEAST_STRIDE and (sample := objective.every(stride)).weight:
        # The first steps, which are far from the optimum, need few rows.
        sample.l2 = objective.l2 + 1 / sample.n_rows * (np.arange(point.shape[1]) < point.shape[1] - 1)
        preconditioner = Preconditioner(sample, point.shape)
        point = _descend(sample, preconditioner, point, 1e-2, 20, Progress(False, "", None, "")).point
        preconditioner.hand_over(objective, point, sample)
    else:
        preconditioner = Preconditioner(objective, point.shape)
    return _descend(objective, preconditioner, point, tol, max_iter, bar)


def _descend(
    objective: Objective,
    preconditioner: Preconditioner,
    point: Matrix,
    tol: float,
    max_iter: int,
    bar: Progress,
) -> Solution:
    lasso = objective.lasso
    value, gradient = objective.evaluate(point)
    pairs: deque[tuple[Matrix, Matrix, float]] = deque(maxlen=MEMORY)
    passes, fall, floor, damping = 0, 0.0, NEGLIGIBLE * min(value, 1), MOST_DAMPING
    quick = False
    orthant: Any = None
    for iteration in range(1, max_iter + 1):
        if preconditioner.update(objective, point, 0 if quick else passes):
            pairs.clear()
        if lasso:
            slope, direction, orthant = _within_orthant(
                objective, preconditioner, pairs, point, gradient, damping
            )
        else:
            slope = gradient
            direction = _direction(objective, preconditioner, pairs, gradient, None, 0.0)
            if len(point) > 1:  # Adding one vector to every class changes no probability.
                direction -= direction.sum(axis=0) / len(point)
        expected, size = -_inner(slope, direction) / 2, max(value, floor)
        enough = size * max(tol * tol * (DIAGONAL_MARGIN if preconditioner.hessian is None else 1), ROUNDING)
        hidden = objective.hides_a_fall(slope, size * max(tol, LEAST_SLOPE))
        # After a step that gained much, the estimate is believed only if it has fallen steeply.
        believed = not hidden and (expected * fall <= 1e4 * enough * enough or expected < 1e-3 * fall)
        undamped = not lasso or damping <= LAST_DAMPING or expected <= size * ROUNDING
        if expected <= enough and believed and undamped:
            # The last step goes untested, so it must be one for which the quadratic model holds.
            smooth = not (objective.outlying.size or (lasso and ((point + direction) * orthant < 0).any()))
            safe = smooth and fall and expected > 0 and np.abs(direction).max() < 0.1
            return Solution(point + direction if safe else point, iteration, True)
        # On an outlier's plateau the steps are right although their gain is lost in rounding.
        found = _search(objective, point, value * (1 + ROUNDING * hidden), slope, direction, orthant)
        if found is None:
            return Solution(point, iteration, expected < 100 * NEGLIGIBLE * size and not hidden)
        trial, new_value, new_gradient, passes = found
        change, turn = trial - point, new_gradient - gradient
        pairs.append((change, turn, _inner(change, turn)))
        damping = damping / 10 if passes == 1 else min(damping * 10 ** (passes - 2), MOST_DAMPING)
        quick = passes == 1 and value - new_value < QUICK * fall
        point, fall, value, gradient = trial, value - new_value, new_value, new_gradient
        bar.advance(objective=value)
    return Solution(point, max_iter, False)


def _search(
    objective: Objective,
    point: Matrix,
    value: float,
    slope: Matrix,
    direction: Matrix,
    orthant: Matrix | None,
) -> tuple[Matrix, float, Matrix, int] | None:
    """Shorten the step until it gains enough. Return the point, its value and gradient, and the trials."""
    rate, longest = -_inner(slope, direction), np.abs(direction).max()
    step, to_zero = min(1.0, 100 * (1 + np.abs(point).max()) / (longest or 1)), 0.0
    if orthant is not None and (shrinking := direction * orthant < 0).any():
        to_zero = float((-point[shrinking] / direction[shrinking]).min()) * (1 + ROUNDING)
    for passes in range(1, MOST_TRIALS + 1):
        trial = point + step * direction
        if orthant is not None:
            trial[trial * orthant < 0] = 0
        new_value, gradient = objective.evaluate(trial)
        if new_value < value + SUFFICIENT_FALL * min(0, _inner(slope, trial - point)):
            return trial, new_value, gradient, passes
        if step * rate < 2 * ROUNDING * value:
            break
        # The minimum of the parabola through what is known, within limits.
        shorter = step * min(0.5, max(0.1, step * rate / 2 / (new_value - value + step * rate)))
        # A step that stops short of the first zero would only meet it again.
        step = to_zero if shorter < to_zero < step else shorter
    return None


def _direction(
    objective: Objective, preconditioner: Preconditioner, pairs: Any, slope: Matrix, free: Any, damping: float
) -> Matrix:
    """Return minus the inverse Hessian times `slope`, correcting the preconditioner by the latest steps."""
    pairs = [pair for pair in pairs if pair[2] > 0]
    direction, shares = -slope, []
    for change, turn, bend in reversed(pairs):
        shares.append(_inner(change, direction) / bend)
        direction -= shares[-1] * turn
    direction = preconditioner.solve(objective, direction, free, damping)
    if pairs:
        _, turn, bend = pairs[-1]
        direction *= bend / _inner(turn, preconditioner.solve(objective, turn, free, damping))
    for (change, turn, bend), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - _inner(turn, direction) / bend) * change
    return direction


def _within_orthant(
    objective: Objective,
    preconditioner: Preconditioner,
    pairs: Any,
    point: Matrix,
    gradient: Matrix,
    damping: float,
) -> tuple[Matrix, Matrix, Matrix]:
    """Return the steepest slope of the whole objective, a direction, and the signs that a step must keep."""
    l1, zero = objective.l1, point == 0
    slope = np.where(zero, gradient - gradient.clip(-l1, l1), gradient + l1 * np.sign(point))
    orthant = np.sign(np.where(zero, -slope, point)) * (l1 > 0)
    free, direction = ~zero | (slope != 0), np.zeros_like(point)
    damping *= np.sqrt(_inner(slope, slope))
    # A zero that the others would push the wrong way is held, and the rest are solved again.
    for _ in range(1 if preconditioner.hessian is None else 4):
        if not free.any():
            break
        masked = [(change * free, turn * free) for change, turn, _ in pairs]
        reduced = [(change, turn, _inner(change, turn)) for change, turn in masked]
        direction = _direction(objective, preconditioner, reduced, slope * free, free, damping)
        wrong = zero & (direction * orthant < 0)
        direction[wrong] = 0
        if not wrong.any():
            break
        free = free & ~wrong
    return slope, direction, orthant
