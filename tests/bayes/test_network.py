import math
import pickle
from itertools import combinations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

from fastml.bayes import BayesianNetwork


def random_network(seed, n_nodes):
    random = np.random.default_rng(seed)
    sizes, edges, tables = random.integers(1, 4, n_nodes), [], {}
    for node in random.permutation(n_nodes).tolist():
        parents = random.permutation(node)[: random.integers(4)].tolist()
        edges += [(parent, node) for parent in parents]
        table = random.random((*sizes[parents], sizes[node]))
        table[(table < 0.25) & (table < table.max(axis=-1, keepdims=True))] = 0
        tables[node] = table / table.sum(axis=-1, keepdims=True)
    return BayesianNetwork(edges, tables)


def enumerate_joint(network):
    nodes = range(len(network.states_))
    joint = np.zeros([len(network.states_[node]) for node in nodes])
    for states in np.ndindex(joint.shape):
        joint[states] = math.prod(
            network.tables_[n][tuple(states[m] for m in (*network.parents_[n], n))] for n in nodes
        )
    return joint


def weather():
    tables = {"rain": [0.2, 0.8], "wet": [[1, 0], [0.25, 0.75]]}
    return BayesianNetwork([("rain", "wet")], tables, {"rain": ["yes", "no"], "wet": ["yes", "no"]})


@given(st.integers(0, 10**6), st.integers(1, 8))
def test_matches_enumeration(seed, n_nodes):
    network, random = random_network(seed, n_nodes), np.random.default_rng(seed)
    whole = enumerate_joint(network)
    for _ in range(6):
        evidence = {n: int(random.integers(whole.shape[n])) for n in range(n_nodes) if random.random() < 0.35}
        targets = random.permutation(n_nodes)[: random.integers(1, 4)].tolist()
        index = tuple(evidence.get(n, slice(None)) for n in range(n_nodes))
        joint = np.zeros_like(whole)
        joint[index] = whole[index]
        if not joint.any():
            for ask in (
                lambda e=evidence, t=targets: network.query(t, e),
                lambda e=evidence: network.most_probable(e),
            ):
                with pytest.raises(ValueError, match="impossible"):
                    ask()
            continue
        wanted, found = (
            np.einsum(joint, range(n_nodes), targets) / joint.sum(),
            network.query(targets, evidence),
        )
        assert list(found) == list(np.ndindex(wanted.shape))
        np.testing.assert_allclose(list(found.values()), wanted.ravel(), rtol=1e-12)
        best = network.most_probable(evidence) | evidence
        assert joint[tuple(best[n] for n in range(n_nodes))] == pytest.approx(joint.max(), rel=1e-12)


@pytest.mark.parametrize("name", ["asia", "child", "alarm"])
def test_matches_pyagrum(data_folder, name):
    gum = pytest.importorskip("pyagrum")
    network = BayesianNetwork.from_bif(data_folder / "bif" / f"{name}.bif")
    theirs = gum.BayesNet()  # Built by hand, since its reader rejects the state names in `child`.
    for node, states in network.states_.items():
        theirs.add(node, len(states))
    for node, parents in network.parents_.items():
        for parent in reversed(parents):
            theirs.addArc(parent, node)
        theirs.cpt(node).fillWith(network.tables_[node].ravel().tolist())
    if name != "child":
        theirs = gum.loadBN(str(data_folder / "bif" / f"{name}.bif"))
    engine, cases, random = gum.LazyPropagation(theirs), network.sample(15, 0), np.random.default_rng(0)
    for row in range(15):
        evidence = {node: cases[node][row] for node in random.permutation(list(cases))[: row % 7].tolist()}
        engine.setEvidence({node: network.states_[node].index(state) for node, state in evidence.items()})
        for node in cases:
            found = list(network.query(node, evidence).values())
            np.testing.assert_allclose(found, engine.posterior(node).tolist(), atol=1e-6, rtol=0)


