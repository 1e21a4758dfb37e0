"""Exact answers for a world whose tables are known."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

from fastml._core.parameters import check_integer, check_number
from fastml._core.types import Data, Indices, Matrix, Vector
from fastml.reinforcement._tables import find_tables


class Solution(NamedTuple):
    """A policy, the discounted reward that it expects from each state and action, and from the start."""

    policy: Indices
    values: Vector
    q_values: Matrix
    start_value: float


def value_iteration(
    env: Any, discount: float = 0.99, *, tol: float = 1e-10, max_iter: int = 100_000
) -> Solution:
    """Return the optimal policy: repeat `V(s) = max over a of E[reward + discount * V(next)]`.

    Parameters
    ----------
    env : TransitionTables or a Gymnasium toy-text environment
        A time limit is not part of the tables, and is left out.
    discount : float
        The worth of a reward one step later, from 0 to 1.
    tol : float
        Stop when the values are within this share of the largest; with no discount, when they move less.
    max_iter : int
        The most sweeps over the states.

    Examples
    --------
    >>> from fastml.reinforcement import TransitionTables, value_iteration
    >>> world = TransitionTables([[[(1.0, 0, 1.0, False)]]])
    >>> round(value_iteration(world, discount=0.9).start_value, 6)
    10.0
    """
    return _iterate(env, None, discount, tol, max_iter)


def evaluate_policy(
    env: Any, policy: Data, discount: float = 0.99, *, tol: float = 1e-10, max_iter: int = 100_000
) -> Solution:
    """Return the exact values of taking action `policy[s]` in each state s. See `value_iteration`.

    Examples
    --------
    >>> from fastml.reinforcement import TransitionTables, evaluate_policy
    >>> world = TransitionTables([[[(1.0, 0, 1.0, False)], [(1.0, 0, 5.0, True)]]])
    >>> evaluate_policy(world, [1], discount=0.9).start_value
    5.0
    """
    return _iterate(env, np.array(policy), discount, tol, max_iter)


def _iterate(env: Any, policy: Indices | None, discount: float, tol: float, max_iter: int) -> Solution:
    tables = find_tables(env)
    if tables is None:
        raise TypeError(f"env must be TransitionTables or a plain toy-text environment; got {env!r}.")
    discount = check_number("discount", discount, at_least=0, at_most=1)
    tol = check_number("tol", tol, at_least=0) * (1 - discount if discount < 1 else 1)
    n_states, n_actions, outcomes, firsts = (
        tables.n_states,
        tables.n_actions,
        tables._outcomes,
        tables._firsts,
    )
    if policy is not None and not (
        policy.shape == (n_states,)
        and policy.dtype.kind in "iu"
        and 0 <= policy.min() <= policy.max() < n_actions
    ):
        raise ValueError(
            f"policy must hold an action from 0 to {n_actions - 1} for each of {n_states} states."
        )
    # By action and then state, since NumPy is slow to take the maximum of many short rows.
    pairs = np.arange(n_states * n_actions).reshape(n_states, n_actions).T.ravel()
    rewards = np.add.reduceat(tables._chances * outcomes["reward"], firsts[:-1])[pairs]
    onward = discount * tables._chances * ~outcomes["ends"]
    moves = csr_array((onward, outcomes["state"].astype(np.intp), firsts), shape=(len(firsts) - 1, n_states))[
        pairs
    ]
    states, values = np.arange(n_states), np.zeros(n_states)
    for _ in range(check_integer("max_iter", max_iter)):
        q_values = (rewards + moves @ values).reshape(n_actions, n_states)
        before, values = values, q_values.max(axis=0) if policy is None else q_values[policy, states]
        if abs(values - before).max() <= tol * abs(values).max():
            break
    else:
        message = (
            f"The values were still moving after max_iter={max_iter} sweeps. Raise it, or lower discount."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    chosen = q_values.argmax(axis=0) if policy is None else policy
    return Solution(chosen, values, q_values.T.copy(), float(tables.start @ values))
