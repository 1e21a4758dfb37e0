"""The kernel support vector classifier."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from fastml._core.compile import kernel
from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_flag, check_number
from fastml._core.row_wise import row_wise
from fastml._core.table import Table, read_only
from fastml._core.types import Array, Data, Matrix
from fastml.metrics._scored import Classifier
from fastml.svm._base import KernelMachine
from fastml.svm._classes import weigh_classes
from fastml.svm._dual import first_state
from fastml.svm._one_against_one import Pairs

# The most scores of pairs that a vote holds at once: 32 MB.
SLAB_SCORES = 2**22


class SVC(Classifier, KernelMachine):
    """A support vector classifier with a kernel.

    For each pair of classes it minimises `|w|² / 2 + C * sum(weight * max(0, 1 - y * (w·φ(x) + b)))`,
    and the pairs vote. For probabilities, wrap it in `sklearn.calibration.CalibratedClassifierCV`.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin violation. Infinity is a hard margin, for classes that can be separated.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        exp(-gamma |a - b|²), a·b, (gamma a·b + coef0)**degree, or tanh(gamma a·b + coef0). With
        "precomputed", X holds kernel values against the training rows. A callable maps two tables to them.
    degree, coef0 : int and float, default=3 and 0.0
        As in the formulas above.
    gamma : float, "scale" or "auto", default="scale"
        "scale" is 1 / (n_features * X.var()), over rows whose weight is not zero; "auto" is 1 / n_features.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may remain.
    shrinking : bool, default=True
        Set aside rows that are firmly at a bound, and check them afterwards.
    cache_size : float, default=200
        The most memory for kept kernel rows, in MB.
    max_iter : int, default=-1
        The most steps for one machine; -1 is no limit.
    verbose : bool, default=False
        Show progress.
    n_jobs : int, optional
        Threads; None uses all cores. The result does not depend on it.
    class_weight : dict or "balanced", optional
        Multiplies C for each class.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        One score for each class, or for each pair.
    break_ties : bool, default=False
        Settle a tied vote by the scores, and not for the first class.
    random_state : optional
        Has no effect, since the solver draws nothing.

    Attributes
    ----------
    support_, support_vectors_, n_support_ : arrays
        The support vectors' row numbers and values, grouped by class, and their count in each class.
    dual_coef_ : array of shape (n_classes - 1, n_support_vectors)
        Each one's coefficient against each other class.
    intercept_, n_iter_ : arrays of shape (n_pairs,)
        Each pair's b, and its number of steps.

    Examples
    --------
    >>> from fastml.svm import SVC
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> SVC(C=10).fit(X, [0, 1, 1, 0]).predict(X).tolist()
    [0, 1, 1, 0]
    """

    classes_: Array

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit one machine for each pair of classes. A row's weight multiplies its C."""
        self._check_voting()
        table = self._check_table(X)
        classes, codes, weights, by_class = weigh_classes(
            y, sample_weight, self.class_weight, len(table.values)
        )
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        codes, bounds = codes[rows], check_number("C", self.C, above=0, infinite=True) * weights[rows]
        ones = np.ones(len(rows))
        above = first_state(ones, 0 * ones, bounds)
        below = first_state(-ones, -bounds, 0 * ones)
        # As in scikit-learn, a positive score means the first of a pair, but of two classes the second.
        as_first, as_second = (above, below) if len(classes) > 2 else (below, above)
        pairs = Pairs.of(np.bincount(codes), as_first, as_second)
        fitted = self._solve(table, rows, pairs, bounds.max())
        used = pairs.coef.any(axis=0)
        self._keep(
            table,
            rows[used],
            classes_=classes,
            class_weight_=by_class,
            dual_coef_=pairs.coef.compress(used, axis=1),
            n_support_=np.bincount(codes[used], minlength=len(classes)).astype(np.int32),
            n_iter_=np.minimum(pairs.n_steps, 2**31 - 1).astype(np.int32),
            **fitted,
        )
        return self

    def _check_voting(self) -> None:
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)

    def _slabs(self, table: Table) -> Iterator[Matrix]:
        """Yield the pairs' scores for some rows at a time, since pairs can far outnumber classes."""
        X, step = table.values, max(1, SLAB_SCORES // np.size(self.intercept_))
        if len(X) <= step:
            yield self._decide(table)
            return
        table.require_finite(self.n_jobs)  # Here, where an error names the right row.
        for first in range(0, len(X), step):
            rows = read_only(np.ascontiguousarray(X[first : first + step]))
            yield self._decide(Table(rows, table.names, table.argument))

    def _votes(self, scores: Matrix, with_margins: bool) -> Matrix:
        n_classes = len(self.classes_)
        if scores.shape[1] != n_classes * (n_classes - 1) // 2:
            raise ValueError("classes_ does not agree in size with the fitted machines.")
        votes = np.zeros((len(scores), n_classes))
        _count_votes(scores, with_margins, np.empty(n_classes), votes)
        return votes

    @row_wise
    def decision_function(self, X: Data) -> Array:
        """Return scores: for two classes one a row, above zero for `classes_[1]`.

        With "ovr", a class scores its votes plus under a third for its margins. With "ovo", each pair has a
        score, above zero for its first class.
        """
        table, n_pairs = self._check_input(X), np.size(self.intercept_)
        if n_pairs == 1:
            return self._decide(table).ravel()
        if self.decision_function_shape == "ovr":
            return np.concatenate([self._votes(scores, True) for scores in self._slabs(table)])
        n_rows = len(table.values)
        require_memory(
            8 * n_rows * n_pairs, f"Scoring {n_rows:,} rows for {n_pairs:,} pairs", "Pass fewer rows."
        )
        return self._decide(table)

    @row_wise
    def predict(self, X: Data) -> Array:
        """Return the class with the most votes."""
        self._check_voting()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        table = self._check_input(X)
        if np.size(self.intercept_) == 1:
            return self.classes_.take(self._decide(table).ravel() > 0)
        codes = [self._votes(scores, bool(self.break_ties)).argmax(axis=1) for scores in self._slabs(table)]
        return self.classes_.take(np.concatenate(codes))


@kernel
def _count_votes(scores: Matrix, with_margins: bool, margins: Array, votes: Matrix) -> None:
    for row in range(len(scores)):
        pair = 0
        for first in range(len(margins)):
            margins[first] = 0
        for first in range(len(margins)):
            for second in range(first + 1, len(margins)):
                score = scores[row, pair]
                votes[row, first] += score > 0
                votes[row, second] += score <= 0
                margins[first] += score
                margins[second] -= score
                pair += 1
            if with_margins:
                votes[row, first] += margins[first] / (3 * (abs(margins[first]) + 1))
