"""The logistic objective per unit of weight, in standardised coordinates, with its derivatives.

A point has one row per output: the coefficients, then the intercept.
"""

import math
from functools import partial
from operator import iadd
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import Table, read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.moments import column_moments
from fastml.linear_model._log_loss import CURVATURE, INTERCEPTS, LOSS, merge_losses, pass_cost, summarise_loss
from fastml.linear_model._outliers import find_outliers, spread_out
from fastml.linear_model._standard_rows import Frame, centre_far_columns

# The rows of a Hessian are expanded in pieces of this many values.
PIECE_VALUES = 2**20
# A block's gradient has one entry per column, so a block should read many more than that.
READS_PER_COLUMN = 64
# In a sample, a column with less than this part of its expected curvature was missed.
UNSEEN = 1e-9


class Objective:
    """Mean log loss + sum(l2 * point² / 2) + sum(l1 * |point|). Derivatives leave the last term out."""

    def __init__(
        self,
        rows: tuple[Any, Indices, Vector | None],
        weight: float,
        frame: Frame,
        l1: Vector,
        l2: Vector,
        fit_intercept: bool,
        n_jobs: int | None,
    ) -> None:
        X, self.origin, self.frame = rows[0], None, frame
        # What is left of the mean is subtracted from the sums, not from each value.
        self.left = frame.mean
        if isinstance(X, SparseRows):
            X, self.left = centre_far_columns(X, frame)
            self.frame = Frame(self.left, frame.gain)
        elif frame.far_columns().any():
            self.origin, self.left = frame.mean, np.zeros_like(frame.mean)
        self.rows, self.weight, self.l1, self.l2 = (X, *rows[1:]), weight, l1, l2
        self.fit_intercept, self.n_jobs = fit_intercept, n_jobs
        self.n_rows, self.lasso = X.shape[0], bool(l1.any())
        self._block_rows = int(1 + READS_PER_COLUMN * X.shape[1] / row_cost(X))
        #: The mean over rows and outputs of p(1 - p), at the last point evaluated.
        self.curvature = 0.0
        #: The columns that have outliers, and the spread of most of their values in these coordinates.
        self.outlying, self.spread = np.empty(0, np.intp), np.empty(0)

    def every(self, stride: int) -> "Objective":
        """Return the objective of one row from each `stride` rows of dense data."""
        chosen, (X, codes, weights) = spread_out(self.n_rows, stride), self.rows
        weights = None if weights is None else read_only(weights[chosen])
        rows = (read_only(np.ascontiguousarray(X[chosen])), codes[chosen], weights)
        weight = len(chosen) if weights is None else float(weights.sum())
        return Objective(rows, weight, self.frame, self.l1, self.l2, self.fit_intercept, self.n_jobs)

    def cost(self, n_outputs: int) -> float:
        """Return the work in one evaluation, in the units of `fastml._core.blocks`."""
        return self.n_rows * pass_cost(self.rows[0], n_outputs)

    def _summariser(self, point: Matrix) -> Any:
        coef = point[:, :-1] * self.frame.gain
        return partial(summarise_loss, coef, point[:, -1] - (coef * self.left).sum(axis=1), self.origin)

    def evaluate(self, point: Matrix) -> tuple[float, Matrix]:
        """Return the value and the gradient."""
        cost = pass_cost(self.rows[0], len(point))
        totals, sums = reduce_blocks(
            self._summariser(point), merge_losses, self.rows, cost, self.n_jobs, self._block_rows
        )
        totals = totals / self.weight
        self.curvature = float(totals[CURVATURE]) / len(point)
        gradient = self.l2 * point
        value = float(totals[LOSS] + 0.5 * (gradient * point).sum())
        value += float((self.l1 * np.abs(point)).sum()) if self.lasso else 0.0
        gradient[:, :-1] += (sums / self.weight - totals[INTERCEPTS:, None] * self.left) * self.frame.gain
        gradient[:, -1] = totals[INTERCEPTS:] * self.fit_intercept
        return value, gradient

    def hides_a_fall(self, slope: Matrix, least: float) -> bool:
        """Return whether the slope is above `least` in a column with outliers, on its other rows' scale."""
        return bool(self.outlying.size and (np.abs(slope[:, self.outlying]) > least * self.spread).any())

    def hessian(self, point: Matrix, share: float, pooled: bool) -> Matrix:
        """Estimate the loss's Hessian from `share` of the rows. If `pooled`, average it over outputs."""
        summarise = partial(
            _summarise_hessian, self._summariser(point), self.frame, len(point), share, pooled
        )
        size, cost = point.shape[1] if pooled else point.size, pass_cost(self.rows[0], len(point))
        # One block at a time, since BLAS brings its own threads.
        rows = max(self._block_rows, int(4 * size / share))
        hessian = reduce_blocks(summarise, iadd, self.rows, cost, 1, rows) / self.weight
        diagonal = hessian.reshape(-1)[:: size + 1]
        if share < 1:
            centred = diagonal - hessian[-1] ** 2 / (hessian[-1, -1] or 1)
            centred[-1] = diagonal[-1]
            diagonal[centred <= UNSEEN * self.curvature] += self.curvature
        return hessian


