"""The ways in which rows reach the per-row learners: copied once, in batches, or by two threads in turn."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

from fastml.linear_model import Perceptron, SGDRegressor, _epochs, _standard_rows


def three_classes(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.7)
    return X, (X[:, :3] + rng.normal(size=(n_rows, 3))).argmax(axis=1), rng.integers(0, 3, n_rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": False},
        {"early_stopping": True, "shuffle": False},
        {"penalty": "elasticnet", "average": 100},
    ],
    ids=str,
)
def test_a_table_taken_as_large_gives_what_it_gives_as_small(monkeypatch, form, options):
    X, y, weights = three_classes(3001, 22)
    weights = weights if "penalty" in options else None
    small = Perceptron(max_iter=4, **options).fit(X, y, sample_weight=weights)
    monkeypatch.setattr(_standard_rows, "MOST_COPIED_VALUES", 0)
    monkeypatch.setattr(_epochs, "VALUES_PER_LEG", 0)
    monkeypatch.setattr(_epochs, "COST_PER_CALL", 200_000)
    monkeypatch.setattr(_epochs, "FEWEST_ROWS_TO_SHARE", 0)
    large = Perceptron(max_iter=4, n_jobs=2, **options).fit(form(X), y, sample_weight=weights)
    assert_array_equal(large.mistakes_, small.mistakes_)
    assert_allclose(large.coef_, small.coef_, atol=1e-9)


def test_two_threads_in_turn_give_the_bits_of_one():
    X, y, _ = three_classes(100_000, 22)
    one, *others = (
        SGDRegressor(max_iter=3, tol=None, random_state=0, standardize=False, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 2, 5)
    )
    for other in others:
        assert_array_equal(other.coef_, one.coef_)
        assert_array_equal(other.loss_curve_, one.loss_curve_)


def test_column_major_rows_in_order_are_not_copied_whole():
    X, y, _ = three_classes(22_000, 100)
    X, model = np.asfortranarray(X), Perceptron(max_iter=1, tol=None, shuffle=False)
    model.fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_a_copy_does_not_depend_on_what_its_memory_held(monkeypatch):
    X, y, _ = three_classes(300, 33)
    model = Perceptron(max_iter=2, tol=None)
    wanted = model.fit(X, y).coef_
    empty = np.empty
    monkeypatch.setattr(
        np, "empty", lambda *given: np.full(*given, np.nan) if len(given) == 1 else empty(*given)
    )
    assert_allclose(model.fit(np.asfortranarray(X), y).coef_, wanted)


def test_nan_in_a_large_table_is_named():
    X, y, _ = three_classes(100_000, 22)
    X[30_000, 21] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*column 21"):
        Perceptron(standardize=False).fit(X, y)


def test_the_last_epoch_can_be_the_best():
    X, y, _ = three_classes(200, 3)
    for seed in range(10):
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            model = Perceptron(max_iter=3, keep_path=True, random_state=seed).fit(X, y == 0)
        right = (model.coef_path_[:, 0] @ X.T + model.intercept_path_ > 0) == (y == 0)
        assert model.score(X, y == 0) == right.mean(axis=1).max()


def test_weights_that_leave_no_row_are_refused():
    with pytest.raises(ValueError, match="weight of zero"):
        Perceptron(class_weight={0: 0, 1: 1}).fit([[0], [1]], [0, 1], sample_weight=[1, 0])
