"""The local outlier factor: `run(X, k)` returns each row's factor among its k nearest others."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from fastml._core.threads import thread_count
from fastml._core.types import Matrix, Vector
from fastml.ladders.checks import require_close
from fastml.ladders.knn import problem
from fastml.ladders.registry import Ladder, Peer, Size, Version


def make(rows: int, columns: int, k: int = 20) -> tuple[Matrix, int]:
    """Return overlapping Gaussian clusters."""
    return problem.make(rows, columns, 0, dtype="float64")[0], k


def expect(X: Matrix, k: int) -> Vector:
    """Work the factors out from SciPy's neighbours, of which the first is the row itself."""
    distances, indices = (found[:, 1:] for found in KDTree(X).query(X, k + 1, workers=-1))
    densities = k / np.maximum(distances, distances[indices, -1]).sum(axis=1)
    return densities[indices].mean(axis=1) / densities


def _factors(estimator: Any, X: Matrix, k: int) -> Vector:
    return -estimator(n_neighbors=k, n_jobs=thread_count(None)).fit(X).negative_outlier_factor_


def scikit_learn(X: Matrix, k: int) -> Vector:
    from sklearn.neighbors import LocalOutlierFactor

    return _factors(LocalOutlierFactor, X, k)


def intelex(X: Matrix, k: int) -> Vector:
    from sklearnex.neighbors import LocalOutlierFactor

    return _factors(LocalOutlierFactor, X, k)


LADDER = Ladder(
    name="lof",
    title="Local outlier factor: search every row's neighbours and compare densities",
    make=make,
    expect=expect,
    check=partial(require_close, what="factors"),
    sizes=(
        Size("400x8", "quick", {"rows": 400, "columns": 8}),
        Size("3kx8", "default", {"rows": 3_000, "columns": 8}),
        Size("100kx3", "full", {"rows": 100_000, "columns": 3}, target=2),
        Size("15kx32", "full", {"rows": 15_000, "columns": 32}, target=2),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_table", "numpy", up_to="default"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("scikit-learn", "sklearn", scikit_learn), Peer("scikit-learn-intelex", "sklearnex", intelex)),
    awkward={"every other row is a neighbour": partial(make, 6, 2, k=5)},
)
