import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.utils.estimator_checks import check_estimator

from fastml._core.blas import serial_blas
from fastml.linear_model import LogisticRegression

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def raw(n_rows, n_classes, n_columns=4):
    """Income, age, year and a ratio, repeated as often as needed."""
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n_rows, n_columns))
    scores = Z @ rng.normal(size=(n_columns, n_classes)) / n_columns**0.5 + rng.gumbel(
        size=(n_rows, n_classes)
    )
    return Z * np.resize([3e4, 12, 5, 0.1], n_columns) + np.resize(
        [6e4, 40, 2010, 0.5], n_columns
    ), scores.argmax(1)


def assert_optimal(model, X, y, limit=2e-5):
    """The conditions for a minimum, per row and per deviation of each column."""
    coef, scores = model.coef_, X @ model.coef_.T + model.intercept_
    chances = softmax(np.column_stack([0 * y, scores]) if len(coef) == 1 else scores, axis=1)
    assert_allclose(model.predict_proba(X), chances, atol=1e-9)
    residuals = (chances - np.eye(chances.shape[1])[y])[:, -len(coef) :]
    smooth = residuals.T @ (X - X.mean(axis=0) * model.fit_intercept) + (1 - model.l1_ratio) * coef / model.C
    l1 = model.l1_ratio / model.C
    slope = np.where(coef == 0, smooth - smooth.clip(-l1, l1), smooth + l1 * np.sign(coef))
    assert (
        np.abs(slope / (X.std(axis=0) if model.fit_intercept else abs(X).mean(axis=0))).max() / len(y) < limit
    )
    assert np.abs(residuals.mean(axis=0) if model.fit_intercept else model.intercept_).max() < limit


def objective(model, X, y):
    """The stated objective, from the fitted weights alone."""
    coef = model.coef_.astype(np.longdouble)
    scores = (X @ coef.T + model.intercept_).astype(float)
    losses = -log_softmax(np.c_[0 * y, scores] if len(coef) == 1 else scores, axis=1)[np.arange(len(y)), y]
    return model.C * losses.sum() + (model.l1_ratio * abs(coef) + (1 - model.l1_ratio) * coef**2 / 2).sum()


def least_objective(X, y, l1_ratio=0):
    """The least objective at C=1, by SciPy on coefficients split by sign. Columns must be well scaled."""
    truth = np.eye(y.max() + 1)[y]
    shape = (1 if y.max() == 1 else y.max() + 1, X.shape[1] + 1)
    Z, priced = np.c_[X, np.ones(len(X))], np.arange(shape[1]) < X.shape[1]

    def value_and_gradient(parts):
        up, down = parts.reshape(2, *shape)
        scores, ridge = Z @ (up - down).T, (1 - l1_ratio) * priced * (up - down)
        logs = log_softmax(np.c_[0 * y, scores] if len(up) == 1 else scores, axis=1)
        gradient = (np.exp(logs) - truth)[:, -len(up) :].T @ Z + ridge
        value = (l1_ratio * priced * (up + down) + ridge * (up - down) / 2).sum() - (truth * logs).sum()
        return value, np.r_[l1_ratio * priced + gradient, l1_ratio * priced - gradient].ravel()

    start, options = np.zeros(2 * np.prod(shape)), {"ftol": 1e-14, "gtol": 1e-7}
    with serial_blas():
        return minimize(
            value_and_gradient, start, jac=True, bounds=[(0, None)] * len(start), options=options
        ).fun


def normal(n_rows, n_classes, n_columns):
    X, y = raw(n_rows, n_classes, n_columns)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def test_estimator_checks():
    check_estimator(LogisticRegression(), on_skip=None)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, csr_array])
@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 1, "C": 0.1}, {"l1_ratio": 0.5}, {"C": np.inf}, {"fit_intercept": False}],
    ids=str,
)
def test_the_optimum_on_raw_columns(form, n_classes, options):
    X, y = raw(501, n_classes)
    assert_optimal(LogisticRegression(**options).fit(form(X), y), X, y)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_optimum_on_real_tables(load, l1_ratio):
    X, y = load(return_X_y=True)
    assert_optimal(LogisticRegression(l1_ratio=l1_ratio).fit(X, y), X, y)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(80_000, 2, 4), (80_000, 3, 4), (60, 2, 400), (400, 8, 120)], ids=str)
