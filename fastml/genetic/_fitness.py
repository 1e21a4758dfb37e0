"""Calling the user's function on a population, in whichever of its three forms it comes."""

from collections.abc import Callable
from numbers import Real
from time import perf_counter
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from fastml._core.blocks import LARGEST_BLOCK, for_blocks
from fastml._core.types import Array, Vector

# The unit of `fastml._core.blocks`.
SECONDS_PER_COST = 0.5e-9


# Not a `kernel`: it is compiled afresh around each function, which may allocate.
@numba.njit(nogil=True)
def _call_on_rows(
    rows: Array, fun: Any, args: tuple[Any, ...], values: Vector, start: int, stop: int
) -> None:
    for row in range(start, stop):
        values[row] = fun(rows[row], *args)


class Fitness:
    """`fun` as a function from a population, which it is free to change, to one float64 for each row."""

    def __init__(
        self, fun: Callable[..., Any], args: tuple[Any, ...], vectorized: bool, n_jobs: int | None
    ) -> None:
        if not callable(fun):
            raise TypeError(f"fun must be a function; got {fun!r}.")
        self.fun, self.args, self.vectorized = fun, args, vectorized
        options = getattr(fun, "targetoptions", {})
        self.compiled = is_jitted(fun) and not vectorized and not options.get("forceobj")
        # Numba's own threads may abort the process if two of ours start them at once.
        self.n_jobs = 1 if options.get("parallel") else n_jobs
        self.row_cost = float(LARGEST_BLOCK)

    def __call__(self, rows: Array) -> Vector:
        if self.compiled:
            return self._call_compiled(rows)
        found = self.fun(rows, *self.args) if self.vectorized else [self.fun(row, *self.args) for row in rows]
        values = np.where(found.mask, np.nan, found) if np.ma.isMaskedArray(found) else np.asarray(found)
        if values.dtype == object and all(isinstance(value, Real) for value in values.flat):
            values = values.astype(np.float64)  # Fractions, or integers past 64 bits.
        if values.shape not in ((len(rows),), (len(rows), 1)) or values.dtype.kind not in "biuf":
            raise ValueError(
                f"fun must return one real number for each individual; for {len(rows)} of them it gave "
                f"{values.dtype} values of shape {values.shape}, with vectorized={self.vectorized}."
            )
        return values.astype(np.float64).ravel()

    def _call_compiled(self, rows: Array) -> Vector:
        values, seconds = np.empty(len(rows)), []

        def block(rows: Array, start: int, stop: int) -> None:
            began = perf_counter()
            _call_on_rows(rows, self.fun, self.args, values, start, stop)
            seconds.append((perf_counter() - began) / (stop - start))

        # The last generation's pace decides whether threads pay, and keeps blocks short for Ctrl-C.
        for_blocks(block, (rows,), self.row_cost, self.n_jobs)
        self.row_cost = sorted(seconds)[len(seconds) // 2] / SECONDS_PER_COST
        return values
