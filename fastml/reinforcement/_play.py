"""Playing a world, from its tables or through its `step`. Both yield steps taken and episodes' rewards."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._core.types import Array, Data, Indices, Matrix, Vector
from fastml.reinforcement._episodes import EPISODES, STEPS, choose, learn, run_episodes
from fastml.reinforcement._spaces import Space, number, values
from fastml.reinforcement._tables import TransitionTables

# Actions looked at between looks at Ctrl-C: some milliseconds.
ACTIONS_PER_CALL = 1_000_000


class Run(NamedTuple):
    """The agent, in the order that `run_episodes` takes it, and when to stop."""

    q_values: Matrix
    visits: Matrix
    greedy: Indices
    settings: Vector
    stream: Array
    max_steps: int
    n_steps: int
    n_episodes: int


def play_tables(tables: TransitionTables, run: Run) -> Iterator[tuple[int, Data]]:
    """Play whole episodes in compiled code."""
    place, per_call = np.zeros(4, np.intp), 1 + ACTIONS_PER_CALL // (tables.n_actions + 4)
    rewards = np.zeros(per_call + 1)
    while (steps := int(place[STEPS])) < run.n_steps and (episodes := int(place[EPISODES])) < run.n_episodes:
        last_step = min(steps + per_call, run.n_steps)
        run_episodes(tables._outcomes, tables._firsts, *run[:-2], place, last_step, run.n_episodes, rewards)
        finished = int(place[EPISODES]) - episodes
        yield int(place[STEPS]) - steps, rewards[:finished].copy()
        rewards[0], rewards[1 : finished + 1] = rewards[finished], 0


def play_steps(env: Any, states: Space, actions: Space, run: Run) -> Iterator[tuple[int, Data]]:
    """Play through `env.step`, with the same compiled choice and update."""
    q_values, _, greedy, settings, stream = run[:5]
    agent = run[:4]
    steps, episodes, seed = 0, 0, int(stream[0]) % 2**32  # NumPy's older generator takes no larger seed.
    while steps < run.n_steps and episodes < run.n_episodes:
        state = number(states, env.reset(seed=None if episodes else seed)[0])
        total, began, over = 0.0, steps, False
        while not over and steps < run.n_steps:
            action = choose(q_values, greedy, settings, steps, episodes, state, stream)
            observation, reward, ends, cut_short, _ = env.step(values(actions, action))
            following, reward = number(states, observation), float(reward)
            learn(*agent, steps, episodes, state, action, reward, following, bool(ends))
            state, total, steps = following, total + reward, steps + 1
            over = ends or cut_short or steps - began == run.max_steps
        episodes += 1
        yield steps - began, [total] if over else []
