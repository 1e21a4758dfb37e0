"""ROC and precision-recall curves. A row is called positive when its score is at least the threshold."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._core.parameters import check_flag
from fastml._core.targets import check_rows
from fastml._core.types import Array, Data, Vector
from fastml.metrics._inputs import as_floats
from fastml.metrics._ranking import Steps, read_steps
from fastml.metrics._sums import trapezoids


def _keep(steps: Steps, inner: Array) -> Steps:
    """Return the first and last steps, and those between where `inner` holds."""
    kept = np.flatnonzero(np.concatenate([[True], inner, [True]]))
    return Steps(*(column[kept] for column in steps))


def _rate(counts: Vector, missing: str, kind: str) -> Vector:
    rate = np.zeros(len(counts) + 1)
    if counts[-1]:
        np.divide(counts, counts[-1], out=rate[1:])
        return rate
    message = f"No {missing} samples in y_true, {kind} positive value should be meaningless"
    warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
    return rate + np.nan


def roc_curve(
    y_true: Data,
    y_score: Data,
    *,
    pos_label: Any = None,
    sample_weight: Data = None,
    drop_intermediate: bool = True,
) -> tuple[Vector, Vector, Vector]:
    """Return the false and true positive rates at each threshold, from infinity down, and the thresholds.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Labels.
    y_score : array-like of shape (n_samples,)
        Probabilities of the positive class, or any scores that rise with them.
    pos_label : label, optional
        The positive class. It may be left out when the labels are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    drop_intermediate : bool, default=True
        Leave out points that do not change the plotted curve.

    Examples
    --------
    >>> from fastml.metrics import roc_curve
    >>> false_rate, true_rate, thresholds = roc_curve([0, 1, 0, 1], [0.2, 0.4, 0.6, 0.8])
    >>> true_rate.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    steps, _ = read_steps(y_true, y_score, pos_label, sample_weight)
    if check_flag("drop_intermediate", drop_intermediate) and len(steps.true) > 2:
        false, true = np.diff(steps.false), np.diff(steps.true)
        steps = _keep(steps, (false[1:] != false[:-1]) | (true[1:] != true[:-1]))
    thresholds = np.concatenate([[np.inf], steps.thresholds])
    return _rate(steps.false, "negative", "false"), _rate(steps.true, "positive", "true"), thresholds


def warn_of_no_positives() -> None:
    """Say that recall is undefined."""
    warnings.warn("No positive class found in y_true, recall is set to one for all thresholds.", stacklevel=3)


def precision_recall_curve(
    y_true: Data,
    y_score: Data,
    *,
    pos_label: Any = None,
    sample_weight: Data = None,
    drop_intermediate: bool = False,
) -> tuple[Vector, Vector, Vector]:
    """Return precision and recall at each threshold, from the lowest up, and the thresholds.

    A last point, of precision 1 and recall 0, has no threshold. The parameters are `roc_curve`'s.

    Examples
    --------
    >>> from fastml.metrics import precision_recall_curve
    >>> precision, recall, thresholds = precision_recall_curve([0, 1, 0, 1], [0.2, 0.4, 0.6, 0.8])
    >>> recall.tolist()
    [1.0, 1.0, 0.5, 0.5, 0.0]
    """
    steps, dtype = read_steps(y_true, y_score, pos_label, sample_weight)
    if check_flag("drop_intermediate", drop_intermediate) and len(steps.true) > 2:
        steps = _keep(steps, steps.true[2:] != steps.true[:-2])
    thresholds, false, true = (column[::-1] for column in steps)
    precision, recall = np.empty((2, len(true) + 1))
    precision[-1], recall[-1] = 1, 0
    np.divide(true, np.add(true, false, out=precision[:-1]), out=precision[:-1])
    if true[0]:
        np.divide(true, true[0], out=recall[:-1])
    else:
        warn_of_no_positives()
        recall[:-1] = 1
    return precision, recall, thresholds.astype(dtype)


def auc(x: Data, y: Data) -> float:
    """Return the area under straight lines through the points (x, y), where x only rises or only falls.

    Examples
    --------
    >>> from fastml.metrics import auc
    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    # NaN passes through: it is how `roc_curve` gives an undefined rate.
    x = as_floats(check_rows(x, None, "x"))
    y = as_floats(check_rows(y, len(x), "y"))
    if len(x) < 2:
        raise ValueError(f"At least 2 points are needed to compute area under curve, but x has {len(x)}.")
    area, rises, falls = trapezoids(x, y)
    if rises and falls:
        raise ValueError("x is neither increasing nor decreasing. Sort the points by x.")
    return -area if falls else area
