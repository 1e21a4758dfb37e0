"""Approximations to the logistic Hessian, from free to exact, and when a better one is worth its cost.

A new one is built once the passes since the last have cost as much as it will, so neither passes nor
Hessians can take much over half of a fit, whatever the shape and conditioning of the data.
"""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from fastml._core.types import Matrix
from fastml.linear_model._logistic_objective import Objective

# The largest side of a Hessian: 134 MB, and under a second to factor.
LARGEST_SIDE = 4096
# Rows per side in the first sample. Each later one has twice as many.
FIRST_SAMPLE, FEWEST_ROWS = 8, 2000
# Below this cost a Hessian is built at every step, which is Newton's method.
ALWAYS_AFFORDABLE = 400_000
# Passes that are taken as spent at the start, since few fits need fewer.
CREDIT = 6
# A Hessian that costs more passes than this is pooled, until that has proved too slow.
POOL_ABOVE = 40
# Multiply-adds in BLAS per unit of cost, and Python's cost per step.
BLAS_SPEED, STEP_COST = 8, 100_000


class Preconditioner:
    """A diagonal, or the Hessian of all outputs together, or one pooled Hessian that serves each."""

    def __init__(self, objective: Objective, shape: tuple[int, ...]) -> None:
        self.shape, self._builds = shape, 0
        self.hessian: Any = None
        #: What was spent under earlier pooled Hessians, which counts towards a whole one.
        self._owed = 0.0
        self._factor: Any = None
        self._free: Any = None
        self._damping = 0.0
        self._spent = CREDIT * objective.cost(shape[0])

    def _price(self, objective: Objective, side: int) -> tuple[float, float]:
        """Return the cost of the next Hessian with this side, and the share of the rows that it takes."""
        rows = min(objective.n_rows, max(FEWEST_ROWS, FIRST_SAMPLE * side) * 2 ** min(self._builds // 2, 40))
        if objective.outlying.size:  # A sample would miss the few rows that hold most of the curvature.
            rows = objective.n_rows
        cost = (
            2 * objective.cost(self.shape[0])
            + rows * side * (8 + side / 2 / BLAS_SPEED)
            + side**3 / 3 / BLAS_SPEED
        )
        return cost if side <= LARGEST_SIDE else np.inf, rows / objective.n_rows

    def update(self, objective: Objective, point: Matrix, passes: int) -> bool:
        """Note that `passes` more were made; build a Hessian at `point` if it is due, and say so."""
        step_cost = objective.cost(len(point)) + STEP_COST
        self._spent += passes * step_cost
        cost, share = self._price(objective, point.size)
        # A pooled Hessian is far cheaper, but misses outliers, and cannot leave out what L1 holds at zero.
        poolable = len(point) > 1 and not (objective.lasso or objective.outlying.size)
        pooled = poolable and cost > max(
            POOL_ABOVE * step_cost, self._owed + self._spent * bool(self._builds)
        )
        if pooled:
            cost, share = self._price(objective, point.shape[1])
            # Later ones differ little, and each discards what the latest steps have shown.
            if max(cost, self._owed) > max(self._spent, ALWAYS_AFFORDABLE * (not self._builds)):
                return False
        elif cost > max(self._spent + self._owed, ALWAYS_AFFORDABLE):
            return False
        self._owed = self._owed + self._spent * bool(self._builds) if pooled else 0.0
        self.hessian = objective.hessian(point, share, pooled)
        self._factor, self._spent = None, 0.0
        self._builds += 1
        return True

    def hand_over(self, objective: Objective, point: Matrix, sample: Objective) -> None:
        """Go on from `sample` to all the rows, with the Hessian of the whole sample if that is cheap."""
        if sample.n_rows * point.size**2 / 2 / BLAS_SPEED < 2 * objective.cost(len(point)):
            self.hessian = sample.hessian(point, 0.999, False)
            self._factor, self._builds = None, 12
        self._spent = -3 * objective.cost(len(point))

    def solve(self, objective: Objective, gradient: Matrix, free: Any, damping: float) -> Matrix:
        """Return the inverse applied to `gradient`, over the `free` entries, or all if that is None."""
        hessian = self.hessian
        if hessian is None:
            # The frame makes each column's mean square and its `l2` add up to 1.
            return gradient / (objective.curvature + (1 - objective.curvature) * objective.l2 + 1e-300)
        stale = free is not None and (damping < self._damping / 1000 or not np.array_equal(free, self._free))
        if self._factor is None or stale:
            diagonal = (hessian.diagonal().reshape(-1, self.shape[1]) + objective.l2).ravel()
            # An intercept that is not fitted is pinned by a huge curvature.
            diagonal[self.shape[1] - 1 :: self.shape[1]] += 0 if objective.fit_intercept else 1e200
            used = slice(None) if free is None else free.ravel()
            for ridge in (1e-13, 1e-10, 1e-6, 1.0, 1e6):  # Rounding can leave a singular matrix indefinite.
                matrix = hessian.copy() if free is None else hessian[np.ix_(free.ravel(), free.ravel())]
                matrix.reshape(-1)[:: len(matrix) + 1] = diagonal[used] * (1 + ridge) + (damping + 1e-100)
                self._factor, failed = dpotrf(matrix.T, overwrite_a=True, clean=False)
                if not failed:
                    break
            self._free, self._damping = free, damping
        if free is None:
            return dpotrs(self._factor, gradient.reshape(-1, len(hessian)).T)[0].T.reshape(self.shape)
        solution = np.zeros(self.shape)
        solution[free] = dpotrs(self._factor, gradient[free])[0]
        return solution
