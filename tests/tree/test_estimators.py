import pickle
import signal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier, BaggingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

TREES = [DecisionTreeClassifier, DecisionTreeRegressor]


def noisy(n_rows=400, n_columns=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, np.digitize(X[:, 0] - X[:, 1] + rng.normal(size=n_rows), [-1, 1])


def assert_same_tree(first, second):
    for name, array in first.nodes_.items():
        np.testing.assert_array_equal(array, second.nodes_[name], name)


def cost(model):
    tree = model.tree_
    leaves = tree.children_left < 0
    return tree.impurity[leaves] @ tree.weighted_n_node_samples[leaves] / tree.weighted_n_node_samples[0]


@pytest.mark.parametrize("kind", TREES)
def test_scikit_learn_checks(kind):
    check_estimator(kind(), on_skip=None)


@pytest.mark.parametrize("x", [np.arange(1, 61) * 1e-9, 1.7e9 + np.arange(60)], ids=["tiny", "Unix seconds"])
def test_units_and_origin_do_not_matter(x):
    model = DecisionTreeClassifier().fit(x[:, None], np.arange(60) >= 30)
    assert model.score(x[:, None], np.arange(60) >= 30) == 1
    assert model.tree_.threshold[0] == (x[29] + x[30]) / 2


@pytest.mark.parametrize(("unit", "origin"), [(2.0**-600, 0), (2.0**600, 0), (1, 2.0**50)])
def test_units_and_origin_of_targets_do_not_matter(unit, origin):
    X, y = noisy()
    plain, moved = DecisionTreeRegressor().fit(X, y), DecisionTreeRegressor().fit(X, y * unit + origin)
    np.testing.assert_array_equal(moved.tree_.threshold, plain.tree_.threshold)
    np.testing.assert_array_equal(moved.predict(X), y * unit + origin)
    np.testing.assert_allclose(moved.feature_importances_, plain.feature_importances_)


def test_ties_give_the_same_tree_every_time_unless_seeded():
    X, y = np.tile(np.arange(4.0)[:, None], 6), [0, 0, 1, 1]
    assert len({DecisionTreeClassifier().fit(X, y).tree_.feature[0] for _ in range(20)}) == 1
    assert len({DecisionTreeClassifier(random_state=s).fit(X, y).tree_.feature[0] for s in range(60)}) == 6


def test_xor_is_learnt_though_no_first_split_gains():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert DecisionTreeClassifier().fit(X, [0, 1, 1, 0]).predict(X).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 30}, {"max_features": 2}, {"splitter": "random"}])
def test_threads_and_layout_change_no_bit(kind, options):
    X, y = noisy(20_000, 16)
    X = X.astype(np.float32)
    X[::7, 0] = np.nan
    one = kind(n_jobs=1, random_state=0, **options).fit(X, y)
    three = kind(n_jobs=3, random_state=0, **options).fit(np.asfortranarray(X, np.float64), y)
    assert_same_tree(one, three)
    leaves = one.apply(X)
    np.testing.assert_array_equal(leaves, three.apply(np.asfortranarray(X)))
    np.testing.assert_array_equal(np.bincount(leaves)[leaves], one.tree_.n_node_samples[leaves])
    assert "max_leaf_nodes" in options or (one.predict(X) == y).all()


def test_a_degenerate_tree_needs_no_stack():
    X, y = np.arange(6000.0)[:, None], np.arange(6000) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier(ccp_alpha=1e-12).fit(X, y)))
    assert model.get_depth() == 5999
    assert model.score(X, y) == 1


def test_verbose_counts_the_nodes(capsys):
    model = DecisionTreeClassifier(verbose=True).fit(*noisy(20_000))
    assert f"{model.tree_.node_count}node" in capsys.readouterr().err


