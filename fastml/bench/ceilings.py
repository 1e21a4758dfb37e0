"""How fast this machine can read and multiply, on all threads: a ladder whose only rung is a probe."""

from typing import Any

import numpy as np

from fastml._core.compile import kernel
from fastml._core.cpu import REGISTER_BYTES, REGISTER_COUNT
from fastml._core.threads import run_tasks, thread_count
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import load, store
from fastml._primitives.lanes import fma, total, width, zeros
from fastml._primitives.tile import aligned_zeros
from fastml.bench.cases import Case
from fastml.bench.machine import this_machine
from fastml.ladders.registry import Ladder, Peer, Size, Work

# Three quarters of the registers hold independent sums: enough to keep every multiplier busy.
FIRST_REGISTERS, SECOND_REGISTERS = REGISTER_COUNT // 2, REGISTER_COUNT // 4
SUM_BYTES = (FIRST_REGISTERS + SECOND_REGISTERS) * REGISTER_BYTES
# About 10 ms, and few enough for float32 to count exactly.
STEPS = 4_000_000
# One core keeps more reads in flight when it follows several streams.
STREAMS = 4
MEMORY_BYTES, CACHE_BYTES_PER_THREAD, CACHE_SWEEPS = 2**28, 2**17, 4096


@kernel
def multiply_add(sums: Vector, one: float, steps: int) -> None:
    """Add `steps` to each of `sums`, by one multiply-add a step."""
    first = load(sums, 0, zeros(sums.dtype, FIRST_REGISTERS))
    second = load(sums, width(first), zeros(sums.dtype, SECOND_REGISTERS))
    for _ in range(steps):
        first, second = fma(first, one, one), fma(second, one, one)
    store(sums, 0, first)
    store(sums, width(first), second)


@kernel
def read_all(streams: Matrix, sweeps: int) -> float:
    """Return the sum of `sweeps` passes over the rows of `streams`, read side by side."""
    a = b = zeros(np.float64, 4)
    for _ in range(sweeps):
        for column in range(0, streams.shape[1], width(a)):
            a += load(streams, (0, column), a) + load(streams, (1, column), a)
            b += load(streams, (2, column), b) + load(streams, (3, column), b)
    return total(a + b)


def _shape(limit: str) -> tuple[tuple[int, ...], int]:
    """Return the shape of a probe's array, with one entry for each thread, and how often it is used."""
    threads = thread_count(None)
    if limit in ("float32", "float64"):
        return (threads, SUM_BYTES // np.dtype(limit).itemsize), STEPS
    past_the_caches = max([MEMORY_BYTES, *(4 * size for size in this_machine().caches.values())])
    n_bytes = CACHE_BYTES_PER_THREAD if limit == "cache" else past_the_caches // threads
    # An odd number of whole loads, so that the streams do not compete for the same cache sets.
    columns = 32 * (n_bytes // (8 * 32 * STREAMS) | 1)
    return (threads, STREAMS, columns), CACHE_SWEEPS if limit == "cache" else 1


def _make(limit: str) -> tuple[Array, int]:
    shape, repeats = _shape(limit)
    ones = aligned_zeros(shape, np.float32 if limit == "float32" else np.float64)
    ones += 1
    return ones, repeats


def _probe(ones: Array, repeats: int) -> float:
    totals = np.zeros(len(ones))

    def task(thread: int) -> None:
        if ones.ndim == 3:
            totals[thread] = read_all(ones[thread], repeats)
        else:
            sums = np.zeros_like(ones[thread])
            multiply_add(sums, ones[thread, 0], repeats)
            totals[thread] = sums.sum(dtype=np.float64)

    run_tasks(task, len(ones), None)
    return float(totals.sum())


def _check(result: Any, expected: Any) -> None:
    np.testing.assert_equal(result, expected, err_msg="the probe skipped some of its work")


def _work(limit: str) -> Work:
    shape, repeats = _shape(limit)
    count = float(np.prod(shape)) * repeats
    return Work(0, 8 * count) if len(shape) == 3 else Work(2 * count, 0)


LADDER = Ladder(
    name="ceilings",
    title="The machine's limits",
    make=_make,
    expect=lambda ones, repeats: ones.size * repeats,
    check=_check,
    sizes=tuple(
        Size(limit, "default", {"limit": limit}) for limit in ("memory", "cache", "float32", "float64")
    ),
    versions=(),
    peers=(Peer("probe", "numba", _probe),),
    work=_work,
)
CASES = [
    Case(LADDER.name, size, "probe", "peer", "ceiling", seconds=0.15, home=__name__) for size in LADDER.sizes
]
