"""The areas under ROC and precision-recall curves, for two classes, many classes and many labels."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._core.parameters import check_choice, check_number
from fastml._core.types import Array, Data, Matrix, Vector
from fastml.metrics._curves import auc, warn_of_no_positives
from fastml.metrics._labels import class_codes, find_classes, require_label
from fastml.metrics._ranking import (
    Side,
    as_ranks,
    rank,
    read_scores,
    require_one_column,
    rows_of,
    running_total,
    scored_classes,
    steps,
)
from fastml.metrics._ranks import ordered_share
from fastml.metrics._tally import read_chosen

AVERAGES = ("macro", "weighted", "micro", "samples", None)


def _roc_area(negatives: Side, positives: Side, max_fpr: float = 1.0) -> float:
    if not (len(negatives.scores) and len(positives.scores)):
        message = "Only one class is present in y_true. ROC AUC score is not defined in that case."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
        return math.nan
    if max_fpr == 1:
        up_to = None if negatives.weights is None else running_total(negatives.weights)
        return ordered_share(negatives.scores, up_to, *positives)
    false, true = (np.append(0, counts / counts[-1]) for counts in steps(negatives, positives)[1:])
    cut = false.searchsorted(max_fpr, "right")
    true[cut] = np.interp(max_fpr, false[cut - 1 : cut + 1], true[cut - 1 : cut + 1])
    false[cut] = max_fpr
    # McClish's scale: guessing gives 0.5, and a perfect ranking 1.
    guessing = max_fpr**2 / 2
    return 0.5 + 0.5 * (auc(false[: cut + 1], true[: cut + 1]) - guessing) / (max_fpr - guessing)


def _average_precision(negatives: Side, positives: Side) -> float:
    if not len(positives.scores):
        warn_of_no_positives()
        return 0.0
    _, false, true = steps(negatives, positives)
    precision = np.divide(true, np.add(true, false, out=false), out=false)
    gained = true[0] * precision[0] + np.einsum("i,i", np.diff(true), precision[1:])
    return min(1.0, float(gained / true[-1]))


def _average_areas(
    area: Callable[[Side, Side], float],
    truth: Array,
    scores: Matrix,
    weights: Vector | None,
    average: str | None,
) -> Any:
    """Average `area` over the columns of an indicator matrix, or its rows, or pool all its cells."""
    if truth.shape != scores.shape:
        raise ValueError(f"y_score needs shape {truth.shape}, one column per class; got {scores.shape}.")
    if average == "micro":
        pooled = None if weights is None else weights.repeat(truth.shape[1])
        return area(*rank(truth.ravel(), scores.ravel(), pooled))
    importance = None
    if average == "weighted":
        importance = truth.sum(axis=0) if weights is None else weights @ truth
        if not importance.any():
            return 0.0
    if average == "samples":
        importance, weights = weights, None
    else:
        truth, scores = truth.T, scores.T
    areas = np.array([area(*rank(*line, weights)) for line in zip(truth, scores, strict=True)])
    if average is None:
        return areas
    # An area that is undefined does no harm where it has no weight.
    return float(
        np.average(areas if importance is None else np.where(importance, areas, 0), weights=importance)
    )


def _indicators(truth: Array, classes: Array, scores: Array) -> Array:
    """Return one column per class, in Fortran order, true in that class's rows."""
    if scores.shape[1:] != (len(classes),):
        raise ValueError(
            f"y_score needs shape {(len(truth), len(classes))}, one column for each of the classes; "
            f"got {scores.shape}."
        )
    return (np.arange(len(classes))[:, None] == class_codes(truth, classes, 0, len(truth))).T


def _one_against_one(members: Array, scores: Matrix, weights: Vector | None, average: str | None) -> float:
    """Average the areas of all ordered pairs of classes, sorting each class's part of each column once."""
    if average is None:
        raise NotImplementedError("average=None is not implemented for multi_class='ovo'.")
    check_choice("average, with multi_class='ovo',", average, ("macro", "weighted"))
    sides, sizes = [], []
    for member in members.T:
        rows = np.flatnonzero(member if weights is None else member & (weights > 0))
        own = None if weights is None else weights[rows]
        sides.append([rank(member[rows], column, own)[1] for column in scores[rows].T])
        sizes.append(len(rows) if own is None else own.sum())
    pairs = list(permutations(np.flatnonzero(sizes).tolist(), 2)) or list(permutations(range(len(sizes)), 2))
    areas = [_roc_area(sides[other][one], sides[one][one]) for one, other in pairs]
    importance = [sizes[one] + sizes[other] for one, other in pairs] if average == "weighted" else None
    return float(np.average(areas, weights=importance))