def test_limits():
    X, y = noisy()
    assert DecisionTreeClassifier(max_depth=3).fit(X, y).get_depth() == 3
    assert DecisionTreeClassifier(max_leaf_nodes=11).fit(X, y).get_n_leaves() == 11
    assert DecisionTreeClassifier(min_samples_leaf=0.02).fit(X, y).tree_.n_node_samples.min() == 8
    tree = DecisionTreeClassifier(min_samples_split=30).fit(X, y).tree_
    assert 30 <= tree.n_node_samples[tree.children_left > 0].min() < 40
    tree = DecisionTreeRegressor(min_weight_fraction_leaf=0.05).fit(X, y, 1 + y).tree_
    assert 0.05 <= tree.weighted_n_node_samples.min() / (1 + y).sum() < 0.06


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [(TREES[0], "gini"), (TREES[0], "log_loss"), (TREES[1], "squared_error"), (TREES[1], "poisson")],
)
def test_min_impurity_decrease_is_in_the_units_of_impurity(kind, criterion):
    X, y = noisy()
    stump = kind(criterion=criterion, max_depth=1).fit(X, 50 * y, 7 + y)
    gain = stump.tree_.impurity[0] - cost(stump)
    for share, n_leaves in ((0.999, 2), (1.001, 1)):
        assert (
            stump.set_params(min_impurity_decrease=share * gain).fit(X, 50 * y, 7 + y).get_n_leaves()
            == n_leaves
        )


def test_best_first_makes_the_larger_gain_first():
    model = DecisionTreeRegressor(max_leaf_nodes=3).fit([[0], [1], [2], [3]], [0, 1, 100, 110])
    assert model.predict([[0], [1], [2], [3]]).tolist() == [0.5, 0.5, 100, 110]


def test_max_features_looks_past_constant_columns():
    X = np.zeros((4, 30))
    X[:, 17] = range(4)
    assert DecisionTreeClassifier(max_features=1).fit(X, [0, 1, 0, 1]).score(X, [0, 1, 0, 1]) == 1


@pytest.mark.parametrize("kind", TREES)
def test_pruning_minimises_cost_plus_alpha_times_leaves(kind):
    X, y = noisy(150)
    tree = kind().fit(X, y).tree_
    path = kind().cost_complexity_pruning_path(X, y)
    assert path.impurities[[0, -1]] == pytest.approx([0, tree.impurity[0]])
    for alpha in path.ccp_alphas:
        least = tree.impurity * tree.n_node_samples / 150 + alpha
        for node in np.flatnonzero(tree.children_left > 0)[::-1]:
            least[node] = min(least[node], least[tree.children_left[node]] + least[tree.children_right[node]])
        model = kind(ccp_alpha=alpha).fit(X, y)
        assert cost(model) + alpha * model.get_n_leaves() == pytest.approx(least[0])
        assert cost(model) == pytest.approx(path.impurities[path.ccp_alphas == alpha][-1])
    assert model.get_n_leaves() == 1


def test_feature_importances():
    model = DecisionTreeRegressor().fit([[0, 0, 5], [0, 1, 5], [1, 0, 5], [1, 1, 5]], [0, 1, 2, 3])
    assert model.feature_importances_ == pytest.approx([0.8, 0.2, 0])


def test_missing_values():
    X = np.array([[1], [2], [3], [np.nan], [np.nan]])
    assert DecisionTreeClassifier().fit(X, [0, 0, 0, 1, 1]).predict([[1e300], [np.nan]]).tolist() == [0, 1]
    assert DecisionTreeClassifier().fit(X, [1, 0, 0, 1, 1]).get_depth() == 1
    for y in ([0, 1, 1], [1, 1, 0]):  # With none seen, they follow the larger child.
        assert DecisionTreeClassifier().fit(X[:3], y).predict([[np.nan]]) == 1


def test_class_weights_multiply_sample_weights():
    X, y = noisy()
    w = 1 + np.arange(400) % 3
    expected = DecisionTreeClassifier().fit(X, y, w * np.where(y == 2, 5, 1))
    assert_same_tree(DecisionTreeClassifier(class_weight={2: 5}).fit(X, y, w), expected)
    balanced = DecisionTreeClassifier(class_weight="balanced").fit(X, y, w)
    assert balanced.tree_.value[0, 0] == pytest.approx([1 / 3] * 3)


