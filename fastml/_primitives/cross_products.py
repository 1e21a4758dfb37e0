"""The dot products of every pair of a chunk's rows, added to the lower triangle of a matrix.

A tile of 4 x 3 pairs keeps one register of partial sums for each. So small a tile wastes little on the
diagonal and at the edge, and its lanes are added up only once for each chunk.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba.extending import intrinsic

from fastml._core.compile import helper, kernel
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.threads import run_tasks
from fastml._core.types import Array, Matrix
from fastml._primitives.access import load, store
from fastml._primitives.lanes import Lanes, convert, fma, shuffle, width, zeros
from fastml._primitives.tile import aligned_zeros, round_up

#: A tile's sides: twelve sums, three vectors held and one passing fill 16 registers.
LONG_SIDE, SHORT_SIDE = 4, 3
# This many rows of a chunk stay in the second-level cache while all the earlier ones pass.
PANEL = 48
# `cross_products` copies chunks of this many bytes a row, and this many bytes of them, at a time.
CHUNK_BYTES, COPY_BYTES = 2048, 2**23
# Fewer multiply-adds are done before a sleeping thread has woken up.
FEWEST_SHARED_PRODUCTS = 2**22


def zero_chunks(count: int, size: int, length: int, dtype: Any) -> Array:
    """Return `count` chunks with room for `size` rows of `length` entries, a multiple of 32."""
    # One more cache line makes their number odd, so that the rows spread over all the cache's sets.
    return aligned_zeros(
        (count, size + LONG_SIDE, length + CACHE_LINE_BYTES // np.dtype(dtype).itemsize), dtype
    )


def zero_sums(size: int) -> Matrix:
    """Return room for the products of `size` rows, padded to whole tiles."""
    return np.zeros((size + LONG_SIDE, round_up(size + LONG_SIDE, 8) | 8))


def cross_products(
    fill: Callable[[Matrix, int, int], None], size: int, length: int, dtype: Any, n_jobs: int | None
) -> Matrix:
    """Return `zero_sums` plus the lower triangle of `Z @ Z.T`, for a Z of shape (size, length).

    `fill(chunk, first, count)` writes `Z[:, first : first + count]` to `chunk`, and then zeros up to a whole
    register. Threads share out the chunks to fill, and then the rows of the one matrix of sums.
    """
    step, sums = CHUNK_BYTES // np.dtype(dtype).itemsize, zero_sums(size)
    firsts, lows = range(0, length, step), range(0, size, PANEL)[::-1]  # The longest task first.
    chunks = zero_chunks(min(len(firsts), max(2, COPY_BYTES // (CHUNK_BYTES * size))), size, step, dtype)
    n_jobs = n_jobs if length * size**2 / 2 > FEWEST_SHARED_PRODUCTS else 1

    def fill_one(firsts: range, index: int) -> None:
        fill(chunks[index], firsts[index], min(step, length - firsts[index]))

    def add_one(filled: int, index: int) -> None:
        _add_panel(chunks, step, filled, lows[index], min(lows[index] + PANEL, size), sums)

    for done in range(0, len(firsts), len(chunks)):
        some = firsts[done : done + len(chunks)]
        run_tasks(partial(fill_one, some), len(some), n_jobs)
        run_tasks(partial(add_one, min(len(some) * step, length - some[0])), len(lows), n_jobs)
    return sums


@kernel
def _add_panel(chunks: Array, step: int, length: int, low: int, high: int, sums: Matrix) -> None:
    for first in range(0, length, step):
        chunk = chunks[first // step]
        for i in range(0, high, LONG_SIDE):
            for j in range(max(low, i - i % SHORT_SIDE), high, SHORT_SIDE):
                add_tile(chunk, min(step, length - first), i, j, sums)


@helper
def add_tile(Z: Matrix, length: int, i: int, j: int, sums: Matrix) -> None:
    """Add `Z[j : j + 3, :length] @ Z[i : i + 4, :length].T` to `sums[j:, i:]`, in whole registers."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = like = zeros(Z.dtype, 1)
    for k in range(0, length, width(like)):
        a, b, c = load(Z, (j, k), like), load(Z, (j + 1, k), like), load(Z, (j + 2, k), like)
        z = load(Z, (i, k), like)
        a0, b0, c0 = fma(a, z, a0), fma(b, z, b0), fma(c, z, c0)
        z = load(Z, (i + 1, k), like)
        a1, b1, c1 = fma(a, z, a1), fma(b, z, b1), fma(c, z, c1)
        z = load(Z, (i + 2, k), like)
        a2, b2, c2 = fma(a, z, a2), fma(b, z, b2), fma(c, z, c2)
        z = load(Z, (i + 3, k), like)
        a3, b3, c3 = fma(a, z, a3), fma(b, z, b3), fma(c, z, c3)
    for totals in (_totals(a0, a1, a2, a3), _totals(b0, b1, b2, b3), _totals(c0, c1, c2, c3)):
        products = convert(totals, np.float64)
        store(sums, (j, i), load(sums, (j, i), products) + products)
        j += 1


@intrinsic
def _totals(_typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return four lanes: the sum of the lanes of each argument."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        def add(x: Any, y: Any, order: list[int], gap: int) -> Any:
            return builder.fadd(
                shuffle(builder, x, y, order), shuffle(builder, x, y, [i + gap for i in order])
            )

        # Neighbouring lanes are added first, since those shuffles are the cheap ones.
        n = a.count
        singles = [pair + side for pair in range(0, n, 2) for side in (0, n)]
        left, right = add(values[0], values[1], singles, 1), add(values[2], values[3], singles, 1)
        if n == 2:
            return shuffle(builder, left, right, [0, 1, 2, 3])
        fours = add(left, right, [four + i for four in range(0, n, 4) for i in (0, 1, n, n + 1)], 2)
        while (half := fours.type.count // 2) >= 4:
            fours = add(fours, fours, list(range(half)), half)
        return fours

    return Lanes(a.dtype, 4)(a, b, c, d), generate
