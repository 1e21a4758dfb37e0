"""Refusing a request that cannot fit, before anything is allocated."""

import os
from functools import cache

# Where the system does not say. Above any real use, so it only stops the absurd.
ASSUMED_BYTES = 2**40


@cache
def machine_bytes() -> int:
    """Return the size of this machine's memory."""
    if not hasattr(os, "sysconf"):
        return ASSUMED_BYTES
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(n_bytes: int, what: str, remedy: str) -> None:
    """Raise MemoryError if `what` needs more memory than the machine has."""
    if n_bytes > machine_bytes():
        needed = f"{n_bytes / 1e9:,.1f} GB" if n_bytes < 10**18 else "over a billion GB"
        raise MemoryError(f"{what} needs {needed}; this machine has {machine_bytes() / 1e9:.1f} GB. {remedy}")
