import signal
import sys
import threading

import pytest
from numba.core.caching import NullCache

from fastml._core.compile import by_type, kernel


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_reaches_the_caller_at_once_and_never_the_compiler(monkeypatch):
    monkeypatch.setattr("fastml._core.compile.KernelCache", lambda _function: NullCache())
    interrupted, finished = threading.Event(), []

    @by_type
    def twice(x):
        if not interrupted.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            finished.append(interrupted.wait(30))
        return lambda x: 2 * x

    @kernel
    def doubled(x):
        return twice(x)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            doubled(1)
    finally:
        interrupted.set()
        signal.signal(signal.SIGINT, handler)
    assert doubled(4) == 8
    assert finished == [True]
