"""L-BFGS on top of a preconditioner. With an L1 penalty, each step stays within one orthant."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._core.progress import Progress
from fastml._core.types import Matrix
from fastml.linear_model._logistic_objective import Objective
from fastml.linear_model._outlook import NEGLIGIBLE, ROUNDING, Outlook
from fastml.linear_model._preconditioner import Preconditioner
from fastml.linear_model._step_memory import StepMemory

MOST_TRIALS, MOST_ROUGH_TRIALS = 50, 5
SUFFICIENT_FALL = 1e-4
# In single precision, a smaller relative change in the objective is lost in rounding.
ROUGH_ROUNDING = 1e-6
# The share of the gradient's length that is added to the curvature under L1, where that may be zero.
# It hides flat directions, so it shrinks with each whole step, and must be small before the fit stops.
MOST_DAMPING, LAST_DAMPING = 1e-2, 1e-6
# A warm-up takes at most one row in this many, and this many rows per coefficient.
LEAST_STRIDE, WARM_UP_ROWS = 6, 500


class Solution(NamedTuple):
    point: Matrix
    n_iter: int
    converged: bool


def minimise(
    objective: Objective, point: Matrix, tol: float, max_iter: int, warm_up: bool, bar: Progress
) -> Solution:
    """Step until the fall that is still expected is below tol² of the objective."""
    objective.roughen()
    stride = objective.n_rows // max(WARM_UP_ROWS * point.shape[1], 10_000)
    warm_up = warm_up and max_iter > 0 and not objective.outliers
    if warm_up and stride >= LEAST_STRIDE and (sample := objective.every(stride)).weight:
        # The first steps, which are far from the optimum, need few rows.
        preconditioner = Preconditioner(sample)
        point = _descend(preconditioner, point, 1e-2, 20, Progress(False, "", None, "")).point
        preconditioner.hand_over(objective, point)
    else:
        preconditioner = Preconditioner(objective)
    return _descend(preconditioner, point, tol, max_iter, bar)


def _descend(
    preconditioner: Preconditioner, point: Matrix, tol: float, max_iter: int, bar: Progress
) -> Solution:
    objective, memory = preconditioner.objective, StepMemory(point.size)
    value, gradient = objective.evaluate(point)
    if objective.rough and not np.isfinite(gradient).all():  # A row of weight zero may be out of range.
        value, gradient = _sharpen(objective, point)
    outlook, passes, fall, damping = Outlook(preconditioner, tol, value), 0, 0.0, MOST_DAMPING
    orthant: Any = None
    for iteration in range(1, max_iter + 1):
        if preconditioner.update(point, passes, outlook.steps_to_come()):
            memory.clear()
        if objective.lasso:
            slope, direction, orthant = _within_orthant(preconditioner, memory, point, gradient, damping)
        else:
            slope = gradient
            direction = memory.direction(slope, partial(preconditioner.solve, free=None, damping=0.0))
            if len(point) > 1:  # Adding one vector to every class changes no probability.
                direction -= direction.sum(axis=0) / len(point)
        outlook.review(point, value, fall, slope, direction)
        if outlook.arrived and (
            not objective.lasso or damping <= LAST_DAMPING or outlook.expected <= ROUNDING
        ):
            # Under L1 the free entries change, so an old Hessian can miss a flat direction among them.
            if objective.lasso and preconditioner.renew(point, iteration):
                memory.clear()
                passes = 0
                continue
            # The last step goes untested, so it must be one for which the quadratic model holds.
            crosses = objective.lasso and ((point + direction) * orthant < 0).any()
            short = fall and outlook.expected > 0 and np.abs(direction).max() < 0.1
            safe = short and not (objective.outliers or crosses)
            return Solution(point + direction if safe else point, iteration, True)
        level = value
        if outlook.on_plateau:  # The steps are right although their gain is lost in the scores' rounding.
            level *= 1 + min(ROUNDING * (1 + np.abs(point).max() / 100), NEGLIGIBLE)
        found = None if outlook.blurred else _search(objective, point, level, slope, direction, orthant)
        if found is not None:
            trial, new_value, new_gradient, passes = found
            memory.add(trial - point, new_gradient - gradient)
            damping = damping / 10 if passes == 1 else min(damping * 10 ** (passes - 2), MOST_DAMPING)
            point, fall, value, gradient = trial, max(value - new_value, 1e-300), new_value, new_gradient
            bar.advance(objective=value)
        elif objective.rough:
            value, gradient = _sharpen(objective, point)
        elif (outlook.on_plateau or outlook.expected > ROUNDING) and preconditioner.renew(point):
            memory.clear()
        else:
            return Solution(point, iteration, outlook.is_close())
    return Solution(point, max_iter, False)


def _sharpen(objective: Objective, point: Matrix) -> tuple[float, Matrix]:
    """Go on in double precision."""
    objective.rough = False
    return objective.evaluate(point)


def _search(
    objective: Objective,
    point: Matrix,
    value: float,
    slope: Matrix,
    direction: Matrix,
    orthant: Matrix | None,
) -> tuple[Matrix, float, Matrix, int] | None:
    """Shorten the step until it gains enough. Return the point, its value and gradient, and the trials."""
    rate, longest = -float(np.vdot(slope, direction)), np.abs(direction).max()
    step, to_zero = min(1.0, 100 * (1 + np.abs(point).max()) / (longest or 1)), 0.0
    if orthant is not None and (shrinking := direction * orthant < 0).any():
        to_zero = float((-point[shrinking] / direction[shrinking]).min()) * (1 + ROUNDING)
    for passes in range(1, 1 + (MOST_ROUGH_TRIALS if objective.rough else MOST_TRIALS)):
        trial, promised = point + step * direction, -step * rate
        if orthant is not None:
            trial[trial * orthant < 0] = 0
            promised = float(np.vdot(slope, trial - point))
        new_value, gradient = objective.evaluate(trial)
        rise = new_value - value
        if objective.rough and abs(rise) < ROUGH_ROUNDING * value:  # The slopes at both ends tell it better.
            rise = step * (float(np.vdot(gradient, direction)) - rate) / 2
        if rise < SUFFICIENT_FALL * min(0, promised):
            return trial, new_value, gradient, passes
        if step * rate < 2 * ROUNDING * value:
            break
        # The minimum of the parabola through what is known, within limits.
        shorter = step * min(0.5, max(0.1, step * rate / 2 / (rise + step * rate)))
        # A step that stops short of the first zero would only meet it again.
        step = to_zero if shorter < to_zero < step else shorter
    return None


def _within_orthant(
    preconditioner: Preconditioner,
    memory: StepMemory,
    point: Matrix,
    gradient: Matrix,
    damping: float,
) -> tuple[Matrix, Matrix, Matrix]:
    """Return the steepest slope of the whole objective, a direction, and the signs that a step must keep."""
    l1, zero = preconditioner.objective.l1, point == 0
    slope = np.where(zero, gradient - gradient.clip(-l1, l1), gradient + l1 * np.sign(point))
    orthant = np.sign(np.where(zero, -slope, point)) * (l1 > 0)
    free, direction = ~zero | (slope != 0), np.zeros_like(point)
    damping *= math.sqrt(np.vdot(slope, slope))
    # A zero that the others would push the wrong way is held, and the rest are solved again.
    for _ in range(1 if preconditioner.hessian is None else 4):
        if not free.any():
            break
        solve = partial(preconditioner.solve, free=free, damping=damping)
        direction = memory.within(free).direction(slope * free, solve)
        wrong = zero & (direction * orthant < 0)
        direction[wrong] = 0
        if not wrong.any():
            break
        free = free & ~wrong
    return slope, direction, orthant
