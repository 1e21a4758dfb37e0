import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import neural_network as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from fastml.neural_network import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [-0.5, 0.5])]


def small(kind=MLPRegressor, **parameters):
    return kind(
        **{"hidden_layer_sizes": (20,), "max_iter": 20, "learning_rate_init": 0.02, "random_state": 0}
        | parameters
    )


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_scikit_learns_checks(kind):
    reason = "a row given twice falls in other batches"
    check_estimator(
        kind(max_iter=100),
        expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason},
        on_skip=None,
    )


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_parameters_are_scikit_learns(kind):
    ours, wanted = (inspect.signature(k).parameters for k in (kind, getattr(theirs, kind.__name__)))
    assert [(p.name, p.default, p.kind) for p in ours.values()][:-2] == [
        (p.name, p.default, p.kind) for p in wanted.values()
    ]


@pytest.mark.parametrize("seed", range(10))
def test_defaults_learn_xor(seed):
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert MLPClassifier(random_state=seed).fit(corners, [0, 1, 1, 0]).predict(corners).tolist() == [
        0,
        1,
        1,
        0,
    ]


def test_defaults_learn_large_targets():
    x = np.linspace(0, 10, 100)[:, None]
    y = 300_000 + 50_000 * x[:, 0]
    assert MLPRegressor(random_state=0).fit(x, y).score(x, y) > 0.95


def test_units_and_origin_change_nothing():
    plain, moved = small().fit(X, Y), X * [1e-150, 1e3, 1e150] + [0, 1.7e9, 0]
    model = small().fit(moved, Y * 1e6 - 4e7)
    np.testing.assert_allclose((model.predict(moved) + 4e7) / 1e6, plain.predict(X), atol=1e-5)
    np.testing.assert_allclose(model.loss_curve_, np.array(plain.loss_curve_) * 1e12, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_that_varies_in_its_last_bits(dtype):
    # Shares that add up to 1. In the user's units its weight is huge, and the bias cancels it.
    totals = np.random.default_rng(0).dirichlet(np.ones(5), len(X)).astype(dtype).sum(axis=1)
    raw, centred = (np.column_stack([X, column]).astype(dtype) for column in (totals, totals - 1))
    model = pickle.loads(pickle.dumps(small(max_iter=100).fit(raw, Y)))
    assert model.score(raw, Y) > small(max_iter=100).fit(centred, Y).score(centred, Y) - 0.005
    before = model.predict(raw)
    model.set_params(learning_rate_init=1e-12).partial_fit(raw, Y)
    np.testing.assert_allclose(model.predict(raw), before, atol=1e-5)
    model.coefs_[0][:] = model.intercepts_[0][:] = 0
    assert (model.predict(raw) == model.intercepts_[1]).all()


def test_constant_columns_and_targets():
    padded = np.column_stack([X, np.full(len(X), 1e9)])
    model = small().fit(padded, np.column_stack([Y, np.full(len(X), 7.5)]))
    assert (model.predict(padded)[:, 1] == 7.5).all()
    np.testing.assert_array_equal(model.predict(padded * [1, 1, 1, 2]), model.predict(padded))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_predictions_come_from_the_public_weights(dtype):
    rows = (X * 3 + 5).astype(dtype)
    model = small(MLPClassifier, activation="tanh").fit(rows, LABELS)

    def check(model):
        powers = np.exp(
            np.tanh(rows @ model.coefs_[0] + model.intercepts_[0]) @ model.coefs_[1] + model.intercepts_[1]
        )
        np.testing.assert_allclose(
            model.predict_proba(rows), powers / powers.sum(axis=1, keepdims=True), atol=2e-5
        )

    assert model.predict_proba(rows).dtype == model.coefs_[0].dtype == dtype
    for each in (model, pickle.loads(pickle.dumps(model))):
        check(each)
        each.coefs_[0] *= 0.5
        check(each)
        each.intercepts_[1] = np.array([1.0, 0, -1])
        check(each)
    model.coefs_[1] = np.zeros((3, 3))
    with pytest.raises(ValueError, match="coefs_ has shapes"):
        model.predict(rows)
    with pytest.raises(ValueError, match="coefs_ has shapes"):
        pickle.loads(pickle.dumps(model))


def test_a_pickle_holds_no_private_class():
    assert pickle.dumps(small().fit(X, Y)).count(b"fastml") == 1


@pytest.mark.parametrize(
    "parameters",
    [
        {"solver": "lbfgs"},
        {"solver": "sgd"},
        {"activation": "tanh"},
        {"activation": "logistic"},
        {"hidden_layer_sizes": (9, 17, 8)},
    ],
)
def test_learns_a_curved_function(parameters):
    assert small(max_iter=300, **parameters).fit(X, Y).score(X, Y) > 0.93
    assert small(MLPClassifier, max_iter=300, **parameters).fit(X, LABELS).score(X, LABELS) > 0.85


def test_no_hidden_layer_reaches_the_weighted_ridge_solution():
    weights = np.arange(len(X)) % 4 * 5.0
    model = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=300, tol=1e-10, standardize=False)
    A = np.column_stack([X, np.ones(len(X))])
    wanted = np.linalg.solve(A.T * weights @ A + np.diag([300, 300, 300, 0]), A.T * weights @ Y)
    model.fit(X, Y, weights)
    np.testing.assert_allclose(np.append(model.coefs_[0], model.intercepts_[0]), wanted, atol=1e-4)


