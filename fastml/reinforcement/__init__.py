"""Learning to act in a world with finitely many states and actions."""

from fastml.reinforcement._planning import Solution, evaluate_policy, value_iteration
from fastml.reinforcement._q_learning import QLearning
from fastml.reinforcement._tables import TransitionTables

__all__ = ["QLearning", "Solution", "TransitionTables", "evaluate_policy", "value_iteration"]
