"""Posteriors in a Bayesian network, each for a different target and different observed nodes.

`run(parents, tables, queries)` returns each target's probability of its first state. Nodes are numbered
with parents first; a table has an axis for each parent, then the node's own. A query is (target, evidence).
"""

from typing import Any

import numpy as np

from fastml._core.types import Array, Vector
from fastml.ladders.checks import require_close, require_shape
from fastml.ladders.registry import Ladder, Peer, Size, Version

Queries = list[tuple[int, dict[int, int]]]
N_CHECKED = 20


def make(nodes: int, observed: int, queries: int) -> tuple[list[list[int]], list[Array], Queries]:
    """Return a network as sparse as `alarm`: 2 to 4 states, and about 1.3 parents a node."""
    random = np.random.default_rng(0)
    sizes = random.integers(2, 5, nodes)
    counts = random.choice(4, nodes, p=[0.25, 0.25, 0.42, 0.08])
    parents = [random.permutation(np.arange(max(0, n - 12), n))[: counts[n]].tolist() for n in range(nodes)]
    tables = [random.dirichlet(np.ones(sizes[n]), tuple(sizes[parents[n]])) for n in range(nodes)]
    picks = [random.permutation(nodes)[: observed + 1].tolist() for _ in range(queries)]
    return parents, tables, [(p[0], {n: int(random.integers(sizes[n])) for n in p[1:]}) for p in picks]


def expect(parents: list[list[int]], tables: list[Array], queries: Queries) -> tuple[int, Vector]:
    """Return the number of queries and the last few answers, each from one einsum over the whole network."""
    answers = []
    for target, evidence in queries[-N_CHECKED:]:
        operands: list[Any] = []
        for node, table in enumerate(tables):
            seen = np.arange(table.shape[-1]) == evidence[node] if node in evidence else 1
            operands += [table * seen, [*parents[node], node]]
        joint = np.einsum(*operands, [target], optimize=("greedy", 10**8))
        answers.append(joint[0] / joint.sum())
    return len(queries), np.array(answers)


def check(result: Any, expected: tuple[int, Vector]) -> None:
    """Require an answer for each query, and the last few to be right."""
    require_close(
        require_shape(result, expected[:1], "posteriors")[-N_CHECKED:], expected[1], "last posteriors"
    )


def pyagrum(parents: list[list[int]], tables: list[Array], queries: Queries) -> Vector:
    """Its variable elimination, which is faster here than its junction trees."""
    import pyagrum as gum

    network = gum.BayesNet()
    for node, table in enumerate(tables):
        network.add(f"n{node}", table.shape[-1])
        for parent in reversed(parents[node]):  # Its first parent changes fastest.
            network.addArc(parent, node)
        network.cpt(node).fillWith(table.ravel().tolist())
    engine, answers = gum.VariableElimination(network), []
    for target, evidence in queries:
        engine.setEvidence(evidence)
        engine.eraseAllTargets()
        engine.addTarget(target)
        answers.append(engine.posterior(target).tolist()[0])
    return np.array(answers)


LADDER = Ladder(
    name="bayes",
    title="Bayesian network: exact posteriors",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("9x20", "quick", {"nodes": 9, "observed": 3, "queries": 20}),
        Size("37x100", "default", {"nodes": 37, "observed": 6, "queries": 100}),
        Size("37x300", "full", {"nodes": 37, "observed": 6, "queries": 300}, target=5),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_factors", "numpy"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("pyAgrum", "pyagrum", pyagrum),),
)
