"""Operations on one row of a C-ordered matrix. Sums are float64 whatever the row's dtype."""

import numpy as np

from fastml._core.compile import helper
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import load, load_first, prefetch, store
from fastml._primitives.lanes import fma, total, width, zeros


@helper
def dot(a: Vector, b: Vector) -> float:
    """Return the dot product of `a` with as many entries of `b`."""
    # Four registers of sums, since each multiply-add waits for the one before it in its register.
    wide, narrow = zeros(np.float64, 4), zeros(np.float64, 1)
    done = 0
    while done + width(wide) <= len(a):
        wide = fma(load(a, done, wide), load(b, done, wide), wide)
        done += width(wide)
    while done < len(a):
        left = len(a) - done
        narrow = fma(load_first(a, done, narrow, left), load_first(b, done, narrow, left), narrow)
        done += width(narrow)
    return total(wide) + total(narrow)


@helper
def add_scaled(sums: Vector, scale: float, row: Vector) -> None:
    """Add `scale * row` to the float64 `sums`."""
    like = zeros(np.float64, 1)
    done = 0
    while done + width(like) <= len(row):
        store(sums, done, fma(scale, load(row, done, like), load(sums, done, like)))
        done += width(like)
    while done < len(row):
        sums[done] += scale * row[done]
        done += 1


@helper
def prefetch_row(X: Matrix, row: int) -> None:
    """Ask for every cache line of `X[row]`. A row out of range is harmless."""
    for column in range(0, X.shape[1], CACHE_LINE_BYTES // X.itemsize):
        prefetch(X, (row, column))
    prefetch(X, (row, X.shape[1] - 1))
