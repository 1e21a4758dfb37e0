"""Choosing the number of neighbours."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastml._core.parameters import check_flag, check_integer
from fastml._core.targets import check_rows
from fastml._core.types import Array, Data
from fastml.model_selection._shared_search import SharedSearch
from fastml.model_selection._sweep import Fold, Sweep, run_sweep
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor

# Floats with no more distinct values than this, all whole, may well be labels.
FEW_VALUES = 20


def _holds_classes(y: Data) -> bool:
    """Judge by the dtype, and refuse to guess where the values suggest otherwise."""
    values = check_rows(y, None, several=True)
    if values.dtype.kind not in "iuf":
        return True
    distinct = np.unique(values)
    if values.dtype.kind == "f":
        doubtful = len(distinct) <= FEW_VALUES and (distinct == distinct.round()).all()
    else:
        doubtful = len(distinct) > max(FEW_VALUES, len(values) ** 0.5)
    if doubtful:
        raise ValueError(
            f"y has {len(distinct)} distinct whole numbers ({values.dtype}), which could be classes or "
            "quantities. Pass classify=True or classify=False."
        )
    return values.dtype.kind != "f"


def sweep_k(
    X: Data,
    y: Data,
    ks: Iterable[int],
    *,
    classify: bool | None = None,
    weights: Any = "uniform",
    metric: str = "minkowski",
    p: float = 2,
    cv: Any = 5,
    scoring: Any = None,
    standardize: bool = False,
    sample_weight: Data = None,
    groups: Data = None,
    return_train_score: bool = True,
    n_jobs: int | None = None,
) -> Sweep:
    """Score k-nearest neighbours for every k in `ks`, with at most one search a fold.

    The nearest k rows are the first k of the nearest max(ks), ties included, so the scores are those
    of refitting `KNeighborsClassifier` or `KNeighborsRegressor` for each k.

    Parameters
    ----------
    X : array of shape (n_rows, n_columns)
    y : array of labels or targets
    ks : whole numbers, none above the training rows of a fold
    classify : bool or None
        None takes floats for targets and anything else for labels, and asks where that is doubtful.
    weights, metric, p, n_jobs
        As for the estimators.
    cv : int, splitter or iterable of (train, validation)
        A number of folds is stratified when classifying.
    scoring : str, scorer or None
        None means accuracy or R².
    standardize : bool
        Standardise the columns on each fold's training rows.
    sample_weight : array or None
        Weights in both the vote and the score.
    groups : array or None
        For the splitter.
    return_train_score : bool
        False leaves out the search for the training rows, which is most of the work.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastml.model_selection import sweep_k
    >>> sweep = sweep_k(*load_wine(return_X_y=True), range(1, 16, 2), standardize=True)
    >>> sweep.validation_scores.shape, sweep.best_score > 0.95
    ((8, 5), True)
    """
    values = [check_integer("each k", k) for k in (ks if np.iterable(ks) else [ks])]
    classify = _holds_classes(y) if classify is None else check_flag("classify", classify)
    estimator: Any = KNeighborsClassifier if classify else KNeighborsRegressor
    search = SharedSearch()

    def predict_all(fold: Fold, method: str) -> Iterator[Array]:
        model = estimator(max(values), weights=weights, metric=metric, p=p, n_jobs=n_jobs)
        ballots = search.ballots(model.fit(fold.X, fold.y, fold.weights), fold)
        count = model._shares if method == "predict_proba" else model._decide
        return (count(ballots.nearest(k)) for k in values)

    return run_sweep(
        "k",
        values,
        predict_all,
        X,
        y,
        classify=classify,
        cv=cv,
        scoring=scoring,
        standardize=standardize,
        sample_weight=sample_weight,
        groups=groups,
        return_train_score=return_train_score,
        n_jobs=n_jobs,
    )
