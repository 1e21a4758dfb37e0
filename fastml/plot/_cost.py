"""The cost of a line θ0 + θ1 x as a landscape, with the path that a descent took across it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from fastml._core.parameters import check_choice, check_number
from fastml._core.types import Array, Data
from fastml.plot._canvas import COLORS, INK, add_legend, axes_or_new, label_axes
from fastml.plot._inputs import Columns, padded_range, path_of

GRID_POINTS = 160
LEVELS = 14
# A diverging path is drawn until its cost has grown by this factor, beyond which the bowl would vanish.
HIGHEST_RISE = 30
AXIS_NAMES = ("θ0 (intercept)", "θ1 (slope)")


def _short(cost: float) -> str:
    """Return three digits of a cost, with thousands as k and millions as M."""
    rounded = f"{cost:.3g}"
    return EngFormatter(sep="").format_eng(float(rounded)) if float(rounded) >= 1000 else rounded


class Bowl:
    """The cost over a window that holds its minimum and the path."""

    def __init__(self, x: Data, y: Data, descent: Any, cost: str | None, alpha: float | None) -> None:
        columns = Columns(x, 1)
        x, y = columns.values[:, 0], columns.targets(y)
        cost = check_choice(
            "cost", getattr(descent, "cost", "mse") if cost is None else cost, ("mse", "half_mse")
        )
        alpha = check_number("alpha", getattr(descent, "alpha", 0) if alpha is None else alpha, at_least=0)
        self.factor = 1.0 if cost == "mse" else 0.5
        self.mean, self.curvature = x.mean(), x.var() + alpha / len(x)
        if x.min() == x.max():
            raise ValueError("x is constant, so the cost has no single lowest point to draw.")
        slope = np.mean((x - self.mean) * (y - y.mean())) / self.curvature
        self.best = np.array([y.mean() - slope * self.mean, slope])
        self.floor = np.mean((y - y.mean() - slope * (x - self.mean)) ** 2) + alpha / len(x) * slope**2

        path = np.zeros((1, 2)) if descent is None else path_of(descent, 2)
        with np.errstate(over="ignore"):
            rise = self.cost(*path.T) - self.lowest
        self.path = path[: 1 + np.argmax(np.append(rise > HIGHEST_RISE * rise[0], True))]
        # At least as wide as the steps of the two parameters that alone would cost half the start's rise.
        reach = np.sqrt((rise[0] / self.factor or 1.0) / 2 / np.array([1, self.curvature + self.mean**2]))
        corners = np.vstack([self.path, 2 * self.best - path[0], self.best - reach, self.best + reach])
        self.grid = np.meshgrid(*(np.linspace(*padded_range(side), GRID_POINTS) for side in corners.T))
        self.heights = self.cost(*self.grid)

    @property
    def lowest(self) -> float:
        return self.factor * self.floor

    def cost(self, intercept: Array, slope: Array) -> Array:
        """Return the cost as a sum of squares about its minimum, which loses no digits far from zero."""
        tilt = slope - self.best[1]
        shift = intercept - self.best[0] + tilt * self.mean
        return self.factor * (self.floor + shift**2 + self.curvature * tilt**2)

    def levels(self) -> Array:
        """Return heights whose contours are evenly spaced, from the minimum to the highest corner."""
        return self.lowest + (self.heights.max() - self.lowest) * np.linspace(0, 1, LEVELS + 1) ** 2

    def mark(self, ax: Any, *, with_path: bool, with_heights: bool) -> None:
        """Draw the minimum and the path."""
        points = np.vstack([self.best, self.path])
        if with_heights:
            points = np.column_stack([points, self.cost(*points.T)])
        entries = []
        if with_path:
            (steps,) = ax.plot(*points[1:].T, "o-", color=COLORS[1], markersize=3.5, linewidth=1.3, zorder=4)
            (start,) = ax.plot(
                *points[1:2].T, "o", color=COLORS[1], markerfacecolor="white", markersize=8, zorder=5
            )
            entries = [(start, "start"), (steps, "steps")]
        (best,) = ax.plot(*points[:1].T, "*", color=INK, markeredgecolor="white", markersize=14, zorder=6)
        label_axes(ax, *AXIS_NAMES)
        add_legend(ax, [*entries, (best, "minimum")])


def cost_contours(
    x: Data,
    y: Data,
    descent: Any = None,
    *,
    cost: str | None = None,
    alpha: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw contours of the mean of (θ0 + θ1 x - y)², with its minimum and the path of a descent.

    Parameters
    ----------
    x : array, series or frame with one column
    y : array of shape (n_samples,)
    descent : model, result or `DivergenceError` of a fit with `keep_path=True`, or rows of (θ0, θ1)
    cost : {"mse", "half_mse"}, optional
    alpha : float, optional
        The ridge penalty. Both default to the model's own, and otherwise to "mse" and 0.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml import gradient_descent
    >>> x, y = [1, 2, 3], [2, 4, 7]
    >>> cost_contours(x, y, gradient_descent(x, y, 0.1, keep_path=True)).get_xlabel()
    'θ0 (intercept)'
    """
    bowl = Bowl(x, y, descent, cost, alpha)
    ax = axes_or_new(ax)
    ax.contourf(*bowl.grid, bowl.heights, bowl.levels(), cmap="Blues", alpha=0.55)
    lines = ax.contour(*bowl.grid, bowl.heights, bowl.levels()[1:-1], colors=COLORS[0], linewidths=0.6)
    ax.clabel(lines, lines.levels[2:9:2], fmt=_short, fontsize="x-small")
    bowl.mark(ax, with_path=descent is not None, with_heights=False)
    return ax


def cost_surface(
    x: Data,
    y: Data,
    descent: Any = None,
    *,
    cost: str | None = None,
    alpha: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean of (θ0 + θ1 x - y)² in three dimensions, with the path of a descent on it.

    The parameters are those of `cost_contours`. `ax` must have been made with `projection="3d"`.

    Examples
    --------
    >>> cost_surface([1, 2, 3], [2, 4, 7]).get_zlabel()
    'cost'
    """
    if ax is not None and ax.name != "3d":
        raise ValueError('ax must be three-dimensional: make it with figure.add_subplot(projection="3d").')
    bowl = Bowl(x, y, descent, cost, alpha)
    space = axes_or_new(ax, "3d")
    space.computed_zorder = False  # Or the surface hides the path that lies on it.
    space.plot_surface(
        *bowl.grid,
        bowl.heights,
        rcount=32,
        ccount=32,
        cmap="Blues",
        alpha=0.75,
        edgecolor=COLORS[0],
        linewidth=0.2,
    )
    bowl.mark(space, with_path=descent is not None, with_heights=True)
    space.set_zlabel("cost")
    space.zaxis.set_major_formatter(lambda height, _: _short(height))
    space.locator_params(nbins=5)
    space.view_init(elev=32, azim=-62)
    space.set_box_aspect(None, zoom=0.88)
    return space
