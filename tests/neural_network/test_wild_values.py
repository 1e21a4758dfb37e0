"""Columns in which a few values, such as a code for "unknown", are far from all the others."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from fastml.neural_network import MLPClassifier, MLPRegressor
from tests.api.catalogue import make_data

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(1500, 3))
Y = np.sin(2 * X[:, 0]) + X[:, 0] + X[:, 1]


def network(kind=MLPRegressor, **parameters):
    return kind(**{"max_iter": 40, "learning_rate_init": 0.01, "random_state": 0} | parameters)


def spoilt(rows, value, table=X):
    table = table.copy()
    table[rows, 0] = value
    return table


@pytest.mark.parametrize(
    ("rows", "value", "dtype"),
    [
        ([7], 1e9, float),
        ([7], -999, float),
        ([7, 8, 9], [1e300, 9999, -1e9], float),
        ([7], 3e38, np.float32),
        (slice(None, None, 4), -9999, float),
    ],
)
def test_ordinary_rows_are_learnt_and_wild_ones_get_sane_answers(rows, value, dtype):
    table = spoilt(rows, value).astype(dtype)
    given = table.copy()
    model = pickle.loads(pickle.dumps(network().fit(table, Y)))
    assert model.score(X.astype(dtype), Y) > 0.95
    assert abs(model.predict(table)).max() < 2 * abs(Y).max()
    np.testing.assert_array_equal(table, given)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_huge_values_in_a_tiny_table_raise_no_warning():
    table = np.array([[-1e307], [0], [1e307]])
    assert np.isfinite(network(MLPClassifier, max_iter=1).fit(table, [0, 1, 1]).predict_proba(table)).all()


def test_a_rare_flag_beside_a_wild_value():
    flags = np.column_stack([X[:, 0] > 2, X[:, 1]])
    model = network(MLPClassifier).fit(spoilt([7], 1e9, flags), flags[:, 0])
    assert model.score(flags, flags[:, 0]) == 1


def test_validation_rows_are_bent_too():
    table = spoilt([7, 1400], 1e9)
    model = network(early_stopping=True).fit(table[:1000], Y[:1000], X_val=table[1000:], y_val=Y[1000:])
    assert model.best_validation_score_ == pytest.approx(model.score(table[1000:], Y[1000:]))


def stream(model, table, y, size):
    for start in range(0, len(table), size):
        model.partial_fit(table[start : start + size], y[start : start + size])
    return model


def test_far_values_that_the_target_follows_keep_their_scale():
    table = spoilt([700], 1000)
    y = table[:, 0] + X[:, 1]
    between = spoilt(slice(None), np.linspace(0, 1000, len(X)))
    assert network().fit(table, y).score(between, between[:, 0] + X[:, 1]) > 0.98
    for size in (1, 100):
        assert stream(network(), table[:800], y[:800], size).bends_ is None
        assert stream(network(), table[:800], Y[:800], size).bends_ is not None


def test_long_tails_and_clusters_are_left_alone():
    rng = np.random.default_rng(0)
    rare, common = rng.random((2, len(X))) < [[0.1], [0.3]]
    a, b, c = X.T
    table = np.column_stack(
        [
            np.exp(2 * a),
            rare * np.exp(1.5 * b),
            np.where(common, 1000, 1) * c,
            a + 100 * common,
            b + 1e3 * rare,
        ]
    )
    assert network(max_iter=1).fit(table, Y).bends_ is None
    assert network(MLPClassifier, max_iter=1).fit(table, Y > 0).bends_ is None


def test_a_stream_that_moves_or_wakes_is_left_alone():
    moved = spoilt(slice(700, None), X[700:, 0] + 1000)
    pixel = spoilt(slice(None), 0)
    pixel[[5, 300], 0] = 2, 255
    for table in (moved, pixel):
        assert stream(network(), table, Y, 100).bends_ is None


def test_a_bend_goes_when_later_rows_fill_the_gap():
    model = network().partial_fit(spoilt([7], 1000), Y)
    first = model.bends_
    np.testing.assert_allclose(model.partial_fit(X, Y).bends_, first)
    assert model.partial_fit(X * [1000, 1, 1], Y).bends_ is None


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e12, 0), (1, 1.7e9)])
def test_units_and_origin_change_nothing(unit, origin):
    table = spoilt(slice(None, None, 20), -999)
    moved = table * unit + origin
    wanted = network(max_iter=2).fit(table, Y).predict(table)
    np.testing.assert_allclose(network(max_iter=2).fit(moved, Y).predict(moved), wanted, atol=1e-3)


@pytest.mark.parametrize(
    "bends",
    [[[3, 0, 1, 1]], [[-1, 0, 1, 1]], [[0.5, 0, 1, 1]], [[0, 1, 0, 1]], [[0, 0, 1, np.nan]], [0, 0, 1, 1]],
)
def test_damaged_bends_are_refused(bends):
    model = network(max_iter=1).fit(X, Y)
    model.bends_ = np.array(bends)
    with pytest.raises(ValueError, match="bends_ must be"):
        model.predict(X)
    with pytest.raises(ValueError, match="bends_ must be"):
        model.partial_fit(X, Y)


def test_predictions_follow_the_public_bends_and_weights():
    table = spoilt([7, 8], [1e6, -5e5])
    model = network(max_iter=2).fit(table, Y)
    ((column, low, high, slope),) = model.bends_
    inner = table[:, 0].clip(low, high)
    bent = spoilt(slice(None), inner + (table[:, 0] - inner) * slope)
    hidden = np.maximum(bent @ model.coefs_[0] + model.intercepts_[0], 0)
    assert column == 0
    wanted = hidden @ model.coefs_[1][:, 0] + model.intercepts_[1]
    np.testing.assert_allclose(model.predict(np.tile(table, (30, 1))), np.tile(wanted, 30), atol=1e-9)
    with pytest.raises(ValueError, match="infinity in column 0, row 9"):
        model.predict(spoilt([9], np.inf))


def test_what_is_not_bent():
    rng = np.random.default_rng(0)
    ordinary = np.column_stack([X + 1.7e9, X > 2, np.exp(X), rng.poisson([0.02, 3], (len(X), 2))])
    assert network(max_iter=1).fit(ordinary, Y).bends_ is None
    assert network(max_iter=1).fit(spoilt([7], 1e9), Y, np.arange(len(X)) != 7).bends_ is None
    for parameters in ({"standardize": False}, {"activation": "identity"}, {"hidden_layer_sizes": ()}):
        assert network(max_iter=1, **parameters).fit(spoilt([7], 1e4), Y).bends_ is None


@pytest.mark.parametrize("rows", [[7, 900], [400, 900]])
def test_wild_values_in_a_stream(rows):
    table, model = spoilt(rows, [1e4, 1e9]), network()
    for start in [*range(0, len(X), 100)] * 12:
        model.partial_fit(table[start : start + 100], Y[start : start + 100])
    assert model.score(X, Y) > 0.95


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_warm_start_meets_a_wild_value(solver):
    model = network(solver=solver, warm_start=True).fit(X, Y).fit(spoilt([7], 1e9), Y)
    assert model.score(X, Y) > 0.95


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_a_model_of_format_one_goes_on_learning(name):
    sample = Path(__file__).parents[1] / "api" / "stored" / "format-1" / f"{name}.pickle"
    model, (rows, y) = pickle.loads(sample.read_bytes())[0], make_data(name, 30)
    loss = model.loss_
    assert model.bends_ is None
    assert model.partial_fit(rows, y).loss_ < loss
    assert model.partial_fit(spoilt([7], 1e9, rows), y).bends_[:, 0].tolist() == [0]
