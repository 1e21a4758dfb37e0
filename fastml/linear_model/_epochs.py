"""Epochs of per-row updates, for the perceptron and SGD: order, penalties and averaging.

Each step needs the one before, so an epoch runs on one thread, and in a shuffled order it would mostly
wait for memory. The order is known in advance, so each visit asks for a row that comes later.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import LARGEST_BLOCK
from fastml._core.compile import helper, kernel
from fastml._core.sparse import row_cost
from fastml._core.table import Table
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, prefetch
from fastml._primitives.moments import NO_WEIGHTS
from fastml._primitives.random import new_stream, shuffle
from fastml._primitives.tile import aligned_zeros, round_up
from fastml.linear_model._standard_rows import (
    BIAS,
    LANES,
    Frame,
    fetch,
    move,
    pay_centre,
    score,
    standard_rows,
)
from fastml.linear_model._step_rules import loss, rate_at, respond

# Far enough ahead to cover a trip to memory, near enough for the rows to stay in the first-level cache.
MOST_ROWS_AHEAD, VALUES_AHEAD = 12, 600
# Outputs take turns on a run of dense rows that fits the second-level cache.
VALUES_PER_RUN = 16_384
# A penalty touches every coefficient, so it is applied in bulk: per row, to about this many.
SHRUNK_PER_ROW, FEWEST_ROWS_PER_SHRINK = 4, 8
#: The rows of a tally: updates made, loss before each update, loss of the `checked` weights, and penalty.
UPDATES, RUNNING_LOSS, CHECKED_LOSS, PENALTY = range(4)
#: The layers of `state`: the weights; each change times the number of averaged steps before it;
#: weights whose loss is measured on the way; and the L1 shrinkage received so far.
CURRENT, LAGGED, CHECKED, RECEIVED = range(4)


class Settings(NamedTuple):
    """What the perceptron's and SGD's parameters have in common."""

    fit_intercept: bool
    shuffle: bool
    seed: int
    l1: float
    l2: float
    #: The first step that counts towards the average; 0 for no average.
    average_from: int
    #: The share of rows to hold out.
    held_out: float
    n_jobs: int | None


class _Plan(NamedTuple):
    one: float
    average_from: int
    ahead: int
    rows_per_run: int
    learn: bool
    check: bool


class Learner:
    """One weight vector per output, in the coordinates of `frame`, and the rows that train them."""

    def __init__(
        self, table: Table, y: Array, weights: Vector | None, frame: Frame, settings: Settings, n_outputs: int
    ) -> None:
        X = table.values
        self.table, self.y, self.frame, self.settings = table, y, frame, settings
        self.stream = new_stream(settings.seed)
        self.order = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        if len(self.order) < len(y):
            table.require_finite(settings.n_jobs)
        self.held_out = self._hold_out() if settings.held_out else self.order[:0]
        self.total_weight = len(self.order) if weights is None else float(weights[self.order].sum())
        self.state = aligned_zeros(
            (4, n_outputs, round_up(X.shape[1], LANES) + round_up(3, LANES)), np.float64
        )
        self.active = np.arange(n_outputs)
        self.steps, self._elapsed = 0, 0.0
        self._penalties = np.empty((2, X.shape[1] if settings.l1 or settings.l2 else 0))
        if self._penalties.size:
            # Stated in the user's units, a penalty differs by column in these.
            self._penalties[0] = settings.l1 * frame.gain
            self._penalties[1] = np.minimum(np.sqrt(settings.l2) * frame.gain, 1e100) ** 2
        period = max(FEWEST_ROWS_PER_SHRINK, X.shape[1] // SHRUNK_PER_ROW)
        self.rows = standard_rows(X, frame, settings.n_jobs)
        self.weights = NO_WEIGHTS if weights is None else weights
        self._rows_per_call = round_up(int(1 + 4 * LARGEST_BLOCK / (row_cost(X) + 32) / n_outputs), period)
        if not self._penalties.size:
            period = self._rows_per_call if len(self.rows.centre) else 1 + VALUES_PER_RUN // X.shape[1]
        ahead = int(min(MOST_ROWS_AHEAD, 2 + VALUES_AHEAD // row_cost(X)))
        self._plan = (float(settings.fit_intercept), settings.average_from, ahead, period)

    def _hold_out(self) -> Indices:
        """Take rows out of the order, at random, and evenly from each class."""
        rows = self.order
        shuffle(rows, self.stream)
        if self.y.dtype.kind == "i":
            rows = rows[np.argsort(self.y[rows], kind="stable")]
        chosen = np.diff(np.ceil(np.arange(len(rows) + 1) * self.settings.held_out)) > 0
        if chosen.all():
            raise ValueError(
                f"validation_fraction leaves none of the n_samples={len(rows)} rows to train on."
            )
        self.order = np.sort(rows[~chosen])
        return np.sort(rows[chosen])

    def start_from(self, current: tuple[Matrix, Vector], average: tuple[Matrix, Vector], steps: int) -> None:
        """Resume after `steps` steps, from coefficients and intercepts in the user's units."""
        self.steps = steps
        for layer, given in ((CURRENT, current), (LAGGED, average)):
            coef, self.state[layer, :, BIAS] = self.frame.from_user(*given)
            self.state[layer, :, : coef.shape[1]] = coef
        self.state[LAGGED] = (self.state[CURRENT] - self.state[LAGGED]) * self._averaged_steps()
        self._pay(CURRENT)

    def _averaged_steps(self) -> int:
        return max(0, self.steps - self.settings.average_from + 1) if self.settings.average_from else 0

    def _pay(self, layer: int) -> None:
        if len(self.rows.centre):
            pay_centre(self.rows.centre, self.state[layer])

    def result(self) -> Matrix:
        """Return the weights, or their average if one is kept, as a new array."""
        if not self._averaged_steps():
            return self.state[CURRENT].copy()
        self._pay(LAGGED)
        return self.state[CURRENT] - self.state[LAGGED] / self._averaged_steps()

    def to_user(self, weights: Array, dtype: Any = np.float64) -> tuple[Matrix, Vector]:
        """Return weight vectors as coefficients and intercepts in the user's units."""
        return self.frame.to_user(weights[..., : len(self.frame.gain)], weights[..., BIAS], dtype)

    def epoch(self, rule: Any, checked: Matrix | None = None) -> list[list[float]]:
        """Update the active outputs once per row, measuring `checked` on the way. Return each one's tally."""
        if self.settings.shuffle:
            shuffle(self.order, self.stream)
        return self._run(rule, self.order, checked, learn=True)

    def measure(self, rule: Any, checked: Matrix) -> list[float]:
        """Return each active output's total loss on the held-out rows, or if there are none, on all."""
        order = self.held_out if len(self.held_out) else self.order
        return [tally[CHECKED_LOSS] for tally in self._run(rule, order, checked, learn=False)]

    def _run(self, rule: Any, order: Indices, checked: Matrix | None, learn: bool) -> list[list[float]]:
        if checked is not None:
            self.state[CHECKED] = checked
            self._pay(CHECKED)
        tally, plan = np.zeros((self.state.shape[1], 4)), _Plan(*self._plan, learn, checked is not None)
        data = (self.rows, self.y, self.weights, self._penalties, self.active, self.state, tally)
        for start in range(0, len(order), self._rows_per_call):
            part = order[start : start + self._rows_per_call]
            self._elapsed = _train(rule, plan, part, *data, self.steps, self._elapsed)
            self.steps += len(part) * learn
        tallies = tally.tolist()
        if not sum(map(sum, tallies)) < np.inf:
            self.table.require_finite(self.settings.n_jobs)
            raise ValueError("The scores or their losses overflow. Divide X or y by a large number.")
        return tallies


