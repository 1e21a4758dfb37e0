"""A triangular factor that knows its rank, from a Gram matrix where that is safe and else from a QR factor.

Rank is judged at rounding level: a column is dependent when what the others leave of it is no more than
the error of writing its values as floats. So neither units nor origins matter.
"""

from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np
from scipy.linalg import qr, qr_multiply, solve_triangular
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs, dpstrf

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import kernel
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.gram import EPSILON, Gram, is_constant
from fastml._primitives.root import Root, lengths
from fastml._primitives.transposed import runs, transposed_rows

# Beyond this condition number a Gram matrix has too few digits left to refine from.
LARGEST_CONDITION = 1e10


class Triangle:
    """`upper.T @ upper` is the Gram matrix of the columns in `order`. The first `rank` are independent.

    `scale` holds the columns' lengths, and `error` the relative error to expect of one solve.
    A share of a dependence counts, however large the error, if it is above `most_noise`.
    """

    def __init__(
        self, upper: Matrix, order: Indices, scale: Vector, error: float, most_noise: float = 1e-12
    ) -> None:
        self.upper, self.order, self.scale, self.error = upper, order, scale, error
        self.noise = min(most_noise, 64 * error)
        self.rank = len(upper)
        self.kept, self.dropped, self.square = order[: self.rank], order[self.rank :], upper[:, : self.rank]

    def factor(self) -> Matrix:
        """Return `upper` with its columns in the data's order."""
        return self.upper[:, np.argsort(self.order)]

    def solve(self, products: Matrix) -> Matrix:
        """Return the shortest solution of the normal equations for each column of `products`."""
        return self.shortest(dpotrs(self.square, products[self.kept])[0] if self.rank else products[:0])

    def back_substitute(self, rotated: Matrix) -> Matrix:
        """Return the shortest solution of `factor() @ solution = rotated`."""
        return self.shortest(
            solve_triangular(self.square, rotated, check_finite=False) if self.rank else rotated
        )

    @cached_property
    def dependence(self) -> Matrix:
        """The dropped columns as combinations of the kept ones."""
        rest = self.upper[:, self.rank :]
        if not rest.size:
            return rest
        # Rounding would tie in unrelated columns, and one in tiny units could then sway the norm.
        noise = self.noise * self.scale[self.dropped] / self.scale[self.kept, None]
        combinations = solve_triangular(self.square, rest, check_finite=False)
        tied = (np.abs(combinations) > noise).any(axis=1)
        if 0 < tied.sum() < self.rank:  # Alone, the tied columns are better conditioned.
            rotated, upper = qr_multiply(self.square[:, tied], rest.T)
            combinations[tied] = solve_triangular(upper, rotated.T, check_finite=False)
        combinations[np.abs(combinations) <= noise] = 0
        return combinations

    def null_space(self) -> Matrix:
        """Return one column of coefficients that predicts nothing for each dropped column."""
        return np.vstack((-self.dependence, np.eye(len(self.dropped))))[np.argsort(self.order)]

    @cached_property
    def _projection(self) -> tuple[Indices, Matrix, bool]:
        """The columns in a dependence, and a basis on them: of the null space if True, else of the rest."""
        rows, columns = self.dependence.any(axis=1), self.dependence.any(axis=0)
        tied = self.dependence[np.ix_(rows, columns)]
        null = tied.shape[1] <= tied.shape[0]
        parts = (-tied, np.eye(tied.shape[1])) if null else (np.eye(len(tied)), tied.T)
        return np.append(self.kept[rows], self.dropped[columns]), orthonormal_basis(np.vstack(parts)), null

    def shortest(self, on_kept: Matrix) -> Matrix:
        """Return the shortest coefficients that predict as those given for the kept columns do."""
        solution = np.zeros((len(self.order), on_kept.shape[1]))
        solution[self.kept] = on_kept
        if len(self.dropped):
            tied, basis, null = self._projection
            part = basis @ (basis.T @ solution[tied])
            solution[tied] = solution[tied] - part if null else part
        return solution


def orthonormal_basis(matrix: Matrix) -> Matrix:
    """Return a basis of independent columns' span. Sorting keeps the digits of rows in small units."""
    if not matrix.size:
        return matrix
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    return qr(matrix[order], mode="economic", pivoting=True, check_finite=False)[0][np.argsort(order)]


def rounding_level(summary: Any) -> float:
    """Return the share of a column's uncentred length that may be rounding error."""
    return EPSILON * (16 + (summary.n_rows + len(summary.origin)) ** 0.5 / 2)