def test_a_thousand_observations_that_disagree():
    # The first 500 favour one state by 99 ** 500, and the next 501 the other.
    signs = range(1001)
    tables = {"cause": [0.5, 0.5]} | {sign: [[0.99, 0.01], [0.01, 0.99]] for sign in signs}
    network = BayesianNetwork([("cause", sign) for sign in signs], tables)
    evidence = {sign: int(sign >= 500) for sign in signs}
    assert network.query("cause", evidence) == pytest.approx({0: 0.01, 1: 0.99})
    assert network.most_probable(evidence) == {"cause": 1}
    del evidence[0]
    assert network.query(0, evidence)[1] == pytest.approx((0.99 * 99**2 + 0.01) / (99**2 + 1))
    assert network.most_probable({0: 1}) == dict.fromkeys(["cause", *signs[1:]], 1)


@pytest.mark.parametrize("sizes", [(3, 2, 4, 5, 2, 3, 2), (2, 130, 3)])
def test_tables_of_many_blocks(sizes):
    random, roots = np.random.default_rng(0), range(len(sizes))
    tables = {root: random.dirichlet(np.ones(sizes[root])) for root in roots}
    tables[len(sizes)] = random.dirichlet([1, 1], sizes)
    network = BayesianNetwork([(root, len(sizes)) for root in roots], tables)
    joint = enumerate_joint(network)[..., 1]
    for root in roots:
        wanted = np.einsum(joint, roots, [root]) / joint.sum()
        np.testing.assert_allclose(list(network.query(root, {len(sizes): 1}).values()), wanted, rtol=1e-12)
    assert tuple(network.most_probable({len(sizes): 1}).values()) == np.unravel_index(joint.argmax(), sizes)


def test_a_long_hidden_chain():
    length, step, sensor = 1500, np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([[0.99, 0.01], [0.8, 0.2]])
    edges = [(t - 1, t) for t in range(1, length)] + [(t, ("seen", t)) for t in range(length)]
    tables = (
        {0: [0.5, 0.5]} | dict.fromkeys(range(1, length), step) | {("seen", t): sensor for t in range(length)}
    )
    evidence, belief = {("seen", t): int(t % 3 == 0) for t in range(length)}, np.array([0.5, 0.5])
    for t in range(length):
        belief = (belief @ step if t else belief) * sensor[:, evidence["seen", t]]
        belief /= belief.sum()
    assert list(BayesianNetwork(edges, tables).query(length - 1, evidence).values()) == pytest.approx(belief)


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_batch_with_missing_cells(container):
    cases = container({"wet": ["yes", None, "no", "yes", None], "rain": [None, None, None, "no", "yes"]})
    np.testing.assert_allclose(weather().query_batch("rain", cases)[:, 0], [0.5, 0.2, 0, 0, 1])


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_cell_is_no_evidence(missing):
    network = weather()
    assert network.query("rain", {"wet": missing}) == network.query("rain")
    assert network.most_probable(pd.Series({"rain": "yes", "wet": missing})) == {"wet": "yes"}
    np.testing.assert_allclose(network.query_batch("rain", {"wet": [missing, "yes"]})[:, 0], [0.2, 0.5])


def test_a_large_batch_is_the_single_queries():
    network = random_network(3, 9)
    cases = pd.DataFrame(network.sample(20_000, 0)).drop(columns=4)
    cases.iloc[::3, 1] = None
    found = network.set_params(n_jobs=3).query_batch(4, cases)
    for row in (0, 1, 9_999, 19_999):
        assert found[row].tolist() == list(network.query(4, cases.iloc[row].dropna()).values())


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_fit_counts(container):
    cases = container({"a": ["x", "y", "x", "x", None], "b": [2.0, 1.0, 2.0, np.nan, 1.0], "unused": [0] * 5})
    network = BayesianNetwork([("a", "b")], states={"a": ["y", "x", "z"]}).fit(cases)
    assert network.states_ == {"a": ["y", "x", "z"], "b": [1, 2]}
    np.testing.assert_allclose(network.tables_["a"], np.array([2, 4, 1]) / 7)
    np.testing.assert_allclose(network.tables_["b"], [[2 / 3, 1 / 3], [1 / 4, 3 / 4], [1 / 2, 1 / 2]])
    np.testing.assert_allclose(network.fit(cases, smoothing=0).tables_["b"], [[1, 0], [0, 1], [0.5, 0.5]])


