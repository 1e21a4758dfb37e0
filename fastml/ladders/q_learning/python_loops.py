"""One step at a time: choose an action, draw its outcome, and update one value."""

import random

import numpy as np

from fastml._core.types import Matrix
from fastml.ladders.q_learning import DISCOUNT, Outcomes

PARENT = None


def run(outcomes: Outcomes, n_steps: int) -> Matrix:
    chance, n_states, n_actions = random.Random(0), len(outcomes), len(outcomes[0])
    values = [[0.0] * n_actions for _ in outcomes]
    visits = [[0] * n_actions for _ in outcomes]
    state = chance.randrange(n_states)
    for step in range(n_steps):
        done = step / n_steps
        if chance.random() < 1 - 0.9 * done:
            action = chance.randrange(n_actions)
        else:
            action = values[state].index(max(values[state]))
        listed = outcomes[state][action]
        _, following, reward, ends = chance.choices(listed, [outcome[0] for outcome in listed])[0]
        target = reward if ends else reward + DISCOUNT * max(values[following])
        half_life = 100 - 98 * done
        values[state][action] += (
            (target - values[state][action]) * half_life / (half_life + visits[state][action])
        )
        visits[state][action] += 1
        state = chance.randrange(n_states) if ends else following
    return np.array(values)
