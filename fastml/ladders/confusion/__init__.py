"""The confusion matrix: `run(truth, predicted)` counts each pair of the labels 0, 1, 2 and so on."""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.types import Indices
from fastml.ladders.checks import require_close, require_shape
from fastml.ladders.registry import Ladder, Peer, Size, Version


def make(rows: int, classes: int = 10) -> tuple[Indices, Indices]:
    """Return true labels, and predictions of which about a third are guesses."""
    rng = np.random.default_rng(0)
    truth, guesses = rng.integers(classes, size=(2, rows))
    return truth, np.where(rng.random(rows) < 0.3, guesses, truth)


def expect(truth: Indices, predicted: Indices) -> Indices:
    """Return the counts, one unbuffered addition at a time."""
    table = np.zeros((max(truth.max(), predicted.max()) + 1,) * 2, np.int64)
    np.add.at(table, (truth, predicted), 1)
    return table


def check(result: Any, expected: Indices) -> None:
    """Require every count."""
    require_close(require_shape(result, expected.shape, "table").ravel(), expected.ravel(), "table.flat")


def scikit_learn(truth: Indices, predicted: Indices) -> Indices:
    from sklearn.metrics import confusion_matrix

    return confusion_matrix(truth, predicted)


LADDER = Ladder(
    name="confusion",
    title="Confusion matrix: counting pairs of labels",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("100k", "quick", {"rows": 100_000}),
        Size("1M", "default", {"rows": 1_000_000}),
        Size("5M", "full", {"rows": 5_000_000}, target=20),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_bincount", "numpy", up_to="default"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("scikit-learn", "sklearn", scikit_learn),),
    awkward={"two classes": partial(make, 31, 2)},
)
