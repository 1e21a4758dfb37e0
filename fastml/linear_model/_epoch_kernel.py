"""The compiled epochs of the perceptron and SGD: steps, penalties and averaging.

Each step needs the one before, so the steps run on one thread, and in a shuffled order they would mostly
wait for memory. The order is known in advance, so each visit asks for a row that comes later.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import helper, kernel, pasted
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry
from fastml._primitives.random import shuffle
from fastml.linear_model._row_steps import move, score, settle
from fastml.linear_model._step_rules import loss, rate_at, respond
from fastml.linear_model._stopping import Stopping, judge

#: The layers of `state`: the weights; each change times the number of averaged steps before it; the result
#: of the last whole epoch; the best such result; and the L1 shrinkage received so far.
CURRENT, LAGGED, LATEST, BEST, RECEIVED = range(5)
#: Steps taken, epochs finished, and the sum of the steps' rates.
CLOCK = np.dtype([("steps", np.int64), ("epochs", np.int64), ("elapsed", np.float64)])
OVERFLOW = -1


class Batch(NamedTuple):
    """Rows to visit, with their targets and weights (or none) in the same order, and what to do there."""

    order: Indices
    targets: Array
    weights: Vector
    learn: bool
    #: Measure the loss of the `LATEST` weights.
    check: bool
    ends_pass: bool
    ends_epoch: bool
    #: The batch is a whole epoch, and the kernel shuffles it each time.
    reshuffle: bool


class Plan(NamedTuple):
    #: The input that the intercept multiplies: 1, or 0 without an intercept.
    one: float
    average_from: int
    rows_ahead: int
    #: The outputs take turns on this many rows, and then the penalty is applied.
    rows_per_run: int


@kernel
def run_batch(
    rule: Any,
    plan: Plan,
    stopping: Stopping,
    rows: Any,
    batch: Batch,
    shared: Any,
    curve: Vector,
) -> int:
    """Visit the batch up to `len(curve)` times. Return the number of epochs that ended, or `OVERFLOW`."""
    y, row_weights, stream, penalties, state, records, clocks = shared
    clock = clocks[0]
    for epoch in range(len(curve)):
        if batch.reshuffle:
            shuffle(batch.order, stream)
            for place in range(len(batch.order)):
                batch.targets[place] = entry(y, entry(batch.order, place))
            for place in range(len(batch.weights)):
                batch.weights[place] = entry(row_weights, entry(batch.order, place))
        check = batch.check and (clock.epochs > 0 or not batch.learn)
        settle(rows, state[CURRENT])
        for first in range(0, len(batch.order), plan.rows_per_run):
            last, rates = min(first + plan.rows_per_run, len(batch.order)), 0.0
            for k in range(len(records)):
                if records[k].active and batch.learn:
                    rates = _learn(rule, plan, rows, batch, first, last, state, records, k, clock.steps)
                if records[k].active and check:
                    # Once the weights cannot be the best, only a held-out loss is still of use.
                    enough = np.inf if stopping.held_out else records[k].least_checked_loss
                    _measure(rule, plan, rows, batch, first, last, state, records, k, enough)
            if batch.learn:
                clock.steps += last - first
                clock.elapsed += rates
                if penalties.shape[1]:
                    settle(rows, state[CURRENT])
                    _shrink(penalties, state, records, rates, clock.elapsed, _lag(plan, clock.steps))
                    settle(rows, state[CURRENT])
        if batch.ends_pass:
            settle(rows, state[CURRENT])
            if not _end_pass(penalties, state, records, _lag(plan, clock.steps + 1), batch.learn, check):
                return OVERFLOW
            settle(rows, state[LATEST])
        if not batch.ends_epoch:
            return 0
        curve[epoch], going_on = judge(rule, stopping, records)
        clock.epochs += 1
        if not going_on:
            return epoch + 1
    return len(curve)


@helper
def _lag(plan: Plan, t: int) -> int:
    """Return how many averaged steps come before step `t`."""
    return t - plan.average_from if 0 < plan.average_from < t else 0


@pasted
def _learn(
    rule: Any,
    plan: Plan,
    rows: Any,
    batch: Batch,
    first: int,
    last: int,
    state: Array,
    records: Array,
    k: int,
    t: int,
) -> float:
    """Update output `k` on places first..last of the batch, after `t` steps. Return the sum of the rates."""
    weights, lagged, record = state[CURRENT, k], state[LAGGED, k], records[k]
    updates, losses, rates, pace = 0, 0.0, 0.0, record.pace
    for place in range(first, last):
        row = entry(batch.order, place)
        value, length = score(rows, batch.order, place, plan.rows_ahead, weights)
        t += 1
        target, rate = entry(batch.targets, place), pace * rate_at(rule, t)
        lost = loss(rule, value, target, k)
        if lost != 0:
            weight = entry(batch.weights, place) if len(batch.weights) else 1.0
            updates, losses = updates + 1, losses + weight * lost
            step, share = respond(rule, value, target, rate * weight, length + plan.one)
            move(rows, row, weights, step, plan.one)
            if plan.average_from:
                move(rows, row, lagged, step * _lag(plan, t), plan.one)
            rate *= share
        rates += rate
    record.updates += updates
    record.running_loss += losses
    return rates


@pasted
def _measure(
    rule: Any,
    plan: Plan,
    rows: Any,
    batch: Batch,
    first: int,
    last: int,
    state: Array,
    records: Array,
    k: int,
    enough: float,
) -> None:
    """Add the loss of output `k` on places first..last to its record, until that passes `enough`."""
    weights, losses = state[LATEST, k], records[k].checked_loss
    for place in range(first, last):
        if losses > enough:
            break
        value, _ = score(rows, batch.order, place, plan.rows_ahead, weights)
        lost = loss(rule, value, entry(batch.targets, place), k)
        if lost != 0:
            losses += lost * entry(batch.weights, place) if len(batch.weights) else lost
    records[k].checked_loss = losses


@helper(inline=False)
def _shrink(penalties: Matrix, state: Array, records: Array, rate: float, elapsed: float, lag: int) -> None:
    """Apply the penalty for steps whose rates sum to `rate`."""
    l1, l2 = penalties[0], penalties[1]
    for k in range(len(records)):
        weights, lagged, received = state[CURRENT, k], state[LAGGED, k], state[RECEIVED, k]
        for column in range(len(l1) * records[k].active):
            # Dividing is stable at any strength, where subtracting the gradient is not.
            before = weights[column] / (1 + rate * l2[column])
            # L1 shrinkage that a coefficient could not take, being zero, stays due. It then stays zero
            # in spite of noise (Tsuruoka, Tsujii and Ananiadou, 2009).
            due = elapsed * l1[column] + (received[column] if before > 0 else -received[column])
            after = np.copysign(max(abs(before) - due, 0.0), before)
            received[column] += after - before
            lagged[column] += lag * (after - weights[column])
            weights[column] = after


@helper(inline=False)
def _end_pass(
    penalties: Matrix, state: Array, records: Array, averaged: int, learnt: bool, checked: bool
) -> bool:
    """Keep checked weights that are the best so far, and publish new ones. Return whether all is finite."""
    for k in range(len(records)):
        record = records[k]
        if not record.active:
            continue
        keep = checked and record.checked_loss <= record.least_checked_loss
        if keep:
            record.least_checked_loss = record.checked_loss
        penalty = length = 0.0
        for column in range(np.uintp(state.shape[2])):
            weight = entry(state, (CURRENT, k, column))
            if keep:
                state[BEST, k, column] = entry(state, (LATEST, k, column))
            if learnt:
                lag = entry(state, (LAGGED, k, column)) / averaged if averaged else 0.0
                state[LATEST, k, column] = weight - lag
            length += weight * weight
            if column < penalties.shape[1]:
                l1, l2 = entry(penalties, (0, column)), entry(penalties, (1, column))
                penalty += abs(weight) * (l1 + 0.5 * l2 * abs(weight))
        record.penalty, record.length = penalty, length
        if not record.running_loss + record.checked_loss + penalty < np.inf:
            return False
    return True
