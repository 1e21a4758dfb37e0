"""ROC AUC: `run(truth, scores)` returns the share of (0, 1) pairs of rows that the scores put in order."""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.types import Indices, Vector
from fastml.ladders.checks import require_close, require_shape
from fastml.ladders.registry import Ladder, Peer, Size, Version


def make(rows: int, decimals: int = 15) -> tuple[Indices, Vector]:
    """Return labels 0 and 1, and normal scores that are one deviation higher for 1."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=rows)
    return truth, (rng.standard_normal(rows) + truth).round(decimals)


def expect(truth: Indices, scores: Vector) -> Vector:
    """Return the area by Mann and Whitney's sum of ranks."""
    from scipy.stats import rankdata

    positives = int(truth.sum())
    pairs = rankdata(scores)[truth == 1].sum() - positives * (positives + 1) / 2
    return np.array([pairs / (positives * (len(truth) - positives))])


def check(result: Any, expected: Vector) -> None:
    """Require the area."""
    require_close(require_shape(result, (), "area")[None], expected, "area")


def scikit_learn(truth: Indices, scores: Vector) -> float:
    from sklearn.metrics import roc_auc_score

    return roc_auc_score(truth, scores)


LADDER = Ladder(
    name="roc_auc",
    title="ROC AUC: ranking scores",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("50k", "quick", {"rows": 50_000}),
        Size("500k", "default", {"rows": 500_000}),
        Size("5M", "full", {"rows": 5_000_000}, target=8),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_search", "numpy", up_to="default"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("scikit-learn", "sklearn", scikit_learn),),
    awkward={"many ties": partial(make, 200, 0)},
)