def test_weight_zero_is_absence_and_two_is_twice():
    weights = np.arange(len(X)) % 3
    spoilt = np.where(weights[:, None] == 0, -1e6, X)
    weighted = small(batch_size=1000).fit(spoilt, Y, weights)
    repeated = small(batch_size=1000).fit(X.repeat(weights, axis=0), Y.repeat(weights))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-8)


def test_poisson_and_several_labels():
    rate = 1000 * np.exp(X[:, 0] / 2)
    model = small(loss="poisson", max_iter=100).fit(X, np.random.default_rng(0).poisson(rate))
    assert np.median(abs(model.predict(X) / rate - 1)) < 0.03
    assert small(MLPClassifier, max_iter=100).fit(X, X > 0).score(X, X > 0) > 0.97


def test_dask_rows_are_predicted_lazily_and_refused_by_fit():
    rows, model = (
        pytest.importorskip("dask.array").from_array(X, chunks=(150, 3)),
        small(MLPClassifier).fit(X, LABELS),
    )
    np.testing.assert_array_equal(model.predict_proba(rows).compute(scheduler="sync"), model.predict_proba(X))
    with pytest.raises(TypeError, match="Dask"):
        model.fit(rows, LABELS)


def test_a_frame_gives_the_arrays_result():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = small().fit(frame, Y).partial_fit(frame, Y)
    assert model.feature_names_in_.tolist() == list("abc")
    np.testing.assert_allclose(
        model.predict(frame), small().fit(X, Y).partial_fit(X, Y).predict(X), atol=1e-9
    )


@pytest.mark.parametrize(
    "parameters", [{}, {"solver": "sgd", "learning_rate": "invscaling"}, {"loss": "poisson"}]
)
def test_partial_fits_add_up_to_a_fit(parameters):
    rows, y, model = X * 50 + 1000, (Y - Y.min()) * 9, small(**parameters)
    for _ in range(20):
        model = pickle.loads(pickle.dumps(model.partial_fit(rows, y)))
    whole = small(n_iter_no_change=np.inf, **parameters).fit(rows, y)
    np.testing.assert_allclose(model.loss_curve_, whole.loss_curve_, rtol=1e-8)
    assert model.t_ == whole.t_ == 8000


def test_partial_fit_learns_raw_rows_one_at_a_time():
    rows, labels, model = X * 1e4 + 1e6, X[:, 0] > X[:, 1], small(MLPClassifier)
    for row in range(len(X)):
        model.partial_fit(rows[row : row + 1], labels[row : row + 1], classes=[False, True])
    assert model.score(rows, labels) > 0.93
    with pytest.raises(ValueError, match=r"classes \[2\]"):
        model.partial_fit(rows[:1], [2])


def test_warm_start_goes_on():
    model = small(warm_start=True).fit(X, Y).fit(X, Y)
    assert len(model.loss_curve_) == 40
    assert model.loss_curve_[20] < model.loss_curve_[0] / 3
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        model.set_params(hidden_layer_sizes=5).fit(X, Y)


