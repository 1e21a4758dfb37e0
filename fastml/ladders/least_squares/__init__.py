"""Least squares on a tall table, where nearly all the work is the Gram matrix.

`run(X, y)` returns the intercept followed by the coefficients.
"""

from importlib import import_module

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.checks import require_close
from fastml.ladders.registry import Ladder, Peer, Size, Version, Work


def make(rows: int, columns: int, origin: float = 0.0) -> tuple[Matrix, Vector]:
    """Return normal columns, and a noisy linear function of them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns)) + origin
    return X, X @ rng.standard_normal(columns) + rng.normal(2, 1, rows)


def expect(X: Matrix, y: Vector) -> Vector:
    """Solve the centred normal equations, which is safe for these well-conditioned columns."""
    mean = X.mean(axis=0)
    centred = X - mean
    coef = np.linalg.solve(centred.T @ centred, centred.T @ (y - y.mean()))
    return np.append(y.mean() - mean @ coef, coef)


def _peer(name: str, package: str) -> Peer:
    def run(X: Matrix, y: Vector) -> Vector:
        model = import_module(f"{package}.linear_model").LinearRegression().fit(X, y)
        return np.append(model.intercept_, model.coef_)

    return Peer(name, package, run)


LADDER = Ladder(
    name="least_squares",
    title="Least squares: the normal equations from one pass",
    make=make,
    expect=expect,
    check=lambda result, expected: require_close(result, expected, "coefficients"),
    sizes=(
        Size("2000x10", "quick", {"rows": 2000, "columns": 10}),
        Size("50000x50", "default", {"rows": 50_000, "columns": 50}),
        Size("1Mx50", "full", {"rows": 1_000_000, "columns": 50}, target=3),
        Size("2Mx8", "full", {"rows": 2_000_000, "columns": 8}, target=2),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_gram", "numpy"),
        Version("shipped", "shipped"),
    ),
    peers=(_peer("scikit-learn", "sklearn"), _peer("scikit-learn-intelex", "sklearnex")),
    work=lambda rows, columns: Work(rows * (columns + 1) * (columns + 2), 8 * rows * (columns + 1)),
    awkward={"columns far from zero": lambda: make(200, 3, origin=1e6)},
)
