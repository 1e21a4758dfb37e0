"""Genetic search over real, integer, binary and permutation genes."""

from fastml.genetic._minimize import minimize

__all__ = ["minimize"]
