"""Enumeration: add up the probability of every combination of the hidden nodes' states."""

import numpy as np

from fastml._core.types import Array, Vector
from fastml.ladders.bayes import Queries

PARENT = None


def total(parents: list[list[int]], tables: list[Array], states: dict[int, int], node: int) -> float:
    """Return the probability of the given `states` from `node` on, given those before it."""
    if node == len(tables):
        return 1.0
    row = tables[node][tuple(states[parent] for parent in parents[node])].tolist()
    options = [states[node]] if node in states else range(len(row))
    return sum(row[state] * total(parents, tables, states | {node: state}, node + 1) for state in options)


def run(parents: list[list[int]], tables: list[Array], queries: Queries) -> Vector:
    return np.array(
        [
            total(parents, tables, evidence | {target: 0}, 0) / total(parents, tables, evidence, 0)
            for target, evidence in queries
        ]
    )