def roc_auc_score(
    y_true: Data,
    y_score: Data,
    *,
    average: str | None = "macro",
    sample_weight: Data = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Data = None,
) -> Any:
    """Return the area under the ROC curve: the chance that a positive row outscores a negative one.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_labels)
        Labels, or an indicator matrix.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes)
        Scores of the greater of two labels; or probabilities of each class, in sorted order; or scores of
        each label of an indicator matrix.
    average : {"macro", "weighted", "micro", "samples"} or None
        How to combine several classes' areas, as in `precision_recall_fscore_support`.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    max_fpr : float in (0, 1], optional
        Stop at this false positive rate, and rescale so that guessing still gives 0.5.
    multi_class : {"raise", "ovr", "ovo"}
        With over two classes: each against the rest, or against each other.
    labels : array-like, optional
        All of over two classes, sorted, for when `y_true` lacks some.

    Examples
    --------
    >>> from fastml.metrics import roc_auc_score
    >>> roc_auc_score([0, 1, 0, 1], [0.2, 0.4, 0.6, 0.8])
    0.75
    """
    check_choice("average", average, AVERAGES)
    check_choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    max_fpr = 1.0 if max_fpr is None else check_number("max_fpr", max_fpr, above=0, at_most=1)
    truth, scores, weights = read_scores(y_true, y_score, sample_weight)
    scores, _ = as_ranks(scores)
    if truth.ndim == 2:
        return _average_areas(partial(_roc_area, max_fpr=max_fpr), truth, scores, weights, average)
    classes = scored_classes(truth, scores, weights)
    if len(classes) <= 2 and scores.shape[1:] <= (2,):
        require_one_column(truth, scores)
        return _roc_area(*rank(truth == classes[-1], scores, weights), max_fpr)

    if multi_class == "raise":
        raise ValueError("multi_class must be in ('ovo', 'ovr') when there are more than two classes.")
    if max_fpr != 1:
        raise ValueError(
            f"Partial AUC computation not available in multiclass setting; got max_fpr={max_fpr}."
        )
    if labels is not None:
        given = read_chosen(labels)
        classes = find_classes(given, "labels")
        if classes.tolist() != given.tolist():
            raise ValueError(f"Parameter 'labels' must be unique and sorted; got {given.tolist()}.")
    members = _indicators(truth, classes, scores)
    if abs(np.einsum("ij->i", scores) - 1.0).max() > 1e-5:
        raise ValueError("Target scores need to be probabilities for multiclass roc_auc: each row sums to 1.")
    if multi_class == "ovo":
        return _one_against_one(members, scores, weights, average)
    check_choice("average, with multi_class='ovr',", average, ("macro", "weighted", "micro", None))
    return _average_areas(_roc_area, members, scores, weights, average)


def average_precision_score(
    y_true: Data,
    y_score: Data,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Data = None,
) -> Any:
    """Return the area under the precision-recall curve: the sum of precision times the gain in recall.

    Parameters
    ----------
    y_true, y_score, average, sample_weight
        As in `roc_auc_score`. Over two classes are each set against the rest.
    pos_label : label, default=1
        The positive one of two classes.

    Examples
    --------
    >>> from fastml.metrics import average_precision_score
    >>> average_precision_score([1, 0, 0, 1], [0.2, 0.4, 0.6, 0.8])
    0.75
    """
    check_choice("average", average, AVERAGES)
    truth, scores, weights = read_scores(y_true, y_score, sample_weight)
    scores, _ = as_ranks(scores)
    if truth.ndim == 1:
        classes = scored_classes(truth, scores, weights)
        if len(classes) <= 2:
            require_one_column(truth, scores)
            require_label(pos_label, classes)
            return _average_precision(*rank(rows_of(pos_label, truth, classes), scores, weights))
        truth = _indicators(truth, classes, scores)
    if pos_label != 1:
        raise ValueError(
            f"Parameter pos_label is fixed to 1 for several classes or labels; got {pos_label!r}."
        )
    return _average_areas(_average_precision, truth, scores, weights, average)
