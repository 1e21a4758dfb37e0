"""Threads, forks, other processes and Ctrl-C."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from tests.api.catalogue import every_estimator, make, make_data, output

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MAIN_LOOPS = ["GradientDescentRegressor", "KNeighborsClassifier", "Perceptron"]
QUADRATIC = {
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "SVC",
    "SVR",
}


def threaded_result(name, n_jobs=2):
    """Fit and apply a model on enough rows that the work is cut into blocks."""
    X, y = make_data(name, 2500 if name in QUADRATIC else 40_000, 20)
    if name.startswith("Polynomial"):
        X = X[:, :6]
    return output(make(name, n_jobs=n_jobs).fit(X, y), X)


@every_estimator
def test_results_have_the_same_bits_at_any_n_jobs(name):
    alone = threaded_result(name, 1)
    for n_jobs in (2, 5):
        np.testing.assert_array_equal(threaded_result(name, n_jobs), alone)


@every_estimator
def test_eight_threads_share_one_model(name):
    X, y = make_data(name)
    model, rows = make(name).fit(X, y), make_data(name, 3000)[0]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: output(model, rows), range(8)))
    assert all(np.array_equal(result, output(model, rows)) for result in results)


def test_two_threads_fit_at_once():
    with ThreadPoolExecutor(2) as pool:
        for name, result in zip(MAIN_LOOPS, list(pool.map(threaded_result, MAIN_LOOPS)), strict=True):
            np.testing.assert_array_equal(result, threaded_result(name))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", [method for method in ("fork", "spawn") if method in multiprocessing.get_all_start_methods()]
)
def test_fit_then_fit_again_in_a_child(method):
    names = [*MAIN_LOOPS, "DecisionTreeClassifier", "KMeans", "MLPClassifier"]
    expected = [threaded_result(name) for name in names]
    with multiprocessing.get_context(method).Pool(1) as pool:
        for result, wanted in zip(pool.map_async(threaded_result, names).get(120), expected, strict=True):
            np.testing.assert_array_equal(result, wanted)


def test_a_search_over_a_pipeline_in_joblib_workers():
    X, y = make_data("KNeighborsClassifier")
    pipeline = make_pipeline(make("StandardScaler"), make("KNeighborsClassifier"))
    search = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [72, 3]}, n_jobs=2).fit(X, y)
    assert search.cv_results_["mean_test_score"].tolist() == pytest.approx([1 / 3, 1])


ENDLESS = {
    "GradientDescentRegressor": {"max_iter": 10**7, "tol": None, "method": "rows"},
    "Perceptron": {"max_iter": 10**7, "tol": None},
    "SGDRegressor": {"max_iter": 10**7, "tol": None},
    "MLPClassifier": {"max_iter": 10**7, "n_iter_no_change": 10**7},
    "KMeans": {"n_init": 10**7},
    "LocalOutlierFactor": {},
    "SVC": {"C": 1e6},
}


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_ends_a_long_fit_and_leaves_no_model(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200_000, 30)), rng.integers(0, 2, 200_000)
    make(name).fit(X[:300], y[:300])
    model = make(name, **ENDLESS[name])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    with pytest.raises(NotFittedError):
        output(model, X[:5])
