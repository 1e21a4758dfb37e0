"""Newton's method for linear support vector machines, whose rows act as the springs of `_springs`."""

import threading

import numpy as np

from fastml._core.sparse import SparseRows
from fastml._core.table import Table, read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.conjugate import inner
from fastml._primitives.gram import out_of_range
from fastml._primitives.moments import column_moments
from fastml._primitives.product import multiply
from fastml.svm._coordinates import CoordinateAscent
from fastml.svm._dual import Machine, Report
from fastml.svm._newton_step import STIFF, is_narrow, newton_step
from fastml.svm._pairs import PairAscent, RowProducts
from fastml.svm._resident import MOST_COLUMNS, MOST_VALUES, Newton, minimise_resident
from fastml.svm._springs import CURVATURE, PRICE, PULL, REST, SIGN, SLACK, advance, pull

# Each round of multipliers is stiffer, and so nearer the hinge, up to where Newton steps lose their digits.
STIFFENING, MOST_STIFFNESS = 4.0, 1e6
# For the softer problems that lead up to a stiff one.
ROUGH_TOL = 1e-4
# Under L1, softer problems keep most weights at zero. That pays with fewer rows to a column than the first.
LASSO_TALL, LASSO_STIFF, LASSO_TOL = 5, 20.0, 1e-2
# Columns whose variances add up to less hold no huge values.
WILD_SPREAD = 1e4
# A row whose slack is within this is on the margin, and this many steps are tried to see which may leave it.
ON_MARGIN, MOST_TRIALS = 1e-8, 8
# Coordinate ascent is quickest on text, but stalls on raw units: Newton's method takes over after this.
MOST_EPOCHS, MOST_HINGE_EPOCHS = 100, 1000
# Below this, rounding is what keeps the duality gap open.
LEAST_VIOLATION = 1e-12
# The rows' dot products are kept for tables within these limits.
MOST_PAIRED_ROWS, FEWEST_PAIRED_COLUMNS = 2048, 128
# With fewer values, a class is fitted before another thread has woken up.
FEWEST_SHARED_VALUES = 15_000


class LinearProblem:
    """What the fits of all classes share."""

    def __init__(
        self,
        table: Table,
        weights: Vector,
        C: float,
        n_classes: int,
        lasso: bool,
        centred: bool,
        n_jobs: int | None,
    ) -> None:
        X, (n_rows, n_columns) = table.values, table.values.shape
        dense = not (lasso or isinstance(X, SparseRows))
        self.resident = dense and n_rows * n_columns <= MOST_VALUES and n_columns <= MOST_COLUMNS
        self.mean, variance = _mean_and_variance(table, weights, self.resident, n_jobs)
        self.table, self.lasso, self.centred, self.row_spread = table, lasso, centred, float(variance.sum())
        self.narrow, self.origin = lasso or is_narrow(X), self.mean * centred
        # With more classes, more fits share the products, and each has fewer support vectors.
        few = n_rows <= min(MOST_PAIRED_ROWS, (1 + n_classes / 2) * n_columns)
        paired = dense and centred and few and n_columns >= FEWEST_PAIRED_COLUMNS
        self.products = RowProducts(X, self.mean, n_jobs) if paired else None
        self._weights, self._C, self._lock = weights, C, threading.Lock()
        self._newton: Newton | None = None
        # Classes on threads of their own each hold their springs, which suits only small tables.
        by_class = n_classes > 2 and (paired or self.resident) and X.size >= FEWEST_SHARED_VALUES
        self.class_jobs = n_jobs if by_class else 1
        self.n_jobs = 1 if by_class else n_jobs

    def newton(self) -> Newton:
        """Return one fit's arrays for compiled steps."""
        with self._lock:
            if self._newton is None:
                curvatures = 2 * (self._C * self._weights)
                self._newton = Newton.of(self.table.values, self.origin, self.centred, curvatures)
        return self._newton.another()

    def scores(self, coef: Vector, intercept: float) -> Vector:
        """Return `X @ coef + intercept`."""
        return multiply(self.table.values, coef[None], np.array([intercept]), np.float64, self.n_jobs)[0][
            :, 0
        ]