def test_several_outputs_with_different_classes():
    X, y = noisy()
    labels = np.column_stack([np.array(["a", "b", "c"])[y], np.where(X[:, 2] > 0, "yes", "no")])
    model = DecisionTreeClassifier(class_weight=[{"a": 2}, {"no": 3}]).fit(X, labels)
    np.testing.assert_array_equal(model.predict(X), labels)
    assert [shares.shape[1] for shares in model.predict_proba(X)] == [3, 2]


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 25}, {"splitter": "random"}])
def test_monotonic_constraints(kind, options):
    X, y = noisy()
    model = kind(monotonic_cst=[1, -1, 0, 0, 0], random_state=0, **options).fit(X, y > 0)
    predict = model.predict if kind is DecisionTreeRegressor else lambda rows: model.predict_proba(rows)[:, 1]
    for step in ([0.3, 0, 0, 0, 0], [0, -0.3, 0, 0, 0]):
        change = predict(X + step) - predict(X)
        assert change.min() == 0 < change.max()


def test_ensembles_take_these_trees():
    X, y = noisy()
    assert AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), random_state=0).fit(X, y).score(X, y) > 0.7
    assert BaggingRegressor(DecisionTreeRegressor(), random_state=0).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "squared_error"},
        {"splitter": "worst"},
        {"max_depth": 0},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.0},
        {"min_weight_fraction_leaf": 0.6},
        {"max_features": "auto"},
        {"max_features": 1.5},
        {"max_leaf_nodes": 1},
        {"ccp_alpha": -1},
        {"monotonic_cst": [1]},
        {"monotonic_cst": [1, 0, 0, 0, 0]},
        {"class_weight": "even"},
        {"n_jobs": 0},
    ],
)
def test_a_bad_parameter_is_named_and_leaves_no_model(options):
    model = DecisionTreeClassifier(**options)
    with pytest.raises(ValueError, match=next(iter(options))):
        model.fit(*noisy())
    with pytest.raises(NotFittedError):
        model.get_depth()


def test_bad_data_is_named():
    frame = pd.DataFrame({"age": [1.0, 2.0], "income": [3.0, 4.0]})
    model = DecisionTreeRegressor().fit(frame, [0, 1])
    for call in (model.predict, lambda X: model.fit(X, [0, 1])):
        with pytest.raises(ValueError, match="infinity in column 'income', row 1"):
            call(frame.replace(4.0, np.inf))
    with pytest.raises(TypeError, match="sparse"):
        model.fit(sparse.eye(2), [0, 1])
    with pytest.raises(ValueError, match="poisson"):
        DecisionTreeRegressor(criterion="poisson").fit(frame, [-1, 3])


@pytest.mark.parametrize(("name", "value"), [("children_left", 0), ("children_right", 10**6), ("feature", 5)])
def test_a_damaged_stored_tree_is_refused(name, value):
    model = DecisionTreeClassifier().fit(*noisy())
    model.nodes_[name][0] = value
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(model))


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_ctrl_c_stops_a_fit_that_would_take_an_hour():
    X = np.arange(1_000_000.0)[:, None]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            DecisionTreeClassifier().fit(X, np.arange(len(X)) % 2)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_accuracy_on_letters(data_folder):
    data = np.load(data_folder / "tables" / "letter.npz")
    X, y = data["X"], data["y"]
    assert DecisionTreeClassifier().fit(X[:16000], y[:16000]).score(X[16000:], y[16000:]) > 0.865


def test_friedman_mse_is_squared_error():
    assert_same_tree(
        DecisionTreeRegressor(criterion="friedman_mse").fit(*noisy()), DecisionTreeRegressor().fit(*noisy())
    )


def test_the_nodes_route_rows_and_count_classes():
    X, y = noisy()
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, np.column_stack([y, y > 0]))))
    np.testing.assert_array_equal(model.tree_.apply(X), model.apply(X))
    assert model.tree_.n_classes.tolist() == [3, 2]


@pytest.mark.parametrize(("row", "column"), [(0, 0), (0, 59), (9_999, 0), (5_000, 31), (9_999, 59)])
def test_infinity_is_found_anywhere_in_a_wide_column_major_table(row, column):
    X = np.zeros((10_000, 60), order="F")
    model = DecisionTreeClassifier().fit(X[:2], [0, 1])
    X[row, column] = -np.inf
    with pytest.raises(ValueError, match=f"infinity in column {column}, row {row}"):
        model.predict(X)