@kernel
def _train(
    rule: Any,
    plan: _Plan,
    order: Indices,
    rows: Any,
    y: Array,
    row_weights: Vector,
    penalties: Matrix,
    active: Indices,
    state: Array,
    tally: Matrix,
    t: int,
    elapsed: float,
) -> float:
    """Visit the rows in `order`, after `t` earlier steps whose rates sum to `elapsed`; return the new sum."""
    for first in range(0, len(order), plan.rows_per_run):
        count, rates = min(plan.rows_per_run, len(order) - first), 0.0
        for k in active:
            if plan.learn:
                weights, lagged = state[CURRENT, k], state[LAGGED, k]
                rates = _learn(
                    rule, plan, order[first:], count, rows, y, row_weights, weights, lagged, tally[k], k, t
                )
            if plan.check:
                part = order[first : first + count]
                tally[k, CHECKED_LOSS] += _measure(rule, part, rows, y, row_weights, state[CHECKED, k], k)
        t += count
        if plan.learn:
            elapsed += rates
            _shrink(rows.centre, penalties, active, state, rates, elapsed, _lag(plan, t))
    for k in active:
        tally[k, PENALTY] = 0.0
        for column in range(penalties.shape[1]):
            size = abs(state[CURRENT, k, column])
            tally[k, PENALTY] += size * (penalties[0, column] + 0.5 * penalties[1, column] * size)
    return elapsed


