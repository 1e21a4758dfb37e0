import contextlib
import itertools
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401  It loads both BLAS libraries.
from threadpoolctl import threadpool_limits

from fastml._core import blas
from fastml._core.blas import _controllers, serial_blas


def threads():
    return {library.get_num_threads() for library in _controllers()[0].lib_controllers}


def look_inside(_=None):
    with serial_blas():
        return threads()


def on_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture(autouse=True)
def two_threads():
    # From a thread that ends, so that threadpoolctl does not reserve the setting for this one.
    limit = on_another_thread(lambda: threadpool_limits(2, "blas"))
    if threads() != {2}:
        pytest.skip("this BLAS has no thread setting")
    yield
    on_another_thread(limit.restore_original_limits)


def test_the_threads_come_back_after_nesting_and_an_error():
    with contextlib.suppress(ValueError), serial_blas():
        assert look_inside() == threads() == {1}
        raise ValueError
    assert threads() == {2}
    with serial_blas(10_000):
        assert threads() == {2}


def test_the_first_thread_to_come_is_not_the_last_to_leave():
    first, second = serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        other.submit(second.__exit__, None, None, None).result()
        assert threads() == {2}
        assert other.submit(look_inside).result() == {1}


def test_many_threads_come_and_go():
    with ThreadPoolExecutor(8) as pool:
        assert {1} in list(pool.map(look_inside, range(500)))
    assert threads() == {2}


def test_a_limit_that_someone_else_lifts_meanwhile_stays_lifted():
    theirs = threadpool_limits(1, "blas")
    with serial_blas():
        theirs.restore_original_limits()
    assert threads() == {2}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_another_threads_fit_gets_its_threads_back():
    holding = serial_blas()
    on_another_thread(holding.__enter__)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (threads(), pool.apply(threads)) == ({1}, {2})
    on_another_thread(lambda: holding.__exit__(None, None, None))


def test_ctrl_c_as_any_call_starts_or_returns():
    def interrupt(frame, event, _):
        inside = frame.f_code.co_filename == blas.__file__ or frame.f_code.co_name.endswith("_num_threads")
        if inside and event in ("call", "c_return") and next(events) == chosen:
            raise KeyboardInterrupt

    for chosen in itertools.count():
        events = itertools.count()
        with contextlib.suppress(KeyboardInterrupt):
            sys.setprofile(interrupt)
            with serial_blas():
                pass
        sys.setprofile(None)
        assert threads() == {2}
        if next(events) <= chosen:
            break
    assert chosen > 10
