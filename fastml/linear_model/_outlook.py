"""How far a logistic fit is from its minimum, judging from the fall that each step expects."""

import math

import numpy as np

from fastml._core.types import Matrix
from fastml.linear_model._preconditioner import LARGEST_SIDE, Preconditioner

#: A smaller relative fall in the objective is lost in rounding.
ROUNDING = 1e-14
#: Without a penalty, separable data have no optimum: the objective counts as zero below this.
NEGLIGIBLE = 1e-8
# Single-precision gradients lead no closer to the minimum than this.
ROUGH_LIMIT = 1e-11
# A diagonal misses how flat correlated columns make the objective. So its estimate counts once the
# penalty's bound is within this factor of the tolerance, or once it is down to rounding.
LOOSEST_BOUND = 100.0
# L1 gives no bound and takes many steps, so where no Hessian can be built the estimate has this margin.
LASSO_MARGIN = 0.03
# A smaller relative slope in a column with outliers is lost in rounding.
LEAST_SLOPE = 1e-5
# In steps: what the rate of convergence is judged over, what is assumed to come before that, and a stall.
RECENT, FIRST_GUESS, STALL = 4, 6, 20


class Outlook:
    """`review` sets the attributes, which describe the step that is about to be taken."""

    def __init__(self, preconditioner: Preconditioner, tol: float, first_value: float) -> None:
        self.preconditioner, self.objective, self.tol = preconditioner, preconditioner.objective, tol
        self._floor, self._idle = NEGLIGIBLE * min(first_value, 1), 0
        #: For each step so far, the fall that it expected over the fall at which the fit may stop.
        self._shortfalls: list[float] = []

    def review(self, point: Matrix, value: float, fall: float, slope: Matrix, direction: Matrix) -> None:
        """Judge the step along `direction`. The one before it gained `fall`."""
        size, outliers = max(value, self._floor) or 1.0, self.objective.outliers
        #: The fall that the step expects, as a share of the objective.
        self.expected = expected = -float(np.vdot(slope, direction)) / 2 / size
        enough = max(ROUNDING, self.tol**2 * self._trust(slope, expected * size))
        self._shortfalls.append(expected / enough)
        newton = direction if self.preconditioner.is_exact_at(point) else None
        steep = outliers.hide_a_fall(slope, size * max(self.tol, LEAST_SLOPE), newton)
        self._idle = self._idle + 1 if steep and expected < max(enough, NEGLIGIBLE) else 0
        #: Whether an outlier may make the objective look flatter than it is.
        self.on_plateau = steep and self._idle <= outliers.longest_plateau
        #: Whether single precision has done what it can.
        self.blurred = self.objective.rough and (max(expected, enough) < ROUGH_LIMIT or self._has_stalled())
        # After a step that gained much, the estimate is believed only if it has fallen steeply.
        believed = expected * fall / size <= 1e4 * enough * enough or expected < 1e-3 * fall / size
        self.arrived = expected <= enough and believed and not (self.on_plateau or self.blurred)

    def is_close(self) -> bool:
        """Return whether a fit that can find no further step has converged."""
        return self.expected < 100 * NEGLIGIBLE and not (self.on_plateau and self.objective.outliers.are_wild)

    def steps_to_come(self) -> float:
        """Return the steps that are left at the recent rate, or infinity if there is no progress."""
        recent = self._shortfalls[-RECENT - 1 :]
        if len(recent) < 3:
            return FIRST_GUESS
        if not 1 < recent[-1] < 0.9 * recent[0]:
            return np.inf
        return (len(recent) - 1) * math.log(recent[-1]) / math.log(recent[0] / recent[-1])

    def _trust(self, slope: Matrix, expected: float) -> float:
        """Return the share of the tolerance that the estimate must be within."""
        if self.preconditioner.hessian is not None:
            return 1.0
        share = min(1, LOOSEST_BOUND * expected / (self.objective.most_fall(slope) + 1e-300))
        return max(share, LASSO_MARGIN * (self.objective.lasso and slope.size > LARGEST_SIDE))

    def _has_stalled(self) -> bool:
        past = self._shortfalls
        return len(past) > STALL and min(past[-STALL:]) > min(past[:-STALL])
