"""Principal components of a tall table.

`run(X, count)` returns the variances along the first `count` components.
"""

from importlib import import_module

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.checks import require_close
from fastml.ladders.registry import Ladder, Peer, Size, Version, Work


def make(rows: int, columns: int, count: int, origin: float = 0.0) -> tuple[Matrix, int]:
    """Return normal columns of falling spread."""
    X = np.random.default_rng(0).standard_normal((rows, columns))
    X *= 0.85 ** np.arange(columns) + 0.1
    X += origin
    return X, count


def _peer(name: str, package: str) -> Peer:
    def run(X: Matrix, count: int) -> Vector:
        return import_module(f"{package}.decomposition").PCA(count).fit(X).explained_variance_

    return Peer(name, package, run)


LADDER = Ladder(
    name="pca",
    title="Principal components: the covariance matrix from one pass",
    make=make,
    expect=lambda X, count: np.linalg.svd(np.cov(X, rowvar=False), compute_uv=False)[:count],
    check=lambda result, expected: require_close(result, expected, "variances"),
    sizes=(
        Size("2000x10", "quick", {"rows": 2000, "columns": 10, "count": 3}),
        Size("100000x50", "default", {"rows": 100_000, "columns": 50, "count": 10}),
        Size("1Mx50", "full", {"rows": 1_000_000, "columns": 50, "count": 10}, target=2),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_covariance", "numpy"),
        Version("shipped", "shipped"),
    ),
    peers=(_peer("scikit-learn", "sklearn"), _peer("scikit-learn-intelex", "sklearnex")),
    work=lambda rows, columns, count: Work(rows * columns * (columns + 1), 8 * rows * columns),
    awkward={"columns far from zero": lambda: make(200, 4, 2, origin=1e7)},
)
