"""Steps depend on each other, so run many episodes side by side. Where two meet, one update is lost."""

import numpy as np

from fastml._core.types import Matrix
from fastml.ladders.q_learning import DISCOUNT, Outcomes

PARENT = "python_loops"


def run(outcomes: Outcomes, n_steps: int) -> Matrix:
    random, n_states, n_actions = np.random.default_rng(0), len(outcomes), len(outcomes[0])
    chances, next_states, rewards, ends = np.array(outcomes).reshape(n_states * n_actions, -1, 4).T
    limits, next_states = chances.cumsum(axis=0)[:-1], next_states.astype(np.intp)
    values, visits = np.zeros((n_states, n_actions)), np.zeros(n_states * n_actions)
    flat, states = values.ravel(), np.arange(n_states)  # One walker for each state.
    for done in np.linspace(0, 1, n_steps // n_states):
        explore, pick, slip, restart = random.random((4, n_states))
        actions = np.where(
            explore < 1 - 0.9 * done, (pick * n_actions).astype(np.intp), values.argmax(axis=1)[states]
        )
        pairs = states * n_actions + actions
        drawn = (limits[:, pairs] <= slip).sum(axis=0), pairs
        following, over = next_states[drawn], ends[drawn]
        targets = rewards[drawn] + DISCOUNT * (1 - over) * values.max(axis=1)[following]
        half_life = 100 - 98 * done
        flat[pairs] += (targets - flat[pairs]) * half_life / (half_life + visits[pairs])
        visits[pairs] += 1
        states = np.where(over, (restart * n_states).astype(np.intp), following)
    return values
