"""Epochs on a large dense table, by two threads that take turns.

One core can wait for only so many cache lines at once, and fetching a row takes several times as long as
learning from it. So each thread copies a leg of the order, standardised, into its own cache, waits for
the leg before to be learnt, and learns its own. Only the weights pass between the cores. The steps and
their order are those of one thread, and so are the results.

No thread relies on the other: it takes over a leg that is overdue, and sleeps while its partner is held up.
"""

import time
from typing import Any

from fastml._core.compile import kernel
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.atomic import add_one, claim, read_counter
from fastml.linear_model._epoch_kernel import Batch, Plan, run_batch
from fastml.linear_model._standard_rows import RawRows, ReadyRows, fetch
from fastml.linear_model._stopping import Stopping

#: The counters: legs begun and legs finished, the first leg that no thread is fetching (only a hint),
#: and what `run_batch` returned last.
BEGUN, FINISHED, UNFETCHED, OUTCOME = range(4)
# Looks at the counters, per value of a leg, before a partner is given up: some times what a leg takes.
LOOKS_PER_VALUE = 8
NAP_SECONDS = 1e-4


def take_turns(arguments: tuple[Any, ...], leg: Matrix, counters: Array) -> None:
    """Do this thread's share of `run_batch(*arguments)` in its own `leg`; see `counters[OUTCOME]`."""
    while not _run_legs(*arguments, leg, counters):
        time.sleep(NAP_SECONDS)  # The partner may be waiting for this very core.


@kernel
def _run_legs(
    rule: Any,
    plan: Plan,
    stopping: Stopping,
    rows: RawRows,
    batch: Batch,
    shared: Any,
    curve: Vector,
    leg: Matrix,
    counters: Array,
) -> bool:
    """Do what `run_batch` does, a leg at a time, with any other thread that has the same `counters`.

    Return whether the last leg has begun. If not, the partner is held up within a leg.
    """
    length, n_rows, overdue = len(leg), len(batch.order), False
    while True:
        mine = read_counter(counters, BEGUN)
        if mine * length >= n_rows:
            return True
        if not overdue:
            mine = min(max(mine, read_counter(counters, UNFETCHED)), (n_rows - 1) // length)
        counters[UNFETCHED] = mine + 1
        start, stop = mine * length, min((mine + 1) * length, n_rows)
        fetch(rows.X, batch.order[start:stop], rows.frame, plan.rows_ahead, leg)
        looks = LOOKS_PER_VALUE * leg.size
        while looks and read_counter(counters, FINISHED) < mine:
            looks -= 1
        finished = read_counter(counters, FINISHED)
        overdue = finished < mine
        if overdue and read_counter(counters, BEGUN) > finished:
            return False
        if not overdue and claim(counters, BEGUN, mine):
            order, targets, weights = (
                rows.places[: stop - start],
                batch.targets[start:stop],
                batch.weights[start:stop],
            )
            ends_pass, ends_epoch = batch.ends_pass and stop == n_rows, batch.ends_epoch and stop == n_rows
            part = Batch(order, targets, weights, batch.learn, batch.check, ends_pass, ends_epoch, False)
            counters[OUTCOME] = run_batch(rule, plan, stopping, ReadyRows(leg), part, shared, curve)
            add_one(counters, FINISHED)
