"""Training a support vector machine: `run(X, y, model)` returns its decision function on the first rows.

`model` is "SVC" or "SVR", with the RBF kernel, or "LinearSVC"; all have their default settings.
"""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from fastml._core.types import Matrix, Vector
from fastml.ladders.checks import require_shape
from fastml.ladders.registry import Ladder, Peer, Size, Version

SCORED_ROWS = 200
TOL, EPSILON = 1e-3, 0.1
# Solvers that each stop at a violation of TOL agree to a few times that.
AGREEMENT = 1e-2


def make(rows: int, columns: int, model: str = "SVC") -> tuple[Matrix, Vector, str]:
    """Return eight overlapping Gaussian clusters, with labels of -1 and 1, or for SVR a noisy target."""
    rng = np.random.default_rng(0)
    cluster = rng.integers(8, size=rows)
    X = 0.5 * rng.standard_normal((8, columns))[cluster] + rng.standard_normal((rows, columns))
    y = 2.0 * (cluster % 2) - 1
    return X, np.sin(X[:, 0]) + y / 2 + 0.1 * rng.standard_normal(rows) if model == "SVR" else y, model


def bounds(y: Vector, model: str) -> tuple[Vector, Vector, float]:
    """Return the dual coefficients' lower and upper limits, and epsilon."""
    if model == "SVR":
        return -np.ones(len(y)), np.ones(len(y)), EPSILON
    return np.minimum(y, 0), np.maximum(y, 0), 0.0


def fit_and_score(module: str, X: Matrix, y: Vector, model: str) -> Vector:
    """Run the estimator named `model` from a module with scikit-learn's interface."""
    library = import_module(module)
    # scikit-learn-intelex leaves LinearSVC to scikit-learn.
    fitted = getattr(library if hasattr(library, model) else import_module("sklearn.svm"), model)().fit(X, y)
    return (fitted.predict if model == "SVR" else fitted.decision_function)(X[:SCORED_ROWS])


def expect(X: Matrix, y: Vector, model: str) -> Vector:
    """Return the scores of a solution whose optimality has been checked from the definition.

    Checking costs far less than solving, so fastml proposes the solution, to a much finer tolerance.
    """
    from fastml import svm

    if model == "LinearSVC":
        linear = svm.LinearSVC(tol=1e-9).fit(X, y)
        scores = X @ linear.coef_[0] + linear.intercept_
        pulls = 2 * y * np.maximum(1 - y * scores, 0)
        violation = np.abs(np.append(pulls @ X - linear.coef_[0], pulls.sum())).max() / len(y) ** 0.5
    else:
        machine = getattr(svm, model)(tol=TOL / 10).fit(X, y)
        coef, (low, high, epsilon) = np.zeros(len(y)), bounds(y, model)
        coef[machine.support_] = machine.dual_coef_[0]
        rows = slice(5 * SCORED_ROWS)
        kernel = np.exp(-cdist(X[rows], X[coef != 0], "sqeuclidean") / (X.shape[1] * X.var()))
        scores = kernel @ coef[coef != 0] + machine.intercept_
        # At the optimum, a proximal gradient step goes nowhere.
        moved = coef[rows] + y[rows] - scores
        moved = np.clip(moved - moved.clip(-epsilon, epsilon), low[rows], high[rows])
        violation = max(np.abs(moved - coef[rows]).max(), abs(coef.sum()))
    if not violation < TOL / 5:
        raise AssertionError(f"the proposed solution is {violation:.2g} from optimal")
    return scores[:SCORED_ROWS]


def check(result: Any, expected: Vector) -> None:
    """Require every score to be that of the optimum."""
    errors = np.abs(require_shape(result, expected.shape, "scores") - expected)
    if not errors.max() <= AGREEMENT:
        raise AssertionError(f"the score of row {errors.argmax()} is off by {errors.max():.3g}")


LADDER = Ladder(
    name="svm",
    title="Support vector machines: training",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("150x10", "quick", {"rows": 150, "columns": 10}),
        Size("2kx30", "default", {"rows": 2_000, "columns": 30}),
        Size("SVC-20kx30", "full", {"rows": 20_000, "columns": 30}, target=2),
        Size("SVR-8kx30", "full", {"rows": 8_000, "columns": 30, "model": "SVR"}, target=2),
        Size("LinearSVC-300kx50", "full", {"rows": 300_000, "columns": 50, "model": "LinearSVC"}, target=2),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_rows", "numpy", up_to="default"),
        Version("shipped", "shipped"),
    ),
    peers=(
        Peer("scikit-learn", "sklearn", partial(fit_and_score, "sklearn.svm")),
        Peer("scikit-learn-intelex", "sklearnex", partial(fit_and_score, "sklearnex.svm")),
    ),
    awkward={"regression": partial(make, 37, 3, "SVR"), "one column": partial(make, 40, 1)},
)
