"""Fits on a cluster of worker processes on loopback."""

import gc
import os
import uuid
from operator import add

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

from fastml._core.blocks import reduce_blocks
from fastml._core.table import check_table
from fastml._core.threads import thread_count
from fastml.metrics import accuracy_score, mean_squared_error
from tests.api.catalogue import make, make_data, output
from tests.api.test_forms import SUPPORTED
from tests.core.test_chunked import products


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("name", sorted(SUPPORTED["Dask"]))
def test_a_fit_on_workers_matches_the_fit_in_memory(client, name):
    X, y = make_data(name, 900)
    settings = {"init": X[:3]} if name == "KMeans" else {}
    rows, targets = client.persist(
        [da.from_array(X, chunks=((500, 0, 400), 4)), da.from_array(y, chunks=300)]
    )
    expected = output(make(name, **settings).fit(X, y), X[:50])
    result = output(make(name, **settings).fit(rows, targets), rows[:50])
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-7 * np.abs(expected).max())


def test_summed_metrics(client):
    truth = da.arange(1000, chunks=300)
    assert mean_squared_error(truth, (truth + 3).rechunk(450)) == 9
    assert accuracy_score(truth % 4, truth % 2) == 0.5


def test_targets_in_memory_are_sent_once_and_released(client):
    X, y = make_data("LinearRegression", 900)
    held = set(client.futures)
    rows = check_table(da.from_array(X, chunks=(300, 4)), chunks=True).values
    sent = []

    class Counted(np.ndarray):
        def __getitem__(self, index):
            sent.append(index)
            return np.asarray(self)[index]

    targets = y.view(Counted)
    for _ in range(3):
        np.testing.assert_allclose(reduce_blocks(products, add, (rows, targets), 4, None), X.T @ y)
    assert len(sent) == 3
    del rows
    gc.collect()
    client.nthreads()  # Any call waits for the releases that were queued before it.
    assert set(client.futures) <= held


def test_workers_do_not_oversubscribe_cores(client):
    assert set(client.run(thread_count, None).values()) == {1}


def test_a_worker_dies_in_the_middle_of_a_fit(client, tmp_path):
    X, y = make_data("LogisticRegression", 900)

    def read_or_die(chunk, block_id=None):
        if block_id == (1, 0):
            (tmp_path / uuid.uuid4().hex).touch()
            if len(os.listdir(tmp_path)) == 3:
                os._exit(1)
        return chunk

    rows = da.from_array(X, chunks=(300, 4)).map_blocks(read_or_die, meta=X[:0])
    model = make("LogisticRegression").fit(rows, y)
    assert len(os.listdir(tmp_path)) > 3
    np.testing.assert_allclose(model.coef_, make("LogisticRegression").fit(X, y).coef_, atol=1e-7)
