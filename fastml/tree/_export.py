"""A fitted tree as indented rules, or as a Graphviz graph."""

from os import PathLike
from pathlib import Path
from typing import Any

from fastml._core.parameters import check_integer
from fastml.tree._labels import Boxes, column_names, fitted_tree, names_for, shown_nodes


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """Return a tree's rules as indented text.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier or DecisionTreeRegressor
        A fitted tree.
    feature_names, class_names : sequence of str, optional
        By default, the column names and labels seen in `fit`.
    max_depth : int or None, default=10
        Deeper branches are summarised in one line.
    spacing : int, default=3
        The width of one level of indentation.
    decimals : int, default=2
        Digits after the point. A number that would print as zero gets an exponent instead.
    show_weights : bool, default=False
        Show each class's weight in a classifier's leaves.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_text
    >>> model = DecisionTreeClassifier().fit([[2.0], [3.0], [7.0]], ["sound", "sound", "worn"])
    >>> print(export_text(model, feature_names=["vibration"]), end="")
    |--- vibration <= 5.00
    |   |--- class: sound
    |--- vibration >  5.00
    |   |--- class: worn
    """
    tree = fitted_tree(decision_tree)
    columns = column_names(decision_tree, feature_names, "feature_{}")
    spacing, decimals = check_integer("spacing", spacing), check_integer("decimals", decimals, at_least=0)
    classes = getattr(decision_tree, "classes_", [])
    if len(classes) and tree.n_outputs == 1:
        classes = [names_for("class_names", class_names, [str(label) for label in classes])]

    def numbers(*values: float) -> str:
        return ", ".join(f"{x:.{decimals}{'e' if 0 < abs(x) < 0.5 * 0.1**decimals else 'f'}}" for x in values)

    def outcome(node: int) -> str:
        if not classes:
            return f"value: [{numbers(*tree.value[node, :, 0])}]"
        weights = tree.value[node].ravel() * tree.weighted_n_node_samples[node]
        labels = ", ".join(
            str(names[best]) for names, best in zip(classes, tree.likeliest[:, node], strict=True)
        )
        return f"weights: [{numbers(*weights)}] " * bool(show_weights) + f"class: {labels}"

    lines = []
    for node, parent, depth in shown_nodes(tree, max_depth):
        if parent >= 0:
            sign = "<=" if node == tree.children_left[parent] else "> "
            lines.append(
                (depth - 1, f"{columns[tree.feature[parent]]} {sign} {numbers(tree.threshold[parent])}")
            )
        if tree.children_left[node] < 0:
            lines.append((depth, outcome(node)))
        elif max_depth is not None and depth > max_depth:
            levels = 1 + max(below for _, _, below in shown_nodes(tree, None, node))
            lines.append((depth, f"truncated branch of depth {levels}"))
    return "".join(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n" for depth, text in lines)


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
) -> str | None:
    """Return a tree in Graphviz's DOT language, or write it to `out_file`.

    Parameters
    ----------
    decision_tree, max_depth, feature_names, class_names, label, filled
        As in `plot_tree`, and so are `impurity`, `node_ids`, `proportion`, `rounded` and `precision`.
    out_file : path or open text file, optional
        Where to write the graph.
    leaves_parallel, rotate : bool, default=False
        Put all leaves on the last level; draw from left to right.
    special_characters : bool, default=False
        Write "≤" for "<=".
    fontname : str, default="helvetica"
        The font of the boxes.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor, export_graphviz
    >>> export_graphviz(DecisionTreeRegressor().fit([[0], [1]], [5, 7])).splitlines()[0]
    'digraph Tree {'
    """
    boxes = Boxes(decision_tree, feature_names, class_names, label, impurity, node_ids, proportion, precision)
    font = f'fontname="{_quoted(fontname)}"'
    style = "filled, rounded" if rounded else "filled"
    lines = [f'node [shape=box, style="{style}", {font}] ;', f"edge [{font}] ;"] + ["rankdir=LR ;"] * bool(
        rotate
    )
    leaves = []
    for node, parent, depth in shown_nodes(boxes.tree, max_depth):
        hidden = max_depth is not None and depth > max_depth
        text = r"\n".join(map(_quoted, ["(...)"] if hidden else boxes.lines(node)))
        text = text.replace(" <= ", " &le; ") if special_characters else text
        colour = boxes.colour(node) if filled and not hidden else "#ffffff"
        lines.append(f'{node} [label="{text}", fillcolor="{colour}"] ;')
        if parent >= 0:
            lines.append(f"{parent} -> {node}" + f' [label="{node == 1}"]' * (parent == 0) + " ;")
        if hidden or boxes.tree.children_left[node] < 0:
            leaves.append(str(node))
    if leaves_parallel:
        lines.append(f"{{rank=same ; {'; '.join(leaves)}}} ;")
    graph = "\n".join(["digraph Tree {", *lines, "}"])
    if out_file is None:
        return graph
    if isinstance(out_file, str | PathLike):
        Path(out_file).write_text(graph, encoding="utf-8")
    else:
        out_file.write(graph)
    return None


def _quoted(text: str) -> str:
    """Return text that DOT shows as it is between double quotes."""
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
