"""Pictures made of lines: losses, a fitted curve, and scores against a parameter."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastml._core.targets import check_rows
from fastml._core.types import Array, Data, Vector
from fastml.linear_model import DivergenceError, gradient_descent
from fastml.plot._canvas import INK, LITERAL, add_legend, axes_or_new, by_label, color, label_axes
from fastml.plot._inputs import Columns, learned, name_of, padded_range

CURVE_POINTS = 500
# Values that span this factor are drawn on a logarithmic axis.
WIDE_SPAN = 50
# A diverging loss is followed up to this many times the first, so that the other curves stay readable.
HIGHEST_RISE = 100
# An exact fit falls to rounding noise or to zero. Its loss is followed down to this share of the first.
DEEPEST_FALL = 1e-12


def loss_curves(fits: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss at each step, on a logarithmic axis if it spans a wide range.

    Parameters
    ----------
    fits : fit, array, or dict of labels to those
        A fit is a model or result with a loss curve, a `DivergenceError`, or a perceptron, whose
        mistakes in each epoch are drawn.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml import gradient_descent
    >>> fit = gradient_descent([1, 2, 3], [2, 4, 7], learning_rate=0.1)
    >>> loss_curves({"rate 0.1": fit}).get_ylabel()
    'loss'
    """
    curves = {label: _curve_of(fit) for label, fit in by_label(fits, "fits").items()}
    ax = axes_or_new(ax)
    entries = []
    for index, (label, (curve, _)) in enumerate(curves.items()):
        marker = "o" if len(curve) <= 30 else None
        entries.append((ax.plot(curve, color=color(index), marker=marker, markersize=3.5)[0], label))
    are_mistakes = all(counted for _, counted in curves.values())
    losses = np.concatenate([curve for curve, _ in curves.values()])
    floor = 0 if are_mistakes else DEEPEST_FALL * min(curve[0] for curve, _ in curves.values())
    if floor > 0 and 0 <= np.nanmin(losses) < floor:
        ax.set_yscale("log")
        ax.set_ylim(floor, 3 * losses[np.isfinite(losses)].max())
    else:
        ax.set_yscale(_scale_for(losses))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    label_axes(ax, *(("epoch", "mistakes") if are_mistakes else ("step", "loss")))
    add_legend(ax, entries)
    return ax


def _curve_of(fit: Any) -> tuple[Vector, bool]:
    """Return a fit's curve, and whether it counts mistakes."""
    losses, mistakes = learned(fit, "loss_curve"), learned(fit, "mistakes")
    if type(fit) in (list, tuple) and not all(map(np.isscalar, fit)):
        raise ValueError('fits must be one fit, or a dict of labels to fits, as in {"slow": a, "fast": b}.')
    curve = np.asarray(next(found for found in (losses, mistakes, fit, ()) if found is not None))
    if curve.dtype.kind not in "iuf" or not curve.size or curve.ndim != 1:
        raise ValueError(f"fits must hold loss curves, or models that have one; got {type(fit).__name__}.")
    return curve, losses is None and mistakes is not None


def _scale_for(values: Vector) -> Any:
    finite = values[np.isfinite(values)]
    return "log" if len(finite) and 0 < WIDE_SPAN * finite.min() < finite.max() else "linear"


def learning_rates(
    X: Data,
    y: Data,
    rates: Iterable[float | str],
    *,
    max_iter: int = 50,
    ax: Axes | None = None,
    **parameters: Any,
) -> Axes:
    """Run gradient descent at each rate, and draw the loss curves together, the diverging ones too.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features), or 1-D for one feature
    y : array of shape (n_samples,)
    rates : numbers or "auto"
    max_iter : int
    ax : matplotlib Axes, optional
    **parameters
        Passed to `fastml.gradient_descent`.

    Examples
    --------
    >>> ax = learning_rates([1, 2, 3], [2, 4, 7], [0.1, 1.5])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['rate 0.1', 'rate 1.5 (diverges)']
    """
    curves = {}
    for rate in rates:
        label = f"rate {rate}" if isinstance(rate, str) else f"rate {rate:g}"
        try:
            curves[label] = gradient_descent(
                X, y, rate, max_iter=max_iter, **{"tol": None} | parameters
            ).loss_curve
        except DivergenceError as error:
            curves[f"{label} (diverges)"] = error.loss_curve
    ax = loss_curves(by_label(curves, "rates"), ax=ax)
    losses = np.concatenate(list(curves.values()))
    top = HIGHEST_RISE * losses[0]
    if (losses > top).any():
        lowest = max(np.nanmin(losses), DEEPEST_FALL * losses[0])
        ax.set_ylim(lowest / 2 if ax.get_yscale() == "log" else 0, top)
    return ax


