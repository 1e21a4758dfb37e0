import pickle
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from fastml import knn_search
from fastml._core.table import check_table
from fastml.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    LocalOutlierFactor,
    NearestNeighbors,
    kneighbors_graph,
    radius_neighbors_graph,
)
from fastml.neighbors._blocks import _run
from fastml.neighbors._search import finite_rows
from fastml.preprocessing import StandardScaler

PUMPS = [(2.1, 55), (2.8, 60), (3.0, 58), (3.5, 63), (4.2, 66), (2.5, 57)]
PUMPS += [(6.8, 78), (7.5, 82), (5.9, 75), (8.1, 85), (6.2, 71), (7.0, 80)]
FAILED = np.repeat([0, 1], 6)
LINE = [[0.0], [1.0], [3.0], [7.0]]


def test_pumps():
    readings = [(3.2, 61), (6.5, 74), (5.0, 69)]
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(3)).fit(PUMPS, FAILED)
    nearest = model[1].kneighbors(model[0].transform(readings), return_distance=False)
    assert FAILED[nearest].tolist() == [[0, 0, 0], [1, 1, 1], [0, 1, 1]]
    assert model.predict(readings).tolist() == [0, 1, 1]
    assert_allclose(model.predict_proba(readings)[2], [1 / 3, 2 / 3])
    search = GridSearchCV(model, {"kneighborsclassifier__n_neighbors": [8, 1]}, cv=3).fit(PUMPS, FAILED)
    assert search.best_params_ == {"kneighborsclassifier__n_neighbors": 1}


