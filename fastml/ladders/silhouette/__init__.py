"""Silhouettes: `run(X, labels)` returns each row's (b - a) / max(a, b), for the labels 0, 1, 2 and so on."""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.checks import require_shape
from fastml.ladders.registry import Ladder, Peer, Size, Version

# The right answer is worked out for about this many rows.
CHECKED_ROWS = 200


def make(rows: int, columns: int, k: int = 10) -> tuple[Matrix, Indices]:
    """Return overlapping Gaussian clusters, and the cluster that each row was drawn from."""
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % k
    return rng.standard_normal((k, columns))[labels] + rng.standard_normal((rows, columns)), labels


def expect(X: Matrix, labels: Indices) -> tuple[int, slice, Vector]:
    """Return the number of rows, a sample of them, and its silhouettes from direct differences."""
    sample, sizes = slice(None, None, 1 + len(X) // CHECKED_ROWS), np.bincount(labels)
    widths = []
    for row, label in zip(X[sample], labels[sample], strict=True):
        sums = np.bincount(labels, np.linalg.norm(X - row, axis=1))
        inside, outside = sums[label] / (sizes[label] - 1), np.delete(sums / sizes, label).min()
        widths.append((outside - inside) / max(inside, outside))
    return len(X), sample, np.array(widths)


def check(result: Any, expected: tuple[int, slice, Vector]) -> None:
    """Require the sampled rows, to the digits that distances by dot products keep."""
    n_rows, sample, widths = expected
    error = np.abs(require_shape(result, (n_rows,), "silhouettes")[sample] - widths).max()
    if not error < 1e-7:
        raise AssertionError(f"a silhouette is off by {error:.3g}")


def scikit_learn(X: Matrix, labels: Indices) -> Vector:
    from sklearn.metrics import silhouette_samples

    return silhouette_samples(X, labels)


LADDER = Ladder(
    name="silhouette",
    title="Silhouette: all pairwise distances, summed by cluster",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("300x8", "quick", {"rows": 300, "columns": 8}),
        Size("4kx32", "default", {"rows": 4_000, "columns": 32}),
        Size("15kx32", "full", {"rows": 15_000, "columns": 32}, target=3),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_blocks", "numpy"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("scikit-learn", "sklearn", scikit_learn),),
    awkward={"two clusters in one column": partial(make, 23, 1, 2)},
)
