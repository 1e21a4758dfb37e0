import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from fastml import gradient_descent
from fastml.linear_model import DivergenceError, GradientDescentRegressor, squared_error_gradient

TEMPERATURE = np.array([-20.0, -10, -5, 0, 5, 10, 15, 20, 25, 30])
POWER = np.array([105.0, 168, 180, 214, 236, 262, 297, 318, 352, 371])
both_routes = pytest.mark.parametrize("method", ["rows", "gram"])
LAYOUTS = {"C": np.ascontiguousarray, "F": np.asfortranarray, "sparse": sparse.csr_array}


def problem(n_rows=300, n_columns=7):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.6)
    return X, X @ rng.normal(size=n_columns) + rng.normal(3, 1, n_rows), rng.integers(0, 4, n_rows)


@both_routes
def test_cooling_example(method):
    model = GradientDescentRegressor(learning_rate=0.1, max_iter=200, tol=None, method=method)
    model.fit(TEMPERATURE[:, None], POWER)
    assert model.loss_curve_[[0, 10, 50, 199]].round(1).tolist() == [69266.3, 818.3, 19.9, 19.9]
    assert (round(model.intercept_, 1), model.coef_.round(2), model.n_iter_) == (212.9, 5.34, 200)
    assert model.predict([[28]]).round() == 363
    half = gradient_descent(TEMPERATURE, POWER, 0.2, max_iter=200, tol=None, cost="half_mse", method=method)
    assert_allclose(half.loss_curve, model.loss_curve_ / 2, rtol=1e-12)


@both_routes
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("standardize", [False, True])
def test_iterates_are_those_of_the_plain_update(method, layout, standardize):
    X, y, weights = problem()
    repeated, target = X.repeat(weights, axis=0), y.repeat(weights)
    mean, scale = (repeated.mean(0), repeated.std(0)) if standardize else (np.zeros(7), np.ones(7))
    design = np.c_[np.ones(len(target)), (repeated - mean) / scale]
    theta, path, curve = np.r_[2 + mean.sum(), scale], [], []
    for _ in range(20):
        path.append(np.r_[theta[0] - mean @ (theta[1:] / scale), theta[1:] / scale])
        curve.append(np.mean((design @ theta - target) ** 2))
        theta = theta - 0.05 * 2 / len(target) * design.T @ (design @ theta - target)
    result = gradient_descent(
        LAYOUTS[layout](X), y, 0.05, max_iter=20, tol=None, standardize=standardize, method=method,
        sample_weight=weights, coef_init=np.ones(7), intercept_init=2, keep_path=True,
    )  # fmt: skip
    assert_allclose(result.loss_curve, curve, rtol=1e-11)
    assert_allclose(result.path[:-1], path, atol=1e-11)
    assert_array_equal(result.path[-1], np.r_[result.intercept, result.coef])


@both_routes
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_alpha_reaches_the_ridge_optimum_in_any_units(method, fit_intercept):
    X, y, _ = problem()
    X = X * np.logspace(-4, 4, 7)
    centred = X - fit_intercept * X.mean(0)
    expected = np.linalg.solve(centred.T @ centred + 5 * np.eye(7), centred.T @ y)
    result = gradient_descent(X, y, alpha=5, fit_intercept=fit_intercept, method=method, tol=1e-12)
    assert_allclose(result.coef, expected, rtol=1e-6)


@both_routes
@pytest.mark.parametrize("order", "CF")
def test_far_origins_and_constant_columns(method, order):
    seconds = np.arange(60.0)
    X = np.array(np.c_[1.7e9 + seconds, np.full(60, 0.1), np.sin(seconds)], order=order)
    result = gradient_descent(X, 1e8 + 0.5 * seconds + 2 * X[:, 2], method=method)
    assert result.converged
    assert_allclose(result.coef, [0.5, 0, 2], atol=1e-6)


