import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from fastml.cluster import KMeans


def blobs(n_rows, n_columns, n_blobs, spread=2.0, seed=0):
    rng = np.random.default_rng(seed)
    centres = spread * rng.normal(size=(n_blobs, n_columns))
    return centres[rng.integers(n_blobs, size=n_rows)] + rng.normal(size=(n_rows, n_columns))


def direct_step(X, centres):
    """Return the labels, the inertia and the next centres, from every distance and fresh sums."""
    squared = cdist(X, centres, "sqeuclidean")
    labels, moved = squared.argmin(axis=1), centres.copy()
    for label in np.unique(labels):
        members = X[labels == label]
        moved[label] = members[0] + (members - members[0]).mean(axis=0)
    return labels, squared.min(axis=1).sum(), moved


AWKWARD = {
    "plain": lambda X: X,
    "a timestamp": lambda X: X + 1.7e9 * (np.arange(X.shape[1]) == 0),
    "tiny": lambda X: X * 1e-140,
    "huge": lambda X: X * 1e140,
    "one wide column": lambda X: X * np.where(np.arange(X.shape[1]) == 0, 1e4, 1),
    "tight groups far apart": lambda X: X + 1e7 * (np.arange(len(X)) % 3)[:, None],
    "outliers": lambda X: X * np.where(np.arange(len(X)) % 997 == 1, 1e25, 1)[:, None],
    "a grid": lambda X: (4 * X).round(),
}


@pytest.mark.parametrize("kind", AWKWARD)
@settings(max_examples=8)
@given(
    st.integers(0, 999), st.sampled_from([2, 3, 8, 17, 40]), st.sampled_from([1, 5, 6, 7, 17, 33, 70, 140])
)
def test_labels_and_inertia_are_those_of_a_direct_search_and_centres_are_means(kind, seed, n_columns, k):
    X = AWKWARD[kind](blobs(1501, n_columns, 9, seed=seed))
    before, after = (KMeans(k, init=X[:k], max_iter=steps, tol=0).fit(X) for steps in (6, 7))
    labels, inertia, moved = direct_step(X, before.cluster_centers_)
    np.testing.assert_array_equal(before.labels_, labels)
    np.testing.assert_array_equal(before.predict(X), labels)
    assert before.inertia_ == pytest.approx(inertia, rel=1e-9, abs=0)
    assert -before.score(X) == pytest.approx(inertia, rel=1e-12, abs=0)
    used = np.unique(labels)
    size = np.abs(moved[used]) + np.median(np.abs(X), axis=0)
    assert (np.abs(after.cluster_centers_[used] - moved[used]) <= 1e-11 * size).all()


@pytest.mark.parametrize(("n_columns", "k"), [(4, 12), (24, 70)])
def test_a_whole_run_follows_lloyds_iterates_on_any_threads(n_columns, k):
    X = blobs(20_000, n_columns, 10)
    models = [KMeans(k, init=X[:k], max_iter=25, tol=0, n_jobs=n_jobs).fit(X) for n_jobs in (1, 2, 5)]
    centres, curve = X[:k], []
    for _ in range(25):
        _, inertia, centres = direct_step(X, centres)
        curve.append(inertia)
    np.testing.assert_allclose(models[0].cluster_centers_, centres, atol=1e-12)
    np.testing.assert_allclose(models[0].inertia_curve_, curve, rtol=1e-12)
    for other in models[1:]:
        np.testing.assert_array_equal(other.cluster_centers_, models[0].cluster_centers_)
        assert other.inertia_ == models[0].inertia_


def test_tol_is_relative_to_the_mean_variance():
    X = blobs(3000, 3, 4) * [1, 10, 100] + 1e6
    centres, steps, shift = X[:7], 0, np.inf
    while shift > 1e-3 * X.var(axis=0).mean():
        moved = direct_step(X, centres)[2]
        centres, steps, shift = moved, steps + 1, ((moved - centres) ** 2).sum()
    assert KMeans(7, init=X[:7], tol=1e-3).fit(X).n_iter_ == steps


@pytest.mark.parametrize("per_blob", [20, 400])
def test_defaults_find_a_grid_of_blobs_on_every_seed(per_blob):
    grid = 10.0 * np.array([(i, j) for i in range(5) for j in range(5)])
    for seed in range(40):
        X = grid.repeat(per_blob, axis=0) + np.random.default_rng(seed).normal(size=(25 * per_blob, 2))
        assert cdist(grid, KMeans(25, random_state=seed).fit(X).cluster_centers_).min(axis=1).max() < 1.5


def test_a_few_far_rows_among_many_get_their_own_cluster():
    X = np.vstack([blobs(100_000, 2, 3, spread=30), np.full((3, 2), 1e4)])
    for seed in range(5):
        assert 3 in KMeans(4, random_state=seed).fit(X).cluster_weights_


