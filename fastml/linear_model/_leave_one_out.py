"""The leave-one-out errors of ridge regression for many penalties, from one decomposition.

Leaving a row out turns its error e into e / (1 - h), where h is its leverage.
"""

from collections.abc import Iterator

import numpy as np

from fastml._core.memory import require_memory
from fastml._core.sparse import SparseRows
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.gram import filled_rows, kernel_arguments
from fastml._primitives.root import graded_svd
from fastml._primitives.row_gram import row_gram
from fastml._primitives.spectrum import SMALLEST_SHARE, column_spectrum, descending_eigh
from fastml.linear_model._normal_equations import Problem, Summaries
from fastml.linear_model._wide import weighted_targets

# Blocks of about this many entries stay in the second-level cache.
BLOCK_ENTRIES, FEWEST_ROWS = 2**16, 256


def leave_one_out_errors(summaries: Summaries, alphas: Vector) -> Iterator[Array]:
    """Yield y - prediction for consecutive blocks of rows, with shape (rows, targets, alphas)."""
    return (
        _by_columns(summaries, alphas) if is_tall(summaries.problem) else _by_rows(summaries.problem, alphas)
    )


def is_tall(problem: Problem) -> bool:
    """Return whether there are more rows than parameters. Otherwise 1 - h would cancel."""
    return problem.X.shape[0] > problem.X.shape[1] + problem.centred


def _by_columns(summaries: Summaries, alphas: Vector) -> Iterator[Array]:
    problem, summary = summaries.problem, summaries.gram
    X, (n_rows, size), n_targets = problem.X, problem.X.shape, problem.y.shape[1]
    if not summary.in_range():
        problem.table.require_finite(problem.n_jobs)
        raise ValueError("X or y has values too large or small to square. Rescale it.")
    values, axes = column_spectrum(
        X,
        problem.weights,
        summary,
        lambda: summaries.root,
        lambda squares: squares[-1] + alphas.min(),
        centred=problem.centred,
        n_jobs=problem.n_jobs,
    )
    inverses = 1 / (values[:, None] ** 2 + alphas)
    products = axes @ (summary.scatter if problem.centred else summary.about(0.0))[:size, size:]
    coefs = (products[:, :, None] * inverses[:, None]).reshape(len(values), -1)
    origin, offset = summary.origin * problem.centred, summary.offset * problem.centred
    y, unweighted = kernel_arguments(problem.y, None)
    step = max(FEWEST_ROWS, BLOCK_ENTRIES // (size + coefs.shape[1]))
    for start in range(0, n_rows, step):
        rows = filled_rows(X, y, unweighted, origin, start, min(start + step, n_rows))[:, :-1]
        rows -= offset
        rotated = rows[:, :size] @ axes.T
        errors = rows[:, size:, None] - (rotated @ coefs).reshape(len(rows), n_targets, -1)
        leverage = np.square(rotated, out=rotated) @ inverses + problem.centred / summary.weight
        if problem.weights is not None:
            leverage *= problem.weights[start : start + step, None]
        errors /= 1 - leverage[:, None]
        yield errors


def _by_rows(problem: Problem, alphas: Vector) -> Iterator[Array]:
    y, _, roots = weighted_targets(problem)
    # The direction that centring empties is given a value, and its share is taken out again below.
    constant = problem.centred * roots / np.linalg.norm(roots)
    squares, vectors, filling = _row_spectrum(problem, roots, constant, alphas.min())
    inverses = 1 / (squares[:, None] + alphas)
    diagonal = np.square(vectors).T @ inverses - constant[:, None] ** 2 / (filling + alphas)
    solved = np.tensordot(vectors, (vectors @ y)[:, :, None] * inverses[:, None], (0, 0))
    yield solved / (np.where(roots, roots, np.inf)[:, None] * diagonal)[:, None]


def _row_spectrum(
    problem: Problem, roots: Vector, constant: Vector, alpha: float
) -> tuple[Vector, Matrix, float]:
    """Return the eigenvalues and eigenvectors of Z Z' + filling * constant constant', and that filling."""
    X, n_rows = problem.X, len(roots)
    problem.table.require_finite(problem.n_jobs)
    if isinstance(X, SparseRows):
        require_memory(6 * 8 * n_rows**2, f"Leaving out each of {n_rows:,} rows", "Pass cv=5.")
        matrix = X.to_scipy().astype(np.float64)
        products = (matrix @ matrix.T).toarray() * roots * roots[:, None]
        products -= np.outer(constant, constant @ products)
        products -= np.outer(products @ constant, constant)
        mean = np.zeros(0)
    else:
        products, mean = row_gram(X, problem.weights, problem.centred)
    filling = 0.0
    if products is not None:
        filling = products.trace() / n_rows
        squares, vectors = descending_eigh(products + filling * np.outer(constant, constant))
        if isinstance(X, SparseRows) or squares[-1] + alpha >= SMALLEST_SHARE * squares[0]:
            return squares, vectors, filling
    filling = alpha
    left, values, _ = graded_svd(np.column_stack((roots[:, None] * (X - mean), np.sqrt(filling) * constant)))
    return values**2, left.T, filling
