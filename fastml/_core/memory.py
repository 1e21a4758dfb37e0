"""Refusing a request that cannot fit, before anything is allocated."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

# Where the system does not say. Above any real use, so it only stops the absurd.
ASSUMED_BYTES = 2**40
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@cache
def machine_bytes() -> int:
    """Return the size of this machine's memory, or of a container's share of it."""
    size = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else ASSUMED_BYTES
    )
    with suppress(OSError, ValueError):  # No container, or the word "max".
        size = min(size, int(CONTAINER_LIMIT.read_text()))
    return size


def require_memory(n_bytes: int, what: str, remedy: str) -> None:
    """Raise MemoryError if `what` needs more memory than the machine has."""
    if n_bytes > machine_bytes():
        needed = f"{n_bytes / 1e9:,.1f} GB" if n_bytes < 10**18 else "over a billion GB"
        raise MemoryError(f"{what} needs {needed}; this machine has {machine_bytes() / 1e9:.1f} GB. {remedy}")
