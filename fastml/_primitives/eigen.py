"""The largest eigenvalues of a Gram matrix and their vectors, to full accuracy."""

import numpy as np
from scipy.linalg import eigh, eigh_tridiagonal
from scipy.linalg.blas import dgemm, dgemv, dnrm2, dsymv, dsyrk
from scipy.linalg.lapack import dpotrf, dsyevd

from fastml._core.types import Matrix, Vector

# An eigenvalue's error is about 1e-16 of the largest, so one of this share still has eight digits.
SMALLEST_SHARE = 1e-8
# From this order on, and with this many rows for each value wanted, it pays to find only those.
SMALLEST_PARTIAL, PARTIAL_ROWS = 100, 5
# And likewise to find them by Lanczos's iteration, which stops at a residual of this share of each.
SMALLEST_ITERATED, ITERATED_ROWS, RESIDUAL = 300, 16, 1e-10


def is_iterated(size: int, count: int | None) -> bool:
    """Return whether `count` eigenvalues of a matrix of this size are first sought by iteration."""
    return count is not None and size >= SMALLEST_ITERATED and 0 < count <= size // ITERATED_ROWS


def descending_eigh(matrix: Matrix, count: int | None = None) -> tuple[Vector, Matrix]:
    """Return eigenvalues from the largest down, at least `count` of them, and their vectors as rows.

    Only the upper triangle is read.
    """
    size, found = len(matrix), None
    if count and is_iterated(size, count):
        found = _by_iteration(np.asfortranarray(matrix.T), count)
    if not found and count and size >= max(SMALLEST_PARTIAL, PARTIAL_ROWS * count):
        found = _by_bisection(matrix, count)
    values, vectors = found or _all_of(matrix)
    return np.maximum(values[::-1], 0), vectors.T[::-1]


def _all_of(upper: Matrix) -> tuple[Vector, Matrix]:
    values, vectors, failed = dsyevd(upper)
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return values, vectors


def _by_bisection(upper: Matrix, count: int) -> tuple[Vector, Matrix] | None:
    """Return None where LAPACK fails or finds too few, as it can among many equal eigenvalues."""
    try:
        found = eigh(
            upper, lower=False, subset_by_index=(len(upper) - count, len(upper) - 1), check_finite=False
        )
    except np.linalg.LinAlgError:
        return None
    return found if len(found[0]) == count else None


def _by_iteration(lower: Matrix, count: int) -> tuple[Vector, Matrix] | None:
    """Return the `count` largest eigenvalues, rising, and their vectors as columns, from a lower triangle.

    Return None if Lanczos's iteration converges too slowly, or cannot be shown to have found them all.
    """
    size, most, next_look = len(lower), len(lower) // 2, 3 * count + 10
    basis, (diagonal, beside) = np.empty((size, most), order="F"), np.zeros((2, most))
    vector = np.random.default_rng(0).standard_normal(size)
    length, unit = dnrm2(vector), lower.trace() or 1.0
    for step in range(most):
        np.divide(vector, length, out=basis[:, step])
        known, vector = basis[:, : step + 1], dsymv(1.0, lower, basis[:, step], lower=True)
        # The last two vectors hold all the overlap but its rounding, which a pass over them all removes.
        for some in (known[:, -2:], known):
            overlaps = dgemv(1.0, some, vector, trans=True)
            vector = dgemv(-1.0, some, overlaps, 1.0, vector, overwrite_y=True)
            diagonal[step] += overlaps[-1]
        beside[step] = length = dnrm2(vector)
        exhausted = not length > 1e-14 * unit
        if step >= count and (exhausted or step in (next_look, most - 1)):
            values, mixtures = eigh_tridiagonal(
                diagonal[: step + 1] / unit,
                beside[:step] / unit,
                select="i",
                select_range=(step + 1 - count, step),
            )
            values *= unit
            if (length * np.abs(mixtures[-1]) <= RESIDUAL * values).all():
                found = values, dgemm(1.0, known, mixtures)
                return found if _are_largest(lower, *found) else None
            next_look += 8 + step // 5
        if exhausted:
            break
    return None


def _are_largest(lower: Matrix, values: Vector, vectors: Matrix) -> bool:
    """Return whether the matrix has no other eigenvalue above these. Iteration can miss a repeated one."""
    if not values[0] > SMALLEST_SHARE * values[-1]:
        return False
    # Without these directions, values[0] * I - matrix is then positive definite, and has a Cholesky factor.
    rest = dsyrk(1.0, vectors * np.sqrt(values), -1.0, lower, lower=True)
    rest[np.diag_indices(len(rest))] += values[0]
    return not dpotrf(rest, lower=True, clean=False, overwrite_a=True)[1]
