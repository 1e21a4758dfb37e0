"""Accuracy and the confusion matrix."""

import warnings

import numpy as np

from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_flag
from fastml._core.types import Array, Data, Vector
from fastml.metrics._inputs import reduce_rows
from fastml.metrics._labels import positions
from fastml.metrics._tally import like_weights, read_chosen, read_pairs, tally


def _right_and_wrong(right: Array, weights: Vector | None) -> Vector:
    if weights is None:
        count = np.count_nonzero(right)
        return np.array([count, len(right) - count])
    return np.array([(weights * right).sum(), (weights * ~right).sum()])


def _compare_block(truth: Array, predicted: Array, weights: Vector | None, start: int, stop: int) -> Vector:
    right = truth[start:stop] == predicted[start:stop]
    return _right_and_wrong(right, None if weights is None else weights[start:stop])


def accuracy_score(
    y_true: Data, y_pred: Data, *, normalize: bool = True, sample_weight: Data = None
) -> float:
    """Return the share of rows whose prediction is right.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        Whole numbers, booleans or strings; or indicator matrices, where a row must match in full.
    normalize : bool, default=True
        If False, return the number, or weight, of the right rows.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.

    Examples
    --------
    >>> from fastml.metrics import accuracy_score
    >>> accuracy_score(["cat", "dog", "dog", "cat"], ["cat", "dog", "cat", "cat"])
    0.75
    """
    normalize = check_flag("normalize", normalize)
    pairs = read_pairs(y_true, y_pred, sample_weight)
    if pairs.multilabel:
        right, wrong = _right_and_wrong((pairs.truth != pairs.predicted).sum(axis=1) == 0, pairs.weights)
    elif pairs.truth.dtype.kind in "biu" and pairs.predicted.dtype.kind in "biu":
        # Every integer is a valid label, so there is nothing to check or to number.
        right, wrong = reduce_rows(_compare_block, np.add, pairs, 2)
    else:
        cells = tally(pairs)
        right, wrong = _right_and_wrong(cells.truth == cells.predicted, cells.counts)
    return float(right / (right + wrong) if normalize else right)


def confusion_matrix(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    sample_weight: Data = None,
    normalize: str | None = None,
) -> Array:
    """Return the table whose entry (i, j) counts the rows of class i that were predicted as class j.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Whole numbers, booleans or strings.
    labels : array-like, optional
        The classes to show, in order. By default, all that occur, sorted.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    normalize : {"true", "pred", "all"}, optional
        Divide by the sum of each row, of each column, or of the whole table.

    Examples
    --------
    >>> from fastml.metrics import confusion_matrix
    >>> confusion_matrix(["cat", "dog", "dog", "cat"], ["cat", "dog", "cat", "cat"])
    array([[2, 0],
           [1, 1]])
    """
    check_choice("normalize", normalize, ("true", "pred", "all", None))
    pairs = read_pairs(y_true, y_pred, sample_weight)
    if pairs.multilabel:
        raise ValueError("multilabel-indicator is not supported: confusion_matrix needs one label per row.")
    classes, rows, columns, counts = tally(pairs)
    size = len(classes)
    if labels is not None:
        chosen = read_chosen(labels)
        size = len(chosen)
        place = np.full(len(classes) + 1, -1)  # The extra entry takes the labels that are no class.
        place[positions(chosen, classes)] = np.arange(size)
        rows, columns = place[rows], place[columns]
        if rows.max() < 0:
            raise ValueError(f"At least one label specified must be in y_true; got {chosen.tolist()}.")
        shown = (rows >= 0) & (columns >= 0)
        rows, columns, counts = rows[shown], columns[shown], counts[shown]
    require_memory(16 * size**2, f"A confusion matrix of {size:,} classes", "Choose fewer with labels=.")
    table = np.bincount(rows * size + columns, counts, size**2).reshape(size, size)
    if size == 1:
        message = "A single label was found in 'y_true' and 'y_pred'. Pass labels= to get the full table."
        warnings.warn(message, stacklevel=2)
    if normalize is None:
        return like_weights(table, sample_weight)
    totals = table.sum(axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True)
    return table / np.where(totals > 0, totals, 1)
