"""Every split is the best one, by a search that scores each cut from its definition."""

import itertools

import numpy as np
import pytest
from scipy.special import xlogy

from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

CRITERIA = ["gini", "entropy", "squared_error", "poisson", "absolute_error"]


def loss(criterion, y, w):
    """Weight times impurity, averaged over outputs."""
    losses = []
    for column in y.T:
        mean = w @ column / w.sum()
        if criterion in ("gini", "entropy"):
            shares = np.bincount(column, w) / w.sum()
            impurity = (
                1 - shares @ shares if criterion == "gini" else -xlogy(shares, shares).sum() / np.log(2)
            )
            losses.append(w.sum() * impurity)
        elif criterion == "squared_error":
            losses.append(w @ (column - mean) ** 2)
        elif criterion == "poisson":
            losses.append(w @ xlogy(column, column / mean) if mean else np.inf)
        else:
            losses.append((np.abs(column[:, None] - column) @ w).min())
    return np.mean(losses)


def least_loss(criterion, X, y, w, min_leaf):
    best = np.inf
    for column, missing_left in itertools.product(X.T, (False, True)):
        for value in np.unique(column[~np.isnan(column)]):
            left = (column <= value) | (np.isnan(column) & missing_left)
            if min(left.sum(), (~left).sum()) >= min_leaf:
                best = min(best, loss(criterion, y[left], w[left]) + loss(criterion, y[~left], w[~left]))
    return best


def awkward_table(rng, n_rows, missing):
    X = np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.integers(-2, 3, n_rows),
            rng.integers(1, 5, n_rows) * (rng.random(n_rows) < 0.3),
            np.ones(n_rows),
        ]
    )
    X[rng.random(X.shape) < missing] = np.nan
    return X


def make_tree(criterion, **options):
    kind = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    return kind(criterion=criterion, **options)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("weighted", "n_outputs", "missing"), list(itertools.product((0, 1), (1, 2), (0, 0.2)))
)
def test_each_node_takes_the_best_cut(criterion, weighted, n_outputs, missing):
    rng = np.random.default_rng([weighted, n_outputs, int(10 * missing), len(criterion)])
    X, y = awkward_table(rng, 45, missing), rng.integers(4, size=(45, n_outputs))
    w = rng.uniform(0.1, 3, 45) if weighted else np.ones(45)
    min_leaf = int(rng.integers(1, 4))
    model = make_tree(criterion, min_samples_leaf=min_leaf).fit(X, y, w if weighted else None)
    tree, members = model.tree_, model.decision_path(X).toarray().T.astype(bool)
    for node, rows in enumerate(members):
        assert tree.n_node_samples[node] == rows.sum()
        assert tree.weighted_n_node_samples[node] == pytest.approx(w[rows].sum())
        assert tree.impurity[node] * w[rows].sum() == pytest.approx(
            loss(criterion, y[rows], w[rows]), abs=1e-9
        )
        best = least_loss(criterion, X[rows], y[rows], w[rows], min_leaf)
        if tree.children_left[node] < 0:
            assert best == np.inf or (y[rows] == y[rows][0]).all()
        else:
            sides = members[[tree.children_left[node], tree.children_right[node]]]
            assert sum(loss(criterion, y[side], w[side]) for side in sides) == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 9}, {"max_features": 1}, {"splitter": "random"}])
def test_weight_two_is_the_row_twice_and_zero_is_none(criterion, options):
    rng = np.random.default_rng(1)
    X, y, w = np.tile(awkward_table(rng, 200, 0.1), 2), rng.integers(4, size=200), rng.integers(4, size=200)
    weighted = make_tree(criterion, random_state=0, **options).fit(X, y, w).tree_
    repeated = make_tree(criterion, random_state=0, **options).fit(X.repeat(w, axis=0), y.repeat(w)).tree_
    for name in ("feature", "threshold", "missing_go_to_left", "weighted_n_node_samples"):
        np.testing.assert_array_equal(getattr(weighted, name), getattr(repeated, name))
    np.testing.assert_allclose(weighted.value, repeated.value, atol=1e-12)


def test_leaves_predict_weighted_shares_means_and_medians():
    X, y, w = np.zeros((4, 1)), np.array([0, 1, 1, 10]), np.array([1, 2, 1, 4])
    assert DecisionTreeClassifier().fit(X, y, w).predict_proba([[0]]).tolist() == [[1 / 8, 3 / 8, 4 / 8]]
    assert DecisionTreeRegressor().fit(X, y, w).predict([[0]]) == 43 / 8
    assert DecisionTreeRegressor(criterion="absolute_error").fit(X, y, w).predict([[0]]) == 5.5
    assert DecisionTreeRegressor(criterion="absolute_error").fit(X, y).predict([[0]]) == 1


COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "codes": lambda rng, n: rng.integers(-5, 6, n) * 1.0,
    "wide whole numbers": lambda rng, n: rng.integers(-(2**40), 2**40, n) * 1.0,
    "whole at the ends only": lambda rng, n: np.append(rng.random(n - 2), [0, 1]),
    "every magnitude": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-320, 308, n),
    "adjacent floats": lambda rng, n: 1 + rng.integers(50, size=n) * 2.0**-52,
    "extremes": lambda rng, n: rng.choice([-1.7e308, -5e-324, -0.0, 0.0, 5e-324, 1.6e308, 1.7e308], n),
    "tiny beside whole": lambda rng, n: rng.choice([-5, 0, 1e-30, 2e-30, 7], n),
}


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("n_rows", [3, 24, 25, 700, 120_000])
def test_a_full_tree_tells_all_distinct_values_apart(kind, n_rows):
    x = COLUMNS[kind](np.random.default_rng(n_rows), n_rows)
    distinct, ranks = np.unique(x, return_inverse=True)
    model = DecisionTreeRegressor().fit(x[:, None], ranks)
    assert model.get_n_leaves() == len(distinct)
    np.testing.assert_array_equal(model.predict(x[:, None]), ranks)
