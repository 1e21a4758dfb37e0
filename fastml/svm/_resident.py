"""Newton's method in compiled calls, on a centred copy of a table that is small enough to stay in cache.

Few rows change their curvature from one step to the next, so the Hessian is updated, not formed again.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.lanes import fma, width, zeros
from fastml._primitives.tile import aligned_zeros, round_up
from fastml.svm._springs import CURVATURE, PULL, advance, pull

#: The largest table that is copied: 16 MB, and as wide as a factorisation keeps up with LAPACK's.
MOST_VALUES, MOST_COLUMNS = 2**21, 640
# Multiply-adds in one call, so that Ctrl-C is seen.
CALL_WORK = 500_000_000
# A pivot below this share of the largest that its diagonal entry has been has too few digits.
LEAST_PIVOT = 1e-11
# Rows are padded to a whole number of the widest registers, which is also one of groups of four.
PADDING = 8
# The rows of `vectors`. The first four take rows of the table, or of the factor.
PEAK, STEP = 4, 5


class Newton(NamedTuple):
    """One fit's arrays. Only upper triangles are used."""

    #: The table's transpose, after the intercept's column: ones, or zeros for none.
    columns: Matrix
    #: The loss's Hessian when rows have the curvatures `held`.
    hessian: Matrix
    held: Vector
    factor: Matrix
    vectors: Matrix
    change: Vector

    @classmethod
    def of(cls, X: Matrix, origin: Vector, centred: bool, curvatures: Vector) -> "Newton":
        """Return the start that all classes share, from which each takes `another`."""
        size, padded = X.shape[1] + 1, round_up(X.shape[1] + 1, PADDING)
        columns, hessian = np.empty((size, len(X))), np.zeros((padded, padded))
        columns[0] = centred
        np.subtract(X.T, origin[:, None], out=columns[1:])
        even = curvatures.min() == curvatures.max()
        weighted = columns if even else columns * np.sqrt(curvatures)
        with np.errstate(all="ignore"):
            hessian[:size, :size] = weighted @ weighted.T * (curvatures[0] if even else 1)
        return cls(columns, hessian, curvatures, hessian, hessian, curvatures)

    def another(self) -> "Newton":
        """Return the same start, with room to work in."""
        padded = len(self.hessian)
        room = aligned_zeros((2 * padded + STEP + 1, padded), np.float64)
        room[:padded], room[2 * padded + PEAK] = self.hessian, self.hessian.diagonal()
        hessian, factor, vectors = room[:padded], room[padded : 2 * padded], room[2 * padded :]
        return Newton(self.columns, hessian, self.held.copy(), factor, vectors, np.empty(len(self.held)))

    def call_steps(self) -> int:
        """Return how many steps one call may take."""
        size, n_rows = self.columns.shape
        return 1 + CALL_WORK // (size**3 // 6 + n_rows * (size + 20) * (4 + size // 16))


