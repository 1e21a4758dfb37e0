import operator
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastml._core.blocks import for_blocks, reduce_blocks
from fastml._core.threads import run_tasks, thread_count


@given(st.integers(1, 3000), st.floats(1, 1e5), st.sampled_from([1, 6, 64]), st.sampled_from([1, 2, 5]))
def test_blocks_cover_each_row_once_and_merge_in_order(n_rows, row_cost, multiple, n_jobs):
    def visit(visits, start, stop):
        assert start % multiple == 0
        visits[start:stop] += 1
        return list(range(start, stop))

    visits = np.zeros(n_rows)
    for_blocks(visit, (visits,), row_cost, n_jobs, multiple)
    assert reduce_blocks(visit, operator.add, (visits,), row_cost, n_jobs, multiple) == list(range(n_rows))
    assert (visits == 2).all()


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_stops_the_rest_and_leaves_nothing_running(error):
    started, finished = [], []

    def task(index):
        if index == 3:
            raise error
        started.append(index)
        time.sleep(0.002)
        finished.append(index)

    with pytest.raises(error):
        run_tasks(task, 5000, 4)
    assert len(started) < 4000
    assert sorted(started) == sorted(finished)


def test_nested_calls_finish_even_when_they_fill_the_pool():
    done = []
    run_tasks(lambda _: run_tasks(done.append, 50, 50), 50, 50)
    assert len(done) == 2500


def test_omp_num_threads_lowers_the_default_only(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -9, 3)] == [1, 1, 1, 3]
    with pytest.raises(ValueError, match="n_jobs"):
        thread_count(0)


def test_work_goes_on_when_the_pool_has_shut_down(monkeypatch):
    # As it has for a user's thread that outlives the main one, and in an exit handler.
    pool, done = ThreadPoolExecutor(), []
    pool.shutdown()
    monkeypatch.setattr("fastml._core.threads._pool", lambda: pool)
    run_tasks(done.append, 5, 2)
    assert done == [0, 1, 2, 3, 4]
