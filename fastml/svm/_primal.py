"""Newton's method for linear support vector machines, whose rows act as the springs of `_springs`."""

import numpy as np

from fastml._core.progress import Progress
from fastml._core.sparse import SparseRows
from fastml._core.table import Table, read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.conjugate import inner
from fastml._primitives.gram import out_of_range
from fastml._primitives.moments import column_moments
from fastml._primitives.product import multiply
from fastml.svm._coordinates import CoordinateAscent
from fastml.svm._newton_step import STIFF, is_narrow, newton_step
from fastml.svm._pairs import PairAscent, RowProducts
from fastml.svm._small import CALL_STEPS, SMALL_WORK, minimise_small
from fastml.svm._springs import CAP, CURVATURE, FORCE, PULL, REST, SIGN, SLACK, STIFFNESS, advance, pull

# Each round of multipliers is stiffer, and so nearer the hinge, up to where Newton steps lose their digits.
STIFFENING, MOST_STIFFNESS = 4.0, 1e6
# For the softer problems that lead up to a stiff one.
ROUGH_TOL = 1e-4
# Coordinate ascent is quickest on text, but stalls on raw units: Newton's method takes over after this.
MOST_EPOCHS, MOST_HINGE_EPOCHS = 100, 1000
# Below this, rounding is what keeps the duality gap open.
LEAST_VIOLATION = 1e-12
# The rows' dot products are kept for tables within these limits.
MOST_PAIRED_ROWS, FEWEST_PAIRED_COLUMNS = 2048, 32


