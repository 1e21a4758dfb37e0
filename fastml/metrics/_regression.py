"""Errors of predicted numbers. All sums are float64, whatever the input."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._core.parameters import check_choice, check_flag
from fastml._core.targets import check_targets, check_weights
from fastml._core.types import Data, Matrix, Vector
from fastml.metrics._inputs import as_floats, block_weights, read_columns, read_weights, reduce_rows
from fastml.metrics._sums import add_differences

# If centring took away more than this many times what is left, the spread is measured again.
MOST_CANCELLED = 64
# Numbers beyond two to this power, or its inverse, are measured in other units before they are squared.
LARGEST_EXPONENT = 300


class Errors(NamedTuple):
    """The weight of some rows, and each output's weighted sums of absolute and of squared errors."""

    weight: float
    absolute: Vector
    squared: Vector


class Spread(NamedTuple):
    """Each output's weighted sum of squares about its mean, which is `origin + offset`.

    The mean is kept in two parts so that no digits are lost to a distant origin.
    """

    weight: float
    origin: Vector
    offset: Vector
    squared: Vector


def _differences(first: Matrix, second: Matrix, weights: Vector | None) -> Matrix:
    sums = np.zeros((3, first.shape[1]))
    add_differences(first, second, weights, sums)
    return sums


def _block_errors(truth: Matrix, predicted: Matrix, weights: Vector | None, start: int, stop: int) -> Errors:
    weights, weight = block_weights(weights, start, stop)
    sums = _differences(as_floats(truth[start:stop]), as_floats(predicted[start:stop]), weights)
    if not np.isfinite(sums[1]).all():
        check_targets(truth, None, "y_true", several=True)
        check_targets(predicted, None, "y_pred", several=True)
    return Errors(weight, sums[1], sums[2])


def _merge_errors(a: Errors, b: Errors) -> Errors:
    return Errors(a.weight + b.weight, a.absolute + b.absolute, a.squared + b.squared)


@np.errstate(over="ignore", invalid="ignore")
def _block_spread(truth: Matrix, weights: Vector | None, start: int, stop: int) -> Spread:
    block = as_floats(truth[start:stop])
    weights, weight = block_weights(weights, start, stop)

    def about(origin: Vector) -> Spread:
        plain, _, squared = _differences(block, origin[None], weights)
        offset = plain / (weight or 1)
        return Spread(weight, origin, offset, squared - plain * offset)

    # Measured from a value that counts, a constant column has a spread of exactly zero.
    spread = about(block[0 if weights is None else weights.argmax()].astype(np.float64))
    if (spread.offset**2 * weight > MOST_CANCELLED * spread.squared).any():
        return about(spread.origin + spread.offset)
    return spread


@np.errstate(over="ignore", invalid="ignore")
def _merge_spreads(a: Spread, b: Spread) -> Spread:
    if not (a.weight and b.weight):
        return a if a.weight else b
    gap, share = (b.origin - a.origin) + (b.offset - a.offset), b.weight / (a.weight + b.weight)
    squared = a.squared + b.squared + gap**2 * a.weight * share
    return Spread(a.weight + b.weight, a.origin, a.offset + gap * share, squared)


def _block_fit(
    truth: Matrix, predicted: Matrix, weights: Vector | None, start: int, stop: int
) -> tuple[Errors, Spread]:
    return _block_errors(truth, predicted, weights, start, stop), _block_spread(truth, weights, start, stop)


def _merge_fits(a: tuple[Errors, Spread], b: tuple[Errors, Spread]) -> tuple[Errors, Spread]:
    return _merge_errors(a[0], b[0]), _merge_spreads(a[1], b[1])


def _read(y_true: Data, y_pred: Data, sample_weight: Data) -> tuple[Any, Any, Any]:
    truth = read_columns(y_true, None, "y_true")
    predicted = read_columns(y_pred, len(truth), "y_pred")
    if truth.shape[1] != predicted.shape[1]:
        raise ValueError(
            f"y_true and y_pred have different number of output ({truth.shape[1]}!={predicted.shape[1]})."
        )
    return truth, predicted, read_weights(sample_weight, truth, predicted)


def _errors(rows: tuple[Any, Any, Any], summarise: Callable[..., Errors] = _block_errors) -> Errors:
    return reduce_rows(summarise, _merge_errors, rows, 2 * rows[0].shape[1])


def _units(sizes: Vector) -> Vector | None:
    """Return a power of two near each output's size, or None if all their squares are in range."""
    exponents = np.frexp(sizes)[1]
    return np.ldexp(0.5, exponents) if max(map(abs, exponents.tolist())) > LARGEST_EXPONENT else None


