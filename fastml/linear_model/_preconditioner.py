"""Approximations to the logistic Hessian, from free to exact, and when a better one is worth its cost.

A new one is built once the passes since the last have cost as much as it will, and those still to come
will too. So neither passes nor Hessians can take much over half of a fit, whatever the data.
"""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtpqrt

from fastml._core.sparse import SparseRows
from fastml._core.types import Array, Matrix, Vector
from fastml.linear_model._logistic_objective import Objective

# The largest side of a Hessian: 134 MB, and under a second to factor.
LARGEST_SIDE = 4096
# Rows per side in the first sample. Later ones have more.
FIRST_SAMPLE, FEWEST_ROWS = 8, 2000
# Below this cost a Hessian is built at every step, which is Newton's method.
ALWAYS_AFFORDABLE = 400_000
# Passes that are taken as spent at the start, since few fits need fewer.
CREDIT = 6
# The steps that remain even with a new Hessian.
LEAST_STEPS = 3
# A Hessian that costs more passes than this is pooled, until that has proved too slow.
POOL_ABOVE = 20
# Double-precision multiply-adds in BLAS per unit of cost, and Python's cost per step.
BLAS_SPEED, STEP_COST = 8, 150_000
# The steps before which the classes' centres are found again. They move less and less.
RECENTRED = (2, 5, 17, 65, 257)
# In a wide table a column counts as this much more variable than it is, at most.
MOST_LEVELLING = 100.0


