import json
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from fastml._core.table import check_table
from fastml._primitives.gram import gram
from fastml.linear_model import LinearRegression, PolynomialRegression, Ridge, RidgeCV
from fastml.linear_model._least_squares_base import read_problem
from fastml.linear_model._single_precision import solve_single
from fastml.preprocessing import PolynomialFeatures

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]
to_fractions = np.frompyfunc(Fraction, 1, 1)


def exact_ridge(X, y, alpha, weights=None, centred=True):
    """[intercept, *coef] in fractions. A vanishing alpha gives the shortest least-squares solution."""
    design = to_fractions(np.c_[np.full(len(y), int(centred)), X].astype(object))
    weighted = design.T * (1 if weights is None else to_fractions(weights.astype(object)))
    system = np.c_[weighted @ design, weighted @ to_fractions(y)]
    for i in range(centred, len(system)):
        system[i, i] += Fraction(alpha) or Fraction(1, 10**90)
    for i in range(len(system)):
        row = system[i] / system[i, i]
        system -= system[:, i, None] * row
        system[i] = row
    return system[:, -1].astype(float)


def direct_ridge(X, y, alpha, weights):
    mean, y_mean = np.average(X, 0, weights), np.average(y, 0, weights)
    left, values, right = np.linalg.svd(np.sqrt(weights)[:, None] * (X - mean), full_matrices=False)
    shrunk = np.divide(values, values**2 + alpha, out=0 * values, where=values > 1e-10 * values[0])
    coef = right.T @ (shrunk * (left.T @ (np.sqrt(weights) * (y - y_mean))))
    return np.r_[y_mean - mean @ coef, coef]


def terms(model):
    return np.r_[model.intercept_, model.coef_]


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(data_folder, name):
    case = json.loads((data_folder / "nist/certified.json").read_text())[name]
    X, y = np.array(case["x"], float).reshape(len(case["y"]), -1), np.array(case["y"], float)
    linear = case["degree"] in ("linear", 1)
    model = (
        LinearRegression(fit_intercept=case["intercept"]) if linear else PolynomialRegression(case["degree"])
    )
    result = model.fit(X, y).inference()
    assert_allclose(result.estimate, np.array(case["certified"], float), rtol=1e-13)
    assert_allclose(
        result.standard_error,
        np.array(case["certified_sd"], float),
        rtol=1e-8,
        atol=1e-13 * (float(case["residual_sd"]) == 0),
    )
    assert_allclose(result.residual_deviation, float(case["residual_sd"]), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize(
    "make",
    [PolynomialRegression, lambda degree: make_pipeline(PolynomialFeatures(degree), LinearRegression())],
)
def test_overfitting_table(make):
    rng = np.random.default_rng(1)
    x = np.sort(rng.random(30))[:, None]
    y = np.sin(2 * np.pi * x[:, 0]) + rng.normal(0, 0.2, 30)
    train, test = np.split(rng.permutation(30), [20])
    errors = [(make(degree).fit(x[train], y[train]).predict(x) - y) ** 2 for degree in (1, 3, 9, 15)]
    assert [round(error[train].mean(), 3) for error in errors] == [0.222, 0.024, 0.012, 0.006]
    assert [round(error[test].mean(), 3) for error in errors] == [0.163, 0.050, 0.125, 2.298]


@given(
    st.integers(1, 12),
    st.integers(1, 5),
    st.sampled_from([0, 0.5]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 99),
)
def test_awkward_small_problems_match_fractions(n_rows, n_columns, alpha, centred, repeat, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-3, 4, (n_rows, n_columns)) + 1024.0 * rng.integers(0, 2, n_columns)
    X = (np.c_[X, X[:, 0] + X[:, -1]] if repeat else X) * 2.0 ** rng.integers(-8, 8, n_columns + repeat)
    y, weights = rng.normal(size=n_rows), np.r_[1, rng.integers(0, 3, n_rows - 1)]
    expected = exact_ridge(X, y, alpha, weights, centred)
    model = Ridge(alpha, fit_intercept=centred).fit(X, y, weights)
    assert_allclose(terms(model), expected, rtol=1e-7, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("n_rows", [60, 60_000])
@pytest.mark.parametrize(
    "form", [np.ascontiguousarray, np.asfortranarray, pytest.param(sparse.csr_array, marks=pytest.mark.slow)]
)
def test_units_origins_and_one_hot_columns_together(n_rows, form):
    rng = np.random.default_rng(0)
    classes, seconds = rng.choice(3, n_rows, p=[0.6, 0.3, 0.1]), rng.integers(0, 60, n_rows)
    others = rng.random((n_rows, 3)) * [1e7, 1, 1e-9]
    X = np.c_[np.eye(3)[classes], 1.7e9 + seconds, others, np.full(n_rows, 0.1)]
    y = np.array([1, 3, 8])[classes] + 0.5 * seconds + others @ [1e-6, 50, 1e9]
    model = LinearRegression().fit(form(X), y)
    assert_allclose(model.coef_, [-3, -1, 4, 0.5, 1e-6, 50, 1e9, 0], rtol=1e-9)
    assert model.rank_ == 6


def test_ridge_on_timestamps():
    seconds = np.arange(60.0)
    assert Ridge().fit(1.7e9 + seconds[:, None], seconds / 2).coef_.round(7) == 0.4999722


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-10])
def test_nearly_equal_columns_are_both_kept(gap):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2)) @ [[1, 1], [0, gap]]
    y = rng.normal(size=30)
    assert_allclose(
        terms(LinearRegression().fit(X.repeat(2000, 0), y.repeat(2000))), exact_ridge(X, y, 0), rtol=1e-10
    )
    assert LinearRegression(tol=1e-3).fit(X, y).rank_ == 1


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_values_whose_squares_are_out_of_range(unit):
    X = np.random.default_rng(0).normal(size=(20, 2))
    assert_allclose(LinearRegression().fit(X * [unit, 1], X @ [2, 3]).coef_, [2 / unit, 3])


