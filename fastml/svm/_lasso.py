"""The least value of a quadratic model plus `sum(|coef|)`.

Coordinate descent finds which weights are not zero, but crawls if their columns are nearly dependent, as they
are in a wide table. So it alternates with solving for those weights together.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from fastml._core.compile import kernel
from fastml._core.types import Matrix, Vector
from fastml._primitives.rows import add_scaled

ROUNDS = 10
# One round's most sweeps, and its most multiply-adds in sweeps and in factorisations, which run faster.
SWEEPS, SWEEP_WORK, FACTOR_WORK = 30, 20_000_000, 200_000_000
# A sweep that gains less than this share of the best one's gain is the last.
LEAST_GAIN = 1e-10
# Added to the diagonal, relatively. Along dependent columns the step then goes on until a weight is zero.
DAMPING = 1e-12


def lasso_step(hessian: Matrix, descent: Vector, coef: Vector) -> Vector:
    """Return the step from `coef`, where the model falls along `descent`, which is overwritten."""
    hessian, target, best = np.ascontiguousarray(hessian), coef.copy(), 0.0
    for _ in range(ROUNDS):
        best, settled = _descend_coordinates(hessian, descent, target, best)
        if settled:
            break
        _solve_with_signs(hessian, descent, target)
    return target - coef


def _solve_with_signs(hessian: Matrix, descent: Vector, coef: Vector) -> None:
    """Go towards the least value for the present signs, leaving at zero each weight that gets there."""
    free, start, work = np.flatnonzero(coef), coef.copy(), 0
    slope = descent[free] - np.sign(coef[free])
    while len(free) and (work := work + len(free) ** 3 // 6) < FACTOR_WORK:
        block, weights = hessian[free][:, free], coef[free]
        np.fill_diagonal(block, block.diagonal() * (1 + DAMPING))
        _, step, failed = dposv(block, slope)
        if failed or not np.isfinite(step).all():
            break
        overshoot = -step / weights
        first = overshoot.argmax()
        length = 1 / max(overshoot[first], 1)
        coef[free] += length * step
        if length == 1:
            break
        coef[free[first]] = 0
        kept = coef[free] * np.sign(weights) > 0
        free, slope = free[kept], (1 - length) * slope[kept]
    descent -= np.einsum("ij,j", hessian, coef - start)


@kernel
def _descend_coordinates(hessian: Matrix, descent: Vector, coef: Vector, best: float) -> tuple[float, bool]:
    """Move one weight at a time, updating `descent`; return the `best` gain of a sweep, and if it settled."""
    work = 0
    for _ in range(SWEEPS):
        gain = 0.0
        for j in range(len(coef)):
            curvature = hessian[j, j]
            wanted = curvature * coef[j] + descent[j]
            new = np.sign(wanted) * max(abs(wanted) - 1, 0.0) / curvature if curvature > 0 else 0.0
            if new != coef[j]:
                add_scaled(descent, coef[j] - new, hessian[j])
                gain += curvature * (new - coef[j]) ** 2
                coef[j] = new
                work += len(coef) + 50
        best = max(best, gain)
        if gain <= LEAST_GAIN * best or work > SWEEP_WORK:
            break
    return best, gain <= LEAST_GAIN * best
