"""The dual problem of both kernel machines, solved a working set at a time.

Maximise `targets @ coef - coef @ K @ coef / 2 - epsilon * sum(|coef|)`, with `low <= coef <= high` and
`sum(coef) = 0`. It is solved when no coefficient gains more from rising than another loses from falling.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from fastml._core.progress import Progress
from fastml._core.threads import run_tasks
from fastml._core.types import Indices, Matrix, Vector
from fastml.svm._matrices import ComputedMatrix, GivenMatrix
from fastml.svm._smo import COEF, HIGH, LOW, POSITION, RESIDUAL, find_intercept, optimise, write_slopes

# A working set's kernel values about fill the second-level cache.
WORKING_ROWS = 384
# Up to here, one working set of all rows costs less than choosing several.
WHOLE_ROWS = 1024
# A part of the problem is solved until its gap is this share of the whole's, which the rest will then spoil.
PART_GAP = 0.1
# Rows times steps in one compiled call: some tens of milliseconds, so that Ctrl-C is seen.
CALL_WORK = 40_000_000
OVERFLOW = "The kernel's values overflow. Scale X with StandardScaler, or lower gamma or degree."

#: Takes the number of new steps, and the gap if it is known.
Report = Callable[[int, float | None], None]
Result = TypeVar("Result")


class Machine(NamedTuple):
    """A solution: the decision function is `K @ coef + intercept`."""

    coef: Vector
    intercept: float
    n_steps: int
    converged: bool


def first_state(targets: Vector, low: Vector, high: Vector) -> Matrix:
    """Return the state at coefficients of zero, with a column for each row."""
    return np.array([np.zeros(len(targets)), low, high, targets])


def steps_in_a_call(n_rows: int) -> int:
    """Return how many steps among these rows one compiled call may take."""
    return CALL_WORK // (n_rows + 64)


@dataclass
class DualSolver:
    """Solves one problem. `report(steps, gap)` is called after each working set, and may raise to stop."""

    epsilon: float
    tol: float
    most_steps: int
    shrinking: bool
    n_jobs: int | None
    report: Report
    n_steps: int = 0

    def solve(self, K: ComputedMatrix | GivenMatrix, state: Matrix) -> Machine:
        """Improve `state` in place, and stop at a gap of `tol` or after `most_steps`."""
        converged = self._improve(K, state, self.tol)
        intercept = find_intercept(state, state.shape[1], self.epsilon)
        if not math.isfinite(intercept):
            raise ValueError(OVERFLOW)
        return Machine(state[COEF], intercept, self.n_steps, converged)

    def _improve(self, K: ComputedMatrix | GivenMatrix, state: Matrix, tol: float) -> bool:
        """Bring the gap among these rows down to `tol`, and say whether that was reached."""
        n_rows = state.shape[1]
        if n_rows <= WHOLE_ROWS:
            return self._optimise(K.block(np.arange(n_rows)), state, tol, self.most_steps)
        recent, (up, down) = np.empty(0, np.intp), np.empty((2, n_rows))
        while True:
            write_slopes(state, self.epsilon, up, down)
            highest, lowest = up.max(), down.min()
            gap = highest - lowest
            if gap <= tol or self.n_steps >= self.most_steps:
                return bool(gap <= tol)
            self.report(0, gap)
            in_play = (up > lowest) | (down < highest)
            shrink = self.shrinking and np.count_nonzero(in_play) < n_rows / 2
            chosen = np.flatnonzero(in_play) if shrink else _working_set(up, down, recent)
            part, part_tol = state.take(chosen, axis=1), max(tol / 2, PART_GAP * gap)
            if shrink:  # Most rows are firmly at a bound: leave them out, and update them once afterwards.
                self._improve(K.subset(chosen, self.n_jobs), part, part_tol)
            else:
                self._optimise(K.block(chosen), part, part_tol, self.n_steps + 10 * WORKING_ROWS)
            if not np.isfinite(part[RESIDUAL]).all():
                raise ValueError(OVERFLOW)
            fall = state[COEF, chosen] - part[COEF]
            moved = np.flatnonzero(fall)
            if not len(moved):  # Steps have become smaller than the coefficients' last digit.
                return False
            state[COEF, chosen] = part[COEF]
            K.add_rows(chosen[moved], fall[moved], state[RESIDUAL])
            free = (part[LOW] < part[COEF]) & (part[COEF] < part[HIGH]) & (part[COEF] != 0)
            fresh = np.zeros(n_rows, bool)
            fresh[chosen[free]], fresh[recent] = True, False
            recent = np.flatnonzero(fresh)[: WORKING_ROWS // 2]

    def _optimise(self, block: Matrix, state: Matrix, tol: float, last_step: int) -> bool:
        count = state.shape[1]
        padded = np.zeros((POSITION + 1, block.shape[1]))
        padded[: RESIDUAL + 1, :count] = state
        converged = False
        while not converged and (allowed := min(last_step, self.most_steps) - self.n_steps) > 0:
            allowed = min(allowed, steps_in_a_call(count))
            steps = optimise(block, padded, count, self.epsilon, tol, allowed)
            self.n_steps += steps
            self.report(steps, None)
            converged = steps < allowed
            stuck = not converged and (state[COEF] == padded[COEF, :count]).all()
            state[:] = padded[: RESIDUAL + 1, :count]
            if stuck:
                break
        return converged


class _Stopped(Exception):
    """Ends one thread's problem because another's has failed or been interrupted."""


def solve_each(
    solve: Callable[[int, Report], Result], count: int, n_jobs: int | None, progress: Progress
) -> list[Result]:
    """Return `solve(index, report)` for `count` problems, shared between threads."""
    results: dict[int, Result] = {}
    stopped = threading.Event()

    def report(steps: int, gap: float | None) -> None:
        if stopped.is_set():
            raise _Stopped
        progress.advance(steps, **({} if gap is None else {"gap": gap}))

    def task(index: int) -> None:
        try:
            results[index] = solve(index, report)
        except _Stopped:
            pass
        except BaseException:
            stopped.set()
            raise

    try:
        run_tasks(task, count, n_jobs)
    finally:  # Ctrl-C may also come while this thread only waits.
        stopped.set()
    return [results[index] for index in range(count)]


def _working_set(up: Vector, down: Vector, recent: Indices) -> Indices:
    """Return the rows that most want to rise and to fall, with `recent` ones so that steps do not zigzag."""
    chosen = np.zeros(len(up), bool)
    chosen[recent] = True
    half = (WORKING_ROWS - len(recent)) // 2
    for slopes in (-up, down):
        # Ties go to the first rows, since NumPy's choice among them depends on the CPU.
        limit = np.partition(slopes, half)[half]
        ahead = np.flatnonzero(slopes < limit)
        chosen[ahead] = chosen[np.flatnonzero(slopes == limit)[: half - len(ahead)]] = True
    return np.flatnonzero(chosen)
