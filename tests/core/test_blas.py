import pytest
from threadpoolctl import threadpool_limits

from fastml._core.blas import _libraries, serial_blas


def threads():
    return {library.get_num_threads() for library in _libraries()}


def test_the_last_to_leave_restores_the_threads_in_any_order_and_after_an_error():
    if not _libraries():
        pytest.skip("this BLAS has no thread setting")
    with threadpool_limits(2, "blas"):
        first, second = serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        assert not second.__exit__(ValueError, ValueError(), None)
        assert threads() == {2}
        with serial_blas(10_000):
            assert threads() == {2}
