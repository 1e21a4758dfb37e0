import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import fastml
from fastml.linear_model import Perceptron

GATE = [[0, 0], [0, 1], [1, 0], [1, 1]]
BY_ORDER = {
    f"check_sample_weight_equivalence_on_{kind}_data": "order matters" for kind in ("dense", "sparse")
}


def noisy(n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) * (rng.random((200, 5)) < 0.7)
    y = (X[:, :n_classes] + rng.normal(size=(200, n_classes))).argmax(axis=1)
    return X * [1, 100, 0.01, 1, 1] + [0, 0, 0, 5, 1e5], y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks():
    check_estimator(Perceptron(), expected_failed_checks=BY_ORDER, on_skip=None)


def test_and_gate_epoch_by_epoch():
    fit = fastml.perceptron_train(GATE, [0, 0, 0, 1], shuffle=False, standardize=False, keep_path=True)
    assert fit.mistakes.tolist() == [1, 3, 3, 2, 1, 0]
    assert fit.path.tolist() == [[1, 1, 1], [0, 2, 1], [-1, 2, 1], [-1, 2, 2], [-2, 2, 1], [-2, 2, 1]]


def test_xor_warns():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        Perceptron().fit(GATE, [0, 1, 1, 0])


@pytest.mark.parametrize("first", [1, 2000, 1.7e9])
def test_a_threshold_is_found_at_any_origin(first):
    X, y = first + np.arange(20)[:, None], np.arange(20) >= 10
    assert all(Perceptron(random_state=seed).fit(X, y).score(X, y) == 1 for seed in range(20))


def test_raw_penguins(data_folder):
    birds = pd.read_csv(data_folder / "csv" / "penguins.csv").dropna().query("species != 'Chinstrap'")
    X = birds.filter(regex="_mm|_g")
    assert Perceptron().fit(X, birds.species).score(X, birds.species) == 1


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, csr_array])
@pytest.mark.parametrize("average", [False, True])
def test_weighted_classes_follow_a_direct_loop(form, average):
    X, y = noisy(3)
    weights = 1.0 + np.arange(200) % 3
    Z = (X - np.average(X, 0, weights)) / np.cov(X.T, aweights=weights, ddof=0).diagonal() ** 0.5
    Z, W, steps = np.column_stack([Z, np.ones(200)]), np.zeros((3, 6)), []
    for row in [*range(200)] * 3:
        W = W + weights[row] * np.outer(np.eye(3)[y[row]] - (W @ Z[row] > 0), Z[row])
        steps.append(W)
    model = Perceptron(shuffle=False, tol=None, max_iter=3, average=average).fit(
        form(X), y, sample_weight=weights
    )
    assert_allclose(model.decision_function(X), Z @ (np.mean(steps, 0) if average else W).T, atol=1e-6)


def test_the_best_weights_are_kept():
    X, y = noisy()
    with pytest.warns(ConvergenceWarning):
        model = Perceptron(keep_path=True).fit(X, y)
    accuracies = ((model.coef_path_[:, 0] @ X.T + model.intercept_path_ > 0) == y).mean(axis=1)
    assert model.score(X, y) == accuracies[:-1].max() > accuracies.min()


@pytest.mark.parametrize("average", [False, True])
def test_partial_fit_goes_on_where_it_stopped(average):
    X, y = noisy(3)
    whole = Perceptron(shuffle=False, tol=None, max_iter=2, average=average).fit(X, y)
    parts = Perceptron(shuffle=False, average=average).partial_fit(X, y, [0, 1, 2]).partial_fit(X, y)
    assert_allclose(parts.coef_, whole.coef_)
    with pytest.raises(ValueError, match=r"labels \[7\]"):
        parts.partial_fit(X[:1], [7])


def test_early_stopping_trains_on_the_other_rows():
    X, y = noisy()
    model = Perceptron(early_stopping=True, validation_fraction=0.25).fit(X, y)
    assert model.t_ == 1 + 150 * model.n_iter_
    assert model.score(X, y) > 0.65


@pytest.mark.parametrize("standardize", [False, True])
def test_nan_is_named(standardize):
    with pytest.raises(ValueError, match=r"NaN.*column 1"):
        Perceptron(standardize=standardize).fit([[0, 0], [1, np.nan]], [0, 1])


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("wild", [1e9, -1e30])
def test_a_wild_value_does_not_hide_its_column(form, wild):
    X = np.random.default_rng(0).normal(size=(400, 3))
    X = X[abs(X[:, 0] + X[:, 1]) > 0.3]
    X[7, 0] = wild
    y = X[:, 0] + X[:, 1] > 0
    assert Perceptron().fit(form(X), y).score(X, y) == 1
    y[7] = not y[7]
    with pytest.warns(ConvergenceWarning):
        assert Perceptron().fit(form(X), y).score(X, y) > 0.97


def test_wild_values_in_a_column_that_says_nothing_do_no_harm():
    X, y = noisy()
    with pytest.warns(ConvergenceWarning):
        plain = Perceptron().fit(X, y).score(X, y)
    X[::2, 2] = -9999
    with pytest.warns(ConvergenceWarning):
        assert Perceptron().fit(X, y).score(X, y) > plain - 0.03
