"""From a table to logistic weights in the user's units, by way of an easier table where there is one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtrs

from fastml._core.progress import Progress
from fastml._core.table import Table, read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.moments import Moments, column_moments
from fastml.linear_model._logistic_objective import Objective
from fastml.linear_model._outliers import Outliers, find_outliers
from fastml.linear_model._outlook import NEGLIGIBLE
from fastml.linear_model._preconditioner import BLAS_SPEED
from fastml.linear_model._quasi_newton import minimise
from fastml.linear_model._standard_rows import Frame

# A fit in the span of the rows saves about this many passes over the columns that it does without.
SPAN_PASSES = 12
# Below this many coefficients a step is mostly Python, which fewer columns do not save.
FEWEST_SPANNED = 1000
# A larger term of a score, as from a timestamp, would be rounded by over 0.001 in single precision.
LARGEST_SINGLE_TERM = 2.0**14

#: Coefficients, with a row for each output, and intercepts.
Weights = tuple[Matrix, Vector]


@dataclass
class LogisticSolver:
    """Everything about a fit but its table. `n_iter` and `converged` tell how it went."""

    codes: Any
    weights: Any
    n_outputs: int
    C: float
    l1_ratio: float
    fit_intercept: bool
    tol: float
    max_iter: int
    n_jobs: int | None
    bar: Progress
    n_iter: int = 0
    converged: bool = True

    def solve(self, table: Table, start: Weights | None) -> Weights:
        """Return the weights at the optimum, in the table's dtype if that has the digits for them."""
        moments = column_moments(table, self.weights, self.n_jobs)
        objective, frame, outliers = self._standardise(table, moments)
        found = self._solve_tamed(table, outliers, objective, frame) if outliers.are_wild else None
        if found is None:
            if start is None and self._is_wide(objective):
                start = self._solve_in_span(table.values, frame.mean)
            found = self._minimise(objective, frame, start)
        if table.values.dtype == np.float64:
            return found
        largest = (np.abs(found[0]) * np.maximum(moments.high, -moments.low)).max()
        return found if largest > LARGEST_SINGLE_TERM else frame.to_user(*frame.from_user(*found), np.float32)

    def _standardise(self, table: Table, moments: Moments | None = None) -> tuple[Objective, Frame, Outliers]:
        moments = moments or column_moments(table, self.weights, self.n_jobs)
        weight = float(moments.weight[0])
        strength = 1 / (self.C * weight)
        # A column narrower than the penalty allows for is not enlarged all the way.
        least = math.sqrt(strength * (1 - self.l1_ratio))
        frame = Frame.of(moments, self.fit_intercept, least)
        if self.fit_intercept:  # Fitting a constant's rounding errors would ruin every score.
            frame.gain[moments.deviation <= np.spacing(np.abs(moments.mean))] = 0
        outliers = find_outliers(table.values, moments)
        frame.mean[outliers.columns] = outliers.centre * self.fit_intercept
        gain, rows = np.append(frame.gain, 0), (table.values, self.codes, self.weights)
        l1, l2 = gain * (strength * self.l1_ratio), (gain * least) ** 2
        objective = Objective(rows, self.n_outputs, weight, frame, l1, l2, self.fit_intercept, self.n_jobs)
        objective.outliers = outliers.scaled(gain)
        return objective, frame, outliers

    def _minimise(self, objective: Objective, frame: Frame, start: Weights | None) -> Weights:
        point = np.zeros((self.n_outputs, len(frame.gain) + 1))
        if start is not None:
            point[:, :-1], point[:, -1] = frame.from_user(start[0], start[1] * self.fit_intercept)
            if self.n_outputs > 1 and not objective.lasso:
                point -= point.mean(axis=0)
        warm_up = start is None and isinstance(objective.rows[0], np.ndarray)
        steps = self.max_iter - self.n_iter
        point, steps, self.converged = minimise(objective, point, self.tol, steps, warm_up, self.bar)
        self.n_iter += steps
        return frame.to_user(point[:, :-1], point[:, -1] * self.fit_intercept)

    def _solve_tamed(self, table: Table, outliers: Outliers, wild: Objective, frame: Frame) -> Weights | None:
        """Return the optimum with the wildest values drawn in, if it does as well on the real ones."""
        tame, tame_frame, _ = self._standardise(Table(outliers.tame(table.values), None, "X"))
        found = self._minimise(tame, tame_frame, None)
        with np.errstate(all="ignore"):
            real = wild.evaluate(np.column_stack(frame.from_user(*found)))[0]
        best = tame.evaluate(np.column_stack(tame_frame.from_user(*found)))[0]
        return found if real <= best * (1 + NEGLIGIBLE) else None

    def _is_wide(self, objective: Objective) -> bool:
        X = objective.rows[0]
        if not isinstance(X, np.ndarray) or objective.lasso or objective.outliers or math.isinf(self.C):
            return False
        n_rows, n_columns = X.shape
        saving = SPAN_PASSES * objective.cost * (1 - n_rows / n_columns)
        return n_columns * self.n_outputs >= FEWEST_SPANNED and n_rows * X.size / 2 / BLAS_SPEED < saving

    def _solve_in_span(self, X: Matrix, mean: Vector) -> Weights | None:
        """Under an L2 penalty the optimum is a sum of rows, so solve in an orthonormal basis of the rows."""
        with np.errstate(all="ignore"):
            centred = X - mean
            products = centred @ centred.T
        if not 1e-200 < products.trace() < 1e200:
            return None
        factor, pivots, rank, _ = dpstrf(products.T, lower=True, overwrite_a=True)
        factor, coordinates = np.tril(factor[:, :rank]), np.empty((len(X), rank))
        coordinates[pivots - 1] = factor
        objective, frame, _ = self._standardise(Table(read_only(coordinates), None, "X"))
        coef, intercept = self._minimise(objective, frame, None)
        coef = dtrtrs(factor[:rank], coef.T, lower=True, trans=True)[0].T @ centred[pivots[:rank] - 1]
        return coef, intercept - coef @ mean
