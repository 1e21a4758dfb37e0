import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.utils.estimator_checks import check_estimator

from fastml.linear_model import SGDRegressor
from fastml.linear_model._sgd import LOSSES, SCHEDULES

BY_ORDER = {
    f"check_sample_weight_equivalence_on_{kind}_data": "order matters" for kind in ("dense", "sparse")
}


@pytest.fixture
def raw():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(2000, 4)) * (rng.random((2000, 4)) < 0.7)
    return Z * [1, 1e4, 0.1, 1] + [0, 0, 3, 1.7e9], 3e5 + 1e4 * (Z @ [1, 2, 3, 4] + rng.normal(size=2000))


def test_estimator_checks():
    check_estimator(SGDRegressor(), expected_failed_checks=BY_ORDER, on_skip=None)


def test_a_line_in_raw_units():
    x = np.arange(50.0, 250.0)
    model = SGDRegressor(random_state=1).fit(x[:, None], 3 * x + 20)
    assert_allclose([*model.coef_, *model.intercept_], [3, 20], rtol=1e-5)


@pytest.mark.parametrize("alpha", [1e-4, 0.1])
def test_the_ridge_optimum_in_the_users_units_dense_or_sparse(raw, alpha):
    X, y = raw
    centred = X - X.mean(axis=0)
    best = np.linalg.solve(centred.T @ centred / len(y) + alpha * np.eye(4), centred.T @ y / len(y))
    dense, sparse = (SGDRegressor(alpha=alpha, random_state=0).fit(form, y) for form in (X, csr_array(X)))
    least = np.var(y - centred @ best) + alpha * best @ best
    found = np.mean((y - dense.predict(X)) ** 2) + alpha * dense.coef_ @ dense.coef_
    assert found < least * (1 + 2 * dense.tol)
    assert_allclose(sparse.coef_, dense.coef_, rtol=1e-6)


def test_plain_steps_follow_a_direct_loop():
    X = np.random.default_rng(0).normal(size=(50, 3))
    y, w = X.sum(axis=1) + 1, np.zeros(4)
    for t, (row, target) in enumerate(zip(np.column_stack([X, np.ones(50)]), y, strict=True), 1):
        w += 0.01 / t**0.25 * (target - w @ row) * row
    model = SGDRegressor(
        penalty=None, learning_rate="invscaling", eta0=0.01, shuffle=False, standardize=False
    )
    assert_allclose([*model.partial_fit(X, y).coef_, *model.intercept_], w)


@pytest.mark.parametrize(
    "options",
    [{"loss": loss} for loss in LOSSES]
    + [{"learning_rate": name} for name in SCHEDULES[1:5]]
    + [{"learning_rate": "pa1", "loss": LOSSES[2]}, {"average": True}, {"early_stopping": True}],
    ids=str,
)
def test_each_loss_and_schedule_fits_raw_data(raw, options):
    assert SGDRegressor(alpha=1e-12, random_state=0, **options).fit(*raw).score(*raw) > 0.75


def test_l1_gives_exact_zeros():
    X = np.random.default_rng(0).normal(size=(2000, 10))
    coef = SGDRegressor(penalty="l1", alpha=0.2, random_state=0).fit(X, 2 * X[:, 0]).coef_
    assert coef[0] == pytest.approx(2 - 0.2 / X[:, 0].var(), abs=0.02)
    assert not coef[1:].any()


def test_a_stream_of_single_rows(raw):
    X, y = raw
    model = SGDRegressor()
    for row in range(300):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert model.score(X, y) > 0.93


@pytest.mark.parametrize("shuffle", [False, True])
def test_many_batches_agree_across_layouts_and_threads(shuffle):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(5, 2, size=(300_001, 3)), rng.integers(0, 3, 300_001)
    y = X @ [1, 2, 3] + rng.normal(size=len(X))

    def coef(data, n_jobs):
        model = SGDRegressor(max_iter=2, tol=None, shuffle=shuffle, random_state=0, n_jobs=n_jobs)
        return model.fit(data, y, sample_weight=weights).coef_

    assert coef(X, 1).tolist() == coef(X, 5).tolist()
    assert_allclose(coef(np.asfortranarray(X), 2), coef(X, 2), rtol=1e-9)
    assert_allclose(coef(csr_array(X), 2), coef(X, 2), rtol=1e-9)


@pytest.mark.parametrize(("unit", "fault"), [(1e-200, "underflow"), (1e200, "overflow")])
def test_targets_whose_squares_do_not_fit_are_refused(raw, unit, fault):
    with pytest.raises(ValueError, match=fault):
        SGDRegressor().fit(raw[0], raw[1] * unit)
