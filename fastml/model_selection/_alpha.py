"""Choosing the ridge penalty."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.table import check_table
from fastml._core.types import Array, Data
from fastml._primitives.product import multiply
from fastml._primitives.row_gram import is_wide
from fastml.linear_model._least_squares_base import read_problem, solve
from fastml.linear_model._normal_equations import Summaries
from fastml.linear_model._ridge import check_alphas
from fastml.model_selection._sweep import Fold, Sweep, run_sweep

# These share one pass over the queries.
MODELS_AT_ONCE = 16


def sweep_alpha(
    X: Data, y: Data, alphas: Any, *, fit_intercept: bool = True, n_jobs: int | None = None, **options: Any
) -> Sweep:
    """Score `Ridge(alpha)` for each of `alphas`, from one Gram matrix per fold.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features), or 1-D for one feature
    y : array of shape (n_samples,) or (n_samples, n_targets)
    alphas : numbers, 0 or more
    fit_intercept : bool
    n_jobs : int, optional
        Threads; all cores by default.
    **options
        `cv` (5 folds), `scoring` (R²), `standardize` (within each fold; False), `sample_weight`, `groups`
        and `return_train_score` (True).

    Examples
    --------
    >>> import numpy as np
    >>> x = np.arange(20.0)
    >>> sweep_alpha(x, 3 * x + np.sin(x), [0.1, 1000.0]).best_value
    0.1
    """
    values = check_alphas("alphas", alphas, at_least=0)

    def predict_all(fold: Fold, _method: str) -> Iterator[Array]:
        X, y, weights, queries = fold[:4]
        problem = read_problem(check_table(X), y, weights, fit_intercept, n_jobs)[0]._replace(polish=False)
        n_targets = len(problem.alphas)
        if is_wide(X):  # There the targets play no part in the Gram matrix, so copies of them are cheap.
            copies = problem._replace(y=np.tile(problem.y, len(values)), alphas=values.repeat(n_targets))
            models = list(solve(copies).points.reshape(len(values), n_targets, -1))
        else:
            summaries = Summaries(problem)
            models = [
                summaries.solve(problem._replace(alphas=problem.alphas + alpha)).points for alpha in values
            ]
        for first in range(0, len(models), MODELS_AT_ONCE):
            points = np.vstack(models[first : first + MODELS_AT_ONCE])
            predicted = multiply(queries, points[:, :-1], points[:, -1], np.float64, n_jobs)[0]
            yield from predicted.reshape(len(queries), -1, *y.shape[1:]).swapaxes(0, 1)

    return run_sweep("alpha", values, predict_all, X, y, classify=False, n_jobs=n_jobs, **options)
