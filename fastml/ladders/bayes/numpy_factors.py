"""Variable elimination: sum each hidden ancestor out of only the tables that mention it."""

import numpy as np

from fastml._core.types import Array, Vector
from fastml.ladders.bayes import Queries

PARENT = "python_loops"


def multiply(factors: list[tuple[Array, list[int]]], kept: list[int]) -> Array:
    return np.einsum(*[part for factor in factors for part in factor], kept)


def posterior(parents: list[list[int]], tables: list[Array], target: int, evidence: dict[int, int]) -> float:
    needed, factors = {target, *evidence}, []
    for node in reversed(range(len(tables))):
        if node in needed:
            needed.update(parents[node])
            family = [*parents[node], node]
            part = tables[node][tuple(evidence.get(member, slice(None)) for member in family)]
            factors.append((part, [member for member in family if member not in evidence]))
    for node in sorted(needed - {target, *evidence}, reverse=True):
        used = [factor for factor in factors if node in factor[1]]
        kept = list({member for factor in used for member in factor[1]} - {node})
        factors = [factor for factor in factors if node not in factor[1]] + [(multiply(used, kept), kept)]
    joint = multiply(factors, [target])
    return joint[0] / joint.sum()


def run(parents: list[list[int]], tables: list[Array], queries: Queries) -> Vector:
    return np.array([posterior(parents, tables, *query) for query in queries])
