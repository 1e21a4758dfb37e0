"""Newton's method for linear support vector machines.

With u = 1 - y * (w·x + b), a row pulls on w with the force `clip(stiffness * u + rest, 0, cap)`. The squared
hinge has stiffness 2C and no cap. The hinge is reached by the method of multipliers: the cap is C, and each
round starts from the last one's forces as `rest`. Only rows between the limits have curvature.
"""

from typing import NamedTuple

import numpy as np

from fastml._core.compile import kernel
from fastml._core.progress import Progress
from fastml._core.sparse import SparseRows
from fastml._core.table import Table, read_only
from fastml._core.types import Vector
from fastml._primitives.gram import out_of_range
from fastml._primitives.moments import column_moments
from fastml._primitives.product import multiply
from fastml.svm._coordinates import FORCE, IMBALANCE, INTERCEPT, CoordinateAscent
from fastml.svm._newton_step import STIFF, inner, is_narrow, newton_step

# Each round of multipliers is stiffer, and so nearer the hinge, up to where Newton steps lose their digits.
STIFFENING, MOST_STIFFNESS = 4.0, 1e6
LINE_STEPS = 60
# For the softer problems that lead up to a stiff one.
ROUGH_TOL = 1e-4
# Coordinate ascent is quickest on text, but stalls on raw units: Newton's method takes over after this.
MOST_EPOCHS, MOST_HINGE_EPOCHS = 100, 1000


class Springs(NamedTuple):
    """One entry for each row."""

    stiffness: Vector
    rest: Vector
    cap: Vector


