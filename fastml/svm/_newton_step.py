"""One Newton step for a linear machine: through the Gram matrix, or for many columns by conjugate gradients.

Columns are centred on their mean under the curvatures, which separates the intercept from the weights.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from fastml._core.sparse import SparseRows, row_cost, to_sparse_rows
from fastml._core.table import Table, read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.conjugate import conjugate_gradients, inner
from fastml._primitives.gram import Gram, gram, gram_row_cost, merge_grams
from fastml._primitives.moments import column_moments
from fastml.linear_model._gradient import ERROR, error_sums
from fastml.svm._lasso import lasso_step

# The Gram matrix is formed if that costs no more than this many passes over X.
GRAM_PASSES = 40
MOST_GRAM_COLUMNS = 4096
# Rows with curvature are copied out if they are fewer than this share: this many values at a time for the
# Gram matrix, and all at once, if within the last figure, for the many products of conjugate gradients.
FEW_CURVED, PIECE_VALUES, MOST_COPIED = 0.3, 2**22, 2**24
# Conjugate gradients stop at this share of the first residual: the curved rows are about to change anyway.
# Stiff problems need finer steps, or the rows never settle.
RESIDUAL_SHARE, STIFF_RESIDUAL_SHARE, MOST_PRODUCTS = 0.1, 0.01, 500
#: A row is stiff if its curvature times its squares is this many times the penalty's curvature.
STIFF = 200.0
# Python's share of one product, in the units of `fastml._core.blocks`.
PRODUCT_COST = 100_000


def is_narrow(X: Matrix | SparseRows) -> bool:
    """Say whether forming and factoring the Gram matrix costs only a few passes over X."""
    return _gram_cost(X) < X.shape[0] * GRAM_PASSES * row_cost(X) + 1e6


def _gram_cost(X: Matrix | SparseRows) -> float:
    n_rows, n_columns = X.shape
    return n_rows * gram_row_cost(X, n_columns) + n_columns**3 / 20


def newton_step(
    table: Table,
    coef: Vector,
    pulls: Vector,
    curvatures: Vector,
    lasso: bool,
    centred: bool,
    n_jobs: int | None,
) -> tuple[Vector, float]:
    """Return the step in the weights and in the intercept. `X.T @ pulls` is the loss's descent direction."""
    X, (n_rows, n_columns) = table.values, table.values.shape
    if lasso and n_columns > MOST_GRAM_COLUMNS:
        raise ValueError(f"penalty='l1' takes at most {MOST_GRAM_COLUMNS:,} columns; X has {n_columns:,}.")
    total, n_curved = float(curvatures.sum()), int(np.count_nonzero(curvatures))
    if not n_curved:  # Any one row, with no say, keeps the step defined; the line search sets its length.
        n_curved, total = 1, 1e-6 * float(np.abs(pulls).max()) or 1e-300
        curvatures = np.zeros(n_rows)
        curvatures[0] = total
    step = None
    descent = -error_sums(X, read_only(pulls), np.zeros(n_columns + 1), None, None, n_jobs)[:ERROR]
    balance = centred * float(pulls.sum())
    if not (lasso or is_narrow(X)):
        curved, bends = X, read_only(curvatures)
        if n_curved < min(FEW_CURVED * n_rows, MOST_COPIED / row_cost(X)):
            curved, bends = _take(X, curvatures, np.flatnonzero(curvatures))
        moments = column_moments(Table(curved, None, "X"), bends, n_jobs)
        origin = moments.mean * centred
        diagonal = 1 + total * (moments.variance + (moments.mean - origin) ** 2)
        product = partial(_hessian_times, curved, bends, origin, n_jobs)
        # Give up on products once they have cost as much as the Gram matrix, if that is an option.
        worth = int(_gram_cost(curved) / (curved.shape[0] * row_cost(curved) + PRODUCT_COST))
        can_factor = n_columns <= MOST_GRAM_COLUMNS and worth < MOST_PRODUCTS
        share = STIFF_RESIDUAL_SHARE if total / n_curved * moments.variance.sum() > STIFF else RESIDUAL_SHARE
        most = worth if can_factor else MOST_PRODUCTS
        # Scaling by the whole diagonal would spread the eigenvalues that the penalty alone holds at 1.
        scaling, target = 1 / (1 + 0.01 * diagonal), descent - balance * origin - coef
        step, _, solved = conjugate_gradients(product, target, scaling, scaling, share, most)
        step = None if can_factor and not solved else step
    if step is None:
        summary = _curved_gram(X, curvatures, n_curved, n_jobs)
        origin, hessian = summary.mean * centred, summary.scatter if centred else summary.about(0.0)
        descent = descent - balance * origin
        step = lasso_step(hessian, descent, coef) if lasso else _by_factoring(hessian, descent - coef)
    return step, balance / total - inner(origin, step)


def _take(X: Any, curvatures: Vector, rows: Indices) -> tuple[Any, Vector]:
    taken = to_sparse_rows(X.to_scipy()[rows], "X") if isinstance(X, SparseRows) else read_only(X[rows])
    return taken, read_only(curvatures[rows])


def _curved_gram(X: Any, curvatures: Vector, n_curved: int, n_jobs: int | None) -> Gram:
    if n_curved >= FEW_CURVED * X.shape[0]:
        return gram(X, None, read_only(curvatures), n_jobs)
    rows, step = np.flatnonzero(curvatures), int(1 + PIECE_VALUES / row_cost(X))
    pieces = (_take(X, curvatures, rows[first : first + step]) for first in range(0, n_curved, step))
    return reduce(merge_grams, (gram(piece, None, bends, n_jobs) for piece, bends in pieces))


def _hessian_times(
    X: Any, curvatures: Vector, origin: Vector, n_jobs: int | None, direction: Vector
) -> Vector:
    return error_sums(X, None, np.append(direction, 0.0), curvatures, origin, n_jobs)[:ERROR] + direction


def _by_factoring(hessian: Matrix, descent: Vector) -> Vector:
    diagonal, damping = hessian.diagonal().copy(), 0.0
    while True:  # In huge units the penalty is lost in rounding, and repeated columns need a little more.
        np.fill_diagonal(hessian, 1 + diagonal * (1 + damping))
        _, step, failed = dposv(hessian, descent)
        if not failed:
            return step
        if damping > 1:
            raise ValueError("C times the squares of X overflows. Scale X, or lower C.")
        damping = max(100 * damping, 1e-14)