@both_routes
def test_divergence_suggests_a_rate_that_works(method):
    for rate, max_iter in [(1.5, 1000), (1.01, 5), (1e200, 1000)]:
        with pytest.raises(DivergenceError, match=r"learning_rate=0\.5") as caught:
            gradient_descent(TEMPERATURE, POWER, rate, max_iter=max_iter, tol=None, method=method)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.loss_curve[0] == pytest.approx(69266.3)
    assert gradient_descent(TEMPERATURE, POWER, error.suggested_learning_rate, method=method).converged


@both_routes
def test_a_start_at_the_optimum_stops_at_once(method):
    result = gradient_descent(
        TEMPERATURE, 0.1 * TEMPERATURE + 0.3, coef_init=0.1, intercept_init=0.3, method=method
    )
    assert (result.n_iter, result.converged) == (1, True)


def test_warns_when_steps_run_out():
    with pytest.warns(ConvergenceWarning, match="standardize=True"):
        assert not gradient_descent(TEMPERATURE, POWER, standardize=False, max_iter=5).converged


def test_defaults_reach_least_squares_on_california(data_folder):
    data = np.load(data_folder / "tables/california.npz")
    X, y = data["X"].astype(float), data["y"].astype(float)
    result = gradient_descent(X, y)
    assert_allclose(result.coef, np.linalg.lstsq(X - X.mean(0), y - y.mean())[0], rtol=1e-5)
    assert result.n_iter < 4000


@both_routes
def test_threads_do_not_change_a_bit(method):
    X, y, _ = problem(60_000, 12)
    fits = [gradient_descent(X, y, max_iter=5, tol=None, method=method, n_jobs=n) for n in (1, 2, 5)]
    assert fits[0].coef.tobytes() == fits[1].coef.tobytes() == fits[2].coef.tobytes()


def test_gradient_alone():
    X, y, _ = problem(5000)
    errors = X @ np.arange(7) + 2 - y
    loss, by_coef, by_intercept = squared_error_gradient(np.asfortranarray(X), y, np.arange(7), 2)
    assert_allclose([loss, by_intercept], [np.mean(errors**2), 2 * errors.mean()])
    assert_allclose(by_coef, 2 * X.T @ errors / 5000)


@both_routes
@pytest.mark.parametrize(
    "options", [{}, {"standardize": False}, {"standardize": False, "learning_rate": 0.01}]
)
def test_nan_is_named(method, options):
    frame = pd.DataFrame({"age": [1.0, 2, 3], "income": [1, np.nan, 2]})
    with pytest.raises(ValueError, match=r"NaN.*'income', row 1"):
        GradientDescentRegressor(method=method, **options).fit(frame, [1, 2, 3])


@pytest.mark.parametrize(
    "bad",
    [{"learning_rate": 0}, {"learning_rate": "fast"}, {"cost": "mae"}, {"coef_init": [1, 2]}, {"tol": -1}],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        gradient_descent(TEMPERATURE, POWER, **bad)


def test_estimator_checks():
    check_estimator(GradientDescentRegressor(tol=1e-12))


def test_sparse_rows_with_timestamps():
    steps = np.arange(40.0)
    X = np.c_[1.7e15 + steps, steps % 3 == 0]
    model = GradientDescentRegressor(method="rows").fit(sparse.csr_array(X), 0.5 * steps + 2 * X[:, 1])
    assert_allclose(model.coef_, [0.5, 2], rtol=1e-5)


@pytest.mark.parametrize("method", ["rows", "gram"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-200, 1), (1, 1e-200)])
def test_squares_that_underflow_are_refused(method, x_unit, y_unit):
    signs = np.array([-1.0, 1, -1, 1])
    with pytest.raises(ValueError, match="small to square"):
        GradientDescentRegressor(method=method).fit(x_unit * signs[:, None], y_unit * signs)


@pytest.mark.parametrize("order", "CF")
def test_float32_rows_far_from_zero(order):
    years = np.array(np.random.default_rng(0).integers(2000, 2020, (20_000, 2)), np.float32, order=order)
    model = GradientDescentRegressor(method="rows", tol=1e-9).fit(years, years @ [3.0, -2.0])
    assert_allclose(model.coef_, [3, -2], rtol=1e-6)
