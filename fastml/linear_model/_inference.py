"""Standard errors, confidence intervals and p-values of a least-squares fit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from fastml._core.parameters import check_choice, check_number
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.gram import Gram
from fastml._primitives.root import Root, lengths
from fastml._primitives.triangle import Triangle


@dataclass(frozen=True, eq=False)
class Inference:
    """Statistics with one entry per term, the intercept first. With several targets, one row per target.

    They assume independent errors of equal variance (over the weight). A term that the data do not
    determine, being dependent on others, has NaN for all but its estimate. `print` shows a table.

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> LinearRegression().fit([[0], [1], [2], [3]], [0, 2, 1, 3]).inference().p_value.round(3)
    array([0.742, 0.2  ])
    """

    terms: list[str]
    estimate: Array
    standard_error: Array
    t_value: Array
    #: Two-sided, for the hypothesis that the term is zero.
    p_value: Array
    lower: Array
    upper: Array
    residual_deviation: Array
    degrees_of_freedom: float

    def __str__(self) -> str:
        fields = ("estimate", "standard_error", "t_value", "p_value", "lower", "upper")
        wide = max(map(len, self.terms))
        lines = []
        for table in np.stack([np.atleast_2d(getattr(self, field)) for field in fields], axis=2):
            lines.append(" " * wide + "".join(f"{field:>15}" for field in fields))
            for term, row in zip(self.terms, table, strict=True):
                lines.append(f"{term:<{wide}}" + "".join(f"{value:>15.6g}" for value in row))
        return "\n".join(lines)


def infer(
    terms: list[str],
    estimate: Array,
    squared_errors: Vector,
    summary: Gram | Root,
    triangle: Triangle,
    confidence: float,
    weights: str,
    conversion: Matrix | None = None,
) -> Inference:
    """Return the statistics. The `conversion` matrix turns the solver's [intercept, coef] into the terms."""
    confidence = check_number("confidence", confidence, above=0, below=1)
    size = len(triangle.order)
    centred = len(terms) > size
    counted = (
        summary.weight
        if check_choice("weights", weights, ("frequency", "precision")) == "frequency"
        else summary.n_rows
    )
    freedom = counted - triangle.rank - centred
    if not freedom > 0:
        raise ValueError(
            f"{counted:g} observations leave no degrees of freedom for {triangle.rank + centred} parameters. "
            "Add rows; or, if sample weights are not counts, pass weights='precision'."
        )
    # The covariance is the errors' variance times spread @ spread.T; `free` spans what is undetermined.
    spread, free = triangle.back_substitute(np.eye(triangle.rank)), triangle.null_space()
    sizes = np.abs(free)
    if centred:
        mean = summary.mean[:size]
        spread = np.block([[summary.weight**-0.5, -mean @ spread], [np.zeros((size, 1)), spread]])
        free, sizes = np.vstack((-mean @ free, free)), np.vstack((np.abs(mean) @ sizes, sizes))
    if conversion is not None:
        spread, free, sizes = conversion @ spread, conversion @ free, np.abs(conversion) @ sizes
    undetermined = (np.abs(free) > 1e-8 * sizes).any(axis=1)
    deviation = np.sqrt(squared_errors / freedom).reshape(estimate.shape[:-1])
    error = deviation[..., None] * np.where(undetermined, np.nan, lengths(spread.T))
    with np.errstate(divide="ignore", invalid="ignore"):
        t_value = estimate / error
    margin = -stdtrit(freedom, (1 - confidence) / 2) * error
    p_value = 2 * stdtr(freedom, -np.abs(t_value))
    return Inference(
        terms, estimate, error, t_value, p_value, estimate - margin, estimate + margin, deviation, freedom
    )
