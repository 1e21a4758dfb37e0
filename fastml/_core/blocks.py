"""Passes over the rows, written as: summarise a block, merge the summaries.

Block bounds depend on the data's shape alone and merges run in order, so a result has the same bits
at any `n_jobs`. `row_cost` is the work for one row, in units of one float read from memory (about
0.5 ns): a dot product costs its length, and 16 multiply-adds in a register tile cost about 1.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from fastml._core.chunked import Chunked
from fastml._core.threads import run_tasks

Summary = TypeVar("Summary")

# Less than this is done before a sleeping thread has woken up.
SMALLEST_BLOCK = 250_000
# A few milliseconds: Python's cost per block vanishes, and Ctrl-C is still seen at once.
LARGEST_BLOCK = 4_000_000
# Enough to even out threads that run at different speeds.
WANTED_BLOCKS = 16


def block_starts(n_rows: int, row_cost: float, multiple: int = 1) -> range:
    """Return each block's first row. The range's step is the block length, a multiple of `multiple`."""
    cost = n_rows * row_cost
    count = int(max(1, min(WANTED_BLOCKS, cost // SMALLEST_BLOCK), cost // LARGEST_BLOCK))
    return range(0, n_rows, max(1, -(-n_rows // (count * multiple))) * multiple)


def for_blocks(
    work: Callable[..., object],
    arguments: Sequence[Any],
    row_cost: float,
    n_jobs: int | None,
    multiple: int = 1,
) -> None:
    """Call `work(*arguments, start, stop)` on each block of the first argument's rows."""
    n_rows = arguments[0].shape[0]
    if n_rows * row_cost < 2 * SMALLEST_BLOCK:
        work(*arguments, 0, n_rows)
        return
    starts = block_starts(n_rows, row_cost, multiple)

    def task(block: int) -> None:
        work(*arguments, starts[block], min(starts[block] + starts.step, n_rows))

    run_tasks(task, len(starts), n_jobs)


def reduce_blocks(
    summarise: Callable[..., Summary],
    merge: Callable[[Summary, Summary], Summary],
    rows: Sequence[Any],
    row_cost: float,
    n_jobs: int | None,
    multiple: int = 1,
) -> Summary:
    """Merge `summarise(*rows, start, stop)` over all blocks, from the first to the last.

    `rows` holds the arrays that have one entry per row (or None); bind anything else into `summarise`.
    `merge` may reuse its first argument. For `Chunked` rows both functions must be picklable, and
    `start` and `stop` count from the start of a chunk.
    """
    if type(rows[0]) is not np.ndarray and isinstance(rows[0], Chunked):
        return rows[0].reduce(summarise, merge, rows[1:], row_cost, n_jobs, multiple)
    n_rows = rows[0].shape[0]
    if n_rows * row_cost < 2 * SMALLEST_BLOCK:
        return summarise(*rows, 0, n_rows)
    starts = block_starts(n_rows, row_cost, multiple)
    waiting: dict[int, Summary] = {}
    lock = threading.Lock()
    merged = 0
    total: Any = None

    def task(block: int) -> None:
        nonlocal merged, total
        summary = summarise(*rows, starts[block], min(starts[block] + starts.step, n_rows))
        with lock:
            waiting[block] = summary
            while merged in waiting:
                ready = waiting.pop(merged)
                total = merge(total, ready) if merged else ready
                merged += 1

    run_tasks(task, len(starts), n_jobs)
    return total
