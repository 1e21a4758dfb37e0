"""Epochs on a large dense table, by two threads that take turns.

One core can wait for only so many cache lines at once, and fetching a row takes several times as long as
learning from it. So each thread copies a leg of the order, standardised, into its own cache, waits for
the leg before to be learnt, and learns its own. Only the weights pass between the cores. The steps and
their order are those of one thread, and so are the results.

No thread relies on the other: it takes over a leg that is overdue, and sleeps while its partner is held up.
"""

import time
from typing import Any

import numpy as np

from fastml._core.compile import by_type, kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, load, load_first, prefetch, store
from fastml._primitives.atomic import add_one, claim, read_counter
from fastml._primitives.chunks import copy_shifted
from fastml._primitives.lanes import zeros
from fastml._primitives.rows import prefetch_row
from fastml._primitives.tile import aligned_zeros
from fastml.linear_model._epoch_kernel import Batch, Plan, run_batch
from fastml.linear_model._standard_rows import LANES, RawRows, ReadyRows
from fastml.linear_model._stopping import Stopping

#: The counters: legs begun and legs finished, the first leg that no thread is fetching (only a hint),
#: and what `run_batch` returned last.
BEGUN, FINISHED, UNFETCHED, OUTCOME = range(4)
# Looks at the counters, per value of a leg, before a partner is given up: some times what a leg takes.
LOOKS_PER_VALUE = 8
NAP_SECONDS = 1e-4


def take_turns(arguments: tuple[Any, ...], rows: RawRows, counters: Array) -> None:
    """Do this thread's share of `run_batch(*arguments)`. The result goes to `counters[OUTCOME]`."""
    leg = aligned_zeros((len(rows.places), rows.frame.shape[1]), np.float64)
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
        _fetch(rows.X, batch.order[start:stop], rows.frame, plan.rows_ahead, leg)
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


@by_type(inline=False)
def _fetch(X: Any, order: Any, frame: Any, ahead: Any, leg: Any) -> Any:
    """Copy the rows in `order` into `leg`, standardised. For column-major X the order must rise."""
    return _fetch_rows if X.layout == "C" else _fetch_columns


def _fetch_rows(X: Matrix, order: Indices, frame: Matrix, ahead: int, leg: Matrix) -> None:
    like, n_columns = zeros(np.float64, 1), X.shape[1]
    for row in order[:ahead]:
        prefetch_row(X, row)
    for place in range(len(order)):
        row, upcoming = entry(order, place), entry(order, min(place + ahead, len(order) - 1))
        column = 0
        while column + LANES < n_columns:
            prefetch(X, (upcoming, column))
            centred = load(X, (row, column), like) - load(frame, (0, column), like)
            store(leg, (place, column), centred * load(frame, (1, column), like))
            column += LANES
        prefetch(X, (upcoming, column))
        prefetch(X, (upcoming, n_columns - 1))
        centred = load_first(X, (row, column), like, n_columns - column) - load(frame, (0, column), like)
        store(leg, (place, column), centred * load(frame, (1, column), like))


def _fetch_columns(X: Matrix, order: Indices, frame: Matrix, ahead: int, leg: Matrix) -> None:
    like, place = zeros(np.float64, 1), 0
    count = len(order) if order[-1] - order[0] < len(order) else 1  # All at once, unless rows are skipped.
    while place < len(order):
        copy_shifted(X, order[place], count, frame[0], leg[place:])
        place += count
    for place in range(len(order)):
        for column in range(0, leg.shape[1], LANES):
            store(leg, (place, column), load(leg, (place, column), like) * load(frame, (1, column), like))
