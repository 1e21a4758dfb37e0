"""Discrete Bayesian networks with exact inference."""

from fastml.bayes._network import BayesianNetwork

__all__ = ["BayesianNetwork"]
