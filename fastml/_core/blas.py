"""Keeping BLAS to one thread where its own would be in the way.

After a call, OpenBLAS's threads spin for tens of milliseconds, on the cores that the next kernel needs.
The setting is the whole process's. Only the thread that lowered it raises it again, as threadpoolctl
ignores any other: a fit that found it lowered may finish on several threads, which only costs time.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Factorising a larger matrix, or a product that wide, gains more from threads than their spinning costs.
LARGEST_SERIAL_ORDER = 256
#: For each block that is running, the earlier setting of the libraries that it lowered.
_lowered: dict[int, dict[Any, int]] = {}


@cache
def _controllers() -> tuple[ThreadpoolController, ThreadpoolController]:
    """Return a controller of the BLAS libraries, and one of no library."""
    # Found once: the search takes milliseconds. Importing scikit-learn has loaded NumPy's and SciPy's.
    found = ThreadpoolController()
    return found.select(user_api="blas"), found.select(user_api=[])


def _restore(earlier: dict[Any, int]) -> None:
    for library, threads in earlier.items():
        if library.get_num_threads() == 1:  # Otherwise someone has chosen a number since.
            library.set_num_threads(threads)
    _lowered.pop(id(earlier), None)


def _restore_all() -> None:
    for earlier in list(_lowered.values()):
        with _controllers()[1].limit():
            _restore(earlier)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restore_all)  # The threads that would do it are not in the child.


@contextmanager
def serial_blas(order: int = 0) -> Iterator[None]:
    """Run the block with BLAS on one thread, unless its matrices' `order` is large enough to repay more."""
    if order > LARGEST_SERIAL_ORDER:
        yield
        return
    blas, nothing = _controllers()
    earlier: dict[Any, int] = {}
    # The end of a limit, even on nothing, lets other threads change the setting again.
    with nothing.limit():
        try:
            _lowered[id(earlier)] = earlier
            for library in blas.lib_controllers:
                if (threads := library.get_num_threads()) != 1:
                    earlier[library] = threads
                    library.set_num_threads(1)
            yield
        finally:
            try:
                _restore(earlier)
            except KeyboardInterrupt:
                _restore(earlier)
                raise
