import pickle
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import svm as libsvm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from fastml.svm import SVC, SVR

KERNELS = {
    "linear": lambda A, B: A @ B.T,
    "poly": lambda A, B: (0.2 * A @ B.T + 0.5) ** 3,
    "rbf": lambda A, B: np.exp(-0.2 * cdist(A, B, "sqeuclidean")),
}
SETTINGS = {"gamma": 0.2, "coef0": 0.5}


def noisy(n_rows, n_columns=4):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=n_rows), rng.uniform(0.2, 2, n_rows)


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_scikit_learn_checks(kind):
    failing = {"check_sample_weight_equivalence_on_dense_data": "gamma='scale' counts rows, and tol is loose"}
    check_estimator(kind(), expected_failed_checks=failing, on_skip=None)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_rows", [7, 97, 2500])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_the_duality_gap_closes(kind, kernel, n_rows):
    X, y, w = noisy(n_rows)
    y = np.where(y > np.median(y), 1, -1) if kind is SVC else y
    model = kind(kernel=kernel, **SETTINGS).fit(X, y, w)
    coef, support = model.dual_coef_[0], model.support_
    scores = KERNELS[kernel](X, X[support]) @ coef
    half_norm, scores = coef @ scores[support] / 2, scores + model.intercept_
    np.testing.assert_allclose(
        model.decision_function(X) if kind is SVC else model.predict(X), scores, atol=1e-8
    )
    assert abs(coef.sum()) < 1e-9
    assert (np.abs(coef) <= w[support]).all()
    assert kind is SVR or (coef * y[support] > 0).all()
    losses = 1 - y * scores if kind is SVC else np.abs(y - scores) - 0.1
    dual = coef @ y[support] - half_norm - (kind is SVR) * 0.1 * np.abs(coef).sum()
    assert half_norm + w @ losses.clip(0) == pytest.approx(dual, rel=2e-3)


@pytest.mark.parametrize("kernel", [*KERNELS, "sigmoid"])
def test_several_classes_are_laid_out_as_libsvm_does(kernel):
    X, y, _ = noisy(160)
    y = np.array(list("abcd"))[np.digitize(y, [-1, 0, 1])]
    options = {"kernel": kernel, "gamma": 0.03, "tol": 1e-7, "class_weight": {"a": 2}}
    ours, theirs = SVC(**options).fit(X, y), libsvm.SVC(**options).fit(X, y)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=2e-2)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    for column, pair in zip(ours.decision_function(X).T, combinations("abcd", 2), strict=True):
        rows = np.isin(y, pair)
        alone = SVC(**options | {"class_weight": {pair[0]: 1 + (pair[0] == "a")}}).fit(X[rows], y[rows])
        np.testing.assert_allclose(column, -alone.decision_function(X), atol=1e-4)


def test_precomputed_and_callable_kernels():
    X, y, w = noisy(1200)
    w[::9] = 0
    expected = SVR(tol=1e-6, **SETTINGS).fit(X, y, w).predict(X[:50])
    K = KERNELS["rbf"](X, X)
    np.testing.assert_allclose(
        SVR(kernel="precomputed", tol=1e-6).fit(K, y, w).predict(K[:50]), expected, atol=1e-4
    )
    np.testing.assert_allclose(
        SVR(kernel=KERNELS["rbf"], tol=1e-6).fit(X, y, w).predict(X[:50]), expected, atol=1e-4
    )
    with pytest.raises(ValueError, match="not symmetric"):
        SVR(kernel="precomputed").fit(np.triu(K), y)
    with pytest.raises(ValueError, match="square"):
        SVR(kernel="precomputed").fit(X, y)


@pytest.mark.parametrize("origin", [2000, 1.7e9])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_origin_does_not_matter(kernel, origin):
    X, y = origin + np.arange(20.0)[:, None], np.arange(20) >= 10
    assert SVC(kernel=kernel).fit(X, y).score(X, y) == 1


def test_clusters_far_apart_keep_their_small_distances():
    X, y, _ = noisy(60)
    near, far = X.copy(), X.copy()
    near[::2, 0] += 1e2
    far[::2, 0] += 1e9
    expected = SVR(gamma=1, tol=1e-8).fit(near, y).predict(near)
    np.testing.assert_allclose(SVR(gamma=1, tol=1e-8).fit(far, y).predict(far), expected, atol=1e-5)


def test_targets_in_tiny_units():
    X, y, _ = noisy(100)
    assert SVR(C=1e-8, epsilon=1e-10).fit(X, 1e-9 * y).score(X, 1e-9 * y) > 0.9


