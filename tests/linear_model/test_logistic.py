import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.utils.estimator_checks import check_estimator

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
    ("n_rows", "n_classes", "outlier"), [(300, 2, 1e9), (300, 2, 1e30), (62_000, 2, 1e9), (300, 4, 1e12)]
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
