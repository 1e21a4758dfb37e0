"""Threads from the standard library, for the versions that show what a reader can take home."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastml._core.threads import thread_count

Result = TypeVar("Result")


def map_blocks(work: Callable[[slice], Result], count: int) -> list[Result]:
    """Cut `range(count)` into one slice for each core, and return `work(slice)` for each, in order."""
    length = -(-count // thread_count(None))
    blocks = [slice(start, start + length) for start in range(0, count, length)]
    with ThreadPoolExecutor(len(blocks)) as pool:
        return list(pool.map(work, blocks))
