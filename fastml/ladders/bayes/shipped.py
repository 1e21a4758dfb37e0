"""fastml's network: the order is planned, and the products are summed without being stored, in Cython."""

import numpy as np

from fastml._core.types import Array, Vector
from fastml.bayes import BayesianNetwork
from fastml.ladders.bayes import Queries

PARENT = "numpy_factors"


def run(parents: list[list[int]], tables: list[Array], queries: Queries) -> Vector:
    edges = [(parent, node) for node, listed in enumerate(parents) for parent in listed]
    network = BayesianNetwork(edges, dict(enumerate(tables)))
    return np.array([network.query(target, evidence)[0] for target, evidence in queries])
