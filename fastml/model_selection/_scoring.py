"""Scoring predictions that a sweep made without an estimator."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from fastml import metrics
from fastml._core.types import Array, Data, Matrix, Vector

#: `score(model, X, y, sample_weight=...)`, higher for a better model, as in scikit-learn.
Scorer = Callable[..., float]

_ON_NUMBERS: dict[str, Any] = {
    "r2": metrics.r2_score,
    "neg_mean_absolute_error": metrics.mean_absolute_error,
    "neg_mean_squared_error": metrics.mean_squared_error,
    "neg_root_mean_squared_error": metrics.root_mean_squared_error,
}
_ON_PREDICTIONS: dict[str, Any] = _ON_NUMBERS | {"accuracy": metrics.accuracy_score}
_ON_PREDICTIONS |= {
    name + ("" if average == "binary" else f"_{average}"): partial(metric, average=average)
    for name, metric in [
        ("f1", metrics.f1_score),
        ("precision", metrics.precision_score),
        ("recall", metrics.recall_score),
    ]
    for average in ("binary", "micro", "macro", "weighted")
}
_ON_PROBABILITIES: dict[str, Any] = {
    "average_precision": metrics.average_precision_score,
    "neg_log_loss": metrics.log_loss,
    "roc_auc": metrics.roc_auc_score,
} | {
    f"roc_auc_{pairing}{suffix}": partial(metrics.roc_auc_score, multi_class=pairing, average=average)
    for pairing in ("ovr", "ovo")
    for suffix, average in [("", "macro"), ("_weighted", "weighted")]
}


class _Predictions(BaseEstimator):
    """What a scorer gets in place of a fitted model: it answers for the rows being scored."""

    def __init__(self, X: Data, respond: Callable[[str], Array]) -> None:
        self.X, self.respond = X, respond

    def _answer(self, method: str, X: Data) -> Array:
        if X is not self.X:
            raise ValueError(f"In a sweep, a scorer can only call {method} on the X that it was given.")
        return self.respond(method)

    def predict(self, X: Data) -> Array:
        return self._answer("predict", X)


class RegressorPredictions(RegressorMixin, _Predictions):
    """Stands in for a regressor."""


class ClassifierPredictions(ClassifierMixin, _Predictions):
    """Stands in for a classifier."""

    def __init__(self, X: Data, respond: Callable[[str], Array], classes: Array) -> None:
        super().__init__(X, respond)
        self.classes = self.classes_ = classes

    def predict_proba(self, X: Data) -> Array:
        return self._answer("predict_proba", X)


def _score_by_name(name: str, model: Any, X: Data, y: Array, **options: Any) -> float:
    sign = -1 if name.startswith("neg_") else 1
    if name in _ON_PREDICTIONS:
        return sign * _ON_PREDICTIONS[name](y, model.predict(X), **options)
    probabilities = model.predict_proba(X)
    if probabilities.shape[1] == 2:
        positive = 1 if name != "average_precision" else np.argmax(model.classes_ == 1)
        probabilities = probabilities[:, positive]
    if name != "average_precision":
        options["labels"] = model.classes_  # A fold's validation rows may lack a class.
    return sign * _ON_PROBABILITIES[name](y, probabilities, **options)


def column_scorer(scoring: Any) -> Callable[[Vector, Matrix, Vector | None], Vector] | None:
    """Return a regression's scorer of many columns of predictions at once, if `scoring` has one."""
    name = "r2" if scoring is None else scoring
    if not isinstance(name, str) or name not in _ON_NUMBERS:
        return None

    def score(y: Vector, predicted: Matrix, weights: Vector | None) -> Vector:
        truth = np.broadcast_to(y[:, None], predicted.shape)
        scores = _ON_NUMBERS[name](truth, predicted, sample_weight=weights, multioutput="raw_values")
        return np.full(predicted.shape[1], -scores if name.startswith("neg_") else scores)

    return score


def check_scoring(scoring: Any, *, classify: bool) -> Scorer:
    """Return the scorer that `scoring` names. The common names use fastml's metrics."""
    if scoring is None:
        scoring = "accuracy" if classify else "r2"
    if isinstance(scoring, str):
        if scoring in _ON_PROBABILITIES and not classify:
            raise ValueError(f"scoring={scoring!r} needs a classifier's probabilities; this is a regression.")
        if scoring in _ON_PREDICTIONS or scoring in _ON_PROBABILITIES:
            return partial(_score_by_name, scoring)
    elif not callable(scoring) or getattr(scoring, "__module__", "").startswith("fastml.metrics"):
        raise ValueError(f"scoring must be None, a name, or a scorer as make_scorer gives; got {scoring!r}.")
    return get_scorer(scoring)