def standardised_objective(
    table: Table, codes: Any, weights: Any, C: float, l1_ratio: float, fit_intercept: bool, n_jobs: int | None
) -> tuple[Objective, Frame]:
    """Return the objective, and the frame that turns its points into the user's coefficients."""
    moments = column_moments(table, weights, n_jobs)
    weight = float(moments.weight[0])
    strength = 1 / (C * weight)
    # A column narrower than the penalty allows for is not enlarged all the way.
    least = math.sqrt(strength * (1 - l1_ratio))
    frame = Frame.of(moments, fit_intercept, least)
    if fit_intercept:  # Fitting a constant's rounding errors would take a coefficient that ruins every score.
        frame.gain[moments.deviation <= np.spacing(np.abs(moments.mean))] = 0
    outlying, centre, spread = find_outliers(table.values, moments)
    frame.mean[outlying] = centre * fit_intercept
    gain = np.append(frame.gain, 0)
    l1, l2 = gain * (strength * l1_ratio), (gain * least) ** 2
    objective = Objective((table.values, codes, weights), weight, frame, l1, l2, fit_intercept, n_jobs)
    objective.outlying, objective.spread = outlying, spread * gain[outlying]
    return objective, frame


def _summarise_hessian(
    summarise: Any,
    frame: Frame,
    n_outputs: int,
    share: float,
    pooled: bool,
    X: Any,
    codes: Indices,
    weights: Vector | None,
    start: int,
    stop: int,
) -> Matrix:
    chances = np.empty((n_outputs, stop - start))
    summarise(X, codes, weights, start, stop, chances)
    if weights is not None:
        np.divide(chances, weights[start:stop], out=chances, where=weights[start:stop] > 0)
    wrong = np.abs(chances)  # p(1 - p) is the same for the chance of either outcome.
    bends = np.maximum(wrong * (1 - wrong), 0).sum(axis=0)
    counts = np.ones(stop - start) if weights is None else weights[start:stop]
    chosen = np.flatnonzero(bends * counts)
    if share < 1 and chosen.size:
        # Rows are drawn in proportion to their curvature, at even steps along its running sum.
        mass = (bends * counts)[chosen]
        odds = np.minimum(1, mass * (share * (stop - start) / mass.sum()))
        drawn = np.diff(np.floor(0.5 + odds.cumsum()), prepend=0) > 0
        counts = counts[chosen[drawn]] / odds[drawn]
        chosen = chosen[drawn]
    else:
        counts = counts[chosen]
    side, blocks = X.shape[1] + 1, 1 if pooled else n_outputs
    products = np.zeros((blocks * side, blocks * side))
    source, step = X.to_scipy() if isinstance(X, SparseRows) else X, max(512, PIECE_VALUES // len(products))
    for first in range(0, len(chosen), step):
        rows, count = chosen[first : first + step], counts[first : first + step]
        piece, Z = source[start + rows], np.ones((len(rows), side))
        Z[:, :-1] = ((piece if source is X else piece.toarray()) - frame.mean) * frame.gain
        if blocks == 1:
            Z *= np.sqrt(count * bends[rows] / n_outputs)[:, None]
        else:
            p = chances[:, rows].T + (codes[start + rows, None] == np.arange(blocks))
            Z = ((p * np.sqrt(count)[:, None])[:, :, None] * Z[:, None, :]).reshape(len(rows), -1)
        products += Z.T @ Z
    if blocks > 1:
        # Block (k, l) is -p_k p_l z z'. Each row of blocks sums to zero, which gives the diagonal ones
        # without the cancellation in p - p².
        by_class, own = products.reshape(blocks, side, blocks, side), np.arange(blocks)
        by_class[own, :, own] = 0
        by_class[own, :, own] = -by_class.sum(axis=2)
        products *= -1
    return products
