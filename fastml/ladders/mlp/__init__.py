"""Training a classifier with one hidden layer by Adam, then predicting.

`run(X, y, queries, hidden, epochs, batch_size, rate)` returns a class for each query.
"""

from typing import Any

import numpy as np

from fastml._core.types import Indices, Matrix
from fastml.ladders.checks import require_shape
from fastml.ladders.mlp.peers import pytorch, scikit_learn
from fastml.ladders.registry import Ladder, Peer, Size, Version, Work

N_QUERIES = 1000
# Runs from different random weights agree with the best rule on all but this share of the queries.
MOST_DISAGREEMENT = 0.12


def make(
    rows: int,
    columns: int,
    hidden: int,
    classes: int,
    epochs: int,
    batch_size: int = 200,
    rate: float = 0.001,
) -> tuple[Any, ...]:
    """Return overlapping Gaussian clusters, one for each class."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(classes, columns)) * 3.5 / columns**0.5
    y = random.integers(classes, size=rows + N_QUERIES)
    X = (centres[y] + random.normal(size=(len(y), columns))).astype(np.float32)
    return X[:rows], y[:rows], X[rows:], hidden, epochs, batch_size, rate


def expect(X: Matrix, y: Indices, queries: Matrix, *_: Any) -> Indices:
    """Return the class with the nearest mean, which is the best rule for such clusters."""
    means = np.array([X[y == label].mean(axis=0) for label in range(y.max() + 1)])
    return ((queries[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)


def check(result: Any, expected: Indices) -> None:
    """Require nearly the classes of the best rule."""
    share = np.mean(require_shape(result, expected.shape, "classes") != expected)
    if share > MOST_DISAGREEMENT:
        raise AssertionError(f"{share:.1%} of the classes differ from the nearest mean's")


def work(rows: int, columns: int, hidden: int, classes: int, epochs: int, **_: Any) -> Work:
    """Two products with the first layer's weights and three with the second's, for each row in each epoch."""
    return Work(
        2 * epochs * rows * hidden * (2 * columns + 3 * classes), 4 * epochs * rows * columns, "float32"
    )


def _size(name: str, tier: Any, *shape: float, target: float | None = None) -> Size:
    names = ("rows", "columns", "hidden", "classes", "epochs", "batch_size", "rate")
    return Size(name, tier, dict(zip(names, shape, strict=False)), target)


LADDER = Ladder(
    name="mlp",
    title="Multilayer perceptron: epochs of Adam",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        _size("300x6-8-3", "quick", 300, 6, 8, 3, 4, 10, 0.02),
        _size("10kx32-64-5", "default", 10_000, 32, 64, 5, 5),
        _size("50kx64-128-10", "full", 50_000, 64, 128, 10, 10, target=4),
        _size("50kx16-32-3", "full", 50_000, 16, 32, 3, 5, target=3),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_batches", "numpy"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("scikit-learn", "sklearn", scikit_learn), Peer("PyTorch", "torch", pytorch)),
    work=work,
)
