"""Kernel values from the dot-product tile."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.elementary import exp
from fastml._primitives.lanes import fma, minimum, repeat, zeros
from fastml._primitives.panels import Frame, choose_frame
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, dot_tile

LINEAR, POLY, SIGMOID, RBF, FAR_RBF = range(5)
KINDS = {"linear": LINEAR, "poly": POLY, "sigmoid": SIGMOID, "rbf": RBF}
# Past this squared norm, |a|² + |b|² - 2 a·b keeps under ten digits of a small distance.
FAR_NORM = 1e6
# Enough for a median that is well inside the data.
CENTRING_ROWS = 40


class Formula(NamedTuple):
    """A kernel function of rows that have been placed in `frame_for`'s frame, which takes care of gamma."""

    kind: int
    degree: int
    coef0: float

    def for_norms(self, norms: Vector) -> "Formula":
        """Return the formula to use among rows with these squared norms."""
        largest = np.fmax.reduce(norms, initial=0)
        if largest == np.inf:
            raise ValueError("X is too large for this kernel. Scale it with StandardScaler, or lower gamma.")
        return self._replace(kind=FAR_RBF) if self.kind == RBF and largest > FAR_NORM else self


def frame_for(X: Matrix, kind: int, gamma: float) -> Frame:
    """Return the frame for a kernel. Centring changes neither distances nor a linear machine's weights."""
    sample = X[:: 1 + len(X) // CENTRING_ROWS]
    centre = choose_frame(sample).centre if kind in (LINEAR, RBF) and len(X) else np.zeros(X.shape[1])
    return Frame(centre, 1.0 if kind == LINEAR else gamma**0.5)


def value_cost(n_columns: int, dtype: Any) -> float:
    """Return the cost of one kernel value, in the units of `fastml._core.blocks`."""
    return (n_columns + 24) * np.dtype(dtype).itemsize / 80


@kernel
def fill_values(
    formula: Formula,
    A: Matrix,
    a_norms: Vector,
    panels: Array,
    norms: Vector,
    out: Matrix,
    start: int,
    stop: int,
) -> None:
    """Set `out[row, i]` to the kernel of `A[row]` and packed row i, for rows start..stop in whole tiles."""
    wide = panels.shape[2]
    for panel in range(len(panels)):
        for row in range(start, stop, TILE_ROWS):
            tile = dot_tile(A, row, panels[panel], 0)
            for i in range(TILE_ROWS):
                store(out, (row + i, panel * wide), tile[i])
    if formula.kind == LINEAR:
        return
    like = zeros(out.dtype, TILE_REGISTERS)
    for row in range(start, stop):
        for panel in range(len(panels)):
            place, product = (row, panel * wide), load(out, (row, panel * wide), like)
            if formula.kind == POLY:
                value = _power(product + formula.coef0, formula.degree)
            elif formula.kind == RBF:
                value = minimum(0, fma(product, 2, -load(norms, panel * wide, like)) - entry(a_norms, row))
            elif formula.kind == FAR_RBF:
                too_far = repeat(np.inf if a_norms[row] == np.inf else 0, like)
                value = -_squared_distances(A, row, panels[panel], too_far)
            else:
                value = 2 * (product + formula.coef0)
            store(out, place, value)
        # A loop of its own is short enough for the processor to overlap several turns.
        for column in range(0, len(panels) * wide if formula.kind != POLY else 0, wide):
            value = exp(load(out, (row, column), like))
            store(out, (row, column), 1 - 2 / (value + 1) if formula.kind == SIGMOID else value)


@helper
def _power(base: Any, degree: int) -> Any:
    result = repeat(1, base)
    while degree:
        if degree & 1:
            result *= base
        base *= base
        degree >>= 1
    return result


@helper
def _squared_distances(A: Matrix, row: int, panel: Matrix, sums: Any) -> Any:
    for column in range(A.shape[1]):
        gap = load(panel, (column, 0), sums) - entry(A, (row, column))
        sums = fma(gap, gap, sums)
    return sums
