"""The logistic objective per unit of weight, in standardised coordinates, with its derivatives.

A point has one row per output: the coefficients, then the intercept.
"""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.moments import even_length
from fastml.linear_model._log_loss import merge_losses, pass_cost, summarise_loss
from fastml.linear_model._logistic_hessian import (
    Hessian,
    Recipe,
    cover_unseen,
    merge_hessians,
    summarise_hessian,
)
from fastml.linear_model._outliers import NO_OUTLIERS, spread_out
from fastml.linear_model._residuals import CURVATURE, INTERCEPTS, LOSS
from fastml.linear_model._standard_rows import Frame, centre_far_columns

# A block's gradient has one entry per column, so a block should read many more than that.
READS_PER_COLUMN = 64
# Python's share of a block is a tenth of this cost.
LEAST_BLOCK_COST = 600_000
# A cheaper pass is mostly Python, and gains nothing from single precision.
LEAST_ROUGH_COST = 150_000
# Single precision takes deviations and mean weights within this factor of 1, and uncentred means below this.
ROUGH_RANGE, ROUGH_MEAN = 1e8, 4.0
# A Hessian may be summed in single precision if the penalty is at least this share of the curvature.
ROUGH_PENALTY = 3e-5
# Each thread holds a Hessian of its own, up to this side.
LARGEST_THREADED_SIDE = 1500


