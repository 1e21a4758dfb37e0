"""The choice of an action, the update, and whole episodes of the two on transition tables."""

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry
from fastml._primitives.random import below, uniform

# The entries of `settings`. The last two are the share of the whole run that a step and an episode make.
DISCOUNT, RATE, FIRST_EPSILON, LAST_EPSILON, PER_STEP, PER_EPISODE = range(6)
# The entries of `place`.
STEPS, EPISODES, EPISODE_STEPS, STATE = range(4)
# With no constant rate, it halves after this many visits: slowly at first, to forget early guesses, and
# quickly at the end of the run, to average away the noise.
FIRST_HALF_LIFE, LAST_HALF_LIFE = 100.0, 2.0


@helper
def _blend(first: float, last: float, settings: Vector, steps: int, episodes: int) -> float:
    """Return the value of a schedule that runs evenly from `first` to `last`."""
    by_steps, by_episodes = steps * settings[PER_STEP], episodes * settings[PER_EPISODE]
    return first + (last - first) * (by_steps if by_steps > by_episodes else by_episodes)


@kernel
def choose(
    q_values: Matrix, greedy: Indices, settings: Vector, steps: int, episodes: int, state: int, stream: Array
) -> int:
    """Return a random action with chance epsilon, else the best."""
    epsilon = _blend(settings[FIRST_EPSILON], settings[LAST_EPSILON], settings, steps, episodes)
    explore = uniform(stream) < epsilon
    other, best = below(stream, q_values.shape[1]), entry(greedy, state)
    return other if explore else best


@kernel
def learn(
    q_values: Matrix,
    visits: Matrix,
    greedy: Indices,
    settings: Vector,
    steps: int,
    episodes: int,
    state: int,
    action: int,
    reward: float,
    following: int,
    ends: bool,
) -> None:
    """Move one value towards the reward plus the next state's best, and keep `greedy` up to date."""
    onward = entry(q_values, (following, entry(greedy, following)))
    error = reward + (0.0 if ends else settings[DISCOUNT] * onward) - entry(q_values, (state, action))
    half_life = _blend(FIRST_HALF_LIFE, LAST_HALF_LIFE, settings, steps, episodes)
    rate = settings[RATE] if settings[RATE] else half_life / (half_life + entry(visits, (state, action)))
    q_values[state, action] += rate * error
    visits[state, action] += 1
    # A tie goes to the next action round, so that a state with nothing to choose by tries them all.
    best, highest = action, entry(q_values, (state, action))
    for step in range(q_values.shape[1] - 1, 0, -1):
        other = action + step - (q_values.shape[1] if action + step >= q_values.shape[1] else 0)
        value = entry(q_values, (state, other))
        best, highest = (other, value) if value >= highest else (best, highest)
    greedy[state] = best


@helper
def _draw(outcomes: Array, firsts: Indices, pair: int, stream: Array) -> int:
    """Return the position of a random outcome of `pair`, by bisection."""
    chance, low = uniform(stream), entry(firsts, pair)
    count = entry(firsts, pair + 1) - low
    while count > 1:
        half = count >> 1
        low += half * (outcomes[low + half - 1].limit <= chance)
        count -= half
    return low


@kernel
def run_episodes(
    outcomes: Array,
    firsts: Indices,
    q_values: Matrix,
    visits: Matrix,
    greedy: Indices,
    settings: Vector,
    stream: Array,
    max_steps: int,
    place: Indices,
    last_step: int,
    last_episode: int,
    rewards: Vector,
) -> None:
    """Play on from `place` to a last step or episode, adding to `rewards`, whose first is the current one."""
    steps, episodes, step, state = place[STEPS], place[EPISODES], place[EPISODE_STEPS], place[STATE]
    while steps < last_step and episodes < last_episode:
        if not step:
            state = outcomes[_draw(outcomes, firsts, q_values.size, stream)].state
        action = choose(q_values, greedy, settings, steps, episodes, state, stream)
        outcome = outcomes[_draw(outcomes, firsts, state * q_values.shape[1] + action, stream)]
        reward, following, ends = outcome.reward, np.intp(outcome.state), outcome.ends
        learn(q_values, visits, greedy, settings, steps, episodes, state, action, reward, following, ends)
        rewards[episodes - place[EPISODES]] += reward
        state, step, steps = following, step + 1, steps + 1
        if ends or step == max_steps:
            episodes, step = episodes + 1, 0
    place[STEPS], place[EPISODES], place[EPISODE_STEPS], place[STATE] = steps, episodes, step, state
