"""Shuffled SGD on the squared error: `run(X, y, epochs)` returns the weights, then the intercept."""

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.checks import require_shape
from fastml.ladders.registry import Ladder, Peer, Size, Version, Work

# Each version has its own order of rows, so all are held to the least-squares fit, within SGD's noise.
NOISE = 0.05


def make(rows: int, columns: int, epochs: int) -> tuple[Matrix, Vector, int]:
    """Return standard normal columns and a linear target with a little noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return X, X @ np.linspace(-2, 1, columns) + 3 + 0.1 * rng.standard_normal(rows), epochs


def expect(X: Matrix, y: Vector, epochs: int) -> Vector:
    """Return least squares on enough of the rows."""
    return np.linalg.lstsq(np.insert(X[:20_000], X.shape[1], 1, axis=1), y[:20_000])[0]


def check(result: Vector, expected: Vector) -> None:
    gap = np.abs(require_shape(result, expected.shape, "weights") - expected)
    if not gap.max() < NOISE:
        raise AssertionError(f"weight {gap.argmax()} is {gap.max():.3g} from the least-squares fit")


def scikit_learn(X: Matrix, y: Vector, epochs: int) -> Vector:
    from sklearn.linear_model import SGDRegressor

    model = SGDRegressor(penalty=None, max_iter=epochs, tol=None, random_state=0).fit(X, y)
    return np.append(model.coef_, model.intercept_)


def work(rows: int, columns: int, epochs: int) -> Work:
    return Work(flops=4 * rows * columns * epochs, bytes_moved=8 * rows * (columns + 1) * epochs)


LADDER = Ladder(
    name="sgd",
    title="Stochastic gradient descent: shuffled epochs",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("2kx10", "quick", {"rows": 2_000, "columns": 10, "epochs": 5}),
        Size("20kx50", "default", {"rows": 20_000, "columns": 50, "epochs": 5}),
        Size("1Mx50", "full", {"rows": 1_000_000, "columns": 50, "epochs": 5}, target=5),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_rows", "numpy", up_to="default"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("scikit-learn", "sklearn", scikit_learn),),
    work=work,
)
