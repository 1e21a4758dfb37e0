"""Prediction for every linear model: `X @ coef_.T + intercept_`."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._core.blocks import for_blocks
from fastml._core.compile import kernel
from fastml._core.estimator import Estimator
from fastml._core.mapped import streamed
from fastml._core.row_wise import row_wise
from fastml._core.table import Table, check_table
from fastml._core.types import Array, Data, Indices, Matrix
from fastml._primitives.product import multiply
from fastml.metrics._scored import Classifier, Regressor


def linear_scores(table: Table, coef: Any, intercept: Any, n_jobs: int | None) -> Matrix:
    """Return `X @ coef.T + intercept` with one column per output, refusing NaN and infinity in X.

    The result is float32 if both X and `coef` are, else float64.
    """
    X, coef = table.values, np.asarray(coef)
    dtype = X.dtype if coef.dtype == X.dtype else np.float64
    weights = coef[None] if coef.ndim == 1 else coef
    scores, finite = multiply(X, weights, np.array(intercept, ndmin=1), dtype, n_jobs)
    if not finite:
        table.require_finite(n_jobs)
    return scores


class LinearModel(Estimator):
    """A model with `coef_` and `intercept_`. Both are read at each call, so users may assign them."""

    coef_: Array
    intercept_: Any
    n_jobs: int | None = None
    _accepts_sparse = True

    def _scores(self, X: Data) -> Matrix:
        if type(X) is not np.ndarray and issparse(X):
            X = check_table(X, sparse=True, any_order=True, n_jobs=self.n_jobs)
        return linear_scores(self._check_input(streamed(X)), self.coef_, self.intercept_, self.n_jobs)


class LinearRegressor(Regressor, LinearModel):
    """`coef_` has shape (n_features,) or (n_targets, n_features)."""

    @row_wise
    def predict(self, X: Data) -> Array:
        """Return the predicted target of each row, or one column per target."""
        scores = self._scores(X)
        return scores.ravel() if np.ndim(self.coef_) == 1 else scores


class LinearClassifier(Classifier, LinearModel):
    """`coef_` has one row for two classes, else one row per class."""

    classes_: Array

    @row_wise
    def decision_function(self, X: Data) -> Array:
        """Return each row's score per class; for two classes one score, above zero for `classes_[1]`."""
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    @row_wise
    def predict(self, X: Data) -> Array:
        """Return the class with the highest score. A tie goes to the first class."""
        scores = self._scores(X)
        codes = np.empty(len(scores), np.intp)
        for_blocks(_choose_classes, (scores, codes), 2 * scores.shape[1], self.n_jobs)
        return self.classes_.take(codes)


@kernel
def _choose_classes(scores: Matrix, codes: Indices, start: int, stop: int) -> None:
    for row in range(start, stop):
        best, highest = 0, scores[row, 0]
        for code in range(1, scores.shape[1]):
            best = code if scores[row, code] > highest else best
            highest = max(highest, scores[row, code])
        codes[row] = highest > 0 if scores.shape[1] == 1 else best
