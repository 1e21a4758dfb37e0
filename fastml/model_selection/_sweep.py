"""What all sweeps share: the folds, standardising within each, scoring, and the result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from fastml._core.blocks import for_blocks
from fastml._core.parameters import check_flag
from fastml._core.table import check_table, read_only
from fastml._core.targets import check_rows, check_targets, check_weights, encode_labels
from fastml._core.types import Array, Data, Indices, Matrix, Vector
from fastml.model_selection._scoring import (
    ClassifierPredictions,
    RegressorPredictions,
    Scorer,
    check_scoring,
    column_scorer,
)
from fastml.preprocessing import StandardScaler

# Scoring this many values' predictions in one call hides Python's cost, and bounds the memory.
SCORED_AT_ONCE = 16


class Fold(NamedTuple):
    """Finite C-ordered training rows, and queries: those rows, if scored, then the validation rows."""

    X: Matrix
    y: Array
    weights: Vector | None
    queries: Matrix
    #: The rows of `whole` that X and the queries are. It is None if the fold has standardised them.
    trained: Indices
    asked: Indices
    whole: Matrix | None
    n_folds: int


#: `predict_all(fold, method)` yields, for each value in turn, what `method` ("predict" or "predict_proba")
#: of the model fitted with that value returns for the fold's queries.
PredictAll = Callable[[Fold, str], Iterable[Array]]
#: For the training rows, if they are scored, and the validation rows: their queries, truth and weights.
Sides = list[tuple[slice, Array, Vector | None]]


@dataclass(frozen=True, eq=False)
class Sweep:
    """The scores of one parameter's values, with one row per value and one column per fold.

    Higher is better. `print` shows the means as a table.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.model_selection import Sweep
    >>> Sweep("degree", np.array([1, 3]), np.array([[0.5], [0.9]]), np.array([[0.4], [0.8]])).best_value
    3
    """

    parameter: str
    values: Array
    #: NaN when the sweep was told to leave them out.
    train_scores: Matrix
    validation_scores: Matrix

    @property
    def mean_train_scores(self) -> Vector:
        return self.train_scores.mean(axis=1)

    @property
    def mean_validation_scores(self) -> Vector:
        return self.validation_scores.mean(axis=1)

    @property
    def best_index(self) -> int:
        """The position of the first value with the highest mean validation score."""
        means = self.mean_validation_scores
        if np.isnan(means).all():
            raise ValueError("Every value has an undefined score on some fold. Use fewer, larger folds.")
        return int(np.nanargmax(means))

    @property
    def best_value(self) -> Any:
        return self.values.tolist()[self.best_index]

    @property
    def best_score(self) -> float:
        return float(self.mean_validation_scores[self.best_index])

    def __str__(self) -> str:
        rows = zip(self.values, self.mean_train_scores, self.mean_validation_scores, strict=True)
        lines = [f"{value:>12.6g} {train:>12.4g} {validation:>12.4g}" for value, train, validation in rows]
        return "\n".join([f"{self.parameter:>12} {'train':>12} {'validation':>12}", *lines])


class _Responses:
    """A fold's predictions, made for one value at a time and only by the methods that the scorer calls."""

    def __init__(self, predict_all: Callable[[str], Iterable[Array]]) -> None:
        self.predict_all = predict_all
        self.streams: dict[str, Iterator[tuple[int, Array]]] = {}
        self.latest: dict[str, tuple[int, Array]] = {}

    def get(self, index: int, rows: slice, method: str) -> Array:
        if method not in self.streams:
            self.streams[method] = enumerate(self.predict_all(method))
        while method not in self.latest or self.latest[method][0] < index:
            self.latest[method] = next(self.streams[method])
        return self.latest[method][1][rows]


def _folds(cv: Any, X: Matrix, y: Array, groups: Data, classify: bool) -> list[tuple[Indices, Indices]]:
    rows = np.arange(len(X))
    splits = check_cv(cv, y, classifier=classify).split(X, y, groups)
    folds = [(rows[train], rows[validation]) for train, validation in splits]
    if not folds or not all(len(part) for fold in folds for part in fold):
        raise ValueError("cv must give at least one fold, each with both training and validation rows.")
    return folds


