"""Values at the ends of the range, and sparse rows whose sums or distances cancel."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from fastml.cluster import KMeans


def assert_direct(model, rows, X):
    squared = cdist(X, model.cluster_centers_, "sqeuclidean")
    np.testing.assert_array_equal(model.labels_, squared.argmin(axis=1))
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    for inertia in (model.inertia_, -model.score(rows)):
        assert inertia == pytest.approx(squared.min(axis=1).sum(), rel=1e-11, abs=0)


@pytest.mark.parametrize("n_large", [2, 300])
def test_likelihoods_that_are_mostly_next_to_zero(n_large):
    rng = np.random.default_rng(0)
    X = 10 ** -rng.uniform(200, 210, (3000, 3))
    X[1 : 1 + n_large] = rng.random((n_large, 3))
    model = KMeans(2, random_state=0).fit(X)
    assert_direct(model, X, X)
    model.cluster_centers_ = centres = X[[-1, -2, -3, -4, 1, 2]]
    assert model.predict(X[1:3]).tolist() == [4, 5]
    assert -model.score(X) == pytest.approx(cdist(X, centres, "sqeuclidean").min(axis=1).sum())


@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_defaults_find_sparse_blobs_in_any_unit(unit):
    blob = np.arange(25).repeat(20)
    X = unit * (20 * np.c_[blob // 5, blob % 5] + np.random.default_rng(2).normal(size=(500, 2)))
    model = KMeans(25, random_state=0).fit(sparse.csr_array(X))
    assert len(set(model.labels_)) == len(set(zip(blob, model.labels_, strict=True))) == 25
    assert_direct(model, sparse.csr_array(X), X)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_at_both_ends_of_float64_are_refused(form):
    X = 1.7e308 * np.random.default_rng(3).uniform(-1, 1, (300, 2))
    with pytest.raises(ValueError, match="overflow"):
        KMeans(3, random_state=0).fit(form(X))


def test_sparse_rows_with_a_timestamp_keep_the_digits_of_the_inertia():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(3000, 9)) * (rng.random((3000, 9)) < 0.3)
    X[:, 0] += 1.7e12 * (np.arange(3000) % 3 > 0)
    assert_direct(KMeans(5, init=X[:5], max_iter=4).fit(sparse.csr_array(X)), sparse.csr_array(X), X)


def test_fewer_distinct_sparse_rows_than_clusters():
    rng = np.random.default_rng(5)
    distinct = rng.normal(size=(6, 90)) * 10.0 ** rng.integers(-6, 7, 90) * (rng.random((6, 90)) < 0.7)
    rows = sparse.csr_array(np.tile(distinct, (70, 1)))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(6\)"):
        model = KMeans(9, random_state=0).fit(rows)
    assert model.n_iter_ < 10
    assert model.inertia_ == model.transform(rows).min(axis=1).max() == 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_row_of_no_weight_is_absent_however_far_out(form):
    X, weights = np.random.default_rng(6).normal(size=(3000, 2)), np.arange(3000) != 1
    X[1] = 1e200
    model = KMeans(3, random_state=0).fit(form(X), sample_weight=weights)
    inertia = cdist(X[weights], model.cluster_centers_, "sqeuclidean").min(axis=1).sum()
    assert model.inertia_ == pytest.approx(inertia)
    assert -model.score(form(X), sample_weight=weights) == pytest.approx(inertia)