def from_gram(
    scatter: Matrix, summary: Gram, alpha: float = 0.0, *, certain: bool = False
) -> Triangle | None:
    """Return the Cholesky factor of scatter + alpha I, or None if it is ill-conditioned and not `certain`.

    Dropped columns only look dependent, to half the digits: `confirm_rank` settles it.
    """
    size, scaled = len(scatter), np.array(scatter, order="C")
    scale, inverse = np.empty((2, size))
    farthest = _to_unit_diagonal(scaled, alpha, summary.mean, summary.weight, scale, inverse)
    upper, failed = dpotrf(scaled.T)
    order, rank = np.arange(size), size
    if failed or upper.diagonal().min() ** 2 < 0.1 / LARGEST_CONDITION:
        upper, pivots, rank, _ = dpstrf(scaled.T, tol=0.1 / LARGEST_CONDITION)
        upper, order = np.triu(upper[:rank]), pivots - 1
    # The estimate is for a norm of 1, which is right for what matters: 1 / the smallest eigenvalue.
    smallest = dpocon(upper[:, :rank], 1.0)[0] if rank else 1.0
    noise = rounding_level(summary) ** 2 * (1 + farthest)
    if not (certain or smallest > max(1 / LARGEST_CONDITION, noise)):
        return None
    upper *= scale[order]
    # No limit on the noise, since `confirm_rank` fails if a true share is taken for it.
    return Triangle(upper, order, scale, EPSILON / max(smallest, EPSILON), most_noise=np.inf)


@kernel
def _to_unit_diagonal(
    scatter: Matrix, alpha: float, mean: Vector, weight: float, scale: Vector, inverse: Vector
) -> float:
    """Add `alpha` and scale in place, clearing constant columns. Return the largest (mean / deviation)²."""
    farthest = 0.0
    for i in range(len(scale)):
        scatter[i, i] += alpha
        varies = not is_constant(mean[i], scatter[i, i] / weight)
        scale[i] = np.sqrt(scatter[i, i]) if varies else 1.0
        inverse[i] = varies / scale[i]
        farthest = max(farthest, weight * (mean[i] * inverse[i]) ** 2)
    for i in range(len(scale)):
        for j in range(len(scale)):
            scatter[i, j] *= inverse[i] * inverse[j]
    return farthest


def confirm_rank(
    triangle: Triangle, summary: Gram, X: Any, weights: Vector | None, centred: bool, n_jobs: int | None
) -> bool:
    """Return whether the rows bear out the dependences, by testing one mixture of them all."""
    size, dropped = X.shape[1], triangle.dropped
    mean = summary.mean[:size]
    magnitude = np.sqrt(summary.scatter.diagonal()[:size] + summary.weight * mean**2)
    if not len(dropped) or (not summary.scatter.diagonal()[dropped].any() and centred):
        return True
    mixture = np.zeros(size)
    mixture[dropped] = (2 + np.sin(np.arange(len(dropped)) ** 2)) / np.where(magnitude, magnitude, 1)[dropped]
    mixture[triangle.kept] = -triangle.dependence @ mixture[dropped]
    constant = -mixture @ summary.offset[:size] if centred else mixture @ summary.origin[:size]
    summarise = partial(_squared_length, summary.origin[:size], np.append(mixture, constant))
    left = reduce_blocks(summarise, add, (X, weights), 3 * size, n_jobs)
    return bool(left <= rounding_level(summary) ** 2 * np.square(mixture * magnitude).sum())


def _squared_length(
    origin: Vector, mixture: Vector, X: Any, weights: Vector | None, start: int, stop: int
) -> float:
    return sum(
        np.square(np.einsum("i,ij->j", mixture, transposed_rows(X, None, weights, origin, *run))).sum()
        for run in runs(start, stop, len(mixture))
    )


def from_root(
    columns: Matrix, targets: Matrix, magnitude: Vector, level: float, tol: float | None
) -> tuple[Triangle, Matrix]:
    """Return the pivoted QR factor of `columns`, and `targets` rotated to match.

    A column is dropped when under `level` of its `magnitude` is left, or under `tol` of its length.
    """
    scale = lengths(columns)
    threshold = np.maximum(level * magnitude, (tol or 0.0) * scale)
    unit = np.where(threshold > 0, threshold, 1.0)
    if not len(columns):
        return Triangle(columns, np.arange(len(scale)), scale, EPSILON), targets
    rotated, upper, order = qr_multiply(columns / unit, targets.T, pivoting=True)
    rank = int(np.cumprod(np.abs(upper.diagonal()) > 1).sum())
    upper = upper[:rank] * unit[order]
    upper[:, scale[order] <= threshold[order]] = 0
    smallest = np.abs(upper.diagonal() / scale[order[:rank]]).min(initial=1.0)
    return Triangle(upper, order, scale, EPSILON * len(scale) / smallest), rotated.T[:rank]


def triangle_of(summary: Gram | Root, centred: bool, size: int, tol: float | None) -> Triangle:
    """Return the factor of the first `size` columns of a summary that a fit has accepted."""
    if isinstance(summary, Gram):
        scatter = summary.scatter if centred else summary.about(0.0)
        triangle = from_gram(scatter[:size, :size], summary, certain=True)
        assert triangle is not None
        return triangle
    whole = summary.about_zero()[:, :size]
    columns = summary.factor[:, :size] if centred else whole
    return from_root(columns, columns[:, :1], lengths(whole), rounding_level(summary), tol)[0]
