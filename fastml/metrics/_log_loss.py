"""The loss of predicted probabilities."""

import warnings
from functools import partial

import numpy as np

from fastml._core.parameters import check_flag
from fastml._core.table import FLOATS
from fastml._core.targets import check_targets
from fastml._core.types import Array, Data, Matrix, Vector
from fastml.metrics._inputs import (
    as_doubles,
    block_weights,
    read_columns,
    read_labels,
    read_lazily,
    read_weights,
    reduce_rows,
)
from fastml.metrics._labels import LABEL_COST, class_codes, find_classes
from fastml.metrics._sums import pick_probabilities
from fastml.metrics._tally import read_chosen

LOGARITHM_COST = 10


def _block_loss(
    classes: Array, truth: Array, probabilities: Matrix, weights: Vector | None, start: int, stop: int
) -> Vector:
    """Return the rows' weight, their weighted loss, and 1 if a row's probabilities do not sum to one."""
    block = probabilities[start:stop]
    low, high = block.min(), block.max()
    if not 0 <= low <= high <= 1:
        check_targets(probabilities, None, "y_proba", several=True)
        wrong = f"greater than 1: {high}" if high > 1 else f"lower than 0: {low}"
        raise ValueError(f"y_proba contains values {wrong}. Pass probabilities, not scores.")
    epsilon = float(np.finfo(block.dtype if block.dtype in (*FLOATS, np.float16) else np.float64).eps)
    if truth.ndim == 2:
        block = np.hstack([1 - block, block]) if block.shape[1] == 1 else block
        logs = np.log(as_doubles(block).clip(epsilon, 1 - epsilon))
        logs, worst = (truth[start:stop] * logs).sum(axis=1), abs(block.sum(axis=1) - 1).max()
    else:
        logs = np.empty(stop - start)
        worst = pick_probabilities(as_doubles(block), class_codes(truth, classes, start, stop), logs)
        np.log(logs.clip(epsilon, 1 - epsilon, out=logs), out=logs)
    weights, weight = block_weights(weights, start, stop)
    return np.array([weight, -(logs if weights is None else logs * weights).sum(), worst > epsilon**0.5])


def log_loss(
    y_true: Data, y_proba: Data, *, normalize: bool = True, sample_weight: Data = None, labels: Data = None
) -> float:
    """Return the weighted mean of -log p, where p is the probability given to the row's true class.

    p is kept one machine epsilon of its dtype away from 0 and 1, so the loss is finite.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        Labels, or an indicator matrix.
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        One column per class, in sorted order; or the probability of the greater of two classes.
    normalize : bool, default=True
        If False, return the sum.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    labels : array-like, optional
        All the classes, for when `y_true` lacks some.

    Examples
    --------
    >>> from fastml.metrics import log_loss
    >>> round(log_loss(["ham", "spam"], [[0.9, 0.1], [0.2, 0.8]]), 4)
    0.1643
    """
    normalize = check_flag("normalize", normalize)
    truth = read_lazily(read_labels, y_true, None, "y_true")
    n_rows = truth.shape[0]
    probabilities = read_columns(y_proba, n_rows, "y_proba")
    weights = read_weights(sample_weight, truth, probabilities)
    n_columns = probabilities.shape[1]
    if truth.ndim == 2:
        classes = np.arange(truth.shape[1])
    elif labels is None:
        classes = find_classes(truth, "y_true")
        in_memory = all(isinstance(rows, np.ndarray) for rows in (truth, probabilities, weights))
        if len(classes) > max(2, n_columns) and in_memory:  # The extra ones may have no weight.
            truth, probabilities, weights = (rows[weights > 0] for rows in (truth, probabilities, weights))
            classes = find_classes(truth, "y_true")
    else:
        given = read_chosen(labels)
        classes = find_classes(given, "labels")
        if classes.tolist() != given.tolist():
            message = f"Labels passed were {given}, but y_proba's columns are taken as {classes.tolist()}."
            warnings.warn(message, stacklevel=2)
    if len(classes) != max(2, n_columns):
        raise ValueError(
            f"y_proba is for {max(2, n_columns)} classes, but {'y_true' if labels is None else 'labels'} "
            f"has a different number of classes: {classes.tolist()}. Pass all the classes as labels=."
        )
    cost = LABEL_COST + LOGARITHM_COST + 2 * n_columns
    rows = (truth, probabilities, weights)
    weight, loss, unnormalised = reduce_rows(partial(_block_loss, classes), np.add, rows, cost)
    if unnormalised:
        warnings.warn("The y_prob values do not sum to one. Make sure to pass probabilities.", stacklevel=2)
    return float(loss / weight if normalize else loss)