@pytest.mark.parametrize("alpha", [0, 1e-9, 2])
@pytest.mark.parametrize("shape", [(30, 150), (400, 280), (20, 50)])
@pytest.mark.parametrize("repeated_rows", [False, True])
def test_wide_and_large(alpha, shape, repeated_rows):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(2, 1, shape), rng.normal(size=shape[0]), rng.integers(0, 4, shape[0])
    if repeated_rows:
        X[:5], y[:5] = X[5:10], y[5:10]
    assert_allclose(terms(Ridge(alpha).fit(X, y, weights)), direct_ridge(X, y, alpha, weights), atol=1e-8)


@pytest.mark.parametrize("shape", [(30, 150), (50, 4)])
def test_singular_values(shape):
    X = np.random.default_rng(0).normal(size=shape)
    model = LinearRegression().fit(X, X[:, 0])
    assert_allclose(model.singular_, np.linalg.svd(X - X.mean(0))[1], atol=1e-12)
    assert model.rank_ == min(shape[0] - 1, shape[1])


def test_each_target_has_its_own_alpha():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 3)), rng.normal(size=(20, 3))
    model = Ridge([1, 5, 1]).fit(X, y)
    expected = [exact_ridge(X, column, alpha) for column, alpha in zip(y.T, [1, 5, 1], strict=True)]
    assert_allclose(np.c_[model.intercept_, model.coef_], expected, rtol=1e-14)


@pytest.mark.parametrize("alpha", [0, 3])
def test_positive_meets_the_optimality_conditions(alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 6))
    y = X @ [1, -1, 2, -2, 0, 3] + rng.normal(size=50)
    model = Ridge(alpha, positive=True).fit(X, y)
    gradient = X.T @ (model.predict(X) - y) + alpha * model.coef_
    assert min(model.coef_.min(), gradient.min() + 1e-10) == 0
    assert_allclose(gradient * model.coef_, 0, atol=1e-10)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(2.0), LinearRegression(fit_intercept=False)])
@pytest.mark.parametrize("begin", ["fit", "partial_fit"])
def test_partial_fit_is_one_fit_on_all_the_rows(model, begin):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(1e4, 1, (40, 3)), rng.normal(size=40), rng.integers(1, 4, 40)
    model = type(model)(**model.get_params())
    getattr(model, begin)(X[:2], y[:2], weights[:2])
    for rows in np.split(np.arange(2, 40), [1, 20]):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows], weights[rows])
    assert_allclose(
        terms(model), exact_ridge(X, y, getattr(model, "alpha", 0), weights, model.fit_intercept), rtol=1e-9
    )


