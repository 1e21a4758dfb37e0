"""Scores sorted class by class: what every curve and area is read from.

Sorting two arrays of plain numbers is several times quicker than finding the order of one, since NumPy
then sorts in vector registers and nothing is gathered afterwards; and each class gets a thread.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.targets import check_targets, check_weights
from fastml._core.threads import run_tasks
from fastml._core.types import Array, Data, Vector
from fastml.metrics._inputs import as_doubles, read_labels, read_numbers
from fastml.metrics._labels import find_classes, require_label
from fastml.metrics._ranks import count_from_the_top, split_by_class

# Fewer scores are sorted before a second thread has woken up.
THREADED_ROWS = 30_000


class Side(NamedTuple):
    """One class's scores in ascending order, and their weights, all above zero."""

    scores: Vector
    weights: Vector | None


class Steps(NamedTuple):
    """Each distinct score, highest first, and the weight of the negatives and positives that reach it."""

    thresholds: Vector
    false: Vector
    true: Vector


def _sort(scores: Vector, weights: Vector | None) -> None:
    """Sort `scores` in place, and `weights` with them."""
    if weights is None:
        scores.sort()
        return
    # With each position written over a score's lowest bits, a plain sort gives nearly the right order.
    low_bits = (1 << len(scores).bit_length()) - 1
    order = scores.view(np.int64) & ~low_bits
    order |= np.arange(len(scores))
    # As integers, negative floats come in reverse order: flipping their other high bits mends that.
    order ^= (order >> 63) & (2**63 - 1 - low_bits)
    order.sort()
    order &= low_bits
    scores[:] = scores[order]
    if (scores[1:] < scores[:-1]).any():
        mended = scores.argsort(kind="stable")  # Close to linear on nearly sorted input.
        scores[:], order = scores[mended], order[mended]
    weights[:] = weights[order]


def rank(positive: Array, scores: Vector, weights: Vector | None) -> tuple[Side, Side]:
    """Return the sorted negatives and positives, given a mask and finite scores."""
    if weights is not None and not weights.all():
        counted = weights > 0
        positive, scores, weights = positive[counted], scores[counted], weights[counted]
    mask = np.ascontiguousarray(positive).view(np.uint8)

    def split(values: Vector) -> tuple[Vector, Vector]:
        both = np.empty(len(values))
        n_negatives = split_by_class(as_doubles(values), mask, both)
        return both[:n_negatives], both[n_negatives:]

    sides = list(map(Side, split(scores), (None, None) if weights is None else split(weights)))
    run_tasks(lambda side: _sort(*sides[side]), 2, None if len(scores) > THREADED_ROWS else 1)
    return sides[0], sides[1]


def running_total(weights: Vector) -> Vector:
    """Return the sums of the first 0, 1, ... and all weights."""
    totals = np.zeros(len(weights) + 1)
    np.cumsum(weights, out=totals[1:])
    return totals


def steps(negatives: Side, positives: Side) -> Steps:
    """Lower the threshold through all the scores."""
    columns = np.empty((3, len(negatives.scores) + len(positives.scores)))
    thresholds, false, true = columns[:, : count_from_the_top(negatives.scores, positives.scores, *columns)]
    if negatives.weights is not None and positives.weights is not None:
        false = running_total(negatives.weights[::-1])[false.astype(np.intp)]
        true = running_total(positives.weights[::-1])[true.astype(np.intp)]
    return Steps(thresholds, false, true)


def read_scores(y_true: Data, y_score: Data, sample_weight: Data) -> tuple[Array, Array, Vector | None]:
    """Return dense labels or indicators, finite scores in their own dtype, and weights."""
    truth = read_labels(y_true, None, "y_true")
    truth = truth if isinstance(truth, np.ndarray) else truth.toarray()
    scores = read_numbers(y_score, len(truth), "y_score")
    if not np.isfinite(scores).all():
        check_targets(scores, None, "y_score", several=True)
    return truth, scores, check_weights(sample_weight, len(truth))


def as_ranks(scores: Array) -> tuple[Array, Array | None]:
    """Replace integers that float64 would round, such as nanoseconds, by their ranks; and list them."""
    if scores.dtype.kind not in "iu" or max(int(scores.max()), -int(scores.min())) <= 2**53:
        return scores, None
    distinct, ranks = np.unique(scores, return_inverse=True)
    return ranks.reshape(scores.shape), distinct


def scored_classes(truth: Array, scores: Array, weights: Vector | None) -> Array:
    """Return the sorted classes. Beside one column of scores, one with no weight is not a third."""
    classes = find_classes(truth, "y_true")
    if len(classes) > 2 and scores.ndim == 1 and weights is not None:
        return find_classes(truth[weights > 0], "y_true")
    return classes


def require_one_column(truth: Array, scores: Array) -> None:
    """Refuse anything but one label and one score per row."""
    if truth.ndim != 1:
        raise ValueError("multilabel-indicator format is not supported: pass one column of y_true at a time.")
    if scores.ndim != 1:
        raise ValueError(
            f"y_score should be a 1d array, got an array of shape {scores.shape} instead. "
            "Pass the positive class's column, such as predict_proba(X)[:, 1]."
        )


def rows_of(label: Any, truth: Array, classes: Array) -> Array:
    """Return the mask of the rows that have `label`, which need not be one of the `classes`."""
    return truth == label if label in classes.tolist() else np.zeros(len(truth), bool)


def read_steps(y_true: Data, y_score: Data, pos_label: Any, sample_weight: Data) -> tuple[Steps, Any]:
    """Return the steps of `pos_label` against all other labels, and the dtype that the scores came in."""
    truth, scores, weights = read_scores(y_true, y_score, sample_weight)
    require_one_column(truth, scores)
    classes = scored_classes(truth, scores, weights)
    if pos_label is None:
        if len(classes) > 2:
            raise ValueError(
                "multiclass format is not supported: pass pos_label to set one class against the rest."
            )
        if not any(set(classes.tolist()) <= {negative, 1} for negative in (0, -1)):
            raise ValueError(
                f"y_true takes value in {{{', '.join(map(repr, classes.tolist()))}}} and pos_label is not "
                "specified: pass it, or use the labels 0 and 1, or -1 and 1."
            )
        pos_label = 1
    if len(classes) == 2:
        require_label(pos_label, classes)
    ranks, distinct = as_ranks(scores)
    found = steps(*rank(rows_of(pos_label, truth, classes), ranks, weights))
    if distinct is not None:
        found = found._replace(thresholds=distinct[found.thresholds.astype(np.intp)])
    return found, scores.dtype