class Objective:
    """Mean log loss + sum(l2 * point² / 2) + sum(l1 * |point|). Derivatives leave the last term out."""

    def __init__(
        self,
        rows: tuple[Any, Indices, Vector | None],
        n_outputs: int,
        weight: float,
        frame: Frame,
        l1: Vector,
        l2: Vector,
        fit_intercept: bool,
        n_jobs: int | None,
    ) -> None:
        X, self.frame = rows[0], frame
        if isinstance(X, SparseRows):
            X, left = centre_far_columns(X, frame)
            self.frame = Frame(left, frame.gain)
        self._far = not isinstance(X, SparseRows) and bool(frame.far_columns().any())
        self.rows, self.weight, self.l1, self.l2 = (X, *rows[1:]), weight, l1, l2
        self.n_outputs, self.fit_intercept, self.n_jobs = n_outputs, fit_intercept, n_jobs
        self.n_rows, self.lasso = X.shape[0], bool(l1.any())
        #: Whether passes are in single precision, which takes half the time.
        self.rough = False
        self._block_rows = int(1 + READS_PER_COLUMN * X.shape[1] / row_cost(X))
        self._cost = self.n_rows * pass_cost(X, n_outputs)
        self._slack = np.append(0.5 / (l2[:-1] + 1e-200), 0)
        self._least_l2 = float(l2[:-1].min(initial=1, where=frame.gain > 0))
        #: The mean over rows and outputs of p(1 - p), at the last point evaluated.
        self.curvature = 0.0
        #: With spreads and ranges in these coordinates.
        self.outliers = NO_OUTLIERS

    def every(self, stride: int) -> "Objective":
        """Return the objective of one row from each `stride` rows of dense data."""
        chosen, (X, codes, weights) = spread_out(self.n_rows, stride), self.rows
        weights = None if weights is None else read_only(weights[chosen])
        rows = (read_only(np.ascontiguousarray(X[chosen])), codes[chosen], weights)
        weight = len(chosen) if weights is None else float(weights.sum())
        # A little more penalty gives a sample an optimum even if it is separable.
        l2 = self.l2 + np.append(np.full(X.shape[1], 1 / len(chosen)), 0)
        sample = Objective(
            rows, self.n_outputs, weight, self.frame, self.l1, l2, self.fit_intercept, self.n_jobs
        )
        sample.rough = self.rough
        return sample

    def roughen(self) -> None:
        """Make passes in single precision, if that suits the data and saves time."""
        X, gain = self.rows[0], self.frame.gain
        if self.cost < LEAST_ROUGH_COST or isinstance(X, SparseRows) or self.lasso:
            return
        sizes = np.append(gain[gain > 0], self.weight / self.n_rows)
        # Two classes are read in place, uncentred.
        readable = self.n_outputs > 1 or (
            X.dtype == np.float32 and abs(self.frame.mean * gain).max() < ROUGH_MEAN
        )
        in_range = sizes.min() > 1 / ROUGH_RANGE and sizes.max() < ROUGH_RANGE
        self.rough = bool(readable and in_range and not self.outliers)

    @property
    def cost(self) -> float:
        """The work in one evaluation, in the units of `fastml._core.blocks`."""
        return self._cost / 2 if self.rough else self._cost

    def _summariser(self, point: Matrix) -> tuple[Any, Vector | None]:
        """Return `summarise_loss` at `point`, and the mean that is left to subtract from its sums."""
        coef, mean = point[:, :-1] * self.frame.gain, self.frame.mean
        coef = coef.astype(np.float32) if self.rough else coef
        if self._far or (len(point) > 1 and not isinstance(self.rows[0], SparseRows)):
            return partial(summarise_loss, coef, point[:, -1].copy(), mean), None
        return partial(summarise_loss, coef, point[:, -1] - coef @ mean, None), mean

    def _sum_rows(self, point: Matrix, curvatures: bool) -> tuple[Vector, Matrix]:
        """Return the mean of the totals, and of each output's residual times the rows."""
        (summarise, left), cost = self._summariser(point), self.cost / self.n_rows
        rows = even_length(self.n_rows, max(self._block_rows, LEAST_BLOCK_COST / cost), 1)
        summarise = partial(summarise, curvatures=curvatures)
        totals, sums = reduce_blocks(summarise, merge_losses, self.rows, cost, self.n_jobs, rows)
        means = np.empty(point.shape)
        if left is not None:
            sums -= totals[INTERCEPTS:, None] * left
        np.multiply(sums, self.frame.gain, out=means[:, :-1])
        means[:, -1] = totals[INTERCEPTS:]
        means /= self.weight
        return totals / self.weight, means

    def evaluate(self, point: Matrix) -> tuple[float, Matrix]:
        """Return the value and the gradient."""
        (totals, gradient), pull = self._sum_rows(point, False), self.l2 * point
        self.curvature = float(totals[CURVATURE]) / len(point)
        value = float(totals[LOSS] + 0.5 * np.vdot(pull, point))
        value += float((self.l1 * np.abs(point)).sum()) if self.lasso else 0.0
        if self.rough and len(point) > 1:  # A Hessian would magnify the rounding in the sum over classes.
            gradient -= gradient.sum(axis=0) / len(point)
        gradient += pull
        if not self.fit_intercept:
            gradient[:, -1] = 0
        return value, gradient

    def class_curvatures(self, point: Matrix) -> tuple[Matrix, Matrix]:
        """Return each output's mean p(1 - p), as a column, and the centre of the rows under that weight."""
        means = self._sum_rows(point, True)[1]
        curvatures = means[:, -1:] + 1e-100
        means[:, -1] = 0
        return curvatures, means / curvatures * self.fit_intercept

    def most_fall(self, gradient: Matrix) -> float:
        """Return a bound on what the coefficients can gain: no direction is flatter than the penalty."""
        return float(np.vdot(gradient, gradient * self._slack))

    def hessian_dtype(self) -> Any:
        """Return float32 if the penalty outweighs its rounding, in every direction."""
        firm = 1e-8 < self.curvature < self._least_l2 / ROUGH_PENALTY
        return np.float32 if firm and not self.outliers else np.float64

    def hessian(self, point: Matrix, share: float, centres: Matrix | None) -> Hessian:
        """Estimate the loss's Hessian. `share` and `centres` are as in `Recipe`."""
        dtype = np.float64 if share == np.inf else self.hessian_dtype()
        recipe = Recipe(
            self._summariser(point)[0], self.frame, len(point), share, centres, dtype, self.outliers
        )
        size = point.size if centres is None else point.shape[1]
        cost = self.cost / self.n_rows + min(share, 1) * size * (8 + size / 32)
        rows = even_length(self.n_rows, max(self._block_rows, 2 * size / min(share, 1), 2e6 / cost), 1)
        n_jobs = self.n_jobs if size <= LARGEST_THREADED_SIDE else 1
        summarise = partial(summarise_hessian, recipe)
        products, root = reduce_blocks(summarise, merge_hessians, self.rows, cost, n_jobs, rows)
        products /= self.weight
        if share < np.inf:
            cover_unseen(products, point.shape[1], self.curvature)
        return Hessian(products, root / self.weight**0.5)
