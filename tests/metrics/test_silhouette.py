import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fastml.metrics import silhouette_samples, silhouette_score


def direct(distances, labels):
    widths = []
    for row, label in enumerate(labels):
        own = labels == label
        inside = distances[row, own].sum() / max(1, own.sum() - 1)
        outside = min(distances[row, labels == other].mean() for other in set(labels) - {label})
        widths.append((outside - inside) / max(inside, outside) if own.sum() > 1 else 0)
    return np.array(widths)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "precomputed"])
@pytest.mark.parametrize(("n_rows", "origin"), [(9, 0), (401, 0), (401, 1.7e9)])
def test_widths_match_the_definition(metric, n_rows, origin):
    rng = np.random.default_rng(0)
    labels = np.append(rng.choice(["a", "b", "c"], n_rows - 1), "alone")
    X = rng.normal(size=(n_rows, 5)) + 2 * (labels == "a")[:, None] + origin * (metric != "cosine")
    distances = cdist(X, X, "euclidean" if metric == "precomputed" else metric)
    given = distances if metric == "precomputed" else np.asfortranarray(X)
    found = silhouette_samples(given, labels, metric=metric)
    np.testing.assert_allclose(found, direct(distances, labels), atol=1e-11)
    np.testing.assert_array_equal(found, silhouette_samples(given, labels, metric=metric, n_jobs=1))
    rows = np.random.RandomState(1).permutation(n_rows)[:8]
    sampled = silhouette_score(given, labels, metric=metric, sample_size=8, random_state=1)
    assert sampled == pytest.approx(direct(distances[np.ix_(rows, rows)], labels[rows]).mean())


def test_memory_is_linear():
    X = np.random.default_rng(1).normal(size=(6000, 3))
    silhouette_score(X[:500], np.arange(500) % 2)
    tracemalloc.start()
    silhouette_score(X, np.arange(6000) % 2, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(X)


def test_identical_rows_score_zero_and_bad_input_is_named():
    assert silhouette_score(np.ones((4, 2)), [0, 0, 1, 1]) == 0
    for X, labels, options, message in [
        (np.eye(3), [0, 0, 0], {}, "Number of labels is 1"),
        (np.eye(3), [0, 1], {}, "inconsistent"),
        (np.eye(3), [0, 0, 1], {"metric": "precomputed"}, "diagonal"),
        (np.eye(3), [0, 0, 1], {"metric": "hamming"}, "metric must be"),
        (np.eye(3) + np.nan, [0, 0, 1], {}, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            silhouette_score(X, labels, **options)


@pytest.mark.parametrize("sizes", [[1300, 5], [512, 512, 1], [30] * 20 + [700]])
def test_clusters_may_end_anywhere_in_a_band(sizes):
    rng = np.random.default_rng(2)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(labels), 3))
    np.testing.assert_allclose(silhouette_samples(X, labels), direct(cdist(X, X), labels), atol=1e-12)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_squared_distances_need_not_be_in_range(unit):
    widths = silhouette_samples(unit * np.array([[0], [1], [4]]), [0, 0, 1], metric="sqeuclidean")
    np.testing.assert_allclose(widths, [15 / 16, 8 / 9, 0])


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
@pytest.mark.parametrize("n_rows", [301, 501])
def test_wide_rows_are_taken_at_once_or_in_shorter_bands(n_rows, metric):
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(n_rows, 150)), rng.integers(4, size=n_rows)
    found = silhouette_samples(X, labels, metric=metric)
    np.testing.assert_allclose(found, direct(cdist(X, X, metric), labels), atol=1e-13)
    np.testing.assert_array_equal(found, silhouette_samples(X, labels, metric=metric, n_jobs=1))