def _gather(X: Matrix, rows: Indices, n_jobs: int | None) -> Matrix:
    def take(rows: Indices, start: int, stop: int) -> None:
        X.take(rows[start:stop], axis=0, out=taken[start:stop], mode="clip")  # "raise" would buffer.

    taken = np.empty((len(rows), X.shape[1]), X.dtype)
    for_blocks(take, (rows,), 2 * X.shape[1], n_jobs)
    return taken


def _score_together(score: Callable[..., Vector], predictions: Iterator[Array], sides: Sides) -> Matrix:
    """Return the scores by side and value, treating several values' predictions as one model's outputs."""
    scores = []
    while batch := list(islice(predictions, SCORED_AT_ONCE)):
        columns = np.array(batch).T
        scores.append([score(truth, columns[rows], weights) for rows, truth, weights in sides])
    return np.concatenate(scores, axis=1)


def _score_one(score: Scorer, stand_in: Any, queries: Matrix, get: Any, sides: Sides) -> list[float]:
    """Return one value's score on each side, given `get(rows, method)` for its predictions."""
    scores = []
    for rows, truth, weights in sides:
        model = stand_in(queries[rows], partial(get, rows))
        scores.append(score(model, model.X, truth, **({} if weights is None else {"sample_weight": weights})))
    return scores


def run_sweep(
    parameter: str,
    values: Sequence[Any] | Array,
    predict_all: PredictAll,
    X: Data,
    y: Data,
    *,
    classify: bool = False,
    cv: Any = 5,
    scoring: Any = None,
    standardize: bool = False,
    sample_weight: Data = None,
    groups: Data = None,
    return_train_score: bool = True,
    n_jobs: int | None = None,
) -> Sweep:
    """Score every one of the checked `values` on every fold. Weights apply to both fitting and scoring."""
    if not len(values):
        raise ValueError(f"Give at least one value of {parameter} to try.")
    score = check_scoring(scoring, classify=classify)
    standardize, scoring_train = (
        check_flag("standardize", standardize),
        check_flag("return_train_score", return_train_score),
    )
    table = check_table(X, one_dimension="column")
    table.require_finite(n_jobs)
    X = np.ascontiguousarray(table.values)
    y = check_rows(y, len(X)) if classify else check_targets(y, len(X), several=True)
    classes, codes = encode_labels(y) if classify else (y, y)
    all_weights = check_weights(sample_weight, len(X))
    folds = _folds(cv, X, codes, groups, classify)
    scores = np.full((2, len(values), len(folds)), np.nan)
    together = None if classify or y.ndim > 1 else column_scorer(scoring)

    for place, (train, validation) in enumerate(folds):
        rows, cut = np.concatenate([train, validation]), len(train)
        inputs, targets = _gather(X, rows, n_jobs), read_only(y[rows])
        own, held_out = (
            None if all_weights is None else read_only(all_weights[part]) for part in (train, validation)
        )
        if standardize:
            inputs = StandardScaler(n_jobs=n_jobs).fit(inputs[:cut], sample_weight=own).transform(inputs)
        inputs, first = read_only(inputs), 0 if scoring_train else cut
        whole = None if standardize else X
        fold = Fold(inputs[:cut], targets[:cut], own, inputs[first:], train, rows[first:], whole, len(folds))
        sides: Sides = [(slice(cut), fold.y, own)] if scoring_train else []
        sides.append((slice(cut - first, None), targets[cut:], held_out))
        if together:
            scores[-len(sides) :, :, place] = _score_together(
                together, iter(predict_all(fold, "predict")), sides
            )
            continue
        responses = _Responses(partial(predict_all, fold))
        stand_in: Any = RegressorPredictions
        if classify:
            seen = np.bincount(codes[train], minlength=len(classes)) > 0
            stand_in = partial(ClassifierPredictions, classes=classes[seen])
        for index in range(len(values)):
            get = partial(responses.get, index)
            scores[-len(sides) :, index, place] = _score_one(score, stand_in, fold.queries, get, sides)
    return Sweep(parameter, np.array(values), *scores)
