"""A fitted tree drawn with Matplotlib."""

from typing import Any

from fastml.tree._labels import Boxes, shown_nodes

# An average character's width and a line's height in units of the font size, with room between boxes.
CHARACTER_WIDTH, LINE_HEIGHT = 0.6, 1.7
LARGEST_FONT = 12


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
) -> list[Any]:
    """Draw a tree, and return the annotation of each box. Rows that pass a box's test go left.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier or DecisionTreeRegressor
        A fitted tree.
    max_depth : int, optional
        Deeper nodes are drawn as "(...)".
    feature_names : sequence of str, optional
        By default, the column names seen in `fit`.
    class_names : sequence of str or True, optional
        Name each node's likeliest class; True numbers the classes.
    label : {"all", "root", "none"}, default="all"
        Which boxes say what their numbers are.
    filled, rounded : bool, default=False
        Colour boxes by class and purity, or by prediction; round their corners.
    impurity, node_ids, proportion : bool, default=True, False and False
        Show the impurity; the node's number; shares in place of counts.
    precision : int, default=3
        Digits after the point.
    ax : matplotlib.axes.Axes, optional
        Cleared and drawn on. By default, the current axes.
    fontsize : float, optional
        By default, the largest that fits.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from fastml.tree import DecisionTreeRegressor, plot_tree
    >>> len(plot_tree(DecisionTreeRegressor().fit([[0], [1]], [5, 7]), ax=Figure().subplots()))
    3
    """
    boxes = Boxes(decision_tree, feature_names, class_names, label, impurity, node_ids, proportion, precision)
    shown = list(shown_nodes(boxes.tree, max_depth))
    hidden = {node for node, _, depth in shown if max_depth is not None and depth > max_depth}
    texts = {node: ["(...)"] if node in hidden else boxes.lines(node) for node, _, _ in shown}
    across, n_across = _spread(shown)
    n_levels = 1 + max(depth for _, _, depth in shown)
    if ax is None:
        from matplotlib import pyplot  # Optional, and slow to import.

        ax = pyplot.gca()
    ax.clear()
    ax.set(xlim=(-0.5, n_across - 0.5), ylim=(n_levels - 0.5, -0.5))
    ax.set_axis_off()
    if fontsize is None:
        width, height = ax.get_window_extent().size * 72 / ax.figure.dpi
        widest = max(len(line) for lines in texts.values() for line in lines)
        tallest = max(map(len, texts.values()))
        fits = min(width / (n_across * widest * CHARACTER_WIDTH), height / (n_levels * tallest * LINE_HEIGHT))
        fontsize = max(1, min(LARGEST_FONT, fits))

    annotations = []
    for node, parent, depth in shown:
        if parent >= 0:
            ax.plot([across[parent], across[node]], [depth - 1, depth], color="0.4", linewidth=0.8)
        colour = boxes.colour(node) if filled and node not in hidden else "white"
        box = {"boxstyle": "round" if rounded else "square", "facecolor": colour, "linewidth": 0.8}
        style = {"ha": "center", "va": "center", "fontsize": fontsize, "parse_math": False, "usetex": False}
        annotations.append(ax.annotate("\n".join(texts[node]), (across[node], depth), bbox=box, **style))
    return annotations


def _spread(shown: list[tuple[int, int, int]]) -> tuple[dict[int, float], int]:
    """Return each node's position across, leaves one apart and parents midway; and the number of leaves."""
    parents = {parent for _, parent, _ in shown}
    leaves = [node for node, _, _ in shown if node not in parents]
    across = dict.fromkeys(parents, 0.0) | {node: float(position) for position, node in enumerate(leaves)}
    for node, parent, _ in reversed(shown):
        across[parent] += across[node] / 2
    return across, len(leaves)
