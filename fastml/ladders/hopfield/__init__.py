"""Storing patterns by the projection rule, and recalling them from probes with a quarter hidden.

`run(patterns, probes)` returns the recalled rows. Probe i is made from pattern `i % len(patterns)`.
"""

from typing import Any

import numpy as np

from fastml._core.types import Matrix
from fastml.ladders.checks import require_shape
from fastml.ladders.registry import Ladder, Size, Version


def expect(patterns: Matrix, probes: Matrix) -> Matrix:
    """Return the pattern that each probe was made from."""
    return patterns[np.arange(len(probes)) % len(patterns)]


def make(patterns: int, neurons: int, probes: int) -> tuple[Matrix, Matrix]:
    """Return random patterns of -1 and 1, and probes with NaN for the hidden entries."""
    random = np.random.default_rng(0)
    stored = random.choice(np.array([-1, 1], np.float32), (patterns, neurons))
    hidden = random.random((probes, neurons)) < 0.25
    return stored, np.where(hidden, np.float32("nan"), expect(stored, hidden))


def check(result: Any, expected: Matrix) -> None:
    """Require 99 rows in 100 to be exact: the order of updates may send a rare probe elsewhere."""
    wrong = (require_shape(result, expected.shape, "recalled rows") != expected).any(axis=1)
    if wrong.mean() > 0.01:
        raise AssertionError(f"{wrong.sum()} of {len(wrong)} rows are wrong, first row {wrong.argmax()}")


LADDER = Ladder(
    name="hopfield",
    title="Hopfield network: store and recall",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("8x80x30", "quick", {"patterns": 8, "neurons": 80, "probes": 30}),
        Size("40x200x10k", "default", {"patterns": 40, "neurons": 200, "probes": 10_000}),
        Size("40x200x100k", "full", {"patterns": 40, "neurons": 200, "probes": 100_000}, target=2),
        Size("100x1kx10k", "full", {"patterns": 100, "neurons": 1_000, "probes": 10_000}, target=2),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_together", "numpy"),
        Version("shipped", "shipped"),
    ),
)
