"""Associative memory: recalling a whole pattern from a damaged or partial one."""

from fastml.associative._hopfield import HopfieldNetwork

__all__ = ["HopfieldNetwork"]
