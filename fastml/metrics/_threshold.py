"""Choosing the score from which a row is called positive."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._core.parameters import check_number
from fastml._core.types import Data
from fastml.metrics._ranking import read_steps


class Threshold(NamedTuple):
    """The rule `y_score >= threshold`, and how it does on the rows that chose it."""

    threshold: float
    #: 1 when no row is called positive.
    precision: float
    recall: float
    #: The weighted number of each error.
    false_positives: float
    false_negatives: float


def choose_threshold(
    y_true: Data,
    y_score: Data,
    *,
    min_recall: float | None = None,
    min_precision: float | None = None,
    false_positive_cost: float | None = None,
    false_negative_cost: float | None = None,
    pos_label: Any = None,
    sample_weight: Data = None,
) -> Threshold:
    """Return the best threshold for a required recall or precision, or for the costs of the two errors.

    Choose it on validation data: its figures are optimistic for the rows that chose it.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As in `roc_curve`.
    min_recall : float in (0, 1], optional
        Alone: the most precise threshold that reaches this recall, and of those the one that finds most.
    min_precision : float in (0, 1], optional
        Alone or with `min_recall`: the threshold that finds most at this precision or better.
    false_positive_cost, false_negative_cost : float, optional
        Given together: the highest threshold of least total cost, among those that meet any requirement.
        It is infinite if calling nothing positive costs least.

    Returns
    -------
    Threshold
        With `threshold`, `precision`, `recall`, `false_positives` and `false_negatives`.

    Examples
    --------
    >>> from fastml.metrics import choose_threshold
    >>> y, scores = [0, 1, 0, 1], [0.2, 0.4, 0.6, 0.8]
    >>> choose_threshold(y, scores, min_recall=0.9).threshold
    0.4
    >>> choose_threshold(y, scores, false_positive_cost=5, false_negative_cost=1).threshold
    0.8
    """
    priced = false_positive_cost is not None or false_negative_cost is not None
    if priced:
        alarm_cost = check_number("false_positive_cost", false_positive_cost, at_least=0)
        miss_cost = check_number("false_negative_cost", false_negative_cost, at_least=0)
    elif min_recall is None and min_precision is None:
        raise ValueError("Give min_recall, min_precision, or false_positive_cost and false_negative_cost.")
    (thresholds, false, true), _ = read_steps(y_true, y_score, pos_label, sample_weight)
    if not true[-1]:
        raise ValueError("y_true has no positive row, so there is nothing for a threshold to find.")
    precision, recall, missed = true / (true + false), true / true[-1], true[-1] - true

    allowed = np.ones(len(thresholds), bool)
    if min_recall is not None:
        allowed = recall >= check_number("min_recall", min_recall, above=0, at_most=1)
    if min_precision is not None:
        reachable = precision[allowed].max()
        allowed &= precision >= check_number("min_precision", min_precision, above=0, at_most=1)
        if not allowed.any():
            also = "" if min_recall is None else f" with min_recall={min_recall}"
            raise ValueError(
                f"No threshold reaches min_precision={min_precision}{also}; the best is {reachable:.4g}."
            )

    if priced:
        costs = np.where(allowed, alarm_cost * false + miss_cost * missed, np.inf)
        best = costs.argmin()
        if min_recall is None and min_precision is None and miss_cost * true[-1] <= costs[best]:
            return Threshold(math.inf, 1.0, 0.0, 0.0, float(true[-1]))
    else:
        if min_precision is None:
            allowed &= precision == precision[allowed].max()
        best = np.where(allowed, recall, -1).argmax()
    return Threshold(*(column[best].item() for column in (thresholds, precision, recall, false, missed)))
