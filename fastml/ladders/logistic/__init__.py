"""Logistic regression with C = 1, to the optimum: `run(X, y)` returns each output's weights and intercept."""

from functools import partial
from importlib import import_module

import numpy as np

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.checks import require_shape
from fastml.ladders.registry import Ladder, Peer, Size, Version

# How far above its minimum the objective may be, relatively.
GAP = 1e-6


def make(rows: int, columns: int, classes: int = 2) -> tuple[Matrix, Indices]:
    """Return standard normal columns, and labels drawn from a logistic model."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    if classes > 2:
        scores = X @ rng.normal(0, 2, (columns, classes)) / columns**0.5
        return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    scores = X @ np.linspace(-4, 2, columns) / columns**0.5 + 1
    return X, (scores + rng.logistic(size=rows) > 0).astype(np.intp)


def n_unknowns(X: Matrix, y: Indices) -> int:
    """Return the length of a result: two classes share one set of weights, and more have one each."""
    return (X.shape[1] + 1) * (1 if y.max() == 1 else int(y.max()) + 1)


def objective(X: Matrix, y: Indices, theta: Vector) -> tuple[float, Vector]:
    """Return the objective and its gradient."""
    outputs = theta.reshape(-1, X.shape[1] + 1)
    weights = outputs[:, :-1]
    scores = weights @ X.T + outputs[:, -1:]
    binary = len(outputs) == 1
    truth = y == np.arange(binary, binary + len(outputs))[:, None]
    normaliser = np.logaddexp(0, scores[0]) if binary else np.logaddexp.reduce(scores)
    residuals = np.exp(scores - normaliser) - truth
    value = normaliser.sum() - (truth * scores).sum() + (weights * weights).sum() / 2
    return value, np.column_stack([residuals @ X + weights, residuals.sum(axis=1)]).ravel()


def expect(X: Matrix, y: Indices) -> tuple[Matrix, Indices, float]:
    """Return the data and the minimum, as SciPy's general minimiser finds it."""
    from scipy.optimize import minimize

    start, options = np.zeros(n_unknowns(X, y)), {"ftol": 1e-11}
    return X, y, minimize(partial(objective, X, y), start, jac=True, method="L-BFGS-B", options=options).fun


def check(result: Vector, expected: tuple[Matrix, Indices, float]) -> None:
    X, y, least = expected
    value, _ = objective(X, y, require_shape(result, (n_unknowns(X, y),), "weights"))
    if not value <= least * (1 + GAP):
        raise AssertionError(f"the objective is {value:.10g}, but its minimum is {least:.10g}")


def peer(package: str, X: Matrix, y: Indices) -> Vector:
    model = import_module(f"{package}.linear_model").LogisticRegression(tol=2e-5).fit(X, y)
    return np.column_stack([model.coef_, model.intercept_]).ravel()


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
        Size("100kx50x10", "full", {"rows": 100_000, "columns": 50, "classes": 10}, target=2),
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
