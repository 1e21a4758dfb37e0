"""Keeping BLAS to one thread where its own would be in the way.

After a call, OpenBLAS's threads spin for tens of milliseconds, on the cores that the next kernel needs.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Factorising a larger matrix, or a product that wide, gains more from threads than their spinning costs.
LARGEST_SERIAL_ORDER = 256


class _Holders:
    """Who wants one thread. The setting is the whole process's, so the last to leave restores it."""

    def __init__(self) -> None:
        self.lock, self.count = threading.Lock(), 0
        self.saved: list[tuple[Any, int]] = []

    def enter(self) -> None:
        with self.lock:
            if not self.count:
                self.saved = [(library, library.get_num_threads()) for library in _libraries()]
                for library, _ in self.saved:
                    library.set_num_threads(1)
            self.count += 1

    def leave(self) -> None:
        with self.lock:
            self.count -= 1
            if not self.count:
                for library, threads in self.saved:
                    library.set_num_threads(threads)


@cache
def _libraries() -> list[Any]:
    # Found once: the search takes milliseconds. Importing scikit-learn has loaded NumPy's and SciPy's.
    return ThreadpoolController().select(user_api="blas").lib_controllers


_holders = cache(_Holders)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_holders.cache_clear)
_holders()


@contextmanager
def serial_blas(order: int = 0) -> Iterator[None]:
    """Run the block with BLAS on one thread, unless its matrices' `order` is large enough to repay more."""
    if order > LARGEST_SERIAL_ORDER:
        yield
        return
    holders = _holders()
    holders.enter()
    try:
        yield
    finally:
        holders.leave()
