"""Choosing a polynomial's degree."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastml._core.parameters import check_integer, check_number
from fastml._core.table import check_table
from fastml._core.types import Array, Data
from fastml.linear_model._least_squares_base import read_problem
from fastml.linear_model._normal_equations import Summaries
from fastml.linear_model._polynomial import HIGHEST_DEGREE
from fastml.linear_model._polynomial_basis import Basis
from fastml.linear_model._polynomial_fit import expand_problem, fit_polynomial
from fastml.model_selection._sweep import Fold, Sweep, run_sweep


def sweep_degree(
    X: Data, y: Data, degrees: Iterable[int], *, alpha: float = 0.0, n_jobs: int | None = None, **options: Any
) -> Sweep:
    """Score `PolynomialRegression(degree, alpha)` for each of `degrees`, from one factorisation per fold.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features), or 1-D for one feature
    y : array of shape (n_samples,) or (n_samples, n_targets)
    degrees : whole numbers, 1 or more
    alpha : float
    n_jobs : int, optional
        Threads; all cores by default.
    **options
        `cv`, `scoring`, `standardize`, `sample_weight`, `groups`, `return_train_score`: see `sweep_alpha`.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).uniform(-2, 2, 40)
    >>> sweep_degree(x, x**3 - x + 0.1 * np.sin(99 * x), [1, 2, 3]).best_value
    3
    """
    values = [
        check_integer("Each of degrees", degree, at_most=HIGHEST_DEGREE)
        for degree in (degrees if np.iterable(degrees) else [degrees])
    ]
    alpha = check_number("alpha", alpha, at_least=0)

    def predict_all(fold: Fold, _method: str) -> Iterator[Array]:
        X, y, weights, queries = fold[:4]
        problem = read_problem(check_table(X), y, weights, True, n_jobs)[0]._replace(polish=False)
        highest = Basis.around(problem.table, problem.weights, max(values), n_jobs)
        # The terms of a lower degree are the first terms of the highest.
        summaries = Summaries(expand_problem(problem, highest))
        models = np.zeros((len(values), len(problem.alphas), len(highest.terms)))
        for model, degree in zip(models, values, strict=True):
            points = fit_polynomial(summaries, Basis(highest.centre, highest.scale, degree), alpha).points
            model[:, : points.shape[1] - 1], model[:, -1] = points[:, :-1], points[:, -1]
        predicted = highest.evaluate(queries, np.vstack(list(models)), n_jobs)
        yield from predicted.reshape(len(queries), -1, *y.shape[1:]).swapaxes(0, 1)

    return run_sweep("degree", values, predict_all, X, y, classify=False, n_jobs=n_jobs, **options)