class PrimalSolver:
    """Fits one class after another on the same table."""

    def __init__(
        self,
        table: Table,
        weights: Vector,
        lasso: bool,
        centred: bool,
        tol: float,
        max_iter: int,
        n_jobs: int | None,
        progress: Progress,
    ) -> None:
        moments = column_moments(table, read_only(weights), n_jobs)
        if (extreme := out_of_range(moments.mean, moments.variance)).any():
            raise ValueError(f"X, {table.column(int(extreme.argmax()))}, is too large or small to square.")
        self.table, self.lasso, self.centred, self.tol = table, lasso, centred, max(tol, 1e-14)
        self.mean = moments.mean
        self.row_spread = float(moments.variance.sum())
        self.row_squares = self.row_spread + inner(self.mean, self.mean)
        self.max_iter, self.n_jobs, self.progress = max_iter, n_jobs, progress

    def solve(self, signs: Vector, prices: Vector, hinge: bool) -> tuple[Vector, float, int, bool]:
        """Return the weights, the intercept, the number of steps, and whether they converged."""
        self.coef, self.intercept, self.n_steps = np.zeros(self.table.values.shape[1]), 0.0, 0
        self.signs, self.slack, self.forces = signs, np.ones(len(signs)), np.zeros(len(signs))
        X = self.table.values
        # On tall dense tables few rows keep any curvature, which makes Newton steps the cheaper.
        by_rows = hinge or isinstance(X, SparseRows) or X.shape[0] <= X.shape[1]
        if by_rows and not (self.lasso or is_narrow(X)) and self._ascend(prices, hinge):
            converged = True
        elif hinge:
            converged = self._tighten(prices)
        else:
            converged = self._stiffen(prices)
        return self.coef, self.intercept, self.n_steps, converged

    def _ascend(self, prices: Vector, hinge: bool) -> bool:
        """Try coordinate ascent, a round to a step; say whether it closed the duality gap."""
        X, most_epochs = self.table.values, MOST_HINGE_EPOCHS if hinge else MOST_EPOCHS
        ascent = CoordinateAscent(X, self.signs, prices, hinge, self.centred * (self.row_squares or 1.0))
        violation, best = 0.1, float(prices.sum())
        while ascent.epochs < most_epochs and self.n_steps < self.max_iter:
            ascent.run(violation, most_epochs)
            coef, intercept, forces = ascent.coef, float(ascent.totals[INTERCEPT]), ascent.rows[:, FORCE]
            slack = 1 - self._margins(coef, intercept)
            loss = inner(prices, np.maximum(slack, 0) ** (1 if hinge else 2))
            objective = loss + inner(coef, coef) / 2
            gap = (
                loss
                - inner(forces, slack)
                + (0 if hinge else inner(forces, forces / prices.clip(1e-300)) / 4)
            )
            gap += (
                self.centred
                * abs(ascent.totals[IMBALANCE])
                * (1 + abs(intercept) + abs(inner(coef, self.mean)))
            )
            self.n_steps += 1
            self.progress.advance(objective=objective)
            converged = gap <= self.tol * objective
            if converged or objective < best:
                best, self.coef, self.intercept = objective, coef.copy(), intercept
                self.slack, self.forces = slack, forces.copy()
            if converged:
                return True
            violation /= 4
        return False

    def _margins(self, coef: Vector, intercept: float) -> Vector:
        scores = multiply(self.table.values, coef[None], np.array([intercept]), np.float64, self.n_jobs)[0]
        return self.signs * scores.ravel()

    def _stiffen(self, prices: Vector) -> bool:
        """Minimise the squared hinge. On stiff springs a step settles few rows, so start soft."""
        rest, cap = np.zeros(len(prices)), np.full(len(prices), np.inf)
        share = 1.0 if self.lasso or is_narrow(self.table.values) else self._soft_share(prices)
        while share < 1:
            self._minimise(Springs(2 * share * prices, rest, cap), ROUGH_TOL)
            share *= STIFFENING**2
        return self._minimise(Springs(2 * prices, rest, cap), self.tol)

    def _soft_share(self, prices: Vector) -> float:
        """Return the share of the prices at which no row is yet stiff."""
        return max(STIFF / max(STIFF, 2 * self.row_spread * prices.max()), 1 / MOST_STIFFNESS)

    def _tighten(self, prices: Vector) -> bool:
        stiffness = 0.5
        while self._minimise(Springs(stiffness * prices, self.forces.copy(), prices), self.tol / 100):
            loss = inner(prices, np.maximum(self.slack, 0))
            # With w balancing the forces, this is the duality gap.
            if loss - inner(self.forces, self.slack) <= self.tol * (loss + inner(self.coef, self.coef) / 2):
                return True
            stiffness = min(STIFFENING * stiffness, MOST_STIFFNESS)
        return False

    def _minimise(self, springs: Springs, tol: float) -> bool:
        pulls, curvatures = np.empty((2, len(self.signs)))
        while self.n_steps < self.max_iter:
            loss = _pull(springs, self.slack, self.signs, self.forces, pulls, curvatures)
            objective = loss + (np.abs(self.coef).sum() if self.lasso else inner(self.coef, self.coef) / 2)
            step, shift = newton_step(
                self.table, self.coef, pulls, curvatures, self.lasso, self.centred, self.n_jobs
            )
            change = self._margins(step, shift)
            length, gain = self._search_line(springs, step, change)
            self.coef, self.intercept = self.coef + length * step, self.intercept + length * shift
            self.slack -= length * change
            self.n_steps += 1
            self.progress.advance(objective=objective)
            if gain <= tol * objective:
                _pull(springs, self.slack, self.signs, self.forces, pulls, curvatures)
                return True
        return False

    def _search_line(self, springs: Springs, step: Vector, change: Vector) -> tuple[float, float]:
        """Return the length where the objective's slope is near zero, and an estimate of the gain."""
        along, bend = inner(self.coef, step), inner(step, step)
        if self.lasso:  # The chord of the penalty bounds it from above, as far as a full step.
            along, bend = np.abs(self.coef + step).sum() - np.abs(self.coef).sum(), 0.0
        start = along - inner(self.forces, change)
        if not start < 0:
            return 0.0, 0.0
        low, length, high = 0.0, 1.0, 1.0 if self.lasso else np.inf
        for _ in range(LINE_STEPS):
            slope, curvature = _along_line(springs, self.slack, change, length)
            slope, curvature = slope + along + length * bend, curvature + bend
            low, high = (length, high) if slope < 0 else (low, length)
            if abs(slope) <= -1e-3 * start or low == high:
                break
            guess = length - slope / curvature if curvature else np.inf
            length = guess if low < guess < high else min(2 * length, (low + high) / 2)
        return length, -start * max(length, 1.0) / 2


@kernel(reassociate=True)
def _pull(
    springs: Springs, slack: Vector, signs: Vector, forces: Vector, pulls: Vector, curvatures: Vector
) -> float:
    """Write each row's force, the same with its sign, and its curvature; return the energy of them all."""
    energy = 0.0
    for row in range(len(slack)):
        stiffness = springs.stiffness[row]
        free = stiffness * slack[row] + springs.rest[row]
        forces[row] = force = min(max(free, 0.0), springs.cap[row])
        pulls[row] = signs[row] * force
        curvatures[row] = stiffness * ((free > 0) & (free < springs.cap[row]))
        energy += force * (free - force / 2) / max(stiffness, 1e-300)
    return energy


@kernel(reassociate=True)
def _along_line(springs: Springs, slack: Vector, change: Vector, length: float) -> tuple[float, float]:
    """Return the energy's slope and curvature after `length` times the change."""
    slope = curvature = 0.0
    for row in range(len(slack)):
        free = springs.stiffness[row] * (slack[row] - length * change[row]) + springs.rest[row]
        slope -= min(max(free, 0.0), springs.cap[row]) * change[row]
        curvature += springs.stiffness[row] * ((free > 0) & (free < springs.cap[row])) * change[row] ** 2
    return slope, curvature
