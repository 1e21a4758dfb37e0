import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml import knn_search
from fastml.neighbors import KNeighborsRegressor, NearestNeighbors


def counts(n_rows, seed):
    rng = np.random.default_rng(seed)
    return rng.integers(-1, 4, (n_rows, 60)) * (rng.random((n_rows, 60)) < 0.04) * 1.0


@pytest.mark.parametrize("metric", ["euclidean", "cosine", pytest.param("manhattan", marks=pytest.mark.slow)])
def test_matches_a_direct_search(awkward, direct, metric):
    for seed, density in enumerate([0.05, 0.3, 1]):
        X, queries = (
            Z * (np.random.default_rng(seed).random(Z.shape) < density) for Z in awkward(seed, 200, 30, 9)
        )
        table = direct(X, queries, 1 if metric == "manhattan" else 2, metric == "cosine")
        distances, indices = knn_search(sparse.csr_array(X), sparse.csr_array(queries), 7, metric=metric)
        rounding = {"rtol": 1e-11, "atol": 1e-22 if metric == "cosine" else 1e-322}
        assert_allclose(distances, np.sort(table, axis=1)[:, :7], **rounding)
        assert_allclose(distances, np.take_along_axis(table, indices, 1), **rounding)


@pytest.mark.parametrize("rows_as", [np.array, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("queries_as", [np.array, sparse.csc_array])
def test_counts_give_the_dense_answer_ties_included(rows_as, queries_as, direct):
    X, queries = counts(500, 0), counts(250, 1)
    table = direct(X, queries)
    model = pickle.loads(pickle.dumps(NearestNeighbors().fit(rows_as(X))))
    assert_array_equal(
        model.kneighbors(queries_as(queries))[1], np.argsort(table, axis=1, kind="stable")[:, :5]
    )
    assert_array_equal(model.radius_neighbors_graph(queries_as(queries), 2).toarray(), table <= 2)


def test_a_table_too_wide_to_be_dense():
    n_rows = 20_000
    X = sparse.csr_array((np.arange(n_rows) + 1.0, np.arange(n_rows) * 100, np.arange(n_rows + 1)))
    model = KNeighborsRegressor(1).fit(X, np.arange(n_rows), np.arange(n_rows) != 7)
    assert model.predict(X[5:9]).tolist() == [5, 6, 0, 8]


def test_other_metrics_are_refused():
    with pytest.raises(ValueError, match="sparse data, metric"):
        NearestNeighbors(p=3).fit(sparse.csr_array(counts(5, 0)))
