"""Logistic regression with C = 1, to the optimum: `run(X, y)` returns the weights, then the intercept."""

from functools import partial
from importlib import import_module

import numpy as np

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.checks import require_shape
from fastml.ladders.registry import Ladder, Peer, Size, Version

# How far above its minimum the objective may be, relatively.
GAP = 1e-6


def make(rows: int, columns: int) -> tuple[Matrix, Indices]:
    """Return standard normal columns, and labels drawn from a logistic model."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    scores = X @ np.linspace(-4, 2, columns) / columns**0.5 + 1
    return X, (scores + rng.logistic(size=rows) > 0).astype(np.intp)


def objective(X: Matrix, y: Indices, theta: Vector) -> tuple[float, Vector]:
    """Return the objective and its gradient."""
    weights = theta[:-1]
    scores = X @ weights + theta[-1]
    softplus = np.logaddexp(0, scores)
    residuals = np.exp(scores - softplus) - y
    value = (softplus - y * scores).sum() + weights @ weights / 2
    return value, np.append(residuals @ X + weights, residuals.sum())


def expect(X: Matrix, y: Indices) -> tuple[Matrix, Indices, float]:
    """Return the data and the minimum, as SciPy's general minimiser finds it."""
    from scipy.optimize import minimize

    start, options = np.zeros(X.shape[1] + 1), {"ftol": 1e-11}
    return X, y, minimize(partial(objective, X, y), start, jac=True, method="L-BFGS-B", options=options).fun


def check(result: Vector, expected: tuple[Matrix, Indices, float]) -> None:
    X, y, least = expected
    value, _ = objective(X, y, require_shape(result, (X.shape[1] + 1,), "weights"))
    if not value <= least * (1 + GAP):
        raise AssertionError(f"the objective is {value:.10g}, but its minimum is {least:.10g}")


def peer(package: str, X: Matrix, y: Indices) -> Vector:
    model = import_module(f"{package}.linear_model").LogisticRegression(tol=2e-5).fit(X, y)
    return np.append(model.coef_, model.intercept_)


LADDER = Ladder(
    name="logistic",
    title="Logistic regression, to the optimum",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("1kx5", "quick", {"rows": 1_000, "columns": 5}),
        Size("100kx50", "default", {"rows": 100_000, "columns": 50}),
        Size("1Mx50", "full", {"rows": 1_000_000, "columns": 50}, target=3),
        Size("1Mx8", "full", {"rows": 1_000_000, "columns": 8}, target=2),
        Size("20kx2000", "full", {"rows": 20_000, "columns": 2_000}, target=2),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_newton", "numpy", up_to="default"),
        Version("shipped", "shipped"),
    ),
    peers=(
        Peer("scikit-learn", "sklearn", partial(peer, "sklearn")),
        Peer("scikit-learn-intelex", "sklearnex", partial(peer, "sklearnex")),
    ),
)
