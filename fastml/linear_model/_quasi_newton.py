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
# The share of the gradient's length that is added to the curvature under L1, where it may be zero.
DAMPING = 0.01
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
    if warm_up and max_iter and stride >= LEAST_STRIDE and (sample := objective.every(stride)).weight:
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
    l1, lasso = objective.l1, bool(objective.l1.any())
    value, gradient = objective.evaluate(point)
    value += float((l1 * np.abs(point)).sum()) if lasso else 0.0
    pairs: deque[tuple[Matrix, Matrix, float]] = deque(maxlen=MEMORY)
    passes, fall, floor = 0, 0.0, NEGLIGIBLE * min(value, 1)
    for iteration in range(max_iter):
        if preconditioner.update(objective, point, passes):
            pairs.clear()
        if lasso:
            slope, direction, orthant = _within_orthant(objective, preconditioner, pairs, point, gradient)
        else:
            slope, direction = gradient, _direction(objective, preconditioner, pairs, gradient, None, 0.0)
            if len(point) > 1:  # Adding one vector to every class changes no probability.
                direction -= direction.sum(axis=0) / len(point)
        expected = -_inner(slope, direction) / 2
        enough = max(tol * tol * (DIAGONAL_MARGIN if preconditioner.hessian is None else 1), ROUNDING) * max(
            value, floor
        )
        # After a step that gained much, the estimate is believed only if it has fallen steeply.
        if expected <= enough and (expected * fall <= 1e4 * enough * enough or expected < 1e-3 * fall):
            last = (
                np.where((point + direction) * orthant < 0, 0, point + direction)
                if lasso
                else point + direction
            )
            return Solution(
                last if fall and expected > 0 and np.abs(direction).max() < 0.1 else point,
                iteration + 1,
                True,
            )
        step = min(1.0, 100 * (1 + np.abs(point).max()) / np.abs(direction).max())
        for passes in range(1, MOST_TRIALS + 1):  # noqa: B007
            trial = point + step * direction
            if lasso:
                trial[trial * orthant < 0] = 0
            new_value, new_gradient = objective.evaluate(trial)
            new_value += float((l1 * np.abs(trial)).sum()) if lasso else 0.0
            change = trial - point
            if new_value < value + SUFFICIENT_FALL * min(0, _inner(slope, change)):
                break
            if step * expected < ROUNDING * value:
                return Solution(point, iteration + 1, expected < NEGLIGIBLE * max(value, floor) * 100)
            # The minimum of the parabola through what is known, within limits.
            step *= min(0.5, max(0.1, step * expected / (new_value - value + 2 * step * expected)))
        else:
            return Solution(point, iteration + 1, False)
        turn = new_gradient - gradient
        pairs.append((change, turn, _inner(change, turn)))
        point, fall, value, gradient = trial, value - new_value, new_value, new_gradient
        bar.advance(objective=value)
    return Solution(point, max_iter, False)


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
    objective: Objective, preconditioner: Preconditioner, pairs: Any, point: Matrix, gradient: Matrix
) -> tuple[Matrix, Matrix, Matrix]:
    """Return the steepest slope of the whole objective, a direction, and the signs that a step must keep."""
    l1, zero = objective.l1, point == 0
    slope = np.where(zero, gradient - gradient.clip(-l1, l1), gradient + l1 * np.sign(point))
    orthant = np.sign(np.where(zero, -slope, point)) * (l1 > 0)
    free, direction = ~zero | (slope != 0), np.zeros_like(point)
    damping = DAMPING * np.sqrt(_inner(slope, slope))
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