@helper(reassociate=True, inline=False)
def _dot(a: Vector, b: Vector, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@helper(inline=False)
def _add_scaled(sums: Vector, scale: float, values: Vector) -> None:
    for i in range(len(sums)):
        sums[i] += scale * values[i]


@helper(inline=False)
def _add_four(matrix: Matrix, four: Matrix, signs: Vector, first: int, size: int) -> None:
    """Add each of four rows' product with itself, times its sign, to `matrix[first:size]`."""
    like = zeros(np.float64, 1)
    for i in range(first, size):
        a, b = entry(signs, 0) * entry(four, (0, i)), entry(signs, 1) * entry(four, (1, i))
        c, d = entry(signs, 2) * entry(four, (2, i)), entry(signs, 3) * entry(four, (3, i))
        for j in range(i & -width(like), size, width(like)):
            sums = fma(
                b, load(four, (1, j), like), fma(a, load(four, (0, j), like), load(matrix, (i, j), like))
            )
            store(matrix, (i, j), fma(d, load(four, (3, j), like), fma(c, load(four, (2, j), like), sums)))


@helper
def _update_hessian(newton: Newton, curvatures: Vector, afresh: bool) -> bool:
    """Bring the Hessian to these curvatures; say if it started `afresh`, as it does when that is quicker."""
    columns, hessian, held, _, vectors, _ = newton
    size, scales, saved, waiting = len(columns), vectors[STEP], 0, 0
    for row in range(len(held)):
        saved += (curvatures[row] != held[row]) - (curvatures[row] != 0)
    afresh = afresh or saved > 0
    for i in range(size if afresh else 0):
        vectors[PEAK, i] = 0.0
        for j in range(size):
            hessian[i, j] = 0.0
    for row in range(len(held)):
        more = curvatures[row] - (0.0 if afresh else held[row])
        held[row] = curvatures[row]
        if more:
            for i in range(size):
                vectors[waiting, i] = entry(columns, (i, row))
            scales[waiting], waiting = more, waiting + 1
        if waiting == 4 or (waiting and row == len(held) - 1):
            for unused in range(waiting, 4):
                scales[unused] = 0.0
            _add_four(hessian, vectors, scales, np.intp(0), size)
            waiting = 0
    return afresh


@helper
def _factorise(newton: Newton) -> bool:
    """Make the Cholesky factor of the Hessian with the penalty; say whether it has enough digits."""
    columns, hessian, _, factor, vectors, _ = newton
    size, signs = len(columns), vectors[STEP]
    for i in range(size):
        source, target = hessian[i][i:], factor[i][i:]
        for j in range(len(source)):
            target[j] = source[j]
        factor[i, i] += 1.0 if i or not columns[0, 0] else 0.0
        vectors[PEAK, i], signs[i % 4] = max(vectors[PEAK, i], factor[i, i]), -1.0
    for i in range(size):
        own = factor[i][i:size]
        for earlier in range(i & -4, i):
            _add_scaled(own, -factor[earlier, i], factor[earlier][i:])
        if not own[0] > LEAST_PIVOT * vectors[PEAK, i]:
            return False
        scale = 1 / np.sqrt(own[0])
        for j in range(len(own)):
            own[j] *= scale
        if i % 4 == 3:
            _add_four(factor, factor[i - 3 :], signs, i + 1, size)
    return True


@kernel
def minimise_resident(
    newton: Newton, springs: Matrix, stiffness: float, point: Vector, tol: float, most: int
) -> tuple[int, bool]:
    """Take up to `most` steps, or stop at one that needs more care; return their count, and if converged."""
    columns, _, _, factor, vectors, change = newton
    size, step = len(point), vectors[STEP][: len(point)]
    done = 0
    failed: Any = np.bool_(False)  # A literal would have `_update_hessian` compiled twice.
    while done < most:
        objective = pull(springs, stiffness) + _dot(point[1:], point[1:], size - 1) / 2
        afresh = _update_hessian(newton, springs[CURVATURE], failed)
        failed = not _factorise(newton)
        if failed and afresh:
            break
        if failed:
            continue
        for i in range(size):
            step[i] = _dot(springs[PULL], columns[i], len(change)) - (point[i] if i else 0.0)
        for i in range(size):
            step[i] /= factor[i, i]
            _add_scaled(step[i + 1 :], -step[i], factor[i][i + 1 :])
        for row in range(len(change)):
            change[row] = 0.0
        for i in range(size - 1, -1, -1):
            step[i] = (step[i] - _dot(factor[i][i + 1 :], step[i + 1 :], size - 1 - i)) / factor[i, i]
            _add_scaled(change, step[i], columns[i])
        along, bend = _dot(point[1:], step[1:], size - 1), _dot(step[1:], step[1:], size - 1)
        length, gain = advance(springs, stiffness, change, along, bend, np.inf)
        _add_scaled(point, length, step)
        done += 1
        if gain <= tol * objective:
            return done, True
    return done, False