def test_tall_and_wide_at_any_n_jobs(shape):
    X, y = raw(*shape)
    model = LogisticRegression(n_jobs=1).fit(X, y)
    assert_optimal(model, X, y)
    assert_array_equal(model.coef_, LogisticRegression(n_jobs=5).fit(X, y).coef_)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_origin_does_not_matter(form):
    X, y = raw(300, 2)
    moved = LogisticRegression().fit(form(X + np.array([0, 1.7e9, 0, 0])), y)
    assert_allclose(moved.coef_, LogisticRegression().fit(X, y).coef_, rtol=1e-5)


def test_weights_repeat_rows():
    X, y = raw(300, 3)
    weights = np.arange(300) % 3
    rows = np.arange(300).repeat(weights * np.where(y == 1, 2, 1))
    weighted = LogisticRegression(class_weight={1: 2}).fit(X, y, sample_weight=weights)
    assert_allclose(weighted.coef_, LogisticRegression().fit(X[rows], y[rows]).coef_, rtol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(
    ("n_rows", "n_classes", "outlier"),
    [(300, 2, 1e9), (300, 2, 1e30), (62_000, 2, 1e9), (300, 4, 1e12), (300, 4, 1e100)],
)
def test_a_row_that_is_surely_right_changes_nothing(form, l1_ratio, n_rows, n_classes, outlier):
    X, y = raw(n_rows, n_classes)
    expected = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    far = [[6e4, outlier, 2010, 0.5]]
    model = LogisticRegression(l1_ratio=l1_ratio).fit(form(np.r_[X, far]), np.r_[y, expected.predict(far)])
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_l1_finds_what_lies_between_two_timestamps(n_classes):
    X, y = raw(300, n_classes)
    began, duration = 1.7e9 + 1e3 * X[:, 0], 5 * X[:, 1]
    stamps, apart = np.c_[began, began + duration], np.c_[began, duration]
    model = LogisticRegression(l1_ratio=1, C=1e3).fit(stamps, y)
    expected = LogisticRegression(C=np.inf).fit(apart, y).predict_proba(apart)
    assert_allclose(model.predict_proba(stamps), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "dtype", "order"),
    [
        ((900, 9, 40), np.float64, "C"),  # In single precision, about each class's centre.
        ((60, 5, 300), np.float64, "C"),  # In the span of the rows.
        pytest.param((2500, 2, 101), np.float32, "C", marks=pytest.mark.slow),
        pytest.param((2500, 2, 101), np.float32, "F", marks=pytest.mark.slow),
        pytest.param((1001, 19, 33), np.float32, "F", marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_shortcuts_reach_the_optimum(shape, dtype, order):
    X, y = normal(*shape)
    X = np.asarray(X + X[:, :1], dtype, order)
    assert objective(LogisticRegression().fit(X, y), X, y) == pytest.approx(least_objective(X, y), rel=2e-7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_two_timestamps_among_many_columns(l1_ratio):
    X, y = normal(1500, 3, 60)
    X[:, 0], X[:, 1] = 1e6 * np.random.default_rng(1).normal(size=len(X)), X[:, 1] + y
    expected = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    X[:, 1] += X[:, 0]
    model = LogisticRegression(C=1e5, l1_ratio=l1_ratio).fit(X, y)
    assert_allclose(model.predict_proba(X), expected, atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("outlier", [1e9, 1e12, 1e100])
def test_an_outlier_in_a_wide_table(l1_ratio, outlier):
    X, y = normal(30, 3, 45)
    least, clean = least_objective(X, y, l1_ratio), LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    # A row that is surely right: it lies far along the largest coefficient.
    far = np.eye(45)[clean.coef_.argmax() % 45] * outlier
    X, y = np.r_[X, [far]], np.r_[y, clean.coef_.argmax() // 45]
    assert objective(LogisticRegression(l1_ratio=l1_ratio).fit(X, y), X, y) == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_code_for_missing_in_several_columns(n_classes):
    X, y = normal(400, n_classes, 6)
    # The two coefficients must cancel, and what is left of their sum gives those rows an intercept.
    missing = np.arange(400) % 10 == 0
    X[missing, :2] = 0
    stand_in = np.c_[(X[:, 0] - X[:, 1]) / 2**0.5, X[:, 2:], 300 * missing]
    X[missing, :2] = 999_999_999
    found = objective(LogisticRegression().fit(X, y), X, y)
    assert found == pytest.approx(least_objective(stand_in, y), rel=1e-6)


@pytest.mark.parametrize("n_classes", [3, 5])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"fit_intercept": False}], ids=str)
def test_a_class_of_no_weight_is_as_if_absent(n_classes, options):
    X, y = normal(200, n_classes, 4)
    expected = LogisticRegression(**options).fit(X[y != 1], y[y != 1])
    model = LogisticRegression(warm_start=True, **options)
    for _ in range(2):
        chances = model.fit(X, y, y != 1).predict_proba(X)
        assert_allclose(chances, np.insert(expected.predict_proba(X), 1, 0, axis=1), rtol=1e-3)
    assert_optimal(model.fit(X, y), X, y)
    assert_allclose(model.fit(X, y, y != 1).predict_proba(X), chances, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("label", [0, 1])
def test_the_only_class_with_weight_is_certain(n_classes, label):
    X, y = normal(50, n_classes, 4)
    assert_array_equal(LogisticRegression().fit(X, y, y == label).predict_proba(X)[:, label], 1)


def test_rounding_errors_are_not_fitted():
    X, y = raw(300, 2)
    padded = np.c_[X, np.where(np.arange(300) % 2, 0.3, 0.1 + 0.2)]
    expected = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    assert_allclose(LogisticRegression(C=np.inf).fit(padded, y).predict_proba(padded), expected, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_probabilities_keep_their_digits(n_classes):
    X, y = raw(2001, n_classes)
    model = LogisticRegression().fit(X, y)
    X[:, 1] *= np.geomspace(1, 1e4, len(X))
    scores = model.decision_function(X)
    scores = np.c_[0 * scores, scores] if n_classes == 2 else scores
    assert_allclose(model.predict_proba(X), softmax(scores, axis=1), rtol=1e-12, atol=1e-300)
    assert_allclose(model.predict_log_proba(X), log_softmax(scores, axis=1), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(
    ("lazy_labels", "weights"), [(True, None), (True, "lazy"), (True, "local"), (False, "lazy")]
)
def test_dask_chunks_give_the_same_fit(lazy_labels, weights):
    da = pytest.importorskip("dask.array")
    X, y = raw(300, 3)
    local = np.arange(300) % 3 if weights else None
    given = da.from_array(local, chunks=110) if weights == "lazy" else local
    labels = da.from_array(y, chunks=70) if lazy_labels else y
    lazy = da.from_array(X, chunks=((100, 0, 200), 4))
    model = LogisticRegression(class_weight="balanced").fit(lazy, labels, given)
    expected = LogisticRegression(class_weight="balanced").fit(X, y, local).predict_proba(X)
    assert_allclose(model.predict_proba(lazy).compute(), expected, atol=1e-6)


def test_float32_timestamps_get_float64_weights():
    X, y = normal(300, 3, 4)
    assert LogisticRegression().fit(X.astype(np.float32), y).coef_.dtype == np.float32
    X[:, 0] = 128 * X[:, 0].round()
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    X = (X + np.array([1.7e9, 0, 0, 0])).astype(np.float32)
    assert_allclose(LogisticRegression().fit(X, y).predict_proba(X), expected, atol=1e-4)


def test_a_code_for_missing_in_half_of_the_rows():
    X, y = normal(300, 2, 4)
    expected = LogisticRegression().fit(X, y)
    far = X.copy()
    far[:, 1] = 1e10
    model = LogisticRegression().fit(np.r_[X, far], np.r_[y, expected.predict(far)])
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3, 70, 3000])
@pytest.mark.parametrize("n_rows", [1, 33, 1100])
def test_float32_probabilities_at_any_shape(n_rows, n_classes):
    rng = np.random.default_rng(n_rows)
    model = LogisticRegression().fit(np.eye(2, dtype=np.float32), [0, 1])
    model.coef_ = rng.integers(-9, 9, (n_classes - (n_classes == 2), 2)).astype(np.float32)
    model.intercept_, model.classes_ = np.zeros(len(model.coef_), np.float32), np.arange(n_classes)
    X = rng.integers(-4, 4, (n_rows, 2)).astype(np.float32)
    scores = np.pad(X.astype(float) @ model.coef_.T, ((0, 0), (int(n_classes == 2), 0)))
    assert_allclose(model.predict_proba(X), softmax(scores, axis=1), rtol=2e-5, atol=1e-37)
    assert_allclose(model.predict_log_proba(X), log_softmax(scores, axis=1), rtol=2e-5, atol=1e-15)
