"""Polynomial regression."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from fastml._core.parameters import check_integer, check_number
from fastml._core.row_wise import row_wise
from fastml._core.types import Array, Data, Indices
from fastml._primitives.triangle import triangle_of
from fastml.linear_model._inference import Inference, infer
from fastml.linear_model._least_squares_base import load_summary, read_problem
from fastml.linear_model._normal_equations import Summaries
from fastml.linear_model._polynomial_basis import Basis, count_terms
from fastml.linear_model._polynomial_fit import expand_problem, fit_polynomial
from fastml.metrics._scored import Regressor

# Far past what float64 data can determine.
HIGHEST_DEGREE = 100


class PolynomialRegression(MultiOutputMixin, Regressor):
    """Least squares on all products of up to `degree` inputs: minimises Σ w (p(x) - y)² + alpha |coef|².

    It fits and predicts with centred, scaled inputs, so it is stable at high degrees and on calendar years.

    Parameters
    ----------
    degree : int
    alpha : float
        The ridge penalty, on `coef_` in the units of X.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    coef_ : array of shape (n_terms,) or (n_targets, n_terms)
        For one input, the coefficients of x, x², and so on. Far from zero these terms cancel, so use
        `predict` to evaluate them.
    intercept_ : float or array of shape (n_targets,)
    powers_ : array of shape (n_terms, n_features)
        Each term's exponents.

    Examples
    --------
    >>> model = PolynomialRegression(degree=2).fit([[2020], [2021], [2022], [2023]], [0, 1, 4, 9])
    >>> model.coef_, model.predict([[2024]])
    (array([-4.04e+03,  1.00e+00]), array([16.]))
    """

    _details_: dict[str, Any]
    coef_: Array
    intercept_: Any

    def __init__(self, degree: int = 2, alpha: float = 0.0, *, n_jobs: int | None = None) -> None:
        self.degree = degree
        self.alpha = alpha
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to `y` of shape (n_samples,) or (n_samples, n_targets)."""
        degree = check_integer("degree", self.degree, at_most=HIGHEST_DEGREE)
        alpha = check_number("alpha", self.alpha, at_least=0)
        problem, y_ndim = read_problem(self._check_table(X), y, sample_weight, True, self.n_jobs)
        basis = Basis.around(problem.table, problem.weights, degree, self.n_jobs)
        solution = fit_polynomial(Summaries(expand_problem(problem, basis)), basis, alpha)
        raw = basis.to_raw(solution.points, solution.low_parts)
        details = {
            "basis": [basis.centre, basis.scale, degree],
            "points": solution.points,
            "squared_errors": solution.squared_errors,
            "summary": None if alpha or solution.summary is None else solution.summary._asdict(),
        }
        coef, intercept = (raw[0, :-1], raw[0, -1]) if y_ndim == 1 else (raw[:, :-1], raw[:, -1])
        self._set_fitted(problem.table, coef_=coef, intercept_=intercept, _details_=details, _basis=basis)
        return self

    @cached_property
    def _basis(self) -> Basis:
        return Basis(*self._details_["basis"])

    @cached_property
    def powers_(self) -> Indices:
        self._require_fitted()
        return self._basis.powers()

    def _check_state(self) -> None:
        centre, _, degree = self._details_["basis"]
        expected = count_terms(len(centre), degree) + 1
        self._require_state(self._details_["points"].shape[1] == expected, "its degree and terms disagree")

    @row_wise
    def predict(self, X: Data) -> Array:
        """Return the polynomial's value at each row, as float64."""
        table = self._check_input(X)
        values = self._basis.evaluate(table.values, self._details_["points"], self.n_jobs)
        if not np.isfinite(values).all():
            table.require_finite(self.n_jobs)
        return values.ravel() if np.ndim(self.coef_) == 1 else values

    def inference(self, confidence: float = 0.95, *, weights: str = "frequency") -> Inference:
        """Return the statistics of `intercept_` and `coef_`, as `LinearRegression.inference` does."""
        self._require_fitted()
        if self._details_["summary"] is None:
            raise ValueError("These statistics only hold for a fit with alpha=0.")
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        terms = ["intercept"] + [
            " ".join(names[i] + f"^{term.count(i)}" * (term.count(i) > 1) for i in dict.fromkeys(term))
            for term in self._basis.terms[1:]
        ]
        summary = load_summary(self._details_["summary"])
        return infer(
            terms,
            np.insert(self.coef_, 0, self.intercept_, axis=-1),
            self._details_["squared_errors"],
            summary,
            triangle_of(summary, True, len(terms) - 1, None),
            confidence,
            weights,
            self._basis.conversion().astype(np.float64),
        )
