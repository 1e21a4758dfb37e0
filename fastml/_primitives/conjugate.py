"""Preconditioned conjugate gradients, for a matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from fastml._core.types import Vector


def inner(a: Vector, b: Vector) -> float:
    """Return a dot product without BLAS, whose threads would spin while ours need the cores."""
    return float(np.einsum("i,i", a, b))


def conjugate_gradients(
    product: Callable[[Vector], Vector],
    target: Vector,
    scaling: Vector,
    measure: Vector,
    tol: float,
    most: int,
) -> tuple[Vector, int, bool]:
    """Solve `product(x) = target`; return x, the number of products (at most `most`), and if it converged.

    `scaling` is the diagonal preconditioner. It has converged when the residual's length, with squares
    weighted by `measure`, is `tol` of the target's.
    """
    solution, residual, direction = np.zeros(len(target)), target.copy(), scaling * target
    size, enough = inner(direction, residual), tol**2 * inner(measure * target, target)
    count = 0
    while not (converged := inner(measure * residual, residual) <= enough) and count < most:
        image = product(direction)
        length = np.divide(size, inner(direction, image))
        solution += length * direction
        residual -= length * image
        scaled, previous = scaling * residual, size
        size = inner(scaled, residual)
        direction *= np.divide(size, previous)
        direction += scaled
        count += 1
    return solution, count, converged