def test_inference_matches_the_formulas_for_a_line():
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(5, 1, 12), rng.normal(size=12), rng.integers(0, 3, 12)
    line = stats.linregress(x.repeat(weights), y.repeat(weights))
    result = LinearRegression().fit(pd.DataFrame({"age": x}), y, weights).inference(0.9)
    assert_allclose(result.standard_error, [line.intercept_stderr, line.stderr])
    assert_allclose(result.p_value[1], line.pvalue)
    assert_allclose(result.upper[1], line.slope + stats.t.ppf(0.95, weights.sum() - 2) * line.stderr)
    assert str(result).splitlines()[2].startswith("age")


def test_inference_marks_what_the_data_do_not_determine():
    rng = np.random.default_rng(0)
    X, y = np.c_[np.eye(2)[np.arange(20) % 2], rng.normal(size=20)], rng.normal(size=20)
    errors = LinearRegression().fit(X, y).inference().standard_error
    assert np.isnan(errors[:3]).all()
    assert_allclose(errors[3], LinearRegression().fit(X[:, 1:], y).inference().standard_error[2])
    with pytest.raises(ValueError, match="precision"):
        LinearRegression().fit(X, y, np.full(20, 0.05)).inference()


@pytest.mark.parametrize(("alpha", "shape"), [(1.0, (300, 1100)), (0.0, (100, 1100)), (1.0, (2000, 40))])
def test_sparse_matches_dense(alpha, shape):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random(shape) * (rng.random(shape) < 0.05))
    y, weights = rng.normal(3, 1, shape[0]), rng.integers(0, 4, shape[0])
    model, expected = Ridge(alpha).fit(X, y, weights), direct_ridge(X.toarray(), y, alpha, weights)
    assert_allclose(terms(model), expected, atol=1e-6)
    assert_allclose(model.predict(X), expected[0] + X @ expected[1:], atol=1e-6)


def test_sparse_iteration_warns_when_it_is_cut_short():
    X = sparse.csr_array(np.random.default_rng(0).random((20, 1100)))
    with pytest.warns(ConvergenceWarning):
        Ridge(max_iter=2).fit(X, np.arange(20))


@pytest.mark.parametrize("order", "CF")
def test_a_fit_copies_nothing_and_is_the_same_on_any_threads(order):
    X = np.asarray(np.random.default_rng(0).normal(size=(50_000, 30)), order=order)
    y = X.sum(axis=1)
    coefs = [LinearRegression(n_jobs=n_jobs).fit(X, y).coef_ for n_jobs in (1, 5)]
    assert_array_equal(*coefs)
    tracemalloc.start()
    LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10


@pytest.mark.parametrize(("n_columns", "units"), [(3, 1), (3, 1e8), (11, 1), (30, 1), (30, 1e6)])
@pytest.mark.parametrize("centred", [True, False])
def test_leave_one_out_is_the_same_as_refitting(n_columns, units, centred):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(1, 1, (12, n_columns)), rng.normal(size=(12, 2)), rng.integers(0, 4, 12)
    X[:, 1] *= units
    alphas, expected = [0.01, 10], np.empty((12, 2, 2))
    for row, index in np.ndindex(12, 2):
        model = Ridge(alphas[index], fit_intercept=centred).fit(X, y, weights * (np.arange(12) != row))
        expected[row, :, index] = weights[row] * (model.predict(X)[row] - y[row]) ** 2
    model = RidgeCV(alphas, fit_intercept=centred, store_cv_results=True, alpha_per_target=True).fit(
        X, y, weights
    )
    assert_allclose(model.cv_results_, expected, rtol=1e-6)
    assert_array_equal(model.alpha_, np.take(alphas, expected.sum(axis=0).argmin(axis=1)))
    assert_allclose(model.coef_, Ridge(model.alpha_, fit_intercept=centred).fit(X, y, weights).coef_)


