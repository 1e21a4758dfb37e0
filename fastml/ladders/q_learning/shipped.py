"""fastml's agent: the plain loop, compiled, with each state's best action remembered."""

import numpy as np

from fastml._core.types import Matrix
from fastml.ladders.q_learning import DISCOUNT, Outcomes
from fastml.reinforcement import QLearning, TransitionTables

PARENT = "python_loops"


def run(outcomes: Outcomes, n_steps: int) -> Matrix:
    world = TransitionTables(outcomes, start=np.full(len(outcomes), 1 / len(outcomes)))
    return QLearning(DISCOUNT, n_steps=n_steps, random_state=0).fit(world).q_values_
