"""One pool of threads for all kernels, renewed after a fork."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from numbers import Integral

import joblib


@cache
def _cores() -> int:
    return int(joblib.cpu_count())  # Heeds CPU affinity and container quotas.


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand, so this is only a ceiling.
    return ThreadPoolExecutor(max(32, 2 * _cores()), thread_name_prefix="fastml")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def check_n_jobs(n_jobs: object) -> None:
    """Refuse anything but None or a whole number other than zero."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None (all cores) or a whole number other than 0; got {n_jobs!r}.")


def thread_count(n_jobs: int | None) -> int:
    """Return how many threads `n_jobs` means. None and -1 are all that the process may use, -2 one fewer."""
    check_n_jobs(n_jobs)
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = min(_cores(), int(limit)) if limit.isdigit() and int(limit) else _cores()
    return max(1, cores + 1 + (n_jobs or -1))


def run_tasks(task: Callable[[int], object], count: int, n_jobs: int | None) -> None:
    """Call `task(0)` to `task(count - 1)`, started in order, on the caller's thread and the pool's.

    After an error or Ctrl-C no further task starts, and none is still running when it is raised.
    Calls may nest: the caller works too, and never waits for a thread that has not started.
    """
    extra_threads = min(count, thread_count(n_jobs)) - 1 if count > 1 else 0
    if not extra_threads:
        for index in range(count):
            task(index)
        return

    indices = iter(range(count))
    errors: list[BaseException] = []

    def work() -> None:
        for index in indices:
            if errors:
                return
            task(index)

    def assist(turn: threading.Lock) -> None:
        if turn.acquire(blocking=False):
            try:
                work()
            except BaseException as error:
                errors.append(error)
            turn.release()

    turns = [threading.Lock() for _ in range(extra_threads)]
    try:
        # The pool takes no work once the main thread has ended, or if the system refuses it a thread.
        with suppress(RuntimeError):
            for turn in turns:
                _pool().submit(assist, turn)
        work()
    except BaseException as error:
        errors.insert(0, error)
    for turn in turns:
        turn.acquire()  # Waits for a thread that has started, and shuts out one that has not.
    if errors:
        try:
            raise errors[0]
        finally:
            errors.clear()  # Or the error and its frames, with their data, would keep each other alive.