class PrimalSolver:
    """Fits one class after another on the same table."""

    def __init__(
        self,
        table: Table,
        weights: Vector,
        n_classes: int,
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
        X, (n_rows, n_columns) = table.values, table.values.shape
        self.narrow, self.origin, self.columns = lasso or is_narrow(X), self.mean * centred, None
        if (
            not (lasso or isinstance(X, SparseRows))
            and (n_rows + n_columns) * (n_columns + 4) ** 2 < SMALL_WORK
        ):
            self.columns = np.empty((n_columns + 1, n_rows))
            self.columns[0], self.columns[1:] = centred, X.T - self.origin[:, None]
        # With more classes, more fits share the products, and each has fewer support vectors.
        few = (
            n_rows <= min(MOST_PAIRED_ROWS, (2 + n_classes) * n_columns)
            and n_columns >= FEWEST_PAIRED_COLUMNS
        )
        paired = few and centred and not (lasso or isinstance(X, SparseRows))
        self.products = RowProducts(X, self.mean, n_jobs) if paired else None

    def solve(self, signs: Vector, prices: Vector, hinge: bool) -> tuple[Vector, float, int, bool]:
        """Return the weights, the intercept, the number of steps, and whether they converged."""
        self.coef, self.intercept, self.n_steps = np.zeros(self.table.values.shape[1]), 0.0, 0
        self.springs = springs = np.zeros((CURVATURE + 1, len(signs)))
        self.signs, self.slack, self.forces = springs[SIGN], springs[SLACK], springs[FORCE]
        springs[SIGN], springs[SLACK], springs[CAP] = signs, 1.0, prices if hinge else np.inf
        if self._start_in_dual(prices, hinge):
            converged = True
        elif hinge:
            converged = self._tighten(prices)
        else:
            converged = self._stiffen(prices)
        return self.coef, self.intercept, self.n_steps, converged

    def _start_in_dual(self, prices: Vector, hinge: bool) -> bool:
        """Try the dual method that suits the table, if one does; say whether it reached the optimum."""
        X, most_epochs = self.table.values, MOST_HINGE_EPOCHS if hinge else MOST_EPOCHS
        if self.products is not None:
            return self._ascend(
                PairAscent(self.products, self.signs, prices, hinge), most_epochs, prices, hinge
            )
        # On tall dense tables few rows keep any curvature, which makes Newton steps the cheaper.
        if self.narrow or not (hinge or isinstance(X, SparseRows) or X.shape[0] <= X.shape[1]):
            return False
        ascent = CoordinateAscent(X, self.signs, prices, hinge, self.centred * (self.row_squares or 1.0))
        return self._ascend(ascent, most_epochs, prices, hinge)

    def _ascend(
        self, ascent: CoordinateAscent | PairAscent, most_epochs: int, prices: Vector, hinge: bool
    ) -> bool:
        """Run rounds of ascent, each counted as a step; say whether they closed the duality gap."""
        violation, best = ascent.first_tol, float(prices.sum())
        while ascent.epochs < most_epochs and self.n_steps < self.max_iter and violation > LEAST_VIOLATION:
            ascent.run(violation, most_epochs)
            coef, intercept, forces = ascent.coef, ascent.intercept, ascent.forces
            slack = 1 - self.signs * self._scores(coef, intercept)
            loss = inner(prices, np.maximum(slack, 0) ** (1 if hinge else 2))
            objective = loss + inner(coef, coef) / 2
            gap = (
                loss
                - inner(forces, slack)
                + (0 if hinge else inner(forces, forces / prices.clip(1e-300)) / 4)
            )
            gap += self.centred * abs(ascent.imbalance) * (1 + abs(intercept) + abs(inner(coef, self.mean)))
            self.n_steps += 1
            self.progress.advance(objective=objective)
            converged = gap <= self.tol * objective
            if converged or objective < best:
                best, self.coef, self.intercept = objective, coef.copy(), intercept
                self.slack[:], self.forces[:] = slack, forces
            if converged:
                return True
            violation /= 4
        return False

    def _scores(self, coef: Vector, intercept: float) -> Vector:
        return multiply(self.table.values, coef[None], np.array([intercept]), np.float64, self.n_jobs)[
            0
        ].ravel()

    def _stiffen(self, prices: Vector) -> bool:
        """Minimise the squared hinge. On stiff springs a step settles few rows, so start soft."""
        share = 1.0 if self.narrow else self._soft_share(prices)
        while share < 1:
            self._minimise(2 * share * prices, ROUGH_TOL)
            share *= STIFFENING**2
        return self._minimise(2 * prices, self.tol)

    def _soft_share(self, prices: Vector) -> float:
        """Return the share of the prices at which no row is yet stiff."""
        return max(STIFF / max(STIFF, 2 * self.row_spread * prices.max()), 1 / MOST_STIFFNESS)

    def _tighten(self, prices: Vector) -> bool:
        stiffness = 0.5
        while True:
            self.springs[REST] = self.forces
            if not self._minimise(stiffness * prices, self.tol / 100):
                return False
            pull(self.springs)
            loss = inner(prices, np.maximum(self.slack, 0))
            # With w balancing the forces, this is the duality gap.
            if loss - inner(self.forces, self.slack) <= self.tol * (loss + inner(self.coef, self.coef) / 2):
                return True
            stiffness = min(STIFFENING * stiffness, MOST_STIFFNESS)

    def _minimise(self, stiffness: Vector, tol: float) -> bool:
        self.springs[STIFFNESS] = stiffness
        while self.n_steps < self.max_iter:
            if self.columns is not None and self._take_small_steps(self.columns, tol):
                return True
            if self.n_steps < self.max_iter and self._take_step(tol):
                return True
        return False

    def _take_small_steps(self, columns: Matrix, tol: float) -> bool:
        point = np.concatenate(([self.intercept + self.origin @ self.coef], self.coef))
        work = np.empty((len(point) + 1, len(point))), np.empty(len(self.signs))
        most = min(CALL_STEPS, self.max_iter - self.n_steps)
        count, converged = minimise_small(columns, self.springs, point, tol, most, *work)
        self.coef, self.intercept = point[1:], point[0] - self.origin @ point[1:]
        self.n_steps += count
        self.progress.advance(count)
        return converged

    def _take_step(self, tol: float) -> bool:
        springs, coef = self.springs, self.coef
        objective = pull(springs) + (np.abs(coef).sum() if self.lasso else inner(coef, coef) / 2)
        step, shift = newton_step(
            self.table, coef, springs[PULL], springs[CURVATURE], self.lasso, self.centred, self.n_jobs
        )
        if self.lasso:  # The chord of the penalty bounds it from above, as far as a full step.
            penalty = np.abs(coef + step).sum() - np.abs(coef).sum(), 0.0, 1.0
        else:
            penalty = inner(coef, step), inner(step, step), np.inf
        length, gain = advance(springs, self._scores(step, shift), *penalty)
        self.coef, self.intercept = coef + length * step, self.intercept + length * shift
        self.n_steps += 1
        self.progress.advance(objective=objective)
        return gain <= tol * objective
