"""Exact answers for a world whose tables are known."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.parameters import check_integer, check_number
from fastml._core.types import Data, Indices, Matrix, Vector
from fastml.reinforcement._tables import find_tables

# A better action must gain this share of the value, which rounding alone does not.
LEAST_GAIN = 1e-13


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
    n_states, n_actions = tables.n_states, tables.n_actions
    if policy is not None and not (
        policy.shape == (n_states,)
        and policy.dtype.kind in "iu"
        and 0 <= policy.min() <= policy.max() < n_actions
    ):
        raise ValueError(
            f"policy must hold an action from 0 to {n_actions - 1} for each of {n_states} states."
        )
    rewards, moves = tables._expectations()
    states, values = np.arange(n_states), np.zeros(n_states)
    chosen = np.zeros(n_states, np.intp) if policy is None else policy
    for _ in range(check_integer("max_iter", max_iter)):
        q_values = (rewards + moves @ (discount * values)).reshape(n_actions, n_states)
        before, values = values, q_values[chosen, states]
        if policy is None:
            # An action stays until it is beaten. With no discount, standing still comes to tie with the
            # way to the goal, but that way was worth as much first.
            held, values = values, q_values.max(axis=0)
            beaten = np.flatnonzero(values - held > LEAST_GAIN * abs(values))
            chosen[beaten] = q_values[:, beaten].argmax(axis=0)
        if abs(values - before).max() <= tol * abs(values).max():
            break
    else:
        message = (
            f"The values were still moving after max_iter={max_iter} sweeps. Raise it, or lower discount."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return Solution(chosen, values, q_values.T.copy(), float(tables.start @ values))
