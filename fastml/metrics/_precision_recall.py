"""The public scores of precision and recall. Their parameters are described once, in the first."""

import warnings
from collections.abc import Collection
from typing import Any

from fastml._core.parameters import check_choice, check_number
from fastml._core.types import Array, Data, Vector
from fastml.metrics._labels import require_label, unite
from fastml.metrics._margins import MEASURES, Margins, choose_margins, class_margins, measure, row_margins
from fastml.metrics._tally import like_weights, read_chosen, read_pairs


def _margins(
    y_true: Data, y_pred: Data, labels: Data, pos_label: Any, average: str | None, sample_weight: Data
) -> tuple[Margins, str | None, Vector | None]:
    """Check the arguments, and return the three that `measure` takes after the name."""
    check_choice("average", average, ("binary", "micro", "macro", "weighted", "samples", None))
    pairs = read_pairs(y_true, y_pred, sample_weight)
    if average != "binary" and pos_label not in (None, 1):
        message = f"Note that pos_label (set to {pos_label!r}) is ignored when average != 'binary'."
        warnings.warn(f"{message} Use labels=[pos_label] to score one class.", stacklevel=3)
    if average == "samples":
        return row_margins(pairs, labels), average, pairs.weights
    classes, margins = class_margins(pairs)
    if average == "binary":
        if pairs.multilabel or len(classes) > 2:
            raise ValueError(
                f"Target is {'multilabel-indicator' if pairs.multilabel else 'multiclass'} but "
                "average='binary'. Please choose another average setting, such as 'macro' or None."
            )
        require_label(pos_label, classes)
        labels = [pos_label]
    elif labels is not None:
        unite([classes, read_chosen(labels)])  # Refuses strings for numbers, which would match nothing.
    if labels is not None:
        margins = choose_margins(pairs, classes, margins, read_chosen(labels))
    return margins, average, None


def precision_recall_fscore_support(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float = 1.0,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = MEASURES,
    sample_weight: Data = None,
    zero_division: Any = "warn",
) -> tuple[Any, Any, Any, Array | None]:
    """Return precision, recall, F-beta and, unless they are averaged, each class's number of true rows.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        Whole numbers, booleans or strings; or indicator matrices, dense or sparse.
    beta : float, default=1.0
        How many times more recall matters than precision.
    labels : array-like, optional
        The classes to score, in order, unless `average` is "binary". By default all, sorted.
    pos_label : label, default=1
        The class to score when `average` is "binary".
    average : {"binary", "micro", "macro", "weighted", "samples"} or None
        Score `pos_label` alone; pool all classes' counts; average the classes equally, or by their true
        rows; average the rows of indicator matrices; or return one figure per class.
    warn_for : collection of str
        The measures whose undefined values cause a warning.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    zero_division : "warn", 0, 1 or NaN
        The value of 0/0. "warn" gives 0 and a warning; averages leave NaN out.

    Examples
    --------
    >>> from fastml.metrics import precision_recall_fscore_support
    >>> precision_recall_fscore_support([0, 0, 0, 1], [1, 1, 1, 1], average="binary")
    (0.25, 1.0, 0.4, None)
    """
    beta = check_number("beta", beta, at_least=0, infinite=True)
    counted = _margins(y_true, y_pred, labels, pos_label, average, sample_weight)
    precision, recall, f_score = (
        measure(name, *counted, beta=beta, zero_division=zero_division, warn=name in warn_for)
        for name in MEASURES
    )
    return precision, recall, f_score, None if average else like_weights(counted[0].true, sample_weight)


def precision_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the share of a class's predictions that are right.

    The parameters are those of `precision_recall_fscore_support`.

    Examples
    --------
    >>> from fastml.metrics import precision_score
    >>> precision_score([0, 0, 0, 1], [1, 1, 1, 1])
    0.25
    """
    counted = _margins(y_true, y_pred, labels, pos_label, average, sample_weight)
    return measure("precision", *counted, zero_division=zero_division)


def recall_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the share of a class's rows that are found.

    The parameters are those of `precision_recall_fscore_support`.

    Examples
    --------
    >>> from fastml.metrics import recall_score
    >>> recall_score([0, 0, 0, 1], [1, 1, 1, 1])
    1.0
    """
    counted = _margins(y_true, y_pred, labels, pos_label, average, sample_weight)
    return measure("recall", *counted, zero_division=zero_division)


def f1_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: Any = "warn",
) -> Any:
    """Return the harmonic mean of precision and recall.

    The parameters are those of `precision_recall_fscore_support`.

    Examples
    --------
    >>> from fastml.metrics import f1_score
    >>> f1_score([0, 0, 0, 1], [1, 1, 1, 1])
    0.4
    """
    counted = _margins(y_true, y_pred, labels, pos_label, average, sample_weight)
    return measure("f-score", *counted, zero_division=zero_division)


def fbeta_score(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: Any = "warn",
) -> Any:
    """Return (1 + β²) precision · recall / (β² precision + recall).

    The parameters are those of `precision_recall_fscore_support`.

    Examples
    --------
    >>> from fastml.metrics import fbeta_score
    >>> fbeta_score([0, 0, 0, 1], [1, 1, 1, 1], beta=2)
    0.625
    """
    beta = check_number("beta", beta, at_least=0, infinite=True)
    counted = _margins(y_true, y_pred, labels, pos_label, average, sample_weight)
    return measure("f-score", *counted, beta=beta, zero_division=zero_division)