@helper
def _lag(plan: _Plan, t: int) -> int:
    """Return how many averaged steps come before step `t`."""
    return max(0, t - plan.average_from) if plan.average_from else 0


@helper
def _learn(
    rule: Any,
    plan: _Plan,
    order: Indices,
    count: int,
    rows: Any,
    y: Array,
    row_weights: Vector,
    weights: Vector,
    lagged: Vector,
    tally: Vector,
    output: int,
    t: int,
) -> float:
    """Update one output's weights on the first `count` rows of `order`. Return the sum of the rates."""
    updates = losses = rates = 0.0
    for place in range(count):
        row, upcoming = entry(order, place), entry(order, min(place + plan.ahead, len(order) - 1))
        fetch(rows, upcoming)
        prefetch(y, upcoming)
        if len(row_weights):
            prefetch(row_weights, upcoming)
        value, length = score(rows, row, weights)
        target, rate = entry(y, row), rate_at(rule, t + place + 1)
        lost = loss(rule, value, target, output)
        if lost != 0:
            weight = entry(row_weights, row) if len(row_weights) else 1.0
            updates, losses = updates + 1, losses + weight * lost
            step, share = respond(rule, value, target, rate * weight, length + plan.one)
            move(rows, row, weights, step, plan.one)
            if plan.average_from:
                move(rows, row, lagged, step * _lag(plan, t + place + 1), plan.one)
            rate *= share
        rates += rate
    tally[UPDATES] += updates
    tally[RUNNING_LOSS] += losses
    return rates


@helper
def _measure(
    rule: Any, order: Indices, rows: Any, y: Array, row_weights: Vector, weights: Vector, output: int
) -> float:
    """Return one output's total loss on the rows in `order`."""
    losses = 0.0
    for row in order:
        weight = entry(row_weights, row) if len(row_weights) else 1.0
        losses += weight * loss(rule, score(rows, row, weights)[0], entry(y, row), output)
    return losses


@helper(inline=False)
def _shrink(
    centre: Vector, penalties: Matrix, active: Indices, state: Array, rate: float, elapsed: float, lag: int
) -> None:
    """Apply the penalty for steps whose rates sum to `rate`."""
    l1, l2 = penalties[0], penalties[1]
    if len(centre):
        pay_centre(centre, state[CURRENT])
    for k in active:
        weights, lagged, received = state[CURRENT, k], state[LAGGED, k], state[RECEIVED, k]
        for column in range(len(l1)):
            # Dividing is stable at any strength, where subtracting the gradient is not.
            before = weights[column] / (1 + rate * l2[column])
            # L1 shrinkage that a coefficient could not take, being zero, stays due. It then stays zero
            # in spite of noise (Tsuruoka, Tsujii and Ananiadou, 2009).
            due = elapsed * l1[column] + (received[column] if before > 0 else -received[column])
            after = np.copysign(max(abs(before) - due, 0.0), before)
            received[column] += after - before
            lagged[column] += lag * (after - weights[column])
            weights[column] = after
    if len(centre) and len(l1):
        pay_centre(centre, state[CURRENT])