def assert_leave_one_out_is_exact(X, y, weights, form=np.asarray, n_alphas=1):
    model = RidgeCV(0.125 * np.arange(1, n_alphas + 1), store_cv_results=True).fit(form(X), y, weights)
    for row in range(4):
        point = exact_ridge(X, y, 0.125, weights * (np.arange(len(y)) != row))
        error = y[row] - y[row - 1] - (X[row] - X[row - 1]) @ point[1:]
        error += np.average(
            y[row - 1] - y - (X[row - 1] - X) @ point[1:], 0, weights * (np.arange(len(y)) != row)
        )
        assert_allclose(model.cv_results_[row, 0], weights[row] * error**2, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e3, 1e6, 1e9])
def test_leaving_out_rows_that_alone_decide_a_coefficient(unit):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(20, 2)), np.eye(20, 2) * unit]
    assert_leave_one_out_is_exact(X, rng.normal(size=20), rng.integers(1, 4, 20))


@pytest.mark.parametrize("n_present", [4, 12])
def test_leave_one_out_ignores_rows_of_weight_zero(n_present):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(20, 4)) * 1e7, rng.normal(size=20), 1.0 * (np.arange(20) < n_present)
    assert_leave_one_out_is_exact(X, y, weights)
    X[-1] = 1e200
    alone = RidgeCV().fit(X[:n_present], y[:n_present])
    assert_allclose(RidgeCV().fit(X, y, weights).best_score_ * 20, alone.best_score_ * n_present)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_alphas", [1, 12])
@pytest.mark.parametrize(
    ("origin", "unit", "others"), [(0, 1, 1), (1.7e9, 1, 1), (0, 1e8, 1), (0, 1e13, 1e7)]
)
def test_wide_leave_one_out_in_raw_units(form, n_alphas, origin, unit, others):
    rng = np.random.default_rng(0)
    X = np.c_[origin + unit * np.arange(6), rng.integers(0, 4, (6, 8)) * others].astype(float)
    assert_leave_one_out_is_exact(X, rng.normal(size=6), rng.integers(1, 4, 6), form, n_alphas)


@pytest.mark.parametrize("shape", [(20, 3), (3, 20)])
def test_leave_one_out_refuses_squares_that_overflow(shape):
    with pytest.raises(ValueError, match="too large"):
        RidgeCV().fit(1e200 * np.eye(*shape), np.arange(shape[0]))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("origin", [5, 1.7e12])
def test_wide_ridge_about_any_origin(order, origin):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(0, 99, (12, 150)), rng.normal(size=12), np.arange(12.0) % 3
    model = Ridge().fit(np.array(X + origin, float, order=order), y, weights)
    assert_allclose(model.coef_, direct_ridge(X, y, 1.0, weights)[1:], rtol=1e-8)


def test_sparse_iteration_on_timestamps():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 1100)) * (rng.random((80, 1100)) < 0.05), rng.normal(size=80)
    X[:, 0] = rng.integers(0, 80, 80)
    expected = direct_ridge(X, y, 1.0, np.ones(80))[1:]
    X[:, 0] += 1.7e15
    assert_allclose(Ridge(tol=1e-12).fit(sparse.csr_array(X), y).coef_, expected, atol=1e-9)


def test_float32_shares_that_sum_to_one_are_dependent():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(3), 200)
    model = LinearRegression().fit(shares.astype(np.float32), shares @ [1, 3, 8] + rng.normal(0, 0.01, 200))
    assert model.rank_ == 2
    assert_allclose(model.coef_, [-3, -1, 4], atol=0.02)


@pytest.mark.parametrize(("unit", "weight"), [(1e-200, 1.0), (1e-15, 1e-300)])
def test_squares_that_underflow_about_a_mean_of_zero(unit, weight):
    signs = np.array([-1.0, 1, -1, 1])
    assert_allclose(
        LinearRegression().fit(unit * signs[:, None], signs, np.full(4, weight)).coef_, [1 / unit]
    )


def test_a_dependence_beside_correlated_columns_needs_no_qr():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9000, 4)), rng.normal(size=9000)
    X = np.c_[X[:, :3], X[:, 0] - X[:, 1], X[:, 2] + X[:, 1] + 1e-3 * X[:, 3]]
    model = LinearRegression().fit(X, y)
    assert "scatter" in model._summary_
    assert_allclose(terms(model), direct_ridge(X, y, 0.0, np.ones(9000)), rtol=1e-7)
    assert np.isnan(model.inference().standard_error).tolist() == [0, 1, 1, 0, 1, 0]