def _mean_and_variance(
    table: Table, weights: Vector, small: bool, n_jobs: int | None
) -> tuple[Vector, Vector]:
    """Return each column's, refusing values that are not finite or cannot be squared."""
    if small:  # NumPy does well enough here, and spares the first call a compilation.
        with np.errstate(all="ignore"):
            shares = weights / weights.sum()
            mean = np.einsum("i,ij", shares, table.values)
            gaps = table.values - mean
            variance = np.einsum("i,ij", shares, np.square(gaps, out=gaps))
        if not out_of_range(mean, variance).any():
            return mean, variance
    moments = column_moments(table, read_only(weights), n_jobs)
    if (extreme := out_of_range(moments.mean, moments.variance)).any():
        raise ValueError(f"X, {table.column(int(extreme.argmax()))}, is too large or small to square.")
    return moments.mean, moments.variance


class PrimalSolver:
    """Fits one class. `springs` come with their prices and signs."""

    def __init__(
        self, problem: LinearProblem, springs: Matrix, tol: float, max_iter: int, report: Report
    ) -> None:
        self.problem, self.springs, self.hinge = problem, springs, len(springs) > REST
        self.tol, self.max_iter, self.report = max(tol, 1e-14), max_iter, report
        self.prices, self.signs, self.slack = springs[PRICE], springs[SIGN], springs[SLACK]
        self.coef, self.intercept, self.n_steps = np.zeros(len(problem.mean)), 0.0, 0
        self.slack[:] = 1
        self._newton: Newton | None = None

    def solve(self) -> Machine:
        """Return the weights, the intercept, the number of steps, and whether they converged."""
        converged = self._start_in_dual() or (self._tighten() if self.hinge else self._stiffen())
        return Machine(self.coef, self.intercept, self.n_steps, converged)

    def _count(self, steps: int) -> None:
        self.n_steps += steps
        self.report(steps, None)

    def _start_in_dual(self) -> bool:
        """Try the dual method that suits the table, if one does; say whether it reached the optimum."""
        problem, X, rows = self.problem, self.problem.table.values, (self.signs, self.prices, self.hinge)
        if problem.products is not None:
            return self._ascend(PairAscent(problem.products, *rows))
        # On tall dense tables few rows keep any curvature, which makes Newton steps the cheaper.
        if problem.narrow or not (self.hinge or isinstance(X, SparseRows) or X.shape[0] <= X.shape[1]):
            return False
        row_squares = problem.row_spread + inner(problem.mean, problem.mean)
        return self._ascend(CoordinateAscent(X, *rows, problem.centred * (row_squares or 1.0)))

    @np.errstate(all="ignore")  # Beside huge values the ascent can run away, and is then dropped.
    def _ascend(self, ascent: CoordinateAscent | PairAscent) -> bool:
        """Run rounds of ascent, each counted as a step; say whether they closed the duality gap."""
        problem, prices, most_epochs = (
            self.problem,
            self.prices,
            MOST_HINGE_EPOCHS if self.hinge else MOST_EPOCHS,
        )
        violation, best = ascent.first_tol, float(prices.sum())
        while ascent.epochs < most_epochs and self.n_steps < self.max_iter and violation > LEAST_VIOLATION:
            ascent.run(violation, most_epochs)
            coef, intercept, forces = ascent.coef, ascent.intercept, ascent.forces
            slack = 1 - self.signs * problem.scores(coef, intercept)
            loss = inner(prices, np.maximum(slack, 0) ** (1 if self.hinge else 2))
            objective, gap = loss + inner(coef, coef) / 2, loss - inner(forces, slack)
            gap += 0 if self.hinge else inner(forces, forces / prices.clip(1e-300)) / 4
            gap += (
                problem.centred
                * abs(ascent.imbalance)
                * (1 + abs(intercept) + abs(inner(coef, problem.mean)))
            )
            self._count(1)
            converged = gap <= self.tol * objective < np.inf
            if converged or objective < best:
                best, self.coef, self.intercept = objective, coef.copy(), intercept
                self.slack[:], self.springs[PULL] = slack, self.signs * forces
            if converged:
                return True
            violation /= 4
        return False

    def _stiffen(self) -> bool:
        """Minimise the squared hinge. On stiff springs a step settles few rows, so start soft."""
        problem = self.problem
        if not problem.narrow:
            self._lead_up(STIFF, STIFFENING**2, ROUGH_TOL)
        elif problem.lasso and len(self.prices) < LASSO_TALL * len(self.coef):
            self._lead_up(LASSO_STIFF, STIFFENING, LASSO_TOL)
        # A huge value on the margin holds its column still, so a step that only frees it gains nothing. The
        # next step shows whether that was the optimum.
        last = -2
        while self._minimise(2.0, self.tol):
            if problem.row_spread < WILD_SPREAD or self.n_steps == self.max_iter:
                return True
            if self.n_steps == last + 1 and not self._leave_margin():
                return True
            last = self.n_steps
        return False

    def _leave_margin(self) -> bool:
        """Take a step that frees the rows on the margin, but for those that block it; say if it gained.

        Beside a huge value, rounding hides which side of the margin its row is pulled to.
        """
        free = np.flatnonzero(np.abs(self.slack) <= ON_MARGIN)
        for _ in range(MOST_TRIALS):
            if not len(free):
                break
            self.slack[free] = 0
            objective, step, shift, change = self._propose(2.0)
            blocking = self.signs[free] * change[free] < 0
            if not blocking.any():
                return self._advance(2.0, step, shift, change) > self.tol * objective
            self.slack[free[blocking]] = np.finfo(float).eps  # Any slack gives a row its curvature.
            free = free[~blocking]
        return False

    def _lead_up(self, stiff: float, growth: float, tol: float) -> None:
        """Solve for growing shares of the prices, from the one at which no row is yet `stiff`."""
        share = max(stiff / max(stiff, 2 * self.problem.row_spread * self.prices.max()), 1 / MOST_STIFFNESS)
        while share < 1:
            self._minimise(2 * share, tol)
            share *= growth

    def _tighten(self) -> bool:
        springs, stiffness = self.springs, 0.5
        forces = np.abs(springs[PULL], out=springs[REST])
        while self._minimise(stiffness, self.tol / 100):
            pull(springs, stiffness)
            np.abs(springs[PULL], out=forces)
            loss = inner(self.prices, np.maximum(self.slack, 0))
            # With w balancing the forces, this is the duality gap.
            if loss - inner(forces, self.slack) <= self.tol * (loss + inner(self.coef, self.coef) / 2):
                return True
            stiffness = min(STIFFENING * stiffness, MOST_STIFFNESS)
        return False

    def _minimise(self, stiffness: float, tol: float) -> bool:
        while self.n_steps < self.max_iter:
            if self.problem.resident and self._take_resident_steps(stiffness, tol):
                return True
            if self.n_steps < self.max_iter and self._take_step(stiffness, tol):
                return True
        return False

    def _take_resident_steps(self, stiffness: float, tol: float) -> bool:
        """Step until converged, which is returned, or out of steps, or at one that needs `_take_step`."""
        newton = self._newton = self._newton or self.problem.newton()
        origin, count, most, converged = self.problem.origin, 0, 0, False
        point = np.concatenate(([self.intercept + origin @ self.coef], self.coef))
        while count == most and not converged and self.n_steps < self.max_iter:
            most = min(newton.call_steps(), self.max_iter - self.n_steps)
            count, converged = minimise_resident(newton, self.springs, stiffness, point, tol, most)
            self._count(count)
        self.coef, self.intercept = point[1:], point[0] - origin @ point[1:]
        return converged

    def _take_step(self, stiffness: float, tol: float) -> bool:
        objective, step, shift, change = self._propose(stiffness)
        return self._advance(stiffness, step, shift, change) <= tol * objective

    def _propose(self, stiffness: float) -> tuple[float, Vector, float, Vector]:
        """Return the objective, and Newton's step in the weights, the intercept and the scores."""
        problem, springs, coef = self.problem, self.springs, self.coef
        objective = pull(springs, stiffness) + (
            np.abs(coef).sum() if problem.lasso else inner(coef, coef) / 2
        )
        step, shift = newton_step(
            problem.table,
            coef,
            springs[PULL],
            springs[CURVATURE],
            problem.lasso,
            problem.centred,
            problem.n_jobs,
        )
        return objective, step, shift, problem.scores(step, shift)

    def _advance(self, stiffness: float, step: Vector, shift: float, change: Vector) -> float:
        """Go the best distance along a step, and return an estimate of the gain."""
        coef = self.coef
        if self.problem.lasso:  # The chord of the penalty bounds it from above, as far as a full step.
            penalty = np.abs(coef + step).sum() - np.abs(coef).sum(), 0.0, 1.0
        else:
            penalty = inner(coef, step), inner(step, step), np.inf
        length, gain = advance(self.springs, stiffness, change, *penalty)
        self.coef, self.intercept = coef + length * step, self.intercept + length * shift
        self._count(1)
        return gain