def test_weight_zero_is_the_row_absent():
    X, y, _ = noisy(80)
    X[::2] *= 50
    y, w = np.where(np.arange(80) % 2, y > 0, 2), np.arange(80) % 2
    np.testing.assert_array_equal(
        SVC().fit(X, y, w).decision_function(X), SVC().fit(X[1::2], y[1::2]).decision_function(X)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_threads_cache_and_layout_change_no_bit(n_classes):
    X, y, _ = noisy(2400, 50)
    y = np.digitize(y, [-0.5, 0.5][: n_classes - 1])
    one = SVC(n_jobs=1).fit(X, y)
    other = SVC(n_jobs=3, cache_size=3).fit(np.asfortranarray(X), y)
    np.testing.assert_array_equal(one.dual_coef_, other.dual_coef_)
    scores = pickle.loads(pickle.dumps(other)).decision_function(X)
    np.testing.assert_array_equal(one.decision_function(X), scores)
    np.testing.assert_array_equal(one.decision_function(X[7:8]), scores[7:8])


@pytest.mark.parametrize("n_rows", [47, 130])
def test_long_rows_give_the_precomputed_fit(n_rows):
    X, y, _ = noisy(n_rows, 50)
    X += 1e6
    gram = np.exp(-cdist(X, X, "sqeuclidean") / (50 * X.var()))
    expected = SVR(kernel="precomputed", tol=1e-9).fit(gram, y).predict(gram)
    np.testing.assert_allclose(SVR(tol=1e-9).fit(X, y).predict(X), expected, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "error"), [({}, 2e-5), ({"C": 1e4}, 1e-9), ({"gamma": 1e4}, 1e-9)], ids=str
)
def test_float32_rows_lose_digits_only_where_few_are_at_stake(options, error):
    X, y, _ = noisy(400)
    X = (X + 300).astype(np.float32)
    model = SVR(**options).fit(X, y)
    values = np.exp(-model.kernel_[1] * cdist(X, model.support_vectors_, "sqeuclidean"))
    np.testing.assert_allclose(model.predict(X), values @ model.dual_coef_[0] + model.intercept_, atol=error)


def test_no_support_vectors():
    model = SVR(epsilon=5).fit([[0], [1]], [1, 3])
    assert (len(model.support_), model.predict([[9]])) == (0, 2)


def test_probabilities_by_calibration():
    X, y, _ = noisy(200)
    shares = CalibratedClassifierCV(SVC(), ensemble=False).fit(X, y > 0).predict_proba(X)
    assert shares[y > 1, 1].mean() > 0.9


def test_max_iter_warns_and_verbose_shows_progress(capsys):
    X, y, _ = noisy(100)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = SVR(max_iter=3, verbose=True).fit(X, y)
    assert (model.n_iter_, model.fit_status_) == (3, 1)
    assert "3step" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", [{"C": 0}, {"kernel": "cubic"}, {"gamma": -1}, {"degree": -1}, {"tol": 0}, {"cache_size": 0}]
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SVC(**options).fit([[0], [1]], [0, 1])


def test_overflow_and_mismatched_state_are_refused():
    X, y, _ = noisy(30)
    with pytest.raises(ValueError, match="overflow"):
        SVR(kernel="poly", degree=400, gamma=10).fit(X, y)
    model = SVR().fit(X, y)
    model.dual_coef_ = model.dual_coef_[:, :3]
    with pytest.raises(ValueError, match="do not agree"):
        model.predict(X)


def test_an_infinite_C_is_a_hard_margin():
    model = SVC(kernel="linear", C=np.inf).fit([[0], [1], [1.001], [2]], [0, 0, 1, 1])
    np.testing.assert_allclose(model.decision_function([[1], [1.001]]), [-1, 1], atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shared_rows", [0, 2048])
@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"max_iter": 40}], ids=str)
def test_pairs_in_batches_are_solved_as_one_by_one(options, shared_rows, monkeypatch):
    X, y, w = noisy(600)
    y = np.digitize(y, np.linspace(-2, 2, 8))
    monkeypatch.setattr("fastml.svm._base.MOST_SHARED_ROWS", shared_rows)
    batched = SVC(**options).fit(X, y, w)
    monkeypatch.setattr("fastml.svm._base.FEWEST_BATCHED", 100)
    alone = SVC(**options).fit(X, y, w)
    for name in ("dual_coef_", "intercept_", "n_iter_", "fit_status_"):
        np.testing.assert_array_equal(getattr(batched, name), getattr(alone, name))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_votes_among_many_pairs_are_counted_a_slab_at_a_time(monkeypatch, kernel):
    rng = np.random.default_rng(0)
    X, y = np.asfortranarray(rng.normal(size=(2000, 3))), np.arange(2000) % 30
    model = SVC(kernel=kernel).fit(X[:90], y[:90])
    labels, scores = model.predict(X), model.decision_function(X)
    monkeypatch.setattr("fastml.svm._svc.SLAB_SCORES", 20_000)
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-12)
    tracemalloc.start()
    in_slabs, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(in_slabs, labels)
    assert peak < 8 * 2000 * 435 / 2
    X[1234, 2] = np.nan
    with pytest.raises(ValueError, match="column 2, row 1234"):
        model.predict(X)
