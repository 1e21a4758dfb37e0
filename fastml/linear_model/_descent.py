"""Batch gradient descent on the squared error: the checks, the choice of route and the loop."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.beside import targets_beside, weights_beside
from fastml._core.chunked import Chunked
from fastml._core.memory import machine_bytes, require_memory
from fastml._core.parameters import check_choice, check_flag, check_integer, check_number
from fastml._core.progress import Progress
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import Table
from fastml._core.targets import check_targets
from fastml._core.threads import check_n_jobs
from fastml._core.types import Data, Matrix, Vector
from fastml._primitives.gram import LARGEST_VALUE, gram, gram_row_cost, is_constant, out_of_range
from fastml._primitives.moments import column_moments
from fastml.linear_model._descent_steps import (
    CONVERGED,
    LANCZOS_STEPS,
    RISING,
    RUNNING,
    GramRoute,
    RowRoute,
    Rule,
    largest_curvature,
)
from fastml.linear_model._gradient import FARTHEST_UNSHIFTED
from fastml.linear_model._standard_rows import Frame, centre_far_columns

# What a fit with a tolerance is assumed to take when the route is chosen.
USUAL_STEPS = 200
# Python's share of one step over the rows, in the units of `row_cost`.
STEP_OVERHEAD, CHUNKED_STEP_OVERHEAD = 30_000, 30_000_000


class Descent(NamedTuple):
    """A finished descent, in the units of the data.

    `loss_curve[i]` is the loss before step i. `path[i]`, if kept, is [intercept, *coef] after i steps.
    """

    coef: Vector
    intercept: float
    loss_curve: Vector
    learning_rate: float
    n_iter: int
    converged: bool
    path: Matrix | None


class DivergenceError(ValueError):
    """The learning rate is too large. `loss_curve` and `path` (if kept) hold the steps so far."""

    loss_curve: Vector
    path: Matrix | None
    suggested_learning_rate: float


def descend(
    table: Table, y: Data, sample_weight: Data, coef_init: Data, intercept_init: Any, options: Any
) -> Descent:
    """Check everything and run the descent. `options` has the parameters of `GradientDescentRegressor`."""
    n_columns = table.values.shape[1]
    automatic = isinstance(options.learning_rate, str)
    if automatic and options.learning_rate != "auto":
        raise ValueError(f"learning_rate must be 'auto' or a number above 0; got {options.learning_rate!r}.")
    rate = 0.0 if automatic else check_number("learning_rate", options.learning_rate, above=0)
    max_iter = check_integer("max_iter", options.max_iter)
    tol = -1.0 if options.tol is None else check_number("tol", options.tol, at_least=0)
    factor = 1.0 if check_choice("cost", options.cost, ("mse", "half_mse")) == "mse" else 0.5
    alpha = check_number("alpha", options.alpha, at_least=0)
    for name in ("standardize", "fit_intercept", "keep_path"):
        check_flag(name, getattr(options, name))
    check_n_jobs(options.n_jobs)
    y, weights = targets_beside(table.values, y), weights_beside(table.values, sample_weight)
    if tol < 0:
        kept = 8 * max_iter * (n_columns + 2 if options.keep_path else 1)
        require_memory(2 * kept, f"The record of {max_iter:,} steps", "Lower max_iter.")

    point = np.zeros(n_columns + 1)
    if coef_init is not None:
        point[:-1] = check_targets(np.ravel(coef_init), n_columns, "coef_init")
    if intercept_init is not None:
        point[-1] = check_targets(np.ravel(intercept_init), 1, "intercept_init")[0]
        if point[-1] and not options.fit_intercept:
            raise ValueError("intercept_init must be 0 or None when fit_intercept=False.")

    n_passes = (max_iter if tol < 0 else min(max_iter, USUAL_STEPS)) + automatic * LANCZOS_STEPS
    route, origin, metric = _prepare(table, y, weights, alpha, n_passes, options)
    point[-1] += origin @ point[:-1]
    rule = Rule(rate, factor, alpha, tol, metric)
    if automatic:
        rule = rule._replace(learning_rate=_safe_rate(table, route, rule))
    return _run(table, route, rule, point, origin, max_iter, options)


def _gram_is_cheaper(X: Any, n_passes: int) -> bool:
    n_rows, size = X.shape[0], X.shape[1] + 1
    by_gram = n_rows * gram_row_cost(X, size) + (n_passes + 20) * size**2
    overhead = CHUNKED_STEP_OVERHEAD if isinstance(X, Chunked) else STEP_OVERHEAD
    by_rows = n_passes * (1.5 * n_rows * row_cost(X) + overhead)
    return by_gram < by_rows and 64 * size**2 < machine_bytes()


def _prepare(
    table: Table, y: Vector, weights: Vector | None, alpha: float, n_passes: int, options: Any
) -> tuple[RowRoute | GramRoute, Vector, Vector]:
    """Return the route, the point that columns are centred on, and the rule's metric."""
    X, n_jobs = table.values, options.n_jobs
    n_columns = X.shape[1]
    method = check_choice("method", options.method, ("auto", "rows", "gram"))
    by_gram = method == "gram" or (method == "auto" and _gram_is_cheaper(X, n_passes))
    summary = gram(X, y, weights, n_jobs) if by_gram else None
    origin, metric = np.zeros(n_columns), np.append(np.ones(n_columns), float(options.fit_intercept))
    if not options.standardize:
        return GramRoute(summary, None) if summary else RowRoute(X, y, weights, None, n_jobs), origin, metric

    if summary:
        weight, mean, one_row = summary.weight, summary.mean[:-1], summary.origin[:-1]
        variance = summary.scatter.diagonal()[:-1] / weight
    else:
        moments = column_moments(table, weights, n_jobs)
        weight, mean, variance = moments.weight[0], moments.mean, moments.variance
        one_row = moments.high
    # A mean can be zero while the variance underflows.
    if (extreme := out_of_range(np.abs(mean) + np.abs(one_row), variance)).any():
        table.require_finite(n_jobs)
        raise ValueError(
            f"X, {table.column(int(extreme.argmax()))}, is too large or small to square. Rescale it."
        )
    variance = np.where(is_constant(mean, variance), 0.0, variance)
    if options.fit_intercept:
        origin = mean
    # The penalty counts as spread, or a column in tiny units would force tiny steps on all the others.
    spread = variance + (mean - origin) ** 2 + alpha / weight
    metric[:-1] = np.divide(1, spread, out=np.zeros(n_columns), where=spread > 0)
    if summary:
        return GramRoute(summary, origin), origin, metric
    if isinstance(X, SparseRows):
        X, left = centre_far_columns(X, Frame(origin, np.sqrt(metric[:-1])))
        return RowRoute(X, y, weights, left, n_jobs), origin, metric
    far = bool((origin**2 * metric[:-1] > FARTHEST_UNSHIFTED**2).any())
    return RowRoute(X, y, weights, origin, n_jobs, shift=far), origin, metric