def test_ridge_cv_with_a_scorer_or_folds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 3))
    y, scoring = X.sum(axis=1) + rng.normal(size=20), "neg_mean_absolute_error"
    for cv, folds in [(None, KFold(20)), (4, KFold(4))]:
        model = RidgeCV([0.1, 100], scoring=scoring, cv=cv).fit(X, y)
        assert model.alpha_ == 0.1
        assert_allclose(
            model.best_score_, cross_val_score(Ridge(0.1), X, y, scoring=scoring, cv=folds).mean()
        )


@pytest.mark.parametrize(("first", "degree", "alpha"), [(2000, 8, 0), (2000, 6, 1.0), (-10, 4, 5.0)])
def test_polynomial_coefficients_are_in_the_users_units(first, degree, alpha):
    x, y = first + np.arange(25), np.random.default_rng(0).normal(size=25)
    powers = np.array([[int(value) ** power for power in range(1, degree + 1)] for value in x], object)
    model = PolynomialRegression(degree, alpha).fit(x[:, None], y)
    assert_allclose(terms(model), exact_ridge(powers, y, alpha), rtol=1e-7)


@pytest.mark.parametrize("alpha", [0, 2])
def test_polynomial_in_several_inputs_of_which_one_is_binary(alpha):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, [9, 2], (30, 2)), rng.normal(size=30)
    model = PolynomialRegression(2, alpha).fit(X, y)
    assert model.powers_.tolist() == [[1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]
    powers = (X[:, None] ** model.powers_).prod(axis=2)
    expected = exact_ridge(powers, y, alpha)
    assert_allclose(terms(model), expected, rtol=1e-9)
    assert_allclose(model.predict(X), expected[0] + powers @ expected[1:])


def test_cubic_on_large_inputs():
    x = np.arange(0.0, 3001, 100)[:, None]
    y = np.polyval([1e-6, -2e-3, 3, 7], x[:, 0])
    for model in (PolynomialRegression(3), make_pipeline(PolynomialFeatures(3), LinearRegression())):
        assert np.abs(model.fit(x, y).predict(x) - y).max() < 1e-9


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_many_terms_on_few_rows_are_refused(alpha, monkeypatch):
    monkeypatch.setattr("fastml._core.memory.machine_bytes", lambda: 50_000_000)
    X = np.random.default_rng(0).normal(size=(10, 50))
    with pytest.raises(MemoryError, match="1,326 terms"):
        PolynomialRegression(alpha=alpha).fit(X, X[:, 0])


def test_a_huge_polynomial_is_refused():
    with pytest.raises(MemoryError, match="degree 20"):
        PolynomialRegression(20).fit(np.eye(50), np.arange(50))


@pytest.mark.parametrize("model", [LinearRegression(), RidgeCV(), PolynomialRegression(1)])
@pytest.mark.parametrize("shape", [(9, 3), (3, 120)])
def test_nan_is_named_and_leaves_the_model_as_it_was(model, shape):
    X, y = np.random.default_rng(0).normal(size=shape), np.arange(shape[0])
    before = model.fit(X, y).coef_
    X[1, 2] = np.nan
    for call in (lambda: model.fit(X, y), lambda: model.predict(X)):
        with pytest.raises(ValueError, match=r"NaN.*column 2, row 1"):
            call()
    assert model.coef_ is before


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), RidgeCV(), PolynomialRegression()])
def test_estimator_checks(model):
    check_estimator(model)


