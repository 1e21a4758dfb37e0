"""Least squares and ridge: the quickest method that the data allow.

One pass makes the Gram matrix. If its Cholesky factor is well-conditioned, that is the answer; if not, the
answer is refined; and if too few digits are left even for that, a QR factorisation starts again.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fastml._core.blas import serial_blas
from fastml._core.memory import require_memory
from fastml._core.sparse import SparseRows
from fastml._core.table import Table
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.gram import EPSILON, Gram, gram
from fastml._primitives.root import Root, finite_root, lengths
from fastml._primitives.row_gram import is_wide
from fastml._primitives.triangle import (
    Triangle,
    confirm_rank,
    from_gram,
    from_root,
    orthonormal_basis,
    rounding_level,
    triangle_of,
)
from fastml.linear_model._refinement import refine

# A solve that may be further off than this is refined.
LARGEST_ERROR = 1e-10
# A factor that is this accurate may stand in for a QR factor, which takes ten times as long.
LARGEST_ROOT_ERROR = 1e-12
# Up to this many entries refinement takes under a millisecond, so the last digits are always worth having.
ALWAYS_REFINED = 50_000
# BLAS factorises a smaller matrix on one thread unasked.
SMALLEST_THREADED_ORDER = 32


class Problem(NamedTuple):
    """Minimise Σ w (x·coef + intercept - y)² + alpha |coef|² for each column of `y` and entry of `alphas`."""

    table: Table
    y: Any
    weights: Any
    alphas: Vector
    centred: bool
    n_jobs: int | None
    #: The share of a column's length that makes it independent, and the gradient that ends iteration.
    rank_tol: float | None = None
    tol: float | None = None
    #: Whether a small problem with no penalty is refined to the last digit even if it is well-conditioned.
    polish: bool = True
    positive: bool = False
    #: What rounding took from X, where X was computed.
    low_parts: Matrix | None = None

    @property
    def X(self) -> Any:
        return self.table.values

    @property
    def is_polished(self) -> bool:
        return self.polish and self.y.size * (self.X.shape[1] + 8) <= ALWAYS_REFINED


class Solution:
    """`points[target]` is [coef, intercept]; `low_parts` is what rounding took from it, where known."""

    def __init__(self, problem: Problem, summary: Gram | Root | None = None) -> None:
        self.points = np.zeros((problem.y.shape[1], problem.X.shape[1] + 1))
        self.low_parts = np.zeros(self.points.shape)
        self.squared_errors = np.zeros(len(self.points))
        self.summary = summary
        self.rank: int | None = None
        self.singular: Vector | None = None
        self.n_iter: Indices | None = None


def beside_kernels(order: int) -> AbstractContextManager[None]:
    """Return `serial_blas` for a Cholesky factorisation: the work of other kinds at a quarter the order."""
    return nullcontext() if order < SMALLEST_THREADED_ORDER else serial_blas(order // 4)


def by_alpha(alphas: Vector) -> list[tuple[float, Indices | slice]]:
    """Return each distinct penalty with the targets that have it."""
    distinct = dict.fromkeys(alphas.tolist())
    return [
        (alpha, np.flatnonzero(alphas == alpha) if len(distinct) > 1 else slice(None)) for alpha in distinct
    ]


class Summaries:
    """The two summaries of a problem's rows, each made on first use and shared by all the solves."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._gram: Gram | None = None
        self._root: Root | None = None

    @property
    def gram(self) -> Gram:
        problem = self.problem
        self._gram = self._gram or gram(problem.X, problem.y, problem.weights, problem.n_jobs)
        return self._gram

    @property
    def root(self) -> Root:
        problem = self.problem
        self._root = (
            self._root or self._root_of_gram() or finite_root(problem.table, problem.y, problem.weights)
        )
        return self._root

    @np.errstate(all="ignore")
    def _root_of_gram(self) -> Root | None:
        """Return Cholesky's factor of a large table and its targets, if that is about as good as QR's."""
        X, y = self.problem.X, self.problem.y
        if self.problem.is_polished or X.shape[0] < 2 * (X.shape[1] + y.shape[1]) or not self.gram.in_range():
            return None
        summary = self.gram
        triangle = from_gram(summary.scatter, summary)
        if triangle is None or len(triangle.dropped) or triangle.error > LARGEST_ROOT_ERROR:
            return None
        return Root(summary.weight, summary.origin, summary.offset, triangle.factor(), summary.n_rows)

    def solve(self, problem: Problem) -> Solution:
        """Solve a problem on the same rows and targets, with any penalties and any leading columns."""
        size, whole = problem.X.shape[1], self.problem.X.shape[1]
        kept = None if size == whole else np.r_[:size, whole : whole + problem.y.shape[1]]
        if not problem.positive and (isinstance(problem.X, SparseRows) or not is_wide(problem.X)):
            with beside_kernels(size):
                if solution := solve_gram(problem, self.gram if kept is None else self.gram.select(kept)):
                    return solution
        with serial_blas(size):
            return solve_root(problem, self.root if kept is None else self.root.select(kept))


