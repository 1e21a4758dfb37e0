"""A world given in full: what each action in each state may lead to."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from fastml._core.table import read_only
from fastml._core.types import Array, Data

SUM_TOLERANCE = 1e-6
TABULAR_ENVIRONMENTS = ("FrozenLakeEnv", "CliffWalkingEnv", "TaxiEnv")
# What `gymnasium.make` adds. Any other wrapper may change what a step returns.
NEUTRAL_WRAPPERS = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker")

#: One outcome. `limit` is the running total of its action's probabilities, exactly 1 for the last.
OUTCOME = np.dtype([("limit", "f8"), ("reward", "f8"), ("state", "i4"), ("ends", "?")], align=True)


class TransitionTables:
    """A Markov decision process.

    Parameters
    ----------
    outcomes : nested sequence or mapping
        `outcomes[state][action]` lists `(probability, next_state, reward, ends_episode)`, as the `P` of
        Gymnasium's toy-text environments does. States and actions are numbered from 0.
    start : int or array
        The first state of an episode, or a probability for each state.

    Examples
    --------
    >>> from fastml.reinforcement import TransitionTables, value_iteration
    >>> wait, cash_in = [(1.0, 0, 1.0, False)], [(1.0, 0, 5.0, True)]
    >>> world = TransitionTables([[wait, cash_in]])
    >>> value_iteration(world, discount=0.5).policy, value_iteration(world, discount=0.9).policy
    (array([1]), array([0]))
    """

    __module__ = "fastml.reinforcement"  # A pickle names the public path.

    def __init__(self, outcomes: Any, start: Data = 0) -> None:
        n_states = len(outcomes)
        n_actions = len(outcomes[0]) if n_states else 0
        if not n_actions or any(len(outcomes[state]) != n_actions for state in range(n_states)):
            raise ValueError("outcomes must give every state the same actions, at least one.")
        lists = [outcomes[state][action] for state in range(n_states) for action in range(n_actions)]
        flat = [outcome for listed in lists for outcome in listed]
        if any(len(outcome) != 4 for outcome in flat):
            raise ValueError("Each outcome must be (probability, next_state, reward, ends_episode).")
        pairs = np.repeat(np.arange(len(lists)), [len(listed) for listed in lists])
        self._build((n_states, n_actions), pairs, *np.array(flat, np.float64).reshape(-1, 4).T, start=start)

    @classmethod
    def from_arrays(cls, transitions: Data, rewards: Data, *, start: Data = 0, terminal: Data = ()) -> Self:
        """Make tables from `transitions[state, action, next_state]`, a probability.

        `rewards` has the first two of those axes, or all three. An episode ends on reaching a `terminal`
        state, given as numbers or as a mask; the rows of such states are not read.
        """
        transitions, rewards = np.array(transitions, np.float64), np.asarray(rewards, np.float64)
        shape = transitions.shape
        if (
            len(shape) != 3
            or shape[0] != shape[2]
            or not transitions.size
            or rewards.shape not in (shape, shape[:2])
        ):
            raise ValueError(
                "transitions needs the shape (states, actions, states), and rewards the same or "
                f"(states, actions); got {shape} and {rewards.shape}."
            )
        marked = np.array(list(terminal) if np.iterable(terminal) else [terminal])
        listed = np.flatnonzero(marked) if marked.dtype == np.bool_ and len(marked) == shape[0] else marked
        if listed.dtype == np.bool_ or not np.isin(listed, np.arange(shape[0])).all():
            raise ValueError(f"terminal must list or mask some of the {shape[0]} states; got {terminal!r}.")
        ends = np.isin(np.arange(shape[0]), listed)
        transitions[ends] = 0
        transitions[ends, :, ends] = 1
        state, action, following = where = np.nonzero(transitions)
        earned = np.where(ends[state], 0, rewards[where[: rewards.ndim]])
        tables = cls.__new__(cls)
        pairs = state * shape[1] + action
        tables._build(shape[:2], pairs, transitions[where], following, earned, ends[following], start=start)
        return tables

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self._shape[0]

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return self._shape[1]

    def _expectations(self) -> tuple[Array, Any]:
        """Return the mean reward, and the sparse chances of going on to each state, by action then state.

        In that order, since NumPy is slow to take the maximum of many short rows.
        """
        outcomes, firsts = self._outcomes, self._firsts
        pairs = np.arange(self.n_states * self.n_actions).reshape(self._shape).T.ravel()
        rewards = np.add.reduceat(self._chances * outcomes["reward"], firsts[:-1])
        onward = (self._chances * ~outcomes["ends"], outcomes["state"].astype(np.intp), firsts)
        return rewards[pairs], csr_array(onward, shape=(len(firsts) - 1, self.n_states))[pairs]

    def _build(self, shape: tuple[int, ...], pairs: Array, *columns: Array, start: Data) -> None:
        chances, following, rewards, ends = columns
        self._shape = shape
        totals = np.bincount(pairs, chances, self.n_states * self.n_actions)
        for wrong, cause in (
            (np.flatnonzero(~(abs(totals - 1) <= SUM_TOLERANCE)), "probabilities that do not sum to 1"),
            (pairs[chances < 0], "a negative probability"),
            (
                pairs[~np.isin(following, np.arange(self.n_states))],
                f"a next state outside 0..{self.n_states - 1}",
            ),
            (pairs[~np.isfinite(rewards)], "a reward that is not finite"),
        ):
            if len(wrong):
                raise ValueError(
                    "State {}, action {} has {}.".format(*divmod(wrong[0], self.n_actions), cause)
                )
        first = np.arange(self.n_states) == start if np.ndim(start) == 0 else np.asarray(start, np.float64)
        if first.shape != (self.n_states,) or not (
            first.min() >= 0 and abs(first.sum() - 1) <= SUM_TOLERANCE
        ):
            raise ValueError(
                f"start must be one of the {self.n_states} states, or probabilities for them; got {start!r}."
            )
        self.start = read_only(first / first.sum())

        # Choosing the first state is one more pair's list of outcomes, after those of the actions.
        openers, possible = np.flatnonzero(self.start), chances > 0
        pairs, blank = np.append(pairs[possible], np.full(len(openers), len(totals))), np.zeros(len(openers))
        self._chances = np.append(chances[possible] / totals[pairs[: -len(openers)]], self.start[openers])
        self._firsts = np.searchsorted(pairs, np.arange(len(totals) + 2))
        self._outcomes = np.zeros(len(pairs), OUTCOME)
        self._outcomes["state"] = np.append(following[possible], openers)
        self._outcomes["reward"] = np.append(rewards[possible], blank)
        self._outcomes["ends"] = np.append(ends[possible], blank)
        running = np.cumsum(self._chances)
        self._outcomes["limit"] = running - np.append(0, running)[self._firsts[pairs]]
        self._outcomes["limit"][self._firsts[1:] - 1] = 1


def find_tables(env: Any) -> TransitionTables | None:
    """Return the tables that are all there is to `env`, or None if only its `step` can tell."""
    if isinstance(env, TransitionTables):
        return env
    while _is_gymnasium(env, NEUTRAL_WRAPPERS):
        env = env.env
    # A fickle passenger changes destination outside the tables.
    if _is_gymnasium(env, TABULAR_ENVIRONMENTS) and not getattr(env, "fickle_passenger", False):
        return TransitionTables(env.P, env.initial_state_distrib)
    return None


def time_limit(env: Any) -> int | None:
    """Return the steps after which Gymnasium's wrappers cut an episode of `env` short, if they do."""
    limits = []
    while env is not None:
        # A limit put round an environment that has no `spec` shows nowhere else.
        limits += [env._max_episode_steps] if _is_gymnasium(env, ("TimeLimit",)) else []
        env = getattr(env, "env", None)
    return min(limits, default=None)


def _is_gymnasium(env: Any, names: tuple[str, ...]) -> bool:
    return type(env).__module__.startswith("gymnasium.") and type(env).__name__ in names