class Preconditioner:
    """A diagonal, or the Hessian of all outputs together, or one pooled Hessian that serves each.

    A class has curvature only near its own rows, which ties its intercept to its coefficients. So the
    diagonal and the pooled Hessian work about a centre for each class.
    """

    def __init__(self, objective: Objective) -> None:
        shape = objective.n_outputs, len(objective.l2)
        self.objective, self.shape, self._builds, self._steps = objective, shape, 0, 0
        self.hessian: Any = None
        self._whole = False
        # A pooled Hessian misses outliers, and cannot leave out what L1 holds at zero.
        self._poolable = shape[0] > 1 and not (objective.lasso or objective.outliers)
        self._centres: Any = None
        self._shares: Any = 1.0
        self._variances = _levelled_variances(objective)
        #: What was spent under earlier pooled Hessians, which counts towards a whole one.
        self._owed = 0.0
        self._factor: Any = None
        self._free: Any = None
        self._damping = 0.0
        self._spent = CREDIT * objective.cost

    def _price(self, side: int) -> tuple[float, float]:
        """Return the cost of the next Hessian with this side, and its `share` of the rows."""
        objective, n_rows = self.objective, self.objective.n_rows
        if side > LARGEST_SIDE:
            return np.inf, 1.0
        fixed, per_row = 2 * objective.cost + side**3 / 3 / BLAS_SPEED, side / 2 / BLAS_SPEED
        cost = fixed + n_rows * side * (8 + per_row)
        # A sample would miss the few rows that hold most of the curvature of a column with outliers.
        if cost < ALWAYS_AFFORDABLE or objective.outliers:
            return cost, np.inf
        wanted = max(FEWEST_ROWS, FIRST_SAMPLE * side) * 2 ** min(self._builds // 2, 40)
        # Confident rows are hardly drawn.
        rows = min(wanted, n_rows, side + 30 * n_rows * objective.curvature * self.shape[0])
        per_row /= 2 if objective.hessian_dtype() == np.float32 else 1
        return fixed + rows * side * (8 + per_row) + 10 * side**2, wanted / n_rows

    def _step_cost(self) -> float:
        return self.objective.cost + STEP_COST + 30 * self.shape[0] * self.shape[1]

    def update(self, point: Matrix, passes: int, to_come: float) -> bool:
        """Note `passes` more, and those expected `to_come`. Return whether a whole Hessian was built."""
        step_cost = self._step_cost()
        self._spent, self._steps = self._spent + passes * step_cost, self._steps + 1
        cost, share = self._price(point.size)
        funds, saving = self._owed + self._spent, (to_come - LEAST_STEPS) * step_cost
        if cost <= max(min(funds, saving), ALWAYS_AFFORDABLE * (saving > 0)):
            self._build(self.objective, point, share, None)
            return True
        if not self._poolable or self._whole:
            return False
        if self._steps in RECENTRED:
            curvatures, self._centres = self.objective.class_curvatures(point)
            self._shares = curvatures / curvatures.mean()
        if cost > POOL_ABOVE * step_cost and self._centres is not None:
            cost, share = self._price(point.shape[1])
            # It may halve the steps, but each then has two triangular solves. Later ones differ little.
            saving = to_come * (step_cost - point.size * point.shape[1] / 2) / 2
            if cost <= saving and max(cost, 2 * self._owed) <= self._spent:
                self._build(self.objective, point, share, self._centres)
        return False

    def is_exact_at(self, point: Matrix) -> bool:
        """Return whether the whole Hessian was built at this very point."""
        return self._whole and point is self._built_for

    def renew(self, point: Matrix, steps: float = np.inf) -> bool:
        """Build a whole Hessian at `point`, if it has none and `steps` cost more. Return whether it did."""
        cost, share = self._price(point.size)
        if cost >= steps * self._step_cost() or self.is_exact_at(point):
            return False
        self._build(self.objective, point, share, None)
        return True

    def _build(self, objective: Objective, point: Matrix, share: float, centres: Matrix | None) -> None:
        self.hessian, self._whole = objective.hessian(point, share, centres), centres is None
        self._owed = 0.0 if self._whole else self._owed + self._spent
        self._factor, self._spent, self._builds = None, 0.0, self._builds + 1
        self._built_for, self._built_at = point, np.sqrt(self._diagonal(1.0))

    def hand_over(self, objective: Objective, point: Matrix) -> None:
        """Go on from a sample to all the rows, with the Hessian of the whole sample if that is cheap."""
        sample, cost = self.objective, objective.cost
        if sample.n_rows * point.size**2 / 2 / BLAS_SPEED < 2 * cost:
            self._build(sample, point, 4.0, None)
            self._builds = 12
        self.objective, self._factor, self._spent = objective, None, -3 * cost

    def _diagonal(self, shares: Any) -> Array:
        return self.objective.curvature * shares * self._variances + (self.objective.l2 + 1e-300)

    def solve(self, vectors: Array, free: Any, damping: float) -> Array:
        """Apply the inverse to each of a stack of `vectors`, over the `free` entries, or all if None."""
        if self._whole:
            return self._solve_hessian(vectors, free, damping)
        centres, diagonal = self._centres, self._diagonal(self._shares)
        if centres is None:
            return vectors / diagonal
        vectors = vectors - vectors[:, :, -1:] * centres
        if self.hessian is None:
            vectors /= diagonal
        else:  # The pooled Hessian gives the correlations, and the diagonal each class's present scale.
            scale = self._built_at / np.sqrt(diagonal)
            vectors = scale * self._solve_hessian(scale * vectors, None, 0.0)
        vectors[:, :, -1] -= np.einsum("ikj,kj->ik", vectors, centres)
        return vectors

    def _solve_hessian(self, vectors: Array, free: Any, damping: float) -> Array:
        stale = free is not None and (damping < self._damping / 1000 or not np.array_equal(free, self._free))
        if self._factor is None or stale:
            self._factor, self._free, self._damping = self._factorise(free, damping), free, damping
        if free is None:
            return dpotrs(self._factor, vectors.reshape(-1, len(self._factor)).T)[0].T.reshape(vectors.shape)
        solutions = np.zeros(vectors.shape)
        solutions[:, free] = dpotrs(self._factor, vectors[:, free].T)[0].T
        return solutions

    def _factorise(self, free: Any, damping: float) -> Matrix:
        (hessian, root), side = self.hessian, self.shape[1]
        diagonal = (hessian.diagonal().reshape(-1, side) + self.objective.l2).ravel()
        # An intercept that is not fitted is pinned by a huge curvature.
        diagonal[side - 1 :: side] += 0 if self.objective.fit_intercept else 1e200
        used = slice(None) if free is None else free.ravel()
        for ridge in (1e-13, 1e-10, 1e-6, 1.0, 1e6):  # Rounding can leave a singular matrix indefinite.
            matrix = hessian.copy() if free is None else hessian[np.ix_(free.ravel(), free.ravel())]
            matrix.reshape(-1)[:: len(matrix) + 1] = diagonal[used] * (1 + ridge) + (damping + 1e-100)
            factor, failed = dpotrf(matrix.T, overwrite_a=True, clean=False)
            if not failed:
                break
        if len(root) and self.shape[0] > 1 and not self.objective.lasso:
            # Only a minute penalty resists adding the same to every class in these columns. No step does
            # that, but the gradient's rounding would ask for so much of it that the rest had no digits left.
            same = np.arange(side) == self.objective.outliers.columns[:, None]
            root = np.concatenate([root, np.tile(same, self.shape[0])])
        if len(root):
            factor = dtpqrt(0, min(32, len(factor)), factor, root[:, used], overwrite_a=True)[0]
        return factor


def _levelled_variances(objective: Objective) -> Vector:
    """Return the variances that the diagonal assumes, which are the columns' own unless the table is wide.

    Few rows bend few directions, each of them more. In the others only the penalty bends the objective, the
    same for every column in the user's units, and scaling columns apart would spread those eigenvalues.
    """
    # The frame makes each column's mean square and its `l2` add up to 1.
    variances, l2, rank = 1 - objective.l2, objective.l2[:-1], objective.n_rows // 4
    if isinstance(objective.rows[0], SparseRows) or objective.lasso:
        return variances
    if rank < np.count_nonzero(l2):
        typical = np.partition(l2[l2 > 0], rank)[rank]
        level = np.minimum(l2, MOST_LEVELLING * typical) / typical * (1 - typical)
        variances[:-1] = np.maximum(variances[:-1], level)
    return variances * (1 + len(l2) / objective.n_rows)