def fitted_curve(models: Any, x: Data, y: Data, *, ax: Axes | None = None) -> Axes:
    """Draw the predictions of models of one column over the data.

    The view follows the data, so a curve that swings far away leaves the picture.

    Parameters
    ----------
    models : fitted regressor, or dict of labels to regressors
    x : array, series or frame with one column
    y : array of shape (n_samples,)
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml.linear_model import GradientDescentRegressor
    >>> x, y = [[1], [2], [3]], [2, 4, 7]
    >>> len(fitted_curve(GradientDescentRegressor().fit(x, y), x, y).lines)
    1
    """
    columns = Columns(x, 1)
    targets = columns.targets(y)
    grid = np.linspace(*padded_range(columns.values, 0.02), CURVE_POINTS)
    points = columns.as_given(grid[:, None])
    curves = {label: model.predict(points) for label, model in by_label(models, "models").items()}
    ax = axes_or_new(ax)
    ax.scatter(columns.values[:, 0], targets, s=22, color=INK, alpha=0.7, linewidths=0, zorder=3)
    entries = [
        (ax.plot(grid, curve, color=color(index), linewidth=2)[0], label)
        for index, (label, curve) in enumerate(curves.items())
    ]
    ax.set_ylim(padded_range(targets, 0.25))
    label_axes(ax, columns.names[0], name_of(y, "y"))
    add_legend(ax, entries)
    return ax


def train_validation(
    sweep: Any,
    train: Data = None,
    validation: Data = None,
    *,
    parameter: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the training and validation errors against a parameter, and mark the best value.

    Parameters
    ----------
    sweep : result of a `fastml.model_selection` sweep, or the values of the parameter
        A sweep holds scores, of which the highest is best. If none is above zero, they are drawn negated.
        Values that are not all numbers, such as depths with None, are evenly spaced in the order given.
    train, validation : arrays of shape (n_values,) or (n_values, n_folds)
        With plain values, the errors, of which the lowest is best. A band shows the range of the folds.
    parameter : str, optional
        The label of the horizontal axis.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> ax = train_validation([1, 3, 9], [0.2, 0.03, 0.01], [0.2, 0.05, 0.1], parameter="degree")
    >>> ax.get_legend().get_texts()[-1].get_text()
    'best: 3'
    """
    measure, sign = "error", 1
    if hasattr(sweep, "validation_scores"):
        train, validation, parameter = (
            sweep.train_scores,
            sweep.validation_scores,
            parameter or sweep.parameter,
        )
        if (train > 0).any() or (validation > 0).any():
            measure, sign = "score", -1
        else:
            train, validation, measure = -train, -validation, "error (negated score)"
        sweep = sweep.values
    elif train is None or validation is None:
        raise ValueError(
            "Pass the result of a sweep, or the parameter's values with train and validation errors."
        )
    values, names = _positions(check_rows(sweep, None, "sweep"))
    order = np.argsort(values)
    values = values[order]
    series = {
        name: check_rows(given, len(values), name, several=True)
        .astype(np.float64)
        .reshape(len(values), -1)[order]
        for name, given in (("train", train), ("validation", validation))
    }
    best = values[np.nanargmin(sign * series["validation"].mean(axis=1))]

    ax = axes_or_new(ax)
    entries = []
    for index, (name, folds) in enumerate(series.items()):
        if np.isnan(folds).all():  # A sweep can leave out the training scores.
            continue
        entries.append((ax.plot(values, folds.mean(axis=1), "o-", color=color(index), markersize=4)[0], name))
        ax.fill_between(
            values, folds.min(axis=1), folds.max(axis=1), color=color(index), alpha=0.15, linewidth=0
        )
    label = f"best: {names[int(best)]}" if names else f"best: {best:g}"
    entries.append((ax.axvline(best, color=INK, linestyle=":", linewidth=1), label))
    _mark_values(ax, values, names)
    ax.set_yscale(_scale_for(np.hstack(list(series.values()))) if sign > 0 else "linear")
    label_axes(ax, parameter or "parameter", measure)
    add_legend(ax, entries)
    return ax


def _positions(values: Array) -> tuple[Vector, list[str]]:
    """Return where a parameter's values go on an axis, and their names unless they are all finite numbers."""
    if all(isinstance(value, Real) and math.isfinite(value) for value in values):
        return values.astype(np.float64), []
    return np.arange(float(len(values))), [str(value) for value in values]


def _mark_values(ax: Axes, values: Vector, names: list[str]) -> None:
    """Give the horizontal axis a scale and ticks that suit the sorted `values`."""
    if names:
        ax.set_xticks(values, names, **LITERAL)
    elif _scale_for(values) == "log":
        ax.set_xscale("log")
    elif values[0] == 0 and _scale_for(values[values > 0]) == "log":  # As for penalties, with none first.
        least = values[values > 0][0]
        ax.set_xscale("symlog", linthresh=least)
        ax.set_xlim(-0.3 * least, 2 * values[-1])
    elif not (values % 1).any():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
