import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.metrics import pairwise_distances


@pytest.mark.parametrize("n_rows", [3, 101])
@pytest.mark.parametrize(("apart", "scale"), [(0, 1), (1.7e9, 1), (0, 1e-250), (1e6, 1e250)])
def test_each_distance_is_right_relative_to_itself(n_rows, apart, scale):
    rng = np.random.default_rng(0)
    X = scale * (rng.normal(size=(n_rows, 21)) + apart * rng.integers(1, 3, (n_rows, 1)))
    X[1], X[2, 0] = X[0], 1e30 * scale
    table = pairwise_distances(X)
    assert_allclose(table, [[math.dist(a, b) for b in X] for a in X], rtol=1e-12)
    assert_array_equal(table, table.T)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"metric": "sqeuclidean"}, 25),
        ({"squared": True}, 25),
        ({"metric": "manhattan"}, 7),
        ({"metric": "chebyshev"}, 4),
        ({"metric": "minkowski", "p": 3}, 91 ** (1 / 3)),
        ({"metric": "cosine"}, 1),
    ],
)
def test_metrics(options, expected):
    assert_allclose(pairwise_distances([[3, 0]], [[0, 4]], **options), [[expected]])


@pytest.mark.slow
def test_cosine_keeps_small_angles():
    angles = np.concatenate([np.linspace(0, 3, 100), np.linspace(1e-7, 1e-5, 100)])
    X = np.column_stack([np.cos(angles), np.sin(angles)]) * np.arange(1, 201)[:, None]
    expected = 2 * np.sin((angles[:, None] - angles) / 2) ** 2
    assert_allclose(pairwise_distances(X, metric="cosine"), expected, rtol=1e-9)


def test_layout_and_threads_change_no_bit():
    X = np.random.default_rng(0).normal(size=(900, 30))
    table = pairwise_distances(X, X[:333], n_jobs=1)
    assert_array_equal(pairwise_distances(np.asfortranarray(X), np.asfortranarray(X[:333]), n_jobs=5), table)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([[1, 2]], [[1]]), ValueError, "X has 2 columns, but Y has 1"),
        (([[1]], [[np.nan]]), ValueError, "Y contains NaN"),
        (([[1]], None, "jaccard"), ValueError, "metric must be"),
        ((sparse.eye_array(2),), TypeError, "sparse"),
        ((np.zeros((10**6, 1)),), MemoryError, "GB"),
    ],
)
def test_bad_input_is_named(arguments, error, words):
    with pytest.raises(error, match=words):
        pairwise_distances(*arguments)


def test_options_belong_to_their_metric():
    assert pairwise_distances([[3, 0]], [[0, 4]], Y_norm_squared=[16]).item() == 5
    with pytest.raises(ValueError, match="'cosine' does not take p"):
        pairwise_distances([[3, 0]], metric="cosine", p=1)


@pytest.mark.parametrize(("metric", "n_rows"), [("euclidean", 333), ("sqeuclidean", 333), ("manhattan", 150)])
def test_a_wide_table_against_itself_is_mirrored_whole(metric, n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 130))
    expected = cdist(X, X, "cityblock" if metric == "manhattan" else metric)
    assert_allclose(pairwise_distances(X, metric=metric, n_jobs=3), expected, rtol=1e-13)
