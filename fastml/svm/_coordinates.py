"""Dual coordinate ascent for linear machines with many columns: set one row's force at a time.

The weights are the sum of `sign * force * row`. A free intercept needs the signed forces to balance, which
an augmented Lagrangian brings about: the intercept moves with the imbalance, and again after each epoch.
"""

from typing import Any

import numpy as np
from numba import types

from fastml._core.blocks import LARGEST_BLOCK
from fastml._core.compile import by_type, kernel
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import prefetch
from fastml._primitives.random import new_stream, shuffle
from fastml._primitives.rows import add_scaled, dot, prefetch_row, row_of

# What is known of each row lies side by side, since rows are visited in a random order.
FORCE, SIGN, CAP, SOFTNESS, SQUARES = range(5)
# The entries of `totals`.
INTERCEPT, IMBALANCE, WORST = range(3)
# The intercept acts as a column with this share of a typical row's squares.
INTERCEPT_SHARE = 0.1
ROWS_AHEAD = 3
# An epoch's fixed cost, as a share of the rows: it bounds the number of epochs when few rows are left.
EPOCH_COST = 0.02


class CoordinateAscent:
    """The state of one fit. `epochs` counts the work so far, in passes over all rows."""

    first_tol = 0.1

    def __init__(self, X: Any, signs: Vector, prices: Vector, hinge: bool, intercept_weight: float) -> None:
        self.X = X if isinstance(X, SparseRows) else read_only(np.ascontiguousarray(X))
        self.coef, self.totals = np.zeros(X.shape[1]), np.zeros(3)
        self.priced, self.intercept_weight = np.flatnonzero(prices), INTERCEPT_SHARE * intercept_weight
        self.rows = np.zeros((len(signs), SQUARES + 1))
        self.rows[:, SIGN], self.rows[:, CAP], self.rows[:, SQUARES] = signs, prices if hinge else np.inf, -1
        if not hinge:
            self.rows[self.priced, SOFTNESS] = 0.5 / prices[self.priced]
        self.forces, self.stream, self.epochs = self.rows[:, FORCE], new_stream(0), 0.0

    def run(self, tol: float, most_epochs: float) -> None:
        """Go on until no margin is `tol` from where its force wants it, among rows not set aside."""
        active, worst = self.priced.copy(), np.inf
        step = max(1, int(4 * LARGEST_BLOCK / row_cost(self.X)))
        while worst > tol and self.epochs < most_epochs:
            shuffle(active, self.stream)
            self.epochs += len(active) / len(self.priced) + EPOCH_COST
            self.totals[WORST] = kept = 0
            state = (self.X, self.rows, self.coef, self.totals, self.intercept_weight, worst, active)
            for start in range(0, len(active), step):
                kept = _visit(*state, kept, start, min(start + step, len(active)))
            shift = self.intercept_weight * self.totals[IMBALANCE]
            self.totals[INTERCEPT] += shift
            active, worst = active[:kept], max(self.totals[WORST], abs(shift))
        self.intercept, self.imbalance = float(self.totals[INTERCEPT]), float(self.totals[IMBALANCE])


@kernel
def _visit(
    X: Any,
    rows: Matrix,
    coef: Vector,
    totals: Vector,
    intercept_weight: float,
    firm: float,
    active: Indices,
    kept: int,
    start: int,
    stop: int,
) -> int:
    """Set the forces of `active[start:stop]`, and move those not `firm`ly at a limit to `active[kept:]`."""
    for position in range(start, stop):
        row, coming = active[position], active[min(position + ROWS_AHEAD, stop - 1)]
        prefetch_row(X, coming)
        prefetch(rows, (coming, FORCE))
        own, values = rows[row], row_of(X, row)
        force = own[FORCE]
        slope = 1 - own[SIGN] * (dot(values, coef) + totals[INTERCEPT]) - own[SOFTNESS] * force
        if (force == 0 and slope < -firm) or (force == own[CAP] and slope > firm):
            continue
        active[kept] = row
        kept += 1
        if (force == 0 and slope <= 0) or (force == own[CAP] and slope >= 0):
            continue
        if own[SQUARES] < 0:
            own[SQUARES] = _squares(values)
        curvature = max(own[SQUARES] + own[SOFTNESS] + intercept_weight, 1e-300)
        own[FORCE] = min(max(force + slope / curvature, 0.0), own[CAP])
        change = own[SIGN] * (own[FORCE] - force)
        add_scaled(coef, change, values)
        totals[INTERCEPT] += intercept_weight * change
        totals[IMBALANCE] += change
        totals[WORST] = max(totals[WORST], abs(slope))
    return kept


@by_type
def _squares(row: Any) -> Any:
    return (lambda row: dot(row, row)) if isinstance(row, types.Array) else lambda row: dot(row[0], row[0])
