"""One dual problem for each pair of classes, and a compiled loop over the pairs that are small.

A small pair is solved in microseconds: far less than Python would take to set it up.
"""

from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry
from fastml._primitives.tile import aligned_zeros, round_up
from fastml.svm._dual import CALL_WORK, WHOLE_ROWS, Machine, Report, steps_in_a_call
from fastml.svm._matrices import ComputedMatrix, GivenMatrix
from fastml.svm._smo import COEF, PADDING, POSITION, find_intercept, optimise

# Classes are taken in runs of about this many rows: the values among two runs stay in the second-level cache.
RUN_ROWS = 256
UNSOLVED = -1

#: Two runs of classes, which may be the same. Each pair with its first class in one and its second in the
#: other belongs to the batch.
Batch = tuple[range, range]


class Pairs(NamedTuple):
    """The problems among rows that are sorted by class. A regression is one pair, with no second class."""

    #: Each class's first row, and the number of rows.
    starts: Indices
    #: `first_state` of every row as one of a pair's first class, and as one of its second.
    states: Array
    #: The solutions, laid out as `dual_coef_`, `intercept_` and `n_iter_`.
    coef: Matrix
    intercepts: Vector
    n_steps: Indices

    @classmethod
    def of(cls, counts: Indices, as_first: Matrix, as_second: Matrix) -> "Pairs":
        """Return the unsolved problems among classes with these `counts` of rows."""
        starts, n_pairs = np.array([0, *counts.cumsum()], np.intp), len(counts) * (len(counts) - 1) // 2
        coef, n_steps = np.zeros((len(counts) - 1, starts[-1])), np.full(n_pairs, UNSOLVED, np.int64)
        return cls(starts, np.array([as_first, as_second]), coef, np.zeros(n_pairs), n_steps)

    def unsolved(self) -> list[tuple[int, int]]:
        """Return the two classes of each pair that is left."""
        if len(self.coef) == 1:
            return [(0, 1)]
        classes = np.arange(len(self.starts) - 1)
        return np.argwhere(classes[:, None] < classes)[self.n_steps == UNSOLVED].tolist()

    def problem(self, first: int, second: int) -> tuple[Indices, Matrix]:
        """Return a pair's rows and its first state."""
        a, b, c, d = self.starts[first], self.starts[first + 1], self.starts[second], self.starts[second + 1]
        members = np.concatenate((np.arange(a, b), np.arange(c, d)))
        return members, np.concatenate((self.states[0, :, a:b], self.states[1, :, c:d]), axis=1)

    def keep(self, first: int, second: int, machine: Machine) -> None:
        """Store a pair's solution."""
        a, b, c, d = self.starts[first], self.starts[first + 1], self.starts[second], self.starts[second + 1]
        self.coef[second - 1, a:b], self.coef[first, c:d] = machine.coef[: b - a], machine.coef[b - a :]
        pair = pair_number(first, second, len(self.starts) - 1)
        self.intercepts[pair], self.n_steps[pair] = machine.intercept, machine.n_steps

    def weights(self, rows: Matrix) -> Matrix:
        """Return each pair's sum of `rows` times their coefficients."""
        sums = np.array(
            [np.einsum("ki,ij->kj", self.coef[:, a:b], rows[a:b]) for a, b in pairwise(self.starts)]
        )
        first, second = np.triu_indices(len(sums), 1)
        return sums[first, second - 1] + sums[second, first]

    def batches(self) -> list[Batch]:
        """Return the batches whose pairs are small enough for `solve_batch`."""
        starts, cuts = self.starts.tolist(), [0]
        for code in range(1, len(starts) - 1):
            if starts[code + 1] - starts[cuts[-1]] > RUN_ROWS:
                cuts.append(code)
        runs = map(range, cuts, [*cuts[1:], len(starts) - 1])
        return [
            (one, other)
            for one, other in combinations_with_replacement(runs, 2)
            if one.start < other[-1]
            and starts[one.stop] - starts[one.start] + starts[other.stop] - starts[other.start] <= WHOLE_ROWS
        ]

    def solve_batch(
        self, K: ComputedMatrix | GivenMatrix, batch: Batch, tol: float, most_steps: int, report: Report
    ) -> None:
        """Solve the batch's pairs, but for those that take more steps than one compiled call may."""
        starts, (one, other) = self.starts, batch
        if isinstance(K, GivenMatrix) and K.is_whole:
            values, places = K.values, starts
        else:
            inside = np.zeros(len(starts) - 1, bool)
            inside[one.start : one.stop] = inside[other.start : other.stop] = True
            members = np.flatnonzero(inside.repeat(np.diff(starts)))
            values = K.subset(members, 1, 0).block(np.arange(len(members)))
            places = members.searchsorted(starts)
        classes = np.array([(first, second) for first in one for second in other if first < second], np.intp)
        side = round_up(int((starts[classes + 1] - starts[classes]).sum(axis=1).max()), PADDING)
        room = aligned_zeros((side + POSITION + 1, side), np.float64)
        allowed = min(most_steps, steps_in_a_call(side))
        while len(classes):
            done, steps = _solve_pairs(self, classes, values, places, room[:side], room[side:], tol, allowed)
            classes = classes[done:]
            report(steps, None)


@helper
def pair_number(first: int, second: int, n_classes: int) -> int:
    """Return the position of a pair in the order (0, 1), (0, 2) ... (1, 2) ..."""
    return first * (2 * n_classes - first - 3) // 2 + second - 1


@kernel
def _solve_pairs(
    pairs: Pairs,
    classes: Indices,
    values: Matrix,
    places: Indices,
    block: Matrix,
    state: Matrix,
    tol: float,
    most_steps: int,
) -> tuple[int, int]:
    """Go through the pairs of `classes` for one call's work; return how many, and their steps.

    A class's kernel `values` begin at its entry of `places`.
    """
    starts, done, n_steps, work = pairs.starts, 0, 0, 0
    while done < len(classes) and work < CALL_WORK:
        first, second = classes[done, 0], classes[done, 1]
        split = starts[first + 1] - starts[first]
        count = split + starts[second + 1] - starts[second]
        for i in range(count):
            own, at = (first, i) if i < split else (second, i - split)
            for field in range(pairs.states.shape[1]):
                state[field, i] = entry(pairs.states, (np.intp(i >= split), field, starts[own] + at))
            _copy(values[places[own] + at][places[first] :], block[i][:split])
            _copy(values[places[own] + at][places[second] :], block[i][split:count])
        steps = optimise(block, state, count, 0.0, tol, most_steps)
        intercept = find_intercept(state, count, 0.0)
        if steps < most_steps and abs(intercept) < np.inf:
            pair = pair_number(first, second, len(starts) - 1)
            pairs.intercepts[pair], pairs.n_steps[pair] = intercept, steps
            _copy(state[COEF], pairs.coef[second - 1][starts[first] : starts[first + 1]])
            _copy(state[COEF][split:], pairs.coef[first][starts[second] : starts[second + 1]])
            n_steps += steps
        done, work = done + 1, work + (steps + count) * (count + 64)
    return done, n_steps


@helper(inline=False)
def _copy(source: Vector, target: Vector) -> None:
    for i in range(len(target)):
        target[i] = source[i]
