"""Pictures of labelled points in a plane: decision regions, neighbours and the perceptron's line."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from fastml._core.parameters import check_integer
from fastml._core.table import check_table
from fastml._core.targets import check_rows, encode_labels
from fastml._core.types import Array, Data, Matrix
from fastml.neighbors import NearestNeighbors
from fastml.plot._canvas import INK, add_legend, axes_or_new, color, label_axes
from fastml.plot._inputs import MARGIN, Columns, learned, padded_range, path_of

MARKERS = "o^sDvP"
# Grid points along a side for the outline of a neighbourhood.
OUTLINE_POINTS = 200


class Plane:
    """Points in two columns, their classes, and a window that holds them."""

    def __init__(self, X: Data, y: Data, *, also: Matrix | None = None, margin: float = MARGIN) -> None:
        self.columns = Columns(X, 2)
        self.points = self.columns.values
        self.classes, self.codes = np.array([None]), np.zeros(len(self.points), np.intp)
        if y is not None:
            self.classes, self.codes = encode_labels(check_rows(y, len(self.points)))
        shown = self.points if also is None else np.vstack([self.points, also])
        self.window = [padded_range(side, margin) for side in shown.T]

    def grid(self, resolution: int) -> tuple[Array, Array, Data]:
        """Return both coordinates of a grid over the window, and its points as a table for a model."""
        across, up = np.meshgrid(*(np.linspace(*limits, resolution) for limits in self.window))
        return across, up, self.columns.as_given(np.column_stack([across.ravel(), up.ravel()]))

    def draw(self, ax: Axes, entries: list[tuple[Any, Any]]) -> Axes:
        """Draw the points, and a legend of the classes followed by `entries`."""
        size = np.clip(6000 / len(self.points), 8, 45)
        style: dict[str, Any] = {"s": size, "edgecolors": "white", "linewidths": 0.5, "zorder": 3}
        classes = []
        for code, label in enumerate(self.classes):
            across, up = self.points[self.codes == code].T
            classes.append(
                (
                    ax.scatter(across, up, color=color(code), marker=MARKERS[code % len(MARKERS)], **style),
                    label,
                )
            )
        ax.set(xlim=self.window[0], ylim=self.window[1])
        label_axes(ax, *self.columns.names)
        add_legend(ax, classes + entries)
        return ax


def _is_regressor(model: Any) -> bool:
    """Any object with `predict` can be drawn, but scikit-learn can only ask one that has its tags."""
    return hasattr(model, "__sklearn_tags__") and is_regressor(model)


def decision_regions(
    model: Any, X: Data, y: Data = None, *, resolution: int = 500, ax: Axes | None = None
) -> Axes:
    """Shade each part of the plane by the class that a model predicts there, under the labelled points.

    Parameters
    ----------
    model : classifier, clusterer or pipeline, fitted on two columns
    X : array or frame of shape (n_samples, 2)
    y : array of shape (n_samples,), optional
        The classes, by which the points are coloured. By default, the model's predictions.
    resolution : int
        The number of predictions along each side, at most 4,000.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> X, y = [[0, 0], [1, 1]], ["off", "on"]
    >>> decision_regions(KNeighborsClassifier(1).fit(X, y), X, y, resolution=20).get_xlabel()
    'column 0'
    """
    resolution = check_integer("resolution", resolution, at_least=2, at_most=4_000)
    if _is_regressor(model):
        raise ValueError("model predicts numbers, not classes, so it has no regions. See fitted_curve.")
    plane = Plane(X, model.predict(X) if y is None else y)
    across, _, table = plane.grid(resolution)
    predicted, places = encode_labels(np.asarray(model.predict(table)), "the prediction")
    # A class that is predicted but has no point here gets a colour and a legend entry all the same.
    labels = list(dict.fromkeys([*plane.classes.tolist(), *predicted.tolist()]))
    plane.classes = np.array(labels, dtype=object)
    shades = to_rgba_array([color(labels.index(label)) for label in predicted.tolist()], alpha=0.22)
    ax = axes_or_new(ax)
    (left, right), (bottom, top) = plane.window
    image = shades[places].reshape(*across.shape, 4)
    ax.imshow(image, origin="lower", extent=(left, right, bottom, top), aspect="auto")
    return plane.draw(ax, [])


def neighbors(model: Any, X: Data, y: Data, query: Data, *, ax: Axes | None = None) -> Axes:
    """Join a query to its nearest rows, and outline all that is as near as the last of them.

    Parameters
    ----------
    model : fitted neighbours estimator, or a pipeline that ends in one
        With a scaler in the pipeline, the picture stays in the units of X.
    X : array or frame of shape (n_samples, 2)
        The rows that the model was fitted on, in the same order.
    y : array of shape (n_samples,), or None
        The classes, by which the points are coloured. A regressor's targets are not drawn.
    query : two numbers
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml.neighbors import NearestNeighbors
    >>> X = [[0, 0], [1, 1], [5, 5]]
    >>> ax = neighbors(NearestNeighbors(n_neighbors=2).fit(X), X, None, [1, 0])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['2 nearest', 'query']
    """
    asked = check_table(query, "query", one_dimension="row")
    if asked.values.shape != (1, 2):
        raise ValueError(f"query must be one point of two numbers; got shape {asked.values.shape}.")
    asked.require_finite()
    plane = Plane(X, None if _is_regressor(model) else y, also=asked.values)
    search = model[-1] if isinstance(model, Pipeline) else model
    if learned(search, "n_samples_fit") != len(plane.points):
        raise ValueError("model must be a neighbours estimator that was fitted on exactly the rows of X.")

    def prepare(table: Data) -> Data:
        return model[:-1].transform(table) if search is not model and len(model) > 1 else table

    point = plane.columns.as_given(asked.values)
    distances, (rows,) = search.kneighbors(prepare(point))
    across, up, table = plane.grid(OUTLINE_POINTS)
    ruler = NearestNeighbors(n_neighbors=1, metric=search.metric, p=search.p).fit(prepare(point))
    beyond = ruler.kneighbors(prepare(table))[0].reshape(across.shape) - distances[0, -1]
    label = "query"
    if hasattr(search, "classes_"):
        label += f": {model.predict(point)[0]}"
    elif _is_regressor(model):
        label += ": " + ", ".join(f"{value:.4g}" for value in np.ravel(model.predict(point)))

    ax = axes_or_new(ax)
    if beyond.min() < 0:
        ax.contourf(across, up, beyond, [beyond.min(), 0], colors=INK, alpha=0.06)
        ax.contour(across, up, beyond, [0], colors=INK, linewidths=0.8, linestyles="dashed")
    for row in rows:
        ax.plot(
            *np.column_stack([asked.values[0], plane.points[row]]),
            color=color(plane.codes[row]),
            linewidth=1.2,
        )
    rings = ax.scatter(*plane.points[rows].T, s=130, facecolors="none", edgecolors=INK, zorder=4)
    star = ax.scatter(*asked.values.T, s=240, marker="*", color=INK, edgecolors="white", zorder=5)
    return plane.draw(ax, [(rings, f"{len(rows)} nearest"), (star, label)])


def perceptron_boundary(fit: Any, X: Data, y: Data, *, most_lines: int = 6, ax: Axes | None = None) -> Axes:
    """Draw the line between two classes after each epoch, numbered, from pale to dark.

    An epoch whose line misses the view, or whose weights are zero, has none.

    Parameters
    ----------
    fit : `Perceptron` or result of `perceptron_train`, with `keep_path=True`; or rows of (bias, w0, w1)
    X : array or frame of shape (n_samples, 2)
    y : array of shape (n_samples,)
    most_lines : int
        A longer fit is shown by this many epochs, evenly spaced from the first to the last.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml import perceptron_train
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> fit = perceptron_train(X, y, shuffle=False, standardize=False, keep_path=True)
    >>> perceptron_boundary(fit, X, y).get_legend().get_texts()[-1].get_text()
    'epoch 5'
    """
    most_lines = check_integer("most_lines", most_lines)
    plane, path = Plane(X, y, margin=0.25), path_of(fit, 3)
    epochs = np.unique(np.linspace(len(path) - 1, 0, min(most_lines, len(path))).round().astype(int))
    ax = axes_or_new(ax)
    entries = []
    for rank, epoch in enumerate(epochs, 1):
        last = rank == len(epochs)
        shade = INK if last else str(0.8 - 0.55 * rank / len(epochs))
        ends = _crossing(path[epoch], np.array(plane.window))
        (line,) = ax.plot(*ends, color=shade, linewidth=2.2 if last else 1.1, linestyle="-" if last else "--")
        if rank >= len(epochs) - 1:
            label = f"epoch {epoch}{'' if ends.size else ' (out of view)'}" if last else "earlier epochs"
            entries.append((line, label))
        if ends.size:
            # Each number at another place along its line, so that those of close lines stay apart.
            place = ends[:, 0] + (ends[:, 1] - ends[:, 0]) * (0.04 + 0.3 * rank / len(epochs))
            box = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": shade}
            ax.annotate(str(epoch), tuple(place), ha="center", va="center", fontsize="x-small", bbox=box)
    return plane.draw(ax, entries)


def _crossing(weights: Array, window: Matrix) -> Matrix:
    """Return the two points, as columns, where bias + w·x = 0 meets the window's edge; or no points."""
    corners = np.column_stack([window[0, [0, 1, 1, 0]], window[1, [0, 0, 1, 1]]])
    scores = weights[0] + corners @ weights[1:]
    following, next_scores = np.roll(corners, -1, axis=0), np.roll(scores, -1)
    crossed = (scores > 0) != (next_scores > 0)
    share = scores[crossed] / (scores - next_scores)[crossed]
    return (corners[crossed] + share[:, None] * (following - corners)[crossed]).T
