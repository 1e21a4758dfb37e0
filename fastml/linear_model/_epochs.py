"""Epochs of per-row updates, for the perceptron and SGD: which rows come when, and the weights' state.

Few rows run many epochs in one compiled call. Many rows run in batches, and while one thread learns from
a batch, another shuffles and gathers the targets for the next. Then it joins in, as `_relay` describes.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import LARGEST_BLOCK
from fastml._core.progress import Progress
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import Table, read_only
from fastml._core.threads import run_tasks
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.moments import NO_WEIGHTS
from fastml._primitives.random import new_stream, shuffle
from fastml._primitives.tile import aligned_zeros, round_up
from fastml.linear_model._epoch_kernel import (
    BEST,
    CLOCK,
    CURRENT,
    LAGGED,
    LATEST,
    OVERFLOW,
    Batch,
    Plan,
    run_batch,
)
from fastml.linear_model._relay import OUTCOME, take_turns
from fastml.linear_model._row_steps import BIAS
from fastml.linear_model._standard_rows import LANES, Frame, RawRows, standard_rows
from fastml.linear_model._stopping import NEW_RECORD, Stopping

# Far enough ahead to cover a trip to memory, near enough for the rows to stay in the first-level cache.
MOST_ROWS_AHEAD, VALUES_AHEAD = 12, 600
# A leg of dense rows fits the second-level cache, where the outputs take turns on it.
VALUES_PER_LEG, FEWEST_ROWS_PER_LEG = 32_768, 16
# A penalty touches every coefficient, so it is applied in bulk: per row, to about this many.
SHRUNK_PER_ROW, FEWEST_ROWS_PER_SHRINK = 4, 16
# A call lasts long enough to hide the next shuffle. A step costs as much as reading this many more values.
COST_PER_CALL, COST_OF_STEP = 8 * LARGEST_BLOCK, 32
# Shuffling fewer rows takes less time than handing the job to another thread.
FEWEST_ROWS_TO_SHARE = 30_000
# Closing an epoch takes time too, however few its rows.
MOST_REPEATS = 1000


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


class Learner:
    """One weight vector per output, in the coordinates of `frame`, and the rows that train them."""

    def __init__(
        self, table: Table, y: Array, weights: Vector | None, frame: Frame, settings: Settings, n_outputs: int
    ) -> None:
        X, n_columns = table.values, table.values.shape[1]
        self.table, self.y, self.frame, self.settings = table, read_only(y), frame, settings
        self.weights = NO_WEIGHTS if weights is None else weights
        self.stream = new_stream(settings.seed)
        self.order = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        if not len(self.order):
            raise ValueError("Every row has a weight of zero, in sample_weight or in class_weight.")
        if len(self.order) < len(y):
            table.require_finite(settings.n_jobs)
        self.held_out = self._hold_out() if settings.held_out else self.order[:0]
        self.total_weight = len(self.order) if weights is None else weights[self.order].sum()
        self.state = aligned_zeros(
            (5, n_outputs, round_up(n_columns, LANES) + round_up(3, LANES)), np.float64
        )
        self.records, self._clock = NEW_RECORD.repeat(n_outputs), np.zeros(1, CLOCK)
        self.path: list[Matrix] = []
        sparse, cost = isinstance(X, SparseRows), row_cost(X)
        self._rows_per_call = 1 + int(COST_PER_CALL / (cost + COST_OF_STEP) / n_outputs)
        rows_per_leg = max(FEWEST_ROWS_PER_LEG, VALUES_PER_LEG // round_up(n_columns, LANES))
        rows_per_run = self._rows_per_call if sparse else rows_per_leg
        self._penalties = np.empty((2, n_columns if settings.l1 or settings.l2 else 0))
        if self._penalties.size:
            # Stated in the user's units, a penalty differs by column in these.
            self._penalties[0] = settings.l1 * frame.gain
            self._penalties[1] = np.minimum(settings.l2**0.5 * frame.gain, 1e100) ** 2
            rows_per_run = min(rows_per_run, max(FEWEST_ROWS_PER_SHRINK, n_columns // SHRUNK_PER_ROW))
        rows_per_leg = min(round_up(rows_per_leg, rows_per_run), len(y))
        self.rows = standard_rows(X, frame, settings.shuffle, rows_per_leg, settings.n_jobs)
        if isinstance(self.rows, RawRows):
            self._legs = aligned_zeros((2, rows_per_leg, self.rows.frame.shape[1]), np.float64)
        ahead = int(min(MOST_ROWS_AHEAD, 2 + VALUES_AHEAD // cost))
        self._plan = Plan(float(settings.fit_intercept), settings.average_from, ahead, rows_per_run)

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

    @property
    def steps(self) -> int:
        return int(self._clock["steps"][0])

    @property
    def converged(self) -> bool:
        return all(self.records["converged"].tolist())

    def start_from(self, current: tuple[Matrix, Vector], average: tuple[Matrix, Vector], steps: int) -> None:
        """Resume after `steps` steps, from coefficients and intercepts in the user's units."""
        self._clock["steps"] = steps
        for layer, given in ((CURRENT, current), (LAGGED, average)):
            coef, self.state[layer, :, BIAS] = self.frame.from_user(*given)
            self.state[layer, :, : coef.shape[1]] = coef
        averaged = max(0, steps - self.settings.average_from + 1) if self.settings.average_from else 0
        self.state[LAGGED] = (self.state[CURRENT] - self.state[LAGGED]) * averaged

    def to_user(self, weights: Array, dtype: Any = np.float64) -> tuple[Matrix, Vector]:
        """Return weight vectors as coefficients and intercepts in the user's units."""
        with np.errstate(over="ignore", invalid="ignore"):
            coef, intercept = self.frame.to_user(
                weights[..., : len(self.frame.gain)], weights[..., BIAS], dtype
            )
        # A coefficient that is not finite spoils the intercept too.
        if not np.isfinite(intercept).all():
            raise ValueError(f"The coefficients overflow {coef.dtype}. Multiply X by a large number.")
        return coef, intercept

    def best(self) -> Matrix:
        """Return each output's weights of the least checked loss; the latest if it converged or has none."""
        latest = self.records["converged"] | (self.records["least_checked_loss"] == np.inf)
        return np.where(latest[:, None], self.state[LATEST], self.state[BEST])

    def train(
        self,
        rule: Any,
        max_iter: int,
        tol: float | None,
        patience: int,
        bar: Progress,
        check: bool = False,
        keep_path: bool = False,
    ) -> Vector:
        """Run epochs until every output stops, and return the mistakes or the objective of each epoch.

        With `check`, each epoch's result is measured during the next. With `keep_path` it goes to `path`.
        """
        limits = (0.0, 0) if tol is None else (float(tol), patience)
        stopping = Stopping(*limits, self.settings.held_out, len(self.order), float(self.total_weight))
        shared = (self.y, self.weights, self.stream, self._penalties, self.state, self.records, self._clock)
        calls = self._calls(int(max_iter), check, one_epoch_each=keep_path)
        curve: list[float] = []
        ready = [next(calls)]
        while ready and any(self.records["active"].tolist()):
            batch, repeats = ready.pop()
            figures = np.empty(repeats)
            arguments = (rule, self._plan, stopping, self.rows, batch, shared, figures)
            ended = self._run(arguments, lambda: ready.extend(islice(calls, 1)))
            if ended == OVERFLOW:
                self.table.require_finite(self.settings.n_jobs)
                raise ValueError("The scores or their losses overflow. Divide X or y by a large number.")
            if ended:
                curve.extend(figures[:ended].tolist())
                bar.advance(ended, **{"mistakes" if self.y.dtype.kind == "i" else "loss": curve[-1]})
                if keep_path:
                    self.path.append(self.state[LATEST].copy())
        return np.array(curve)

    def _run(self, arguments: tuple[Any, ...], prepare_next: Callable[[], None]) -> int:
        """Return `run_batch(*arguments)`, and prepare the next batch: meanwhile, if that is worthwhile."""
        relay = isinstance(self.rows, RawRows)
        if not relay and len(self.order) < FEWEST_ROWS_TO_SHARE:
            ended: int = run_batch(*arguments)
            prepare_next()
            return ended
        counters = np.zeros(4, np.int64)

        def task(thread: int) -> None:
            if thread:
                prepare_next()
            if relay:
                take_turns(arguments, self._legs[thread], counters)
            elif not thread:
                counters[OUTCOME] = run_batch(*arguments)

        run_tasks(task, 2, self.settings.n_jobs)
        return int(counters[OUTCOME])

    def _calls(self, max_iter: int, check: bool, one_epoch_each: bool) -> Iterator[tuple[Batch, int]]:
        """Yield the batch and its number of repeats for each compiled call of the longest fit."""
        validating, shuffled = len(self.held_out) > 0, self.settings.shuffle
        few = len(self.order) < min(FEWEST_ROWS_TO_SHARE, self._rows_per_call)
        if few and not (validating or isinstance(self.rows, RawRows)):
            batch = Batch(*self._gather(self.order), True, check, True, True, shuffled)
            repeats = 1 if one_epoch_each else min(self._rows_per_call // len(self.order), MOST_REPEATS)
            for done in range(0, max_iter, repeats):
                yield batch, min(repeats, max_iter - done)
        else:
            for _ in range(max_iter):
                if shuffled:
                    shuffle(self.order, self.stream)
                yield from self._pass(self.order, learn=True, check=check, ends_epoch=not validating)
                if validating:
                    yield from self._pass(self.held_out, learn=False, check=True, ends_epoch=True)
        if check:
            yield from self._pass(self.order, learn=False, check=True, ends_epoch=False)

    def _pass(
        self, order: Indices, learn: bool, check: bool, ends_epoch: bool
    ) -> Iterator[tuple[Batch, int]]:
        """Yield one pass over `order`, in batches of about equal length that hold whole runs."""
        n_batches = -(-len(order) // self._rows_per_call)
        length = round_up(-(-len(order) // n_batches), self._plan.rows_per_run)
        for start in range(0, len(order), length):
            rows, last = self._gather(order[start : start + length]), start + length >= len(order)
            yield Batch(*rows, learn, check, last, last and ends_epoch, False), 1

    def _gather(self, order: Indices) -> tuple[Indices, Array, Vector]:
        """Return a copy of `order`, and its targets and weights."""
        return (
            order.copy(),
            self.y.take(order),
            self.weights.take(order) if len(self.weights) else np.empty(0),
        )
