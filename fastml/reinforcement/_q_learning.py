"""Tabular Q-learning."""

from typing import Any, Self

import numpy as np

from fastml._core.estimator import Estimator
from fastml._core.memory import require_memory
from fastml._core.parameters import LARGEST_INTEGER, check_integer, check_number, check_seed
from fastml._core.progress import Progress
from fastml._core.types import Array, Data, Indices, Matrix
from fastml._primitives.random import new_stream
from fastml.reinforcement._play import Run, play_steps, play_tables
from fastml.reinforcement._spaces import from_limits, numbers, read_space, size, to_limits, values
from fastml.reinforcement._tables import find_tables, time_limit

DEFAULT_STEPS = 2_000_000
# Where neither the user nor the environment limits an episode.
DEFAULT_MAX_STEPS = 1000


class QLearning(Estimator):
    """Learn from trial and error the discounted reward that each action in each state leads to.

    After each step, `Q(s, a) += rate * (reward + discount * max Q(next, .) - Q(s, a))`.

    Parameters
    ----------
    discount : float
        The worth of a reward one step later, from 0 to 1.
    n_episodes, n_steps : int, optional
        Stop after this many episodes, or steps in all, whichever comes first. With neither, 2,000,000 steps.
    learning_rate : float or "auto"
        A constant rate, or one that starts at 1 and falls with each visit to a state and action.
    epsilon, final_epsilon : float
        The chance of a random action, which falls evenly from the start of the run to its end.
    max_steps : int, optional
        Cut an episode short here; by default at the environment's own limit, or else at 1,000.
    random_state : int, RandomState, Generator or None
        Seeds the agent and the environment.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    q_values_ : ndarray of shape (n_states, n_actions)
        The learnt values; zero where an action was never tried. States and actions are numbered from 0,
        and those with several parts as by `numpy.ravel_multi_index`.
    policy_ : ndarray of shape (n_states,)
        Each state's best action among those tried.
    reward_curve_ : ndarray of shape (episodes,)
        Each finished episode's total reward, undiscounted, exploration included.
    visits_ : ndarray of shape (n_states, n_actions)
        How often each action was tried.

    Examples
    --------
    >>> from fastml.reinforcement import QLearning, TransitionTables
    >>> wait, cash_in = [(1.0, 0, 1.0, False)], [(1.0, 0, 5.0, True)]
    >>> QLearning(discount=0.5, random_state=0).fit(TransitionTables([[wait, cash_in]])).q_values_.round(2)
    array([[3.5, 5. ]])
    """

    q_values_: Matrix
    policy_: Indices
    _spaces_: tuple[Array, Array]

    def __init__(
        self,
        discount: float = 0.99,
        *,
        n_episodes: int | None = None,
        n_steps: int | None = None,
        learning_rate: float | str = "auto",
        epsilon: float = 1.0,
        final_epsilon: float = 0.1,
        max_steps: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.discount = discount
        self.n_episodes = n_episodes
        self.n_steps = n_steps
        self.learning_rate = learning_rate
        self.epsilon = epsilon
        self.final_epsilon = final_epsilon
        self.max_steps = max_steps
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, env: Any) -> Self:
        """Play `env`: TransitionTables, or an environment with Gymnasium's interface and discrete spaces."""
        tables = find_tables(env)
        states = range(tables.n_states) if tables else read_space(env, "observation_space")
        actions = range(tables.n_actions) if tables else read_space(env, "action_space")
        run = self._start(size(states), size(actions), time_limit(env))
        by_steps = run.n_episodes == LARGEST_INTEGER
        total, unit = (run.n_steps, "step") if by_steps else (run.n_episodes, "episode")
        with Progress(self.verbose, "Playing", total, unit) as progress:
            rewards = []
            for steps, finished in (
                play_tables(tables, run) if tables else play_steps(env, states, actions, run)
            ):
                rewards.append(finished)
                progress.advance(steps if by_steps else len(finished))
        q_values, visits = run.q_values, run.visits
        if not np.isfinite(q_values).all():
            raise ValueError(
                "The values are not finite: env gave a reward that is NaN, infinite or too large."
            )
        self._update_fitted(
            q_values_=q_values,
            policy_=np.where(visits > 0, q_values, -np.inf).argmax(axis=1),
            reward_curve_=np.concatenate(rewards, dtype=np.float64),
            visits_=visits,
            n_features_in_=1,
            _spaces_=(to_limits(states), to_limits(actions)),
        )
        return self

    def _start(self, n_states: int, n_actions: int, own_limit: int | None) -> Run:
        require_memory(32 * n_states * n_actions, "The table of values", "Use fewer states.")
        n_episodes = (
            LARGEST_INTEGER if self.n_episodes is None else check_integer("n_episodes", self.n_episodes)
        )
        n_steps = DEFAULT_STEPS if self.n_episodes is None else LARGEST_INTEGER
        n_steps = n_steps if self.n_steps is None else check_integer("n_steps", self.n_steps)
        max_steps = check_integer(
            "max_steps", own_limit or DEFAULT_MAX_STEPS if self.max_steps is None else self.max_steps
        )
        discount, first, last = (
            check_number(name, getattr(self, name), at_least=0, at_most=1)
            for name in ("discount", "epsilon", "final_epsilon")
        )
        rate = (
            0
            if self.learning_rate == "auto"
            else check_number("learning_rate", self.learning_rate, above=0, at_most=1)
        )
        return Run(
            np.zeros((n_states, n_actions)),
            np.zeros((n_states, n_actions), np.int64),
            np.zeros(n_states, np.intp),
            np.array([discount, rate, first, min(first, last), 1 / n_steps, 1 / n_episodes]),
            new_stream(check_seed(self.random_state)),
            min(max_steps, own_limit or max_steps),
            n_steps,
            n_episodes,
        )

    def predict(self, observations: Data) -> Any:
        """Return the action to take for one observation, or for each of an array."""
        self._require_fitted()
        states, actions = map(from_limits, self._spaces_)
        return values(actions, self.policy_[numbers(states, observations)])
