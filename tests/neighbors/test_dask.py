import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor, LocalOutlierFactor, NearestNeighbors

da = pytest.importorskip("dask.array")

RNG = np.random.default_rng(0)
X, QUERIES = RNG.integers(0, 4, (2, 60, 3)).astype(float)  # A grid, so that ties cross partitions.
TARGETS = RNG.normal(size=(60, 2))
LABELS = np.array(["a", "b", "c"])[RNG.integers(3, size=60)]
WEIGHTS = RNG.integers(0, 3, 60) * (np.arange(60) >= 2)


def uneven(values):
    return da.from_array(values, chunks=((2, 0, 33, 25), *values.shape[1:]))


@pytest.mark.parametrize(
    ("rows_as", "queries_as"), [(uneven, np.array), (uneven, uneven), (np.array, uneven)]
)
def test_partitions_give_the_answer_of_one_array(rows_as, queries_as):
    found = NearestNeighbors().fit(rows_as(X)).kneighbors(queries_as(QUERIES))
    assert isinstance(found[1], da.Array) == (queries_as is uneven)
    assert_array_equal(da.compute(*found), NearestNeighbors().fit(X).kneighbors(QUERIES))

    for model, y, method in [
        (KNeighborsClassifier(class_weight="balanced"), LABELS, "predict_proba"),
        (KNeighborsClassifier(weights="distance"), LABELS, "predict"),
        (KNeighborsRegressor(), TARGETS[:, 0], "predict"),
        (KNeighborsRegressor(weights="distance"), TARGETS, "predict"),
    ]:
        expected = getattr(model.fit(X, y, WEIGHTS), method)(QUERIES)
        result = getattr(model.fit(rows_as(X), rows_as(y), rows_as(WEIGHTS)), method)(queries_as(QUERIES))
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        (assert_allclose if expected.dtype.kind == "f" else assert_array_equal)(np.asarray(result), expected)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda model: model.kneighbors(), TypeError, "Dask"),
        (lambda model: model.radius_neighbors(QUERIES), TypeError, "Dask"),
        (lambda model: model.kneighbors_graph(QUERIES), TypeError, "Dask"),
        (lambda model: model.kneighbors(QUERIES, 61), ValueError, "n_neighbors = 61"),
        (lambda model: model.kneighbors(uneven(QUERIES * np.nan))[0].compute(), ValueError, "NaN"),
        (pickle.dumps, TypeError, "cannot be stored"),
        (lambda _: LocalOutlierFactor().fit(uneven(X)), TypeError, "Dask"),
    ],
)
def test_what_would_gather_the_rows_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call(NearestNeighbors().fit(uneven(X)))