def _safe_rate(table: Table, route: RowRoute | GramRoute, rule: Rule) -> float:
    """Return half the rate at which the descent would start to diverge."""
    with np.errstate(all="ignore"):
        curvature = largest_curvature(route, rule)
    if not np.isfinite(curvature):
        raise _overflow(table)
    return 1 / curvature if curvature > 0 else 1.0


def _overflow(table: Table) -> ValueError:
    table.require_finite()
    return ValueError("The squared error overflows. Rescale X, y or the starting point.")


def _run(
    table: Table,
    route: RowRoute | GramRoute,
    rule: Rule,
    point: Vector,
    origin: Vector,
    max_iter: int,
    options: Any,
) -> Descent:
    curves, paths, limits = [], [point[None].copy()], np.full(2, -1.0)
    n_iter, status = 0, RUNNING
    with Progress(
        options.verbose, "Gradient descent", max_iter if rule.tol < 0 else None, "step"
    ) as progress:
        while n_iter < max_iter and status == RUNNING:
            curve = np.empty(min(route.batch, max_iter - n_iter))
            path = np.empty((len(curve) if options.keep_path else 0, len(point)))
            steps, status = route.advance(rule, point, limits, curve, path)
            curves.append(curve[:steps])
            if options.keep_path:
                paths.append(path[:steps])
            n_iter += steps
            progress.advance(steps, loss=curve[steps - 1])
            if status == RISING and not _diverges(rule, _safe_rate(table, route, rule)):
                if not np.isfinite(curve[steps - 1]):
                    raise _overflow(table)
                status, limits[1] = RUNNING, np.inf  # Only rounding, from a start with no error.

    loss_curve = np.concatenate(curves)
    if loss_curve[0] < LARGEST_VALUE**-2 and rule.tol >= 0 and point.any() and not paths[0].any():
        raise ValueError("y is too small to square. Rescale it.")
    full_path = _to_data_units(np.concatenate(paths), origin) if options.keep_path else None
    # A stable rate never raises the loss. But rounding can, so the curvature has the last word.
    rose = status == RISING or (status == RUNNING and loss_curve[-1] > loss_curve.min() * (1 + 1e-9))
    if rose and _diverges(rule, safe_rate := _safe_rate(table, route, rule)):
        error = DivergenceError(
            f"The descent diverged: with learning_rate={rule.learning_rate:g} the loss went from "
            f"{loss_curve[0]:.4g} to {loss_curve[-1]:.4g} in {n_iter} steps. "
            f"Use learning_rate={safe_rate:.2g}, or 'auto'."
        )
        error.loss_curve, error.path = loss_curve[np.isfinite(loss_curve)], full_path
        error.suggested_learning_rate = safe_rate
        raise error
    if status != CONVERGED and rule.tol >= 0:
        warnings.warn(
            f"Gradient descent did not reach tol={rule.tol:g} in max_iter={max_iter} steps. Raise max_iter"
            f"{'' if options.standardize else ', set standardize=True'}, or use LinearRegression.",
            ConvergenceWarning,
            stacklevel=4,
        )
    last = _to_data_units(point[None], origin)[0]
    return Descent(
        last[1:], float(last[0]), loss_curve, rule.learning_rate, n_iter, status == CONVERGED, full_path
    )


def _diverges(rule: Rule, safe_rate: float) -> bool:
    return rule.learning_rate > 1.9 * safe_rate  # The limit is 2, but the curvature is estimated from below.


def _to_data_units(points: Matrix, origin: Vector) -> Matrix:
    """Return each point as [intercept, coefficients]."""
    coefs = points[:, :-1]
    return np.column_stack((points[:, -1] - np.einsum("ij,j->i", coefs, origin), coefs))
