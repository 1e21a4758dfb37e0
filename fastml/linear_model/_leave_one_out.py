"""The leave-one-out errors of ridge regression for many penalties, without refitting.

Leaving a row out turns its error e into e / (1 - h), where h is its leverage. Near h = 1 that cancels, so
wide data, and any row that alone decides a coefficient, use the rows' own equations A factors = y instead.
There the same error is factors[row] / inverse(A)[row, row].
"""

from contextlib import nullcontext
from functools import partial
from operator import iadd
from typing import Any

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dpotrs, dtrtri

from fastml._core.blas import serial_blas
from fastml._core.blocks import reduce_blocks
from fastml._core.sparse import SparseRows, to_sparse_rows
from fastml._core.table import Table, read_only
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.eigen import SMALLEST_SHARE, descending_eigh
from fastml._primitives.exact import two_sum
from fastml._primitives.gram import LARGEST_VALUE
from fastml._primitives.root import graded_svd
from fastml._primitives.spectrum import column_spectrum
from fastml._primitives.transposed import runs, transposed_rows
from fastml.linear_model._least_squares_base import solve
from fastml.linear_model._normal_equations import Problem, Solution, Summaries
from fastml.linear_model._wide import RowSystem

# A smaller 1 - h has lost half its digits.
SMALLEST_SLACK = 1e-7
# An eigendecomposition serves every penalty, for the cost of about this many Cholesky inverses.
MOST_FACTORISATIONS = 8
# BLAS multiplies this many on one thread unasked.
MOST_UNTHREADED_PRODUCTS = 2**16


class LeaveOneOut:
    """The errors, and then the fit to all the rows, from one Gram matrix."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.summaries = problem, Summaries(problem)
        self.system: RowSystem | None = None
        self.n_rows = len(problem.y) if problem.weights is None else np.count_nonzero(problem.weights)
        if self.n_rows < 2:
            raise ValueError("Leaving a row out needs at least 2 rows of weight above zero; got 1 sample.")
        self.is_tall = self.n_rows > problem.X.shape[1] + problem.centred

    def squared_errors(self, alphas: Vector, kept: Array | None) -> Matrix:
        """Return the weighted sum of squared errors, with shape (targets, alphas).

        Each row's y - prediction is written to `kept`, if given: zeros of shape (rows, targets, alphas).
        A row of weight zero has error zero.
        """
        if self.is_tall:
            return _by_columns(self.summaries, alphas, kept)
        problem, rows = self.problem, np.arange(len(self.problem.y))
        if self.n_rows < len(rows):
            problem.table.require_finite(problem.n_jobs)
            rows = np.flatnonzero(problem.weights)
            problem = _some_rows(problem, rows)
        system = RowSystem(problem)
        if problem is self.problem and isinstance(problem.X, np.ndarray):
            self.system = system
        return _sum_squares(_by_rows(problem, system, alphas), rows, self.problem.weights, kept)

    def solve(self, problem: Problem) -> Solution:
        """Fit the same rows with the chosen penalties."""
        if self.is_tall:
            return self.summaries.solve(problem)
        return (
            (self.system.solve(problem) or self.summaries.solve(problem)) if self.system else solve(problem)
        )


def _some_rows(problem: Problem, rows: Indices) -> Problem:
    X = problem.X
    X = to_sparse_rows(X.to_scipy()[rows], "X") if isinstance(X, SparseRows) else read_only(X[rows])
    return problem._replace(table=Table(X, None, "X"), y=problem.y[rows], weights=problem.weights[rows])


def _sum_squares(errors: Array, rows: Any, weights: Vector | None, kept: Array | None) -> Matrix:
    """Return the sum over some rows of weight * error², and keep the errors if asked."""
    if kept is not None:
        kept[rows] = errors
    return np.einsum("ijk,ijk->jk", errors, errors if weights is None else errors * weights[rows, None, None])


class _Fits:
    """The ridge fit for each penalty, in the coordinates of the columns' principal axes."""

    def __init__(self, summaries: Summaries, alphas: Vector) -> None:
        problem, summary, size = summaries.problem, summaries.gram, summaries.problem.X.shape[1]
        if not summary.in_range():
            problem.table.require_finite(problem.n_jobs)
            raise ValueError("X, y or sample_weight has values too large or small to square. Rescale it.")
        values, axes = column_spectrum(
            problem.X,
            problem.weights,
            summary,
            lambda: summaries.root,
            lambda squares: squares[-1] + alphas.min(),
            centred=problem.centred,
            n_jobs=problem.n_jobs,
        )
        self.inverses = 1 / (values**2 + alphas[:, None])
        products = axes @ (summary.scatter if problem.centred else summary.about(0.0))[:size, size:]
        products[values == 0] = 0
        n_axes, n_targets = products.shape
        # Times [x, y, 1], its rows give the coordinates, and then the error for each target and penalty.
        self.matrix = np.zeros((n_axes + n_targets * len(alphas), size + n_targets + 1))
        self.matrix[:n_axes, :size] = axes
        self.matrix[n_axes:, :size] = -(products.T[:, None] * self.inverses).reshape(-1, n_axes) @ axes
        self.matrix[n_axes:, size:-1] = np.eye(n_targets).repeat(len(alphas), axis=0)
        self.origin, rest = two_sum(summary.origin * problem.centred, summary.offset * problem.centred)
        self.matrix[:, -1] = -self.matrix[:, :-1] @ rest
        self.intercept_leverage = problem.centred / summary.weight

    def apply(self, X: Any, y: Matrix, weights: Vector | None, start: int, stop: int) -> tuple[Matrix, Array]:
        """Return some rows' coordinates (axes, rows) and errors (targets, alphas, rows); 0 at weight 0."""
        columns = transposed_rows(X, y, None, self.origin, start, stop)[:, : stop - start]
        if weights is not None:
            columns[:, weights[start:stop] == 0] = 0
        both, n_axes = self.matrix @ columns, self.inverses.shape[1]
        return both[:n_axes], both[n_axes:].reshape(y.shape[1], -1, stop - start)


