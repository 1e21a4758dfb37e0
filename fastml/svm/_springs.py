"""The loss of a linear machine, row by row, and its least value along a line.

With u = 1 - y * (w·x + b), a row pulls on w with the force `clip(stiffness * price * u + rest, 0, cap)`. The
squared hinge has stiffness 2, no rest and no cap. The hinge is reached by the method of multipliers: the cap
is the price, and each round's `rest` is the last one's force. Only rows between the limits have curvature.
"""

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import entry

# The rows of `springs`, which has a column for each row of X. SLACK is u, and PULL is the force with its
# SIGN. Only the hinge has the last row.
PRICE, SIGN, SLACK, PULL, CURVATURE, REST = range(6)
LINE_STEPS = 60


@helper
def _stretch(springs: Matrix, row: int, stiffness: float, moved: float) -> tuple[float, float, float]:
    """Return a row's force without limits and with them, and its curvature, once its slack has `moved`."""
    price, hinge = entry(springs, (PRICE, row)), len(springs) > REST
    rest, cap = (entry(springs, (REST, row)), price) if hinge else (0.0, np.inf)
    free = stiffness * price * (entry(springs, (SLACK, row)) - moved) + rest
    force = free if free > 0 else 0.0
    return free, force if force < cap else cap, stiffness * price if (free > 0) & (free < cap) else 0.0


@kernel(reassociate=True)
def pull(springs: Matrix, stiffness: float) -> float:
    """Write each row's PULL and CURVATURE; return the energy of them all."""
    energy = 0.0
    for row in range(springs.shape[1]):
        free, force, springs[CURVATURE, row] = _stretch(springs, row, stiffness, 0.0)
        springs[PULL, row] = springs[SIGN, row] * force
        energy += force * (free - force / 2) / (stiffness * springs[PRICE, row] + 1e-300)
    return energy


@helper(reassociate=True, inline=False)
def _along_line(springs: Matrix, stiffness: float, change: Vector, length: float) -> tuple[float, float]:
    """Return the energy's slope and curvature after `length` times the change in the scores."""
    slope = curvature = 0.0
    for row in range(len(change)):
        rise = springs[SIGN, row] * change[row]
        _, force, own = _stretch(springs, row, stiffness, length * rise)
        slope, curvature = slope - force * rise, curvature + own * rise * rise
    return slope, curvature


@kernel
def advance(
    springs: Matrix, stiffness: float, change: Vector, along: float, bend: float, longest: float
) -> tuple[float, float]:
    """Move SLACK to where the objective's slope is near zero; return the length, and an estimate of the gain.

    A full step adds `change` to the scores. `along` and `bend` are the penalty's slope and curvature.
    """
    start = along + _along_line(springs, stiffness, change, 0.0)[0]
    if not start < 0:
        return 0.0, 0.0
    low, length, high = 0.0, 1.0, longest
    for _ in range(LINE_STEPS):
        slope, curvature = _along_line(springs, stiffness, change, length)
        slope, curvature = slope + along + length * bend, curvature + bend
        low, high = (length, high) if slope < 0 else (low, length)
        if abs(slope) <= -1e-3 * start or low == high:
            break
        guess = length - slope / curvature if curvature else np.inf
        if low < guess < high:
            length = guess
        elif low:
            length = np.sqrt(low) * np.sqrt(high) if high < np.inf else 2 * length
        else:  # In huge units, a step that no curvature holds back is too long by many powers of ten.
            length = high * min(high, 0.5)
    for row in range(len(change)):
        springs[SLACK, row] -= length * springs[SIGN, row] * change[row]
    return length, -start * max(length, 1.0) / 2
