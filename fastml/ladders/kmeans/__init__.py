"""k-means from a given start: `run(X, start, steps)` returns the centres after that many of Lloyd's steps."""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.types import Matrix
from fastml.ladders.checks import require_shape
from fastml.ladders.kmeans import peers
from fastml.ladders.registry import Ladder, Peer, Size, Version, Work

# Up to this many rows, no row is near enough to a tie for float32 to move it.
EXACT_ROWS = 5_000
BLOCK = 2048


def make(rows: int, columns: int, k: int, steps: int = 30, spread: float = 1.0) -> tuple[Matrix, Matrix, int]:
    """Return float32 rows in k Gaussian clusters of deviation 1 about centres of deviation `spread`."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), np.float32)
    X += (spread * rng.standard_normal((k, columns), np.float32))[rng.integers(k, size=rows)]
    return X, X[:k].copy(), steps


def expect(X: Matrix, start: Matrix, steps: int) -> tuple[Matrix, bool]:
    """Return the centres, in float64 and with no work skipped, and whether to require them exactly."""
    from scipy.sparse import csc_array

    wide, centres = X.astype(np.float64), start.astype(np.float64)
    blocks = np.split(wide, range(BLOCK, len(X), BLOCK))
    for _ in range(steps):
        across, halves = centres.T.copy(), (centres**2).sum(axis=1) / 2
        labels = np.concatenate([(block @ across - halves).argmax(axis=1) for block in blocks])
        members = csc_array((np.ones(len(X)), labels, np.arange(len(X) + 1)), (len(centres), len(X)))
        counts = np.bincount(labels, minlength=len(centres))[:, None]
        np.divide(members @ wide, counts, out=centres, where=counts > 0)
    return centres, len(X) <= EXACT_ROWS


def check(result: Any, expected: tuple[Matrix, bool]) -> None:
    """Require every centre on few rows. On many, one rounded tie sends a few centres another way."""
    centres, exact = expected
    errors = np.abs(require_shape(result, centres.shape, "centres") - centres).max(axis=1)
    wrong = ~(errors < (1e-4 if exact else 0.03))
    if wrong.mean() > (0 if exact else 0.1) or not np.isfinite(errors).all():
        raise AssertionError(
            f"centre {wrong.argmax()} is off by {errors[wrong.argmax()]:.3g}; {wrong.sum()} are wrong"
        )


def work(rows: int, columns: int, k: int, steps: int = 30, **_: Any) -> Work:
    """One multiply-add for each column, row, centre and step. Only skipping can need less."""
    return Work(2 * rows * columns * k * steps, 4 * rows * columns * steps, "float32")


_DEFAULT = {"rows": 40_000, "columns": 32, "k": 64, "spread": 2.0}

LADDER = Ladder(
    name="kmeans",
    title="k-means: Lloyd's steps from a given start",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("500x8", "quick", {"rows": 500, "columns": 8, "k": 16, "steps": 5}),
        Size("40kx32", "default", _DEFAULT),
        # With no clusters, one rounded tie moves half the centres. These rows keep 5e-5 clear of any tie.
        Size("hostile", "default", _DEFAULT | {"rows": 13_000, "spread": 0.0, "steps": 8}),
        Size("500kx32", "full", {"rows": 500_000, "columns": 32, "k": 100}, target=5),
        Size("500kx32-apart", "full", {"rows": 500_000, "columns": 32, "k": 100, "spread": 2.0}, target=5),
        Size("1Mx8", "full", {"rows": 1_000_000, "columns": 8, "k": 16}, target=3),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_matmul", "numpy", up_to="default"),
        Version("numba_loops", "step", up_to="default"),
        Version("numba_fastmath", "step", up_to="default"),
        Version("shared_sums", "failed", up_to="default"),
        Version("private_sums", "step", up_to="default"),
        Version("skip_by_bounds", "ordinary", up_to="default"),
        Version("shipped", "shipped"),
    ),
    peers=(
        Peer("scikit-learn", "sklearn", peers.scikit_learn),
        Peer("scikit-learn-intelex", "sklearnex", peers.intelex),
        Peer("faiss", "faiss", peers.faiss),
    ),
    work=work,
    awkward={
        "one centre": partial(make, 40, 3, 1, 2),
        "one column": partial(make, 200, 1, 4, 6),
        "a shape that no block or vector width divides": partial(make, 263, 13, 7, 8),
    },
)