def _in_units(
    summarise: Callable[..., Any],
    units: Vector,
    truth: Matrix,
    predicted: Matrix,
    weights: Vector | None,
    start: int,
    stop: int,
) -> Any:
    scaled = truth[start:stop] / units, predicted[start:stop] / units
    return summarise(*scaled, block_weights(weights, start, stop)[0], 0, stop - start)


def _combine(scores: Vector, multioutput: Data) -> Any:
    if isinstance(multioutput, str):
        check_choice("multioutput", multioutput, ("raw_values", "uniform_average"))
        return scores if multioutput == "raw_values" else float(scores.sum() / len(scores))
    if multioutput is not None and len(scores) == 1:
        raise ValueError("Custom weights in multioutput are useful only in multi-output cases.")
    return float(np.average(scores, weights=check_weights(multioutput, len(scores), "multioutput")))


def mean_squared_error(
    y_true: Data, y_pred: Data, *, sample_weight: Data = None, multioutput: Data = "uniform_average"
) -> Any:
    """Return the weighted mean of (y_true - y_pred)².

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Finite numbers.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    multioutput : "uniform_average", "raw_values" or array-like of shape (n_outputs,)
        Average the outputs' figures, return them all, or average them with these weights.

    Examples
    --------
    >>> from fastml.metrics import mean_squared_error
    >>> mean_squared_error([1, 2, 3, 4], [1, 2, 3, 8])
    4.0
    """
    errors = _errors(_read(y_true, y_pred, sample_weight))
    return _combine(errors.squared / errors.weight, multioutput)


def root_mean_squared_error(
    y_true: Data, y_pred: Data, *, sample_weight: Data = None, multioutput: Data = "uniform_average"
) -> Any:
    """Return the root of each output's mean squared error. The parameters are `mean_squared_error`'s.

    Examples
    --------
    >>> from fastml.metrics import root_mean_squared_error
    >>> root_mean_squared_error([1, 2, 3, 4], [1, 2, 3, 8])
    2.0
    """
    rows = _read(y_true, y_pred, sample_weight)
    errors = _errors(rows)
    if (units := _units(errors.absolute / errors.weight)) is None:
        return _combine(np.sqrt(errors.squared / errors.weight), multioutput)
    errors = _errors(rows, partial(_in_units, _block_errors, units))
    return _combine(np.sqrt(errors.squared / errors.weight) * units, multioutput)


def mean_absolute_error(
    y_true: Data, y_pred: Data, *, sample_weight: Data = None, multioutput: Data = "uniform_average"
) -> Any:
    """Return the weighted mean of |y_true - y_pred|. The parameters are `mean_squared_error`'s.

    Examples
    --------
    >>> from fastml.metrics import mean_absolute_error
    >>> mean_absolute_error([1, 2, 3, 4], [1, 2, 3, 8])
    1.0
    """
    errors = _errors(_read(y_true, y_pred, sample_weight))
    return _combine(errors.absolute / errors.weight, multioutput)


def r2_score(
    y_true: Data,
    y_pred: Data,
    *,
    sample_weight: Data = None,
    multioutput: Data = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """Return R² = 1 - Σ w (y_true - y_pred)² / Σ w (y_true - mean)².

    Parameters
    ----------
    y_true, y_pred, sample_weight, multioutput
        As in `mean_squared_error`; `multioutput` may also be "variance_weighted".
    force_finite : bool, default=True
        For a constant `y_true`, return 1 if the prediction is perfect and else 0, not NaN and -inf.

    Examples
    --------
    >>> from fastml.metrics import r2_score
    >>> r2_score([0, 0, 2, 2], [0, 0, 2, 1])
    0.75
    >>> r2_score([0.1, 0.1, 0.1], [0.1, 0.2, 0.3])
    0.0
    """
    force_finite = check_flag("force_finite", force_finite)
    rows = _read(y_true, y_pred, sample_weight)
    cost = 3 * rows[0].shape[1]
    errors, truth = reduce_rows(_block_fit, _merge_fits, rows, cost)
    units = _units(abs(truth.origin) + abs(truth.offset) + errors.absolute / errors.weight)
    if units is not None:
        errors, truth = reduce_rows(partial(_in_units, _block_fit, units), _merge_fits, rows, cost)
    unexplained, spread = errors.squared, truth.squared
    if len(rows[0]) < 2:
        message = "R^2 score is not well-defined with less than two samples."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return float("nan")
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = 1 - unexplained / spread
    if force_finite:
        scores = np.where(spread > 0, scores, unexplained == 0)
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        spread = spread if units is None else spread * (units / units.max()) ** 2
        return float(np.average(scores, weights=spread if spread.any() else None))
    return _combine(scores, multioutput)
