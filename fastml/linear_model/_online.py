"""What the perceptron and SGD share as estimators: parameters, starting points and `partial_fit`."""

from typing import Any

import numpy as np

from fastml._core.parameters import check_choice, check_flag, check_integer, check_number, check_seed
from fastml._core.table import Table
from fastml._core.targets import check_targets
from fastml._core.threads import check_n_jobs
from fastml._core.types import Array, Data, Matrix, Vector
from fastml._primitives.moments import Moments, column_moments, merge_moments
from fastml.linear_model._epoch_kernel import CURRENT
from fastml.linear_model._epochs import Learner, Settings
from fastml.linear_model._linear import LinearModel
from fastml.linear_model._standard_rows import Frame

# When a later batch widens a column by more than this, its coefficient is scaled down to match:
# it was learnt on differences too small to say much.
MOST_WIDENING = 2.0


class OnlineModel(LinearModel):
    """A linear model trained one row at a time."""

    alpha: float
    average: bool | int
    early_stopping: bool
    fit_intercept: bool
    l1_ratio: Any
    max_iter: int
    n_iter_no_change: Any
    penalty: str | None
    random_state: Any
    shuffle: bool
    standardize: bool
    tol: float | None
    validation_fraction: float
    verbose: int
    warm_start: bool
    t_: float
    #: Of the columns of all rows seen; None if no fit has needed them.
    _moments_: Matrix | None
    #: The last step's coefficients and intercepts, where `coef_` holds an average.
    _iterate_: tuple[Matrix, Vector] | None

    def _settings(self, partial: bool) -> Settings:
        penalty = check_choice("penalty", self.penalty, ("l2", "l1", "elasticnet", None))
        alpha = check_number("alpha", self.alpha, at_least=0) if penalty else 0.0
        l1_ratio = float(penalty == "l1")
        if penalty == "elasticnet":
            l1_ratio = check_number("l1_ratio", self.l1_ratio, at_least=0, at_most=1)
        held_out = 0.0
        if check_flag("early_stopping", self.early_stopping):
            if partial:
                raise ValueError("early_stopping should be False with partial_fit, which runs one epoch.")
            held_out = check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        check_integer("max_iter", self.max_iter)
        if self.tol is not None:
            check_number("tol", self.tol, at_least=0)
        check_flag("standardize", self.standardize)
        check_flag("warm_start", self.warm_start)
        check_n_jobs(self.n_jobs)
        average = int(self.average) if isinstance(self.average, bool | np.bool_) else self.average
        return Settings(
            fit_intercept=check_flag("fit_intercept", self.fit_intercept),
            shuffle=check_flag("shuffle", self.shuffle),
            seed=check_seed(self.random_state),
            l1=alpha * l1_ratio,
            l2=alpha * (1 - l1_ratio),
            average_from=check_integer("average", average, at_least=0),
            held_out=held_out,
            n_jobs=self.n_jobs,
        )

    def _moments(self, table: Table, weights: Vector | None, resume: bool) -> Moments:
        moments = column_moments(table, weights, self.n_jobs)
        if resume and self._moments_ is not None:
            return merge_moments(Moments(*self._moments_), moments)
        return moments

    def _learner(
        self, table: Table, y: Array, weights: Vector | None, moments: Any, settings: Settings, n_outputs: int
    ) -> Learner:
        n_columns = table.values.shape[1]
        if self.standardize:
            frame = Frame.of(moments, settings.fit_intercept)
        else:
            frame = Frame(np.zeros(n_columns), np.ones(n_columns))
        return Learner(table, y, weights, frame, settings, n_outputs)

    def _start(self, learner: Learner, coef_init: Data, intercept_init: Data) -> bool:
        """Start from the given weights, or with `warm_start` the fitted ones. Return whether any are."""
        if self.warm_start and self.__sklearn_is_fitted__():
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        if coef_init is None and intercept_init is None:
            return False
        start = _check_start(learner, coef_init, intercept_init)
        learner.start_from(start, start, 0)
        return True

    def _resume(self, learner: Learner) -> None:
        """Go on from where the last call stopped, in a frame that may since have moved."""
        average = _check_start(learner, self.coef_, self.intercept_)
        current = self._iterate_ if self.average and self._iterate_ is not None else average
        if self.standardize and self._moments_ is not None:
            old = Frame.of(Moments(*self._moments_), self.fit_intercept)
            kept = np.minimum(1, MOST_WIDENING * learner.frame.gain / np.where(old.gain, old.gain, np.inf))
            dropped = np.where(old.gain, 1 - kept, 0)
            current, average = (
                (coef - coef * dropped, intercept + (coef * dropped * old.mean).sum(axis=1))
                for coef, intercept in (current, average)
            )
        learner.start_from(current, average, int(self.t_) - 1)

    def _store(self, learner: Learner, moments: Moments | None, resume: bool, **fitted: Any) -> None:
        fitted["t_"] = learner.steps + 1.0
        fitted["_moments_"] = None if moments is None else np.array(moments)
        fitted["_iterate_"] = learner.to_user(learner.state[CURRENT]) if self.average else None
        if resume:
            self._update_fitted(**fitted)
        else:
            self._set_fitted(learner.table, **fitted)


def _check_start(learner: Learner, coef: Data, intercept: Data) -> tuple[Matrix, Vector]:
    shape = (learner.state.shape[1], len(learner.frame.gain))
    coef = (
        np.zeros(shape)
        if coef is None
        else check_targets(np.atleast_2d(coef), None, "coef_init", several=True)
    )
    intercept = (
        np.zeros(shape[0])
        if intercept is None
        else check_targets(np.ravel(intercept), None, "intercept_init")
    )
    if coef.shape != shape or intercept.shape != shape[:1]:
        raise ValueError(
            f"The starting coefficients (coef_init) and intercepts (intercept_init) have shapes {coef.shape} "
            f"and {intercept.shape}, but these data need {shape} and {shape[:1]}."
        )
    return coef, intercept * learner.settings.fit_intercept