@pytest.mark.parametrize(
    "model",
    [
        NearestNeighbors(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        LocalOutlierFactor(),
        LocalOutlierFactor(novelty=True),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(model):
    reason = "a row given twice takes two of the k places"
    failing = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    check_estimator(model, expected_failed_checks=failing)


def test_float32_rows_far_from_the_origin_are_at_distance_zero_from_themselves():
    X = np.random.default_rng(0).normal(300, 1, (2000, 40)).astype(np.float32)
    distances, indices = knn_search(X, X, 2)
    assert distances.dtype == np.float64
    assert_array_equal(indices[:, 0], np.arange(2000))
    assert not distances[:, 0].any()
    assert_allclose(distances[:, 1], np.linalg.norm(X.astype(float) - X[indices[:, 1]], axis=1), rtol=1e-15)


def test_one_column_and_one_query_need_no_reshaping():
    assert knn_search([0, 10, 20], [19, 1], 1).indices.tolist() == [[2], [0]]
    assert knn_search([0, 10, 20], 19, 2).indices.tolist() == [2, 1]
    assert knn_search(PUMPS, (7.0, 80), 1).indices.tolist() == [11]


@pytest.mark.parametrize(
    "form", [np.asfortranarray, pd.DataFrame, np.int16, lambda X: X.astype(">f8"), np.ndarray.tolist]
)
def test_other_forms_give_the_same_answer(form):
    X = np.random.default_rng(0).integers(0, 50, (500, 9)).astype(float)
    expected = knn_search(X, X[:200], 4)
    assert_array_equal(knn_search(form(X), form(X[:200]), 4), expected)
    assert_array_equal(NearestNeighbors(n_neighbors=4).fit(form(X)).kneighbors(form(X[:200])), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3, 9), (7, 2), (6, 8), (9, 19), (30_003, 13)])
def test_columns_are_turned_into_rows_and_checked(shape, dtype):
    X = np.asfortranarray(np.random.default_rng(0).normal(size=shape), dtype)
    assert_array_equal(finite_rows(check_table(X), None, copy=False), X, strict=True)
    for place in range(X.size) if X.size < 200 else (0, X.size // 2, X.size - 1):
        spoilt = X.copy(order="F")
        spoilt.flat[place] = (np.nan, np.inf, -np.inf)[place % 3]
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            NearestNeighbors().fit(spoilt)


def test_without_queries_each_row_is_left_out_of_its_own_neighbours():
    model = NearestNeighbors(n_neighbors=2).fit([[5], [5], [5], [5], [6]])
    assert model.kneighbors(return_distance=False).tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    assert [own.tolist() for own in model.radius_neighbors(radius=0)[1]][2:] == [[0, 1, 3], [0, 1, 2], []]


def test_radius_neighbors_are_in_order_of_index_or_of_distance():
    model = NearestNeighbors(radius=2.5).fit(LINE)
    assert [own.tolist() for own in model.radius_neighbors([[2.5], [20]])[1]] == [[0, 1, 2], []]
    distances, indices = model.radius_neighbors([[2.5]], sort_results=True)
    assert (distances[0].tolist(), indices[0].tolist()) == ([0.5, 1.5, 2.5], [2, 1, 0])


def test_graphs():
    assert kneighbors_graph(LINE, 1, mode="distance").toarray().sum(axis=1).tolist() == [1, 1, 2, 4]
    assert_array_equal(
        kneighbors_graph(NearestNeighbors().fit(LINE), 1, include_self="auto").toarray(), np.eye(4)
    )
    assert_array_equal(
        radius_neighbors_graph(LINE, 2).toarray(), abs(abs(np.subtract(LINE, np.transpose(LINE))) - 1.5) < 1
    )
    with pytest.raises(ValueError, match="but the estimator has"):
        kneighbors_graph(NearestNeighbors(metric="cosine").fit(LINE), 1)


def test_distance_weights():
    model = KNeighborsRegressor(2, weights="distance").fit(LINE, [0, 10, 40, 0])
    assert_allclose(model.predict([[1.5], [3]]), [(10 / 0.5 + 0 / 1.5) / (1 / 0.5 + 1 / 1.5), 40])
    tiny = KNeighborsRegressor(2, weights="distance").fit(np.multiply(LINE, 2.0**-1060), [0, 10, 40, 0])
    assert_allclose(tiny.predict([[1.5 * 2.0**-1060]]), 7.5)
    assert_allclose(model.set_params(weights=lambda d: d).predict([[1.5]]), 2.5)


def test_sample_and_class_weights_multiply_the_vote():
    model = KNeighborsClassifier(3, class_weight={"a": 1, "b": 4}).fit(LINE, list("aabb"), [1, 2, 0.5, 1])
    assert_allclose(model.predict_proba([[0]]), [[0.6, 0.4]])
    balanced = KNeighborsClassifier(4, class_weight="balanced").fit(LINE, list("aaab"))
    assert_allclose(balanced.predict_proba([[0]]), [[0.5, 0.5]])


def test_a_row_of_weight_zero_is_absent_from_the_vote():
    rng = np.random.default_rng(0)
    X, y, kept = rng.normal(size=(60, 2)), rng.normal(size=60), rng.random(60) < 0.5
    weighted = pickle.loads(pickle.dumps(KNeighborsRegressor(3).fit(X, y, kept)))
    without = KNeighborsRegressor(3).fit(X[kept], y[kept])
    assert_allclose(weighted.predict(X), without.predict(X))
    assert_allclose(weighted.predict(None)[kept], without.predict(None))
    assert_allclose(weighted.predict(None)[~kept], without.predict(X[~kept]))


def test_several_outputs():
    model = KNeighborsClassifier(3).fit(LINE, [[0, 5], [0, 6], [1, 6], [1, 7]])
    assert model.predict([[0], [9]]).tolist() == [[0, 6], [1, 6]]
    assert_allclose(model.predict_proba([[0]])[1], [[1 / 3, 2 / 3, 0]])


def test_the_model_keeps_no_alias_of_the_callers_arrays():
    X, y = np.array(LINE), np.arange(4.0)
    model = KNeighborsRegressor(1).fit(X, y)
    X[:], y[:] = 0, 0
    assert model.predict(LINE).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: knn_search(LINE, LINE, 5), ValueError, "k = 5.*4 rows"),
        (lambda: knn_search(LINE, LINE, 0), ValueError, "k must be"),
        (lambda: knn_search(PUMPS, [1, np.nan], 1), ValueError, "queries contains NaN.*column 1"),
        (lambda: knn_search([[np.inf]], LINE, 1), ValueError, "X contains infinity"),
        (lambda: knn_search(PUMPS, LINE, 1), ValueError, "queries has 1 columns, but X has 2"),
        (lambda: knn_search(np.empty((0, 1)), LINE, 1), ValueError, "X is empty"),
        (lambda: knn_search(np.zeros(10**6), np.zeros(10**6), 10**6), MemoryError, "GB"),
        (lambda: radius_neighbors_graph(np.zeros((10**6, 1)), 1), MemoryError, "smaller radius"),
        (lambda: NearestNeighbors().fit(pd.DataFrame({"town": ["a"]})), ValueError, "'town'.*text"),
        (lambda: NearestNeighbors(metric="haversine").fit(LINE), ValueError, "metric must be"),
        (lambda: NearestNeighbors(metric_params={"w": [1]}).fit(LINE), ValueError, "'w'"),
        (lambda: NearestNeighbors(n_neighbors=4).fit(LINE).kneighbors(), ValueError, "3 other rows"),
        (lambda: KNeighborsClassifier().fit(LINE, [1] * 4), ValueError, "one class"),
        (lambda: KNeighborsClassifier().fit(LINE, [0, 1]), ValueError, "y has 2 rows"),
        (lambda: KNeighborsClassifier(weights="far").fit(PUMPS, FAILED), ValueError, "weights must be"),
        (lambda: KNeighborsClassifier().predict(LINE), NotFittedError, "not fitted"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_damaged_stored_model_is_refused():
    model = NearestNeighbors().fit(PUMPS)
    model._rows_ = model._rows_[:, :1]
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(model))


def test_threads_share_a_model_while_it_builds_its_index():
    X = np.random.default_rng(0).normal(size=(4000, 20))
    model, results = NearestNeighbors().fit(X), []
    threads = [threading.Thread(target=lambda: results.append(model.kneighbors(X[:400]))) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(results, [knn_search(X, X[:400], 5)] * 8)


def test_an_interrupt_stops_the_other_threads_within_their_tasks():
    started, steps = threading.Barrier(2), []

    def task(_):
        started.wait()
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        for step in range(1000):
            time.sleep(0.01)
            steps.append(step)
            yield

    with pytest.raises(KeyboardInterrupt):
        _run(task, 2, 2)
    assert len(steps) < 1000


@pytest.mark.parametrize("order", ["C", "F"])
def test_fit_copies_and_checks_every_block_of_a_large_table(order):
    X = np.asarray(np.random.default_rng(0).random((40_001, 20)), order=order)
    model = NearestNeighbors().fit(X)
    assert np.array_equal(model._rows_, X)
    assert not np.shares_memory(model._rows_, X)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="row 40000"):
        model.fit(X)