def test_fit_keeps_a_categoricals_order():
    cases = pd.DataFrame(
        {"a": pd.Categorical(["low", "high"], ["low", "middle", "high"]), "b": [True, False]}
    )
    assert list(BayesianNetwork([("a", "b")]).fit(cases).query("a")) == ["low", "middle", "high"]
    cases = pl.DataFrame(
        {"a": pl.Series(["low", "high"], dtype=pl.Enum(["low", "middle", "high"])), "b": [1, 0]}
    )
    assert list(BayesianNetwork([("a", "b")]).fit(cases).query("a")) == ["low", "middle", "high"]


def test_samples_follow_the_joint_distribution():
    network = random_network(5, 6)
    joint, cases = enumerate_joint(network), network.sample(100_000, random_state=0)
    counts = np.zeros_like(joint)
    np.add.at(counts, tuple(cases[node].astype(int) for node in range(6)), 1)
    assert (abs(counts - 100_000 * joint) <= 5 * np.sqrt(100_000 * joint)).all()


def test_a_query_too_large_is_refused():
    pairs = list(combinations(range(70), 2))
    tables = dict.fromkeys(range(70), (0.5, 0.5)) | {pair: np.full((2, 2, 2), 0.5) for pair in pairs}
    network = BayesianNetwork(
        [(root, pair) for pair, side in product(pairs, (0, 1)) for root in [pair[side]]], tables
    )
    with pytest.raises(MemoryError, match="memory_limit"):
        network.query(0, dict.fromkeys(pairs, 0))
    assert network.query(0, {(0, 1): 0}) == {0: 0.5, 1: 0.5}


def test_stored_and_apart_from_the_callers_tables():
    table = np.array([0.25, 0.75])
    network = BayesianNetwork(tables={"a": table})
    table[:] = 0.5
    stored = pickle.dumps(network)
    assert stored.count(b"fastml") == 1
    assert pickle.loads(stored).query("a") == network.query("a") == {0: 0.25, 1: 0.75}
    assert network.set_params(tables={"a": table}).query("a") == {0: 0.5, 1: 0.5}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: weather().query("snow"), "Unknown node 'snow'"),
        (lambda: weather().query("rain", {"wet": "damp"}), "Unknown state 'damp' of 'wet'"),
        (lambda: weather().query("rain", {"rain": "yes", "wet": "no"}), "'rain': 'yes', 'wet': 'no'"),
        (lambda: weather().query_batch("rain", {"rain": ["no", "yes"], "wet": ["no", "no"]}), "in row 1"),
        (lambda: weather().query_batch("rain", {"wet": ["damp"]}), "Unknown state 'damp'"),
        (lambda: weather().fit({"rain": ["yes"]}), r"no column for \['wet'\]"),
        (lambda: BayesianNetwork([("a", "b"), ("b", "a")]), "cycle: 'a' -> 'b' -> 'a'"),
        (lambda: BayesianNetwork([("a", "b")], {"a": [1]}), r"none for \['b'\]"),
        (lambda: BayesianNetwork([("a", "b")], {"a": [1], "b": [1]}), r"needs shape \(1, 1\)"),
        (lambda: BayesianNetwork([("a", "b")], {"a": [1], "b": [[0.5, 0.6]]}), "'b' given {'a': 0}"),
        (lambda: weather().query("rain", {"wet": np.ones(2)}), "Unknown state array"),
        (lambda: BayesianNetwork(tables={"a": [[1], [0.5, 0.5]]}), "table of 'a' must be an array"),
        (lambda: BayesianNetwork(tables={"a": [np.nan, 1]}), "sum to 1"),
    ],
)
def test_errors_name_the_cause(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_evidence_of_the_wrong_form():
    with pytest.raises(TypeError, match="evidence must be a dict"):
        weather().query("rain", [("wet", "yes")])
    with pytest.raises(TypeError, match="single value"):
        weather().query_batch("rain", {"wet": "yes"})


def test_unfitted():
    with pytest.raises(NotFittedError):
        BayesianNetwork([("a", "b")]).query("a")
