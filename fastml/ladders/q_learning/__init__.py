"""Q-learning on a slippery grid, where each step costs 1 and the far corner ends the episode.

`run(outcomes, n_steps)` returns the learnt values, by state and action. `outcomes[state][action]` lists
(probability, next state, reward, ends), and an episode starts anywhere.
"""

from typing import Any

import numpy as np

from fastml._core.types import Matrix
from fastml.ladders.checks import require_shape
from fastml.ladders.registry import Ladder, Size, Version

Outcomes = list[list[list[tuple[float, int, float, bool]]]]
DISCOUNT = 0.9
MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))


def make(side: int, n_steps: int) -> tuple[Outcomes, int]:
    """Return a grid in which one move in five slips to a side."""

    def outcome(state: int, move: int, chance: float) -> tuple[float, int, float, bool]:
        row, column = (
            min(max(a + b, 0), side - 1) for a, b in zip(divmod(state, side), MOVES[move % 4], strict=True)
        )
        return chance, row * side + column, -1.0, row == column == side - 1

    return [
        [
            [outcome(state, move, 0.8), outcome(state, move - 1, 0.1), outcome(state, move + 1, 0.1)]
            for move in range(4)
        ]
        for state in range(side * side)
    ], n_steps


def expect(outcomes: Outcomes, _: int) -> Matrix:
    """Return the optimal values, by value iteration."""
    chances, following, rewards, ends = np.moveaxis(np.array(outcomes), -1, 0)
    values = np.zeros(chances.shape[:2])
    for _ in range(300):
        values = (
            chances * (rewards + DISCOUNT * (1 - ends) * values.max(axis=1)[following.astype(int)])
        ).sum(axis=2)
    return values


def check(result: Any, expected: Matrix) -> None:
    """Require the values to be within 5% on average."""
    error = np.abs(require_shape(result, expected.shape, "values") / expected - 1).mean()
    if not error < 0.05:
        raise AssertionError(f"the values are off by {error:.1%} on average")


LADDER = Ladder(
    name="q_learning",
    title="Q-learning: episodes on a grid",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("4x4", "quick", {"side": 4, "n_steps": 100_000}),
        Size("8x8", "default", {"side": 8, "n_steps": 500_000}),
        Size("10x10", "full", {"side": 10, "n_steps": 2_000_000}),
    ),
    versions=(
        Version("python_loops", "naive"),
        Version("numpy_walkers", "numpy"),
        Version("shipped", "shipped"),
    ),
)