def _by_columns(summaries: Summaries, alphas: Vector, kept: Array | None) -> Matrix:
    fits, problem = _Fits(summaries, alphas), summaries.problem
    cost = (len(fits.matrix) + len(alphas)) * (1 + fits.matrix.shape[1] / 16)
    decisive: list[int] = []
    with serial_blas() if fits.matrix.size * len(problem.y) > MOST_UNTHREADED_PRODUCTS else nullcontext():
        totals = reduce_blocks(
            partial(_block_squares, fits, kept, decisive),
            iadd,
            (problem.X, problem.y, problem.weights),
            cost,
            problem.n_jobs,
        )
    if decisive:
        decisive.sort()
        totals += _sum_squares(_beside_the_others(problem, decisive, alphas), decisive, problem.weights, kept)
    return totals


def _block_squares(
    fits: _Fits,
    kept: Array | None,
    decisive: list[int],
    X: Any,
    y: Matrix,
    weights: Vector | None,
    start: int,
    stop: int,
) -> Matrix:
    """Sum the squared errors of rows start..stop, but for those that it adds to `decisive`."""
    totals = np.zeros((y.shape[1], len(fits.inverses)))
    for first, last in runs(start, stop, max(fits.matrix.shape)):
        rotated, errors = fits.apply(X, y, weights, first, last)
        leverage = np.dot(fits.inverses, np.square(rotated, out=rotated))
        if weights is None:
            slack = np.subtract(1 - fits.intercept_leverage, leverage, out=leverage)
        else:
            slack = 1 - (leverage + fits.intercept_leverage) * weights[first:last]
        if slack.min() < SMALLEST_SLACK:
            found = np.flatnonzero(slack.min(axis=0) < SMALLEST_SLACK)
            slack[:, found] = np.inf
            decisive.extend(first + found)
        errors /= slack
        totals += _sum_squares(errors.transpose(2, 0, 1), slice(first, last), weights, kept)
    return totals