@pytest.mark.parametrize(
    ("parameters", "far"), [({}, 1000), ({"hidden_layer_sizes": ()}, 1000), ({"loss": "poisson"}, 5)]
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_training_on_other_rows_starts_from_the_fitted_function(method, parameters, far):
    rows = np.column_stack([X, np.zeros(len(X))])
    model = small(warm_start=True, **parameters).fit(rows, abs(Y))
    before = model.predict(rows)
    model.set_params(learning_rate_init=1e-14, max_iter=1)
    for shift in (np.arange(len(X))[:, None] % 3, far):
        getattr(model, method)(rows * 3 + shift, abs(Y) * 2 + 5)
        np.testing.assert_allclose(model.predict(rows), before, atol=1e-6)


def test_a_stream_wakes_columns_and_targets_that_were_constant():
    model = small(learning_rate_init=1e-9).partial_fit(X[:1], Y[:1])
    assert not any(coef.any() for coef in model.coefs_)
    model.partial_fit(X, Y).partial_fit(X[:9], Y[:9])
    assert all(coef.std() > 0.1 for coef in model.coefs_)
    assert model.best_loss_ == min(model.loss_curve_)


def test_one_validation_row_is_refused():
    with pytest.raises(ValueError, match="X_val needs at least 2"):
        small(early_stopping=True).fit(X, Y, X_val=X[:1], y_val=Y[:1])


def test_early_stopping_outlives_a_divergence():
    model = small(solver="sgd", activation="identity", learning_rate_init=5, early_stopping=True)
    with pytest.warns(ConvergenceWarning, match="diverged"):
        model.fit(X, Y)
    assert np.isnan(model.validation_scores_[-1])
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(("kind", "y"), [(MLPRegressor, Y), (MLPClassifier, LABELS), (MLPClassifier, X > 0)])
def test_early_stopping_keeps_the_best_epoch(kind, y):
    model = small(kind, early_stopping=True, max_iter=500).fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    assert model.n_iter_ == len(model.validation_scores_) < 500
    assert model.score(X[100:], y[100:]) == pytest.approx(max(model.validation_scores_))
    assert small(kind, early_stopping=True, max_iter=3).fit(X, y).t_ == 3 * 360


def test_stalls_stop_training_or_slow_it():
    assert small(tol=1e9, n_iter_no_change=2).fit(X, Y).n_iter_ == 4
    # 0.02 is divided by 5 seven times before it is under 1e-6.
    adaptive = small(tol=1e9, n_iter_no_change=2, solver="sgd", learning_rate="adaptive", max_iter=99)
    assert adaptive.fit(X, Y).n_iter_ == 4 + 7 * 3


def test_progress_and_warning(capsys):
    with pytest.warns(ConvergenceWarning, match="Maximum iterations"):
        small(verbose=True).fit(X, Y)
    assert "20/20" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ({"hidden_layer_sizes": (5, 0)}, ValueError, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": (10**9, 10**9)}, MemoryError, "hidden_layer_sizes"),
        ({"activation": "softmax"}, ValueError, "activation"),
        ({"loss": "poisson"}, ValueError, "0 or more"),
        ({"solver": "sgd", "learning_rate_init": 1e9}, ValueError, "diverged"),
        ({"early_stopping": True, "validation_fraction": 0}, ValueError, "too small"),
    ],
)
def test_a_failed_fit_keeps_the_earlier_model(parameters, error, message):
    model = small().fit(X, Y)
    before = model.predict(X)
    with pytest.raises(error, match=message):
        model.set_params(**parameters).fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), before)


def held_out_score(model, rows, y):
    order = np.random.default_rng(0).permutation(len(y))
    train, test = np.split(order, [len(y) * 4 // 5])
    return model.fit(rows[train], y[train]).score(rows[test], y[test])


def test_defaults_on_real_tables(data_folder):
    houses, digits = (np.load(data_folder / "tables" / f"{name}.npz") for name in ("california", "mnist5k"))
    assert held_out_score(MLPRegressor(random_state=0), houses["X"], houses["y"]) > 0.72
    assert held_out_score(MLPClassifier(random_state=0), digits["X"] / np.float32(255), digits["y"]) > 0.92


def test_plain_sgd_learns_at_scikit_learns_pace():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10))
    y = X @ rng.normal(size=10)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    settings = {"solver": "sgd", "momentum": 0, "learning_rate_init": 0.01, "max_iter": 100}
    ours, reference = (
        np.mean([kind(**settings, random_state=seed).fit(X, y).score(X, y) for seed in range(5)])
        for kind in (MLPRegressor, theirs.MLPRegressor)
    )
    assert ours > reference - 0.05


def test_a_regressor_generalises_from_few_rows_of_many_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 100))
    y = X @ rng.normal(size=100)
    assert MLPRegressor(random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.87