def test_a_weight_is_a_number_of_copies_also_when_a_cluster_empties():
    X, weights = blobs(2000, 3, 5), np.arange(2000) % 3
    X[0] = 1e9  # Of weight zero, so it must not be where an empty cluster goes.
    start = np.vstack([X[1:5], np.full((2, 3), 1e3)])
    weighted = KMeans(6, init=start).fit(X, sample_weight=weights)
    copied = KMeans(6, init=start).fit(X.repeat(weights, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, copied.cluster_centers_, atol=1e-12)
    assert weighted.inertia_ == pytest.approx(copied.inertia_, rel=1e-12)
    assert weighted.n_iter_ == copied.n_iter_
    assert weighted.cluster_weights_.min() > 0


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_rows_than_clusters(init):
    X = np.tile([[0.1, 0.7], [0.3, 0.2], [5.1, 0.9]], (30, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5, init=init, random_state=0).fit(X)
    assert model.inertia_ == 0
    assert model.n_iter_ < 10


def test_float32_frames_give_the_float64_result_rounded():
    X = (blobs(3000, 5, 6) + 300).astype(np.float32)
    frame = pd.DataFrame(X, columns=list("abcde"))
    single, double = KMeans(8, random_state=0).fit(frame), KMeans(8, random_state=0).fit(X.astype(float))
    np.testing.assert_array_equal(single.cluster_centers_, double.cluster_centers_.astype("f"), strict=True)
    distances = cdist(X, single.cluster_centers_)
    np.testing.assert_array_equal(single.labels_, distances.argmin(axis=1))
    np.testing.assert_allclose(single.transform(frame), distances, rtol=1e-11)
    assert single.inertia_ == pytest.approx((distances.min(axis=1) ** 2).sum(), rel=1e-11)


@pytest.mark.parametrize("timestamp", [0, 1.7e9])
def test_sparse_rows_give_the_dense_result(timestamp):
    X = blobs(2000, 30, 6) * (np.random.default_rng(1).random((2000, 30)) < 0.2)
    X[:, 0] += timestamp
    rows = sparse.coo_array(X)
    dense, thin = (KMeans(11, init=X[:11], max_iter=15).fit(data) for data in (X, rows))
    np.testing.assert_allclose(thin.cluster_centers_, dense.cluster_centers_, rtol=1e-14, atol=1e-12)
    np.testing.assert_array_equal(thin.labels_, dense.labels_)
    np.testing.assert_array_equal(thin.predict(rows), dense.labels_)
    np.testing.assert_allclose(thin.transform(rows), cdist(X, thin.cluster_centers_), rtol=1e-10)
    assert thin.inertia_ == pytest.approx(dense.inertia_, rel=1e-12)


def test_sparse_topics_are_found_without_a_dense_copy():
    rng, topics = np.random.default_rng(2), np.arange(6000) % 4
    columns = 50_000 * topics[:, None] + rng.integers(8, size=(6000, 30))
    X = sparse.csr_matrix((np.ones(columns.size), columns.ravel(), 30 * np.arange(6001)), (6000, 200_000))
    assert len(set(zip(KMeans(4, random_state=0).fit_predict(X), topics, strict=True))) == 4


def test_partial_fit_keeps_each_centre_at_the_mean_of_the_rows_it_was_given():
    X = blobs(3000, 4, 3, spread=20)
    model = KMeans(3, random_state=0)
    for batch in np.split(X, [300, 301, 1500]):
        model = pickle.loads(pickle.dumps(model.partial_fit(batch)))
    labels, _, means = direct_step(X, model.cluster_centers_)
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-12)
    np.testing.assert_array_equal(model.cluster_weights_, np.bincount(labels))
    np.testing.assert_array_equal(model.labels_, labels[1500:])


def test_ties_go_to_the_lowest_index_in_any_batch_and_centres_may_be_replaced():
    X = np.random.default_rng(3).integers(5, size=(5000, 2))
    model = KMeans(2).fit(X)
    model.cluster_centers_ = np.array([[3, 3], [1, 1], [1, 3], [3, 1], [1, 1]])
    expected = cdist(X, model.cluster_centers_).argmin(axis=1)
    np.testing.assert_array_equal(model.predict(X), expected)
    assert [model.predict(X[[row]])[0] for row in range(30)] == expected[:30].tolist()
    model.cluster_centers_ = np.zeros((2, 7))
    with pytest.raises(ValueError, match="cluster_centers_ has shape"):
        model.predict(X)


def test_the_best_of_several_starts_is_kept():
    X = np.array([[0.0, 0], [0, 1], [9, 0], [9, 1]])
    starts = iter([X[:2], X[1:3], X[2:]])
    assert KMeans(2, init=lambda X, k, random_state: next(starts), n_init=3).fit(X).inertia_ == 1


@pytest.mark.parametrize(
    ("options", "cell", "message"),
    [
        ({"n_clusters": 51}, 0, "n_samples=50"),
        ({"init": np.zeros((8, 3))}, 0, "initial centers"),
        ({"init": "far"}, 0, "init must be"),
        ({"n_init": 0}, 0, "n_init"),
        ({}, np.nan, "NaN .* column 1, row 7"),
        ({"n_clusters": 1}, 1e300, "overflow"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_unfitted(options, cell, message):
    X, model = blobs(50, 2, 3), KMeans(**options)
    X[7, 1] = cell
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert not hasattr(model, "cluster_centers_")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cell", [np.nan, np.inf, -np.inf])
def test_a_bad_cell_in_a_large_query_is_named(form, cell):
    X = blobs(5000, 4, 3)
    model = KMeans(3).fit(X)
    X[4321, 2] = cell
    with pytest.raises(ValueError, match="column 2, row 4321"):
        model.predict(form(X))


def test_scikit_learns_checks():
    reason = "The start is drawn from the rows, so repeating a row changes the draw."
    expected = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    check_estimator(KMeans(n_init=2), expected_failed_checks=expected)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda X, odd: np.c_[X, 1.7e9 * odd],
        lambda X, odd: np.c_[X, np.full(len(X), 1e200)],
        lambda X, odd: sparse.csr_array(X + 1.7e9),
        lambda X, odd: sparse.csr_array(np.c_[1.7e9 * odd, X]),
    ],
    ids=["a date or zero", "a huge constant", "sparse and far", "a sparse date"],
)
@pytest.mark.parametrize("per_blob", [20, 200])
def test_defaults_find_blobs_that_lie_far_from_the_origin_and_the_median(disguise, per_blob):
    blob = np.arange(25).repeat(per_blob)
    X = disguise(
        20 * np.c_[blob // 5, blob % 5] + np.random.default_rng(0).normal(size=(len(blob), 2)), blob % 2
    )
    for seed in range(3):
        model = KMeans(25, random_state=seed).fit(X)
        assert len(set(model.labels_)) == len(set(zip(blob, model.labels_, strict=True))) == 25
        np.testing.assert_array_equal(model.predict(X[::20]), model.labels_[::20])


@pytest.mark.parametrize("k", [9, 70])
@pytest.mark.parametrize(("unit", "origin"), [(1, 300), (1e-42, 0), (1e37, 0)])
def test_float32_rows_get_the_labels_of_a_direct_float64_search(k, unit, origin):
    X = (origin + unit * blobs(1501, 17, 9)).astype(np.float32)
    model = KMeans(k, max_iter=6, random_state=0).fit(X)
    np.testing.assert_array_equal(model.labels_, direct_step(X.astype(float), model.cluster_centers_)[0])
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("n_columns", [12, 33, 300])
@pytest.mark.parametrize("gap", [1e-9, 1e-6, 1e-4, 1e-2])
def test_rows_almost_halfway_between_two_centres_get_the_nearer(n_columns, gap):
    rng = np.random.default_rng(n_columns)
    model = KMeans(1).fit(np.zeros((1, n_columns)))
    model.cluster_centers_ = centres = rng.normal(size=(9, n_columns))
    nearer = rng.integers(9, size=3000)
    other = (nearer + rng.integers(1, 9, size=3000)) % 9
    X = (0.5 + gap) * centres[nearer] + (0.5 - gap) * centres[other]
    X[::2] = centres[nearer[::2]]  # So that not every row is in doubt.
    expected = cdist(X, centres).argmin(axis=1)
    assert (expected == nearer).mean() > 0.9
    np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_array_equal(model.predict(np.asfortranarray(X)), expected)


def test_a_centre_far_beyond_the_others_does_not_blur_them():
    X = np.vstack([blobs(40, 2, 3, spread=20), [[1e200, 0]]])
    model = KMeans(4, init=X[[0, 1, 2, 40]]).fit(X)
    assert len(set(model.labels_)) == 4
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_frames_and_column_major_rows_give_the_bits_of_an_array():
    X = blobs(70_001, 9, 4)
    whole = KMeans(4, random_state=0).fit(X)
    apart = pd.concat([pd.Series(column.copy()) for column in X.T], axis=1)
    for rows in (np.asfortranarray(X), apart):
        model = KMeans(4, random_state=0).fit(rows)
        np.testing.assert_array_equal(model.cluster_centers_, whole.cluster_centers_)
        assert model.score(rows) == whole.score(X)


@pytest.mark.parametrize("n_rows", [50, 5000])
def test_a_bad_cell_is_named_from_a_given_start_also_in_a_row_of_no_weight(n_rows):
    X = blobs(n_rows, 4, 3)
    X[0, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN .* column 2, row 0"):
        KMeans(3, init=X[1:4]).fit(X, sample_weight=np.arange(n_rows))