@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize(
    ("origin", "unit", "gap", "accepted"),
    [(0, 1, 1, True), (1e4, 1, 1, True), (0, 1, 1e-3, False), (0, 1e25, 1, False), (0, 1e-22, 1, None)],
)
def test_float32_products_are_used_only_where_they_keep_the_digits(alpha, origin, unit, gap, accepted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(origin, 1, (13_000, 80)), rng.integers(0, 4, 13_000)
    X[:, 1] = X[:, 0] + gap * (X[:, 1] - origin)
    X = X.astype(np.float32)
    y = (X - origin) @ rng.normal(size=80) + rng.normal(size=13_000)
    X[:, 5] *= unit
    fast = read_problem(check_table(X), y, weights, True, None)[0]._replace(alphas=np.full(1, 1.0 * alpha))
    assert accepted in (None, solve_single(fast) is not None)
    single, double = (Ridge(alpha).fit(table, y, weights) for table in (X, X.astype(float)))
    assert_allclose(terms(single), terms(double), rtol=1e-7)


def test_float32_products_of_repeated_values_do_not_all_round_one_way():
    rng = np.random.default_rng(0)
    X = np.float32(0.7) * (rng.random((2000, 300)) < 0.45)
    exact = np.cov(X.T, dtype=float) * (len(X) - 1)
    error = gram(X, None, None, None, np.float32).scatter - exact
    assert np.linalg.norm(error, 2) < 1e-5 * np.linalg.norm(exact, 2)


def test_inference_and_partial_fit_follow_float32_products():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(13_000, 80)).astype(np.float32)
    y = X.sum(axis=1) + rng.normal(0, 1e-3, 13_000)
    single, double = (LinearRegression().fit(table, y) for table in (X, X.astype(float)))
    assert_allclose(single.inference().standard_error, double.inference().standard_error, rtol=1e-6)
    assert_allclose(*(model.partial_fit(X[:99], y[:99] + 1).coef_ for model in (single, double)), rtol=1e-5)


@pytest.mark.parametrize("kind", ["close fit", "tiny targets", "tiny column", "odd first row"])
@pytest.mark.parametrize("weighted", [False, True])
def test_standard_errors_keep_their_digits_after_float32_products(kind, weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(13_100, 80)).astype(np.float32)
    if kind == "odd first row":
        X = np.float32(0.1) * (X > 2)
        X[0] = 0.1
    y = X @ rng.normal(size=80) + 1e3 * X[:, 0] + rng.normal(0, 0.1, len(X))
    y *= 1e-25 if kind == "tiny targets" else 1
    X[:, 1] *= 1e-22 if kind == "tiny column" else 1
    weights = 1.0 + weighted * (np.arange(len(X)) % 2 == 0)
    model = LinearRegression().fit(X[:13_000], y[:13_000], weights[:13_000] if weighted else None)
    model.partial_fit(X[13_000:], y[13_000:], weights[13_000:])
    centred = (X - np.average(X, 0, weights)) * np.sqrt(weights)[:, None]
    targets, sizes = (y - np.average(y, 0, weights)) * np.sqrt(weights), np.linalg.norm(centred, axis=0)
    centred /= sizes
    variance = np.linalg.lstsq(centred, targets)[1] / (weights.sum() - 81)
    expected = np.sqrt(variance * np.linalg.inv(centred.T @ centred).diagonal()) / sizes
    assert_allclose(model.inference().standard_error[1:], expected, rtol=2e-6)


@pytest.mark.parametrize("gap", [1, 1e-7])
def test_large_batches_and_positive_fits_keep_their_digits(gap):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2)) @ [[1, 1], [0, gap]]
    y = X @ [2, 3] + rng.normal(0, gap / 10, 30)
    expected, X, y = exact_ridge(X, y, 0), np.tile(X, (500, 1)), np.tile(y, 500)
    streamed = LinearRegression().partial_fit(X[:7000], y[:7000]).partial_fit(X[7000:], y[7000:])
    for model in (streamed, LinearRegression(positive=True).fit(X, y)):
        assert_allclose(model.coef_, expected[1:], rtol=1e-13 / gap)


@pytest.mark.parametrize(("order", "n_targets"), [("C", 1), ("F", 1), ("C", 9)])
@pytest.mark.parametrize("origin", [0, 50, 1e6])
def test_wide_float32_ridge_matches_a_float64_solution(order, n_targets, origin):
    rng = np.random.default_rng(0)
    X = np.asarray(origin + rng.normal(size=(60, 300)), np.float32, order)
    y = rng.normal(size=(60, n_targets))
    Z = X - X.mean(axis=0, dtype=np.float64)
    expected = np.linalg.solve(Z.T @ Z + np.eye(300), Z.T @ y).T
    np.testing.assert_allclose(Ridge().fit(X, y).coef_.reshape(expected.shape), expected, atol=1e-8)
