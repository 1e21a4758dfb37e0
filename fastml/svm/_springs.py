"""The loss of a linear machine, row by row, and its least value along a line.

With u = 1 - y * (w·x + b), a row pulls on w with the force `clip(stiffness * u + rest, 0, cap)`. The squared
hinge has stiffness 2C and no cap. The hinge is reached by the method of multipliers: the cap is C, and each
round starts from the last one's forces as `rest`. Only rows between the limits have curvature.
"""

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Matrix, Vector

# The rows of `springs`, which has a column for each row of X. SLACK is u, and PULL is FORCE with its SIGN.
STIFFNESS, REST, CAP, SIGN, SLACK, FORCE, PULL, CURVATURE = range(8)
LINE_STEPS = 60


@kernel(reassociate=True)
def pull(springs: Matrix) -> float:
    """Write each row's FORCE, PULL and CURVATURE; return the energy of them all."""
    energy = 0.0
    for row in range(springs.shape[1]):
        stiffness, cap = springs[STIFFNESS, row], springs[CAP, row]
        free = stiffness * springs[SLACK, row] + springs[REST, row]
        springs[FORCE, row] = force = min(max(free, 0.0), cap)
        springs[PULL, row] = springs[SIGN, row] * force
        springs[CURVATURE, row] = stiffness * ((free > 0) & (free < cap))
        energy += force * (free - force / 2) / max(stiffness, 1e-300)
    return energy


@helper(reassociate=True, inline=False)
def _along_line(springs: Matrix, change: Vector, length: float) -> tuple[float, float]:
    """Return the energy's slope and curvature after `length` times the change in the scores."""
    slope = curvature = 0.0
    for row in range(len(change)):
        stiffness, cap, rise = springs[STIFFNESS, row], springs[CAP, row], springs[SIGN, row] * change[row]
        free = stiffness * (springs[SLACK, row] - length * rise) + springs[REST, row]
        slope -= min(max(free, 0.0), cap) * rise
        curvature += stiffness * ((free > 0) & (free < cap)) * rise * rise
    return slope, curvature


@kernel
def advance(
    springs: Matrix, change: Vector, along: float, bend: float, longest: float
) -> tuple[float, float]:
    """Move SLACK to where the objective's slope is near zero; return the length, and an estimate of the gain.

    A full step adds `change` to the scores. `along` and `bend` are the penalty's slope and curvature.
    """
    start = along + _along_line(springs, change, 0.0)[0]
    if not start < 0:
        return 0.0, 0.0
    low, length, high = 0.0, 1.0, longest
    for _ in range(LINE_STEPS):
        slope, curvature = _along_line(springs, change, length)
        slope, curvature = slope + along + length * bend, curvature + bend
        low, high = (length, high) if slope < 0 else (low, length)
        if abs(slope) <= -1e-3 * start or low == high:
            break
        guess = length - slope / curvature if curvature else np.inf
        length = guess if low < guess < high else min(2 * length, (low + high) / 2)
    for row in range(len(change)):
        springs[SLACK, row] -= length * springs[SIGN, row] * change[row]
    return length, -start * max(length, 1.0) / 2
