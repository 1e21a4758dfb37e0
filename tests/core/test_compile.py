import os
import signal
import sys
import threading
import time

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


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_another_thread_compiles_can_use_the_kernel(monkeypatch):
    monkeypatch.setattr("fastml._core.compile.KernelCache", lambda _function: NullCache())
    compiling = threading.Event()

    @by_type
    def twice(x):
        if not compiling.is_set():
            compiling.set()
            time.sleep(0.3)
        return lambda x: 2 * x

    @kernel
    def doubled(x):
        return twice(x)

    threading.Thread(target=doubled, args=(1,)).start()
    assert compiling.wait(30)
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os._exit(doubled(4))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 8
