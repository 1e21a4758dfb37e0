"""The margins of the confusion matrix, and precision, recall and F-beta from them."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._core.parameters import check_choice
from fastml._core.types import Array, Data, Vector
from fastml.metrics._labels import positions
from fastml.metrics._tally import Pairs, read_chosen, tally

MEASURES = ("precision", "recall", "f-score")


class Margins(NamedTuple):
    """For each class, the weight of its right predictions, of all its predictions, and of its true rows."""

    hits: Vector
    predicted: Vector
    true: Vector


def class_margins(pairs: Pairs) -> tuple[Array, Margins]:
    """Return the classes and their margins, in memory that is linear in the classes."""
    if pairs.multilabel:
        matrices = (pairs.truth * pairs.predicted, pairs.predicted, pairs.truth)
        sums = (
            matrix.sum(axis=0) if pairs.weights is None else pairs.weights @ matrix for matrix in matrices
        )
        return np.arange(pairs.truth.shape[1]), Margins(*sums)
    classes, truth, predicted, counts = tally(pairs)
    return classes, Margins(
        np.bincount(truth, counts * (truth == predicted), len(classes)),
        np.bincount(predicted, counts, len(classes)),
        np.bincount(truth, counts, len(classes)),
    )


def _columns(pairs: Pairs, chosen: Array) -> Array:
    found = positions(chosen, np.arange(pairs.truth.shape[1]))
    if found.min() < 0:
        last = pairs.truth.shape[1] - 1
        raise ValueError(f"All labels must be in 0..{last} for multilabel targets; got {chosen.tolist()}.")
    return found


def choose_margins(pairs: Pairs, classes: Array, margins: Margins, chosen: Array) -> Margins:
    """Return the margins of the `chosen` labels, with zeros for those that do not occur."""
    found = _columns(pairs, chosen) if pairs.multilabel else positions(chosen, classes)
    return Margins(*(margin[found] * (found >= 0) for margin in margins))


def row_margins(pairs: Pairs, labels: Data) -> Margins:
    """Return the margins of each row of indicator matrices."""
    if not pairs.multilabel:
        raise ValueError("average='samples' is only for multilabel targets. Use accuracy_score instead.")
    truth, predicted = pairs.truth, pairs.predicted
    if labels is not None:
        columns = _columns(pairs, read_chosen(labels))
        truth, predicted = truth[:, columns], predicted[:, columns]
    return Margins((truth * predicted).sum(axis=1), predicted.sum(axis=1), truth.sum(axis=1))


def _check_zero_division(value: Any) -> float:
    if isinstance(value, float | np.floating) and math.isnan(value):
        return math.nan
    return 0.0 if check_choice("zero_division", value, ("warn", 0, 1, math.nan)) == "warn" else float(value)


def _mean(values: Vector, weights: Vector | None) -> float:
    """Average the values that are not NaN; if those all weigh nothing, they count equally."""
    known = ~np.isnan(values)
    values = values[known]
    if weights is not None and (total := weights[known].sum()):
        return float((values * weights[known]).sum() / total)
    return float(values.sum() / len(values)) if len(values) else math.nan


def measure(
    name: str,
    margins: Margins,
    average: str | None,
    row_weights: Vector | None,
    *,
    beta: float = 1.0,
    zero_division: Any,
    warn: bool = True,
) -> Any:
    """Return one of `MEASURES`, for each class or averaged."""
    fallback = _check_zero_division(zero_division)
    hits, predicted, true = (
        (margin.sum(keepdims=True) for margin in margins) if average == "micro" else margins
    )
    if name == "precision" or (name == "f-score" and beta == 0):
        whole, missing = predicted, "predicted"
    elif name == "recall" or beta * beta == math.inf:
        whole, missing = true, "true"
    else:
        hits, whole, missing = (1 + beta**2) * hits, beta**2 * true + predicted, "true nor predicted"
    values = np.divide(hits, whole, out=np.full(len(whole), fallback), where=whole > 0)
    if warn and zero_division == "warn" and not whole.all():
        each, other = ("samples", "labels") if average == "samples" else ("labels", "samples")
        # Worded as scikit-learn's, which users' warning filters match.
        warnings.warn(
            f"{name.capitalize()} is ill-defined and being set to 0.0 "
            f"{'due to' if len(whole) == 1 else f'in {each} with'} no {missing} {other}. "
            "Use `zero_division` parameter to control this behavior.",
            UndefinedMetricWarning,
            stacklevel=3,
        )
    if average is None:
        return values
    return _mean(values, true if average == "weighted" else row_weights if average == "samples" else None)