@np.errstate(all="ignore")
def solve_gram(problem: Problem, summary: Gram) -> Solution | None:
    """Solve from the Gram matrix of the problem's rows. Return None if it cannot be trusted."""
    size, solution = problem.X.shape[1], Solution(problem, summary)
    if not summary.in_range():
        return None
    scatter = summary.scatter if problem.centred else summary.about(0.0)
    for alpha, targets in by_alpha(problem.alphas):
        triangle = from_gram(scatter[:size, :size], summary, alpha)
        if triangle is None or (problem.rank_tol or 0) ** 2 * triangle.error > EPSILON:
            return None
        if triangle.rank < size and (
            alpha
            or not confirm_rank(
                triangle, summary, problem.X, problem.weights, problem.centred, problem.n_jobs
            )
        ):
            return None
        products = scatter[:size, size:][:, targets]
        coef = triangle.solve(products)
        squares = scatter.diagonal()[size:][targets] - (coef * products).sum(axis=0)
        _finish(problem, solution, alpha, targets, triangle, coef, np.maximum(squares, 0))
    return solution


@np.errstate(all="ignore")
def solve_root(problem: Problem, summary: Root, *, all_rows: bool = True) -> Solution:
    """Solve from a QR summary. Unless the problem holds `all_rows` behind it, there is no refinement."""
    size, solution = problem.X.shape[1], Solution(problem, summary)
    factor = summary.factor if problem.centred else summary.about_zero()
    columns = factor[:, :size]
    for alpha, targets in by_alpha(problem.alphas):
        wanted, triangle = factor[:, size:][:, targets], None
        if problem.positive:
            coef = _solve_positive(*with_penalty(columns, wanted, alpha))
            solution.rank = triangle_of(summary, problem.centred, size, problem.rank_tol).rank
        elif alpha and size > 2 * len(columns):
            # The answer is a combination of the rows, so a basis of those makes the problem small.
            basis = orthonormal_basis(triangle_of(summary, problem.centred, size, None).factor().T)
            coef = basis @ solve_full_rank(*with_penalty(columns @ basis, wanted, alpha))
        else:
            stacked, padded = with_penalty(columns, wanted, alpha)
            magnitude = lengths(stacked if alpha else summary.about_zero()[:, :size])
            triangle, rotated = from_root(
                stacked, padded, magnitude, rounding_level(summary), problem.rank_tol
            )
            coef, solution.rank = triangle.back_substitute(rotated), triangle.rank
        squares = np.square(columns @ coef - wanted).sum(axis=0)
        _finish(problem, solution, alpha, targets, triangle if all_rows else None, coef, squares)
    return solution


def with_penalty(columns: Matrix, targets: Matrix, alpha: float) -> tuple[Matrix, Matrix]:
    """Return the least-squares problem that is the same as the ridge problem."""
    if not alpha:
        return columns, targets
    size = columns.shape[1]
    require_memory(4 * 8 * size**2, f"The factorisation of {size:,} columns", "Use fewer columns.")
    return np.vstack((columns, np.sqrt(alpha) * np.eye(size))), np.pad(targets, ((0, size), (0, 0)))


def solve_full_rank(columns: Matrix, targets: Matrix) -> Matrix:
    """Return the least-squares solution for columns that are known to be independent."""
    if not columns.size:
        return np.zeros((columns.shape[1], targets.shape[1]))
    triangle, rotated = from_root(columns, targets, lengths(columns), EPSILON, None)
    return triangle.back_substitute(rotated)


def _solve_positive(columns: Matrix, targets: Matrix) -> Matrix:
    from scipy.optimize import nnls  # Slow to import, and seldom needed.

    if not len(columns):
        return np.zeros((columns.shape[1], targets.shape[1]))
    scale, reach = (np.where(sizes > 0, sizes, 1.0) for sizes in (lengths(columns), lengths(targets)))
    found = [nnls(columns / scale, target, maxiter=30 * len(scale))[0] for target in (targets / reach).T]
    return np.transpose(found) * reach / scale[:, None]


def _finish(
    problem: Problem,
    solution: Solution,
    alpha: float,
    targets: Indices | slice,
    triangle: Triangle | None,
    coef: Matrix,
    squares: Vector,
) -> None:
    """Enter the coefficients of some targets with their intercepts, refined if there is reason to."""
    size, summary = len(coef), solution.summary
    assert summary is not None
    mean = summary.mean
    solution.points[targets, :size], solution.squared_errors[targets] = coef.T, squares
    if problem.centred:
        solution.points[targets, size] = mean[size:][targets] - mean[:size] @ coef
    if triangle is None:
        return
    solution.rank = triangle.rank
    if triangle.error > LARGEST_ERROR or (problem.is_polished and not alpha):
        for target in np.arange(len(solution.points))[targets].tolist():
            point = solution.points[target]
            parts, refined_squares = refine(
                problem, target, alpha, triangle, summary, point[:size], point[size]
            )
            solution.points[target], solution.low_parts[target] = parts
            solution.squared_errors[target] = refined_squares


def as_root(summary: Gram | Root, size: int) -> Root:
    """Return a summary to which QR factors can be merged. Only X'X, X'y and each y'y carry over."""
    if isinstance(summary, Root):
        return summary
    triangle, scatter = triangle_of(summary, True, size, None), summary.scatter
    rotated = scatter[triangle.kept, size:]
    if triangle.rank:
        rotated = solve_triangular(triangle.square, rotated, trans="T")
    left = np.sqrt(np.maximum(scatter.diagonal()[size:] - np.square(rotated).sum(axis=0), 0))
    factor = np.block([[triangle.factor(), rotated], [np.zeros((len(left), size)), np.diag(left)]])
    return Root(summary.weight, summary.origin, summary.offset, factor, summary.n_rows)
