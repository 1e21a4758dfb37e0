import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from fastml.svm import SVC, LinearSVC

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
# Each dense method: compiled steps on few columns and more, pairs alone, and pairs then Newton steps.
SHAPES = {"normal": (400, 6), "tall": (3000, 30), "wide": (60, 200), "square": (250, 128)}


def table(kind):
    rng = np.random.default_rng(0)
    if kind == "raw":
        X, y = load_breast_cancer(return_X_y=True)
        return X, 2 * y - 1
    X = (
        sparse.random_array((900, 3000), density=0.01, rng=rng).tocsr()
        if kind == "text"
        else rng.normal(size=SHAPES[kind])
    )
    return X, np.where(X @ rng.normal(size=X.shape[1]) + rng.normal(size=X.shape[0]) > 0.5, 1, -1)


def test_scikit_learn_checks():
    check_estimator(LinearSVC(), on_skip=None)


@pytest.mark.parametrize("kind", [*SHAPES, "raw", "text"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_gradient_vanishes(kind, fit_intercept):
    X, y = table(kind)
    w = np.arange(len(y)) % 3
    model = LinearSVC(C=2, tol=1e-10, fit_intercept=fit_intercept).fit(X, y, w)
    pulls = 4 * w * y * (1 - y * model.decision_function(X)).clip(0)
    np.testing.assert_allclose(X.T @ pulls, model.coef_[0], atol=1e-5)
    assert abs(pulls.sum() if fit_intercept else model.intercept_[0]) < 1e-6


@pytest.mark.parametrize("kind", [*SHAPES, "raw", "text"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_default_tolerance_is_near_the_optimum(kind, loss):
    X, y = table(kind)

    def objective(model):
        return (model.coef_**2).sum() / 2 + (
            (1 - y * model.decision_function(X)).clip(0) ** (1 + (loss != "hinge"))
        ).sum()

    assert objective(LinearSVC(loss=loss).fit(X, y)) <= objective(
        LinearSVC(loss=loss, tol=1e-7).fit(X, y)
    ) * (1 + 2e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_table_too_large_to_copy_gives_the_same_fit(loss, monkeypatch):
    X, y = table("tall")
    expected = LinearSVC(loss=loss, tol=1e-7).fit(X, y).coef_
    monkeypatch.setattr("fastml.svm._primal.MOST_VALUES", 0)
    monkeypatch.setattr("fastml.svm._newton_step.PIECE_VALUES", 5000)
    np.testing.assert_allclose(LinearSVC(loss=loss, tol=1e-7).fit(X, y).coef_, expected, atol=1e-4)


def test_a_huge_row_that_leaves_the_margin_leaves_no_trace():
    X, y = table("tall")
    expected = LinearSVC(tol=1e-8).fit(X, y)
    model = LinearSVC(tol=1e-8).fit(np.r_[X, 1e4 * expected.coef_], np.r_[y, 1])
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize("kind", ["tall", "square"])
def test_classes_on_threads_give_the_same_bits(kind):
    X, _ = table(kind)
    y = X[:, :5].argmax(axis=1)
    np.testing.assert_array_equal(LinearSVC(n_jobs=1).fit(X, y).coef_, LinearSVC(n_jobs=4).fit(X, y).coef_)


def test_the_hinge_agrees_with_the_dual_solver():
    X, y = table("normal")
    primal, dual = LinearSVC(loss="hinge", tol=1e-7).fit(X, y), SVC(kernel="linear", tol=1e-8).fit(X, y)
    np.testing.assert_allclose(primal.decision_function(X), dual.decision_function(X), atol=1e-4)


def test_the_l1_penalty_meets_its_conditions():
    X, y = table("normal")
    model = LinearSVC(penalty="l1", C=0.01, tol=1e-10).fit(X, y)
    coef, descent = model.coef_[0], X.T @ (0.02 * y * (1 - y * model.decision_function(X)).clip(0))
    assert 0 < np.count_nonzero(coef) < 6
    np.testing.assert_allclose(descent[coef != 0], np.sign(coef[coef != 0]), atol=1e-5)
    assert np.abs(descent[coef == 0]).max() <= 1


@pytest.mark.parametrize("origin", [2000, 1.7e9])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix])
def test_the_origin_does_not_matter(origin, container):
    X, y = container(origin + np.arange(20.0)[:, None]), np.arange(20) >= 10
    assert LinearSVC().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("extra", [1e3, 1.7e9])
def test_a_far_constant_column_among_many_changes_nothing(extra):
    X, y = table("text")
    wider = sparse.hstack([X, np.full((len(y), 1), extra)])
    expected = LinearSVC().fit(X, y).decision_function(X)
    np.testing.assert_allclose(LinearSVC().fit(wider, y).decision_function(wider), expected, atol=5e-3)


@pytest.mark.parametrize("kind", ["normal", "wide"])
def test_repeated_columns_in_huge_units_share_their_weight(kind):
    X, y = table(kind)
    twice, once = np.hstack([X, X]) * 1e7, X * 1e7 * 2**0.5
    expected = LinearSVC().fit(once, y).decision_function(once)
    np.testing.assert_allclose(LinearSVC().fit(twice, y).decision_function(twice), expected, atol=5e-3)


@pytest.mark.parametrize("kind", ["normal", "wide"])
def test_each_class_is_fitted_against_the_rest(kind):
    X, _ = table(kind)
    y = X[:, :3].argmax(axis=1)
    model = LinearSVC(class_weight={1: 3}).fit(X, y)
    for code, factor in enumerate([1, 3, 1]):
        alone = LinearSVC(class_weight={True: factor}).fit(X, y == code)
        np.testing.assert_allclose(model.coef_[code], alone.coef_[0])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_wide_rows_far_from_the_origin_converge(loss):
    X, y = table("wide")
    near, far = LinearSVC(loss=loss).fit(X, y), LinearSVC(loss=loss).fit(X + 1.7e9, y)
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-4)


def test_refusals_and_warnings():
    X, y = table("normal")
    for options in ({"multi_class": "crammer_singer"}, {"penalty": "l1", "loss": "hinge"}, {"C": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            LinearSVC(**options).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        LinearSVC(max_iter=1).fit(X, y)


@pytest.mark.slow
def test_raw_pixels_converge(data_folder):
    data = np.load(data_folder / "tables" / "mnist5k.npz")
    assert LinearSVC(max_iter=60).fit(data["X"], data["y"] == 3).score(data["X"], data["y"] == 3) == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_hinge_fits_timestamps_without_an_intercept(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 2))
    y = np.arange(150) % 9 < 4  # With no signal, there is a step at which no row has curvature.
    X[:, 0] = 1.7e10  # Its weight costs nothing, so it acts as an intercept.
    model = LinearSVC(loss="hinge", C=100, fit_intercept=False, tol=1e-6).fit(X, y)
    expected = LinearSVC(loss="hinge", C=100, tol=1e-6).fit(X[:, 1:], y)
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X[:, 1:]), atol=1e-3)


def test_the_l1_penalty_closes_the_duality_gap_on_a_wide_table_in_raw_units():
    X, y = table("wide")
    X *= np.logspace(-2, 4, X.shape[1])
    model = LinearSVC(penalty="l1", C=100, fit_intercept=False, tol=1e-8).fit(X, y)
    slack = (1 - y * model.decision_function(X)).clip(0)
    forces = slack / np.abs(X.T @ (y * slack)).max()
    bound = forces.sum() - forces @ forces / 400
    assert np.abs(model.coef_).sum() + 100 * slack @ slack < bound * (1 + 1e-3)


@pytest.mark.parametrize("size", [1e12, 1e15, 1e20])
@pytest.mark.parametrize("seed", [11, 13, 36, 54, 129])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_huge_values_on_their_own_side_change_nothing(seed, penalty, size):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 3))
    y = X.sum(axis=1) + 10 * rng.normal(size=200) > 0
    expected = LinearSVC(penalty).fit(X, y).coef_
    model = LinearSVC(penalty).fit(np.r_[X, size * np.eye(3)], np.r_[y, expected[0] > 0])
    np.testing.assert_allclose(model.coef_, expected, atol=2e-3)