def _beside_the_others(problem: Problem, chosen: list[int], alphas: Vector) -> Array:
    """Return the errors of a few rows, from their own equations given the fit to all the others."""
    weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights.copy()
    roots = np.sqrt(weights[chosen])[:, None]
    weights[chosen] = 0
    fits = _Fits(Summaries(problem._replace(weights=weights)), alphas)
    parts = [fits.apply(problem.X, problem.y, None, row, row + 1) for row in chosen]
    rotated, errors = (np.array(part)[..., 0] for part in zip(*parts, strict=True))
    identity = np.eye(len(chosen))
    for i, inverses in enumerate(fits.inverses):
        # A = identity + spread @ spread.T, which is factorised without forming it.
        spread = roots * np.insert(rotated * np.sqrt(inverses), 0, np.sqrt(fits.intercept_leverage), axis=1)
        half = solve_triangular(np.linalg.qr(np.vstack((spread.T, identity)), mode="r"), identity)
        factors = half @ (half.T @ (roots * errors[:, :, i]))
        errors[:, :, i] = factors / (roots * np.square(half).sum(axis=1, keepdims=True))
    return errors


def _by_rows(problem: Problem, system: RowSystem, alphas: Vector) -> Array:
    # The share of the filled direction, which is taken out of the inverse again.
    filled = system.constant[:, None] ** 2 / (system.filling + alphas)
    found = _by_cholesky(system, alphas) if len(alphas) <= MOST_FACTORISATIONS else None
    if found is None:
        squares, vectors = _row_spectrum(problem, system, alphas.min())
        inverses = 1 / (squares[:, None] + alphas)
        factors = np.tensordot(vectors, (vectors @ system.y)[:, :, None] * inverses[:, None], (0, 0))
        found = factors, np.square(vectors).T @ inverses
        filled *= len(vectors) == len(filled)
    return found[0] / (system.roots[:, None] * (found[1] - filled))[:, None]


def _by_cholesky(system: RowSystem, alphas: Vector) -> tuple[Array, Matrix] | None:
    """Return the factors and the inverse's diagonal for each penalty, or None if they cannot be trusted."""
    factors, diagonals = np.empty((*system.y.shape, len(alphas))), np.empty((len(system.y), len(alphas)))
    for i, alpha in enumerate(alphas):
        upper = system.factor(alpha)
        if upper is None:
            return None
        factors[:, :, i] = dpotrs(upper, system.y)[0]
        half = dtrtri(upper, overwrite_c=True)[0]
        diagonals[:, i] = np.einsum("ij,ij->i", half, half)
    return factors, diagonals


def _row_spectrum(problem: Problem, system: RowSystem, alpha: float) -> tuple[Vector, Matrix]:
    """Return the eigenvalues and eigenvectors of `system.filled(0)`, with or without the filled one."""
    X, roots = problem.X, system.roots[:, None]
    if system.products is not None:
        squares, vectors = descending_eigh(system.filled(0.0))
        if squares[-1] + alpha >= SMALLEST_SHARE * max(squares[0], system.lost):
            return squares, vectors
    problem.table.require_finite(problem.n_jobs)
    if np.abs(X.data if isinstance(X, SparseRows) else X).max(initial=0) > LARGEST_VALUE:
        raise ValueError("X has values too large to square. Rescale it.")
    if isinstance(X, SparseRows):
        # The longest columns would swamp the products. The others are replaced by a square root of theirs.
        matrix = X.to_scipy()
        order = np.argsort(-np.bincount(matrix.indices, np.abs(matrix.data), X.shape[1]), kind="stable")
        X = matrix[:, order[: len(roots)]].toarray()
        squares, vectors = descending_eigh(system.sparse_products(matrix[:, order[len(roots) :]]))
        X = np.column_stack((X, vectors.T * np.sqrt(squares) / roots))
    basis = np.eye(len(roots))
    if problem.centred:
        X, basis = np.subtract(X, X[roots.argmax()], dtype=np.float64), qr(roots)[0].T[1:]
    left, values, _ = graded_svd(basis @ (roots * X))
    return values**2, left.T @ basis
