"""Sequential minimal optimisation on a working set whose kernel values are all at hand.

Each step moves weight from one coefficient to another, which keeps their sum at zero. The first has the
steepest slope; the second gains most with it (Fan, Chen and Lin's second-order rule).
"""

from typing import Any

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import load, store
from fastml._primitives.lanes import fma, largest, maximum, repeat, select, smallest, width, zeros

#: Rows are padded to a multiple of this: two of the widest registers.
PADDING = 16
# The rows of `state`. Raising a coefficient gains RESIDUAL + UP, and lowering it costs RESIDUAL + DOWN.
# SOFTNESS counts as added to the kernel's diagonal.
COEF, LOW, HIGH, RESIDUAL, UP, DOWN, DIAGONAL, SOFTNESS, POSITION = range(9)
# Stands in for a curvature of zero or less, as between equal rows: the step then runs to a bound.
FLAT = 1e-100


@helper
def slope_offsets(coef: float, low: float, high: float, epsilon: float) -> tuple[float, float]:
    """Return UP and DOWN: the slope of -epsilon * |coef| on each side, or infinity at a bound."""
    up = -np.inf if coef >= high else -epsilon if coef >= 0 else epsilon
    down = np.inf if coef <= low else -epsilon if coef > 0 else epsilon
    return up, down


@kernel
def write_slopes(state: Matrix, epsilon: float, up: Vector, down: Vector) -> None:
    """Write what raising each coefficient gains, and what lowering it costs."""
    for i in range(len(up)):
        offsets = slope_offsets(state[COEF, i], state[LOW, i], state[HIGH, i], epsilon)
        up[i], down[i] = state[RESIDUAL, i] + offsets[0], state[RESIDUAL, i] + offsets[1]


@kernel
def find_intercept(state: Matrix, count: int, epsilon: float) -> float:
    """Return the mean slope of the free coefficients, else the middle of the gap; NaN after an overflow."""
    total, n_free, highest, lowest = 0.0, 0, -np.inf, np.inf
    for i in range(count):
        residual = state[RESIDUAL, i]
        if not abs(residual) < np.inf:
            return np.nan
        up, down = slope_offsets(state[COEF, i], state[LOW, i], state[HIGH, i], epsilon)
        highest, lowest = max(highest, residual + up), min(lowest, residual + down)
        if up == down:
            total, n_free = total + residual + up, n_free + 1
    return total / n_free if n_free else (highest + lowest) / 2


@helper
def _first_largest(values: Any, positions: Any) -> int:
    return int(smallest(select(values < largest(values), np.inf, positions)))


@helper
def _move_and_find_steepest(
    K: Matrix, state: Matrix, count: int, raised: int, lowered: int, step: float
) -> int:
    where = zeros(np.float64, 2)
    best = repeat(-np.inf, where)
    for at in range(0, count, width(best)):
        change = load(K, (lowered, at), best) - load(K, (raised, at), best)
        residual = fma(step, change, load(state, (RESIDUAL, at), best))
        store(state, (RESIDUAL, at), residual)
        slope = residual + load(state, (UP, at), best)
        where = select(slope > best, load(state, (POSITION, at), best), where)
        best = maximum(slope, best)
    return _first_largest(best, where)


@helper
def _find_partner(
    K: Matrix, state: Matrix, count: int, raised: int, slope: float, tol: float
) -> tuple[int, float]:
    """Return the coefficient that is best lowered, and the widest gap in slope."""
    best = where = widest = zeros(np.float64, 2)
    for at in range(0, count, width(best)):
        gap = slope - load(state, (RESIDUAL, at), best) - load(state, (DOWN, at), best)
        curvature = fma(
            load(K, (raised, at), best), -2, load(state, (DIAGONAL, at), best) + state[DIAGONAL, raised]
        )
        # Between equal rows, a gap that is only rounding would otherwise promise the largest gain.
        gain = select(gap > tol / 8, gap * gap / maximum(curvature, FLAT), 0)
        where = select(gain > best, load(state, (POSITION, at), best), where)
        best, widest = maximum(gain, best), maximum(gap, widest)
    return _first_largest(best, where), largest(widest)


@kernel
def optimise(K: Matrix, state: Matrix, count: int, epsilon: float, tol: float, most_steps: int) -> int:
    """Step until no gap in slope exceeds `tol`; return the number of steps. K's padding must be finite."""
    for i in range((count + PADDING - 1) & -PADDING):
        if i >= count:
            state[COEF, i] = state[LOW, i] = state[HIGH, i] = state[RESIDUAL, i] = 0.0
        state[UP, i], state[DOWN, i] = slope_offsets(state[COEF, i], state[LOW, i], state[HIGH, i], epsilon)
        state[DIAGONAL, i], state[POSITION, i] = K[i, i] + state[SOFTNESS, i] if i < count else 0, i
    i = j = 0
    step = 0.0
    for done in range(most_steps + 1):
        i = _move_and_find_steepest(K, state, count, i, j, step)
        slope = state[RESIDUAL, i] + state[UP, i]
        j, gap = _find_partner(K, state, count, i, slope, tol)
        if done == most_steps or not gap > tol:
            return done
        # A step also ends at zero, where the slope of |coef| changes.
        top = state[HIGH, i] if state[COEF, i] >= 0 else 0.0
        bottom = state[LOW, j] if state[COEF, j] <= 0 else 0.0
        room_i, room_j = top - state[COEF, i], state[COEF, j] - bottom
        curvature = max(state[DIAGONAL, i] + state[DIAGONAL, j] - 2.0 * K[i, j], FLAT)
        step = min((slope - state[RESIDUAL, j] - state[DOWN, j]) / curvature, min(room_i, room_j))
        state[COEF, i] = top if step >= room_i * (1 - 1e-14) else state[COEF, i] + step
        state[COEF, j] = bottom if step >= room_j * (1 - 1e-14) else state[COEF, j] - step
        state[RESIDUAL, i] -= step * state[SOFTNESS, i]
        state[RESIDUAL, j] += step * state[SOFTNESS, j]
        for k in (i, j):
            state[UP, k], state[DOWN, k] = slope_offsets(
                state[COEF, k], state[LOW, k], state[HIGH, k], epsilon
            )
    return most_steps
