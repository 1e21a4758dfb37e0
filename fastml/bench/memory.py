"""The most memory that a call holds at once, beyond what was in use before it."""

import ctypes
import os
import re
import tracemalloc
from pathlib import Path

_RESET = Path("/proc/self/clear_refs")


class ResidentPeak:
    """Linux's high-water mark: it sees what compiled code allocates too, and costs no time."""

    slows_the_call = False

    def start(self) -> None:
        # Memory that glibc kept from earlier calls would be used again without being counted.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        _RESET.write_text("5")
        self._before = self._mark()

    def stop(self) -> int:
        return max(0, self._mark() - self._before)

    def _mark(self) -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class TracedPeak:
    """Python's own tracing: it sees objects and the arrays of NumPy and Numba, but not a C `malloc`."""

    slows_the_call = True

    def start(self) -> None:
        tracemalloc.start()

    def stop(self) -> int:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak


def peak_meter() -> ResidentPeak | TracedPeak:
    """Return the better meter that this system has."""
    return ResidentPeak() if os.access(_RESET, os.W_OK) else TracedPeak()
