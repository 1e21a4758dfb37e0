"""The words and colours for a tree's nodes, shared by the text, Graphviz and Matplotlib views."""

import colorsys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastml._core.parameters import check_choice, check_integer
from fastml._core.types import Array
from fastml.tree._base import BaseDecisionTree
from fastml.tree._tree import LEAF, Tree

# Stepping round the colour wheel by the golden angle keeps any number of classes apart.
FIRST_HUE, HUE_STEP = 0.07, 0.382


def fitted_tree(model: Any) -> Tree:
    """Return the nodes of a fitted tree: ours, or one of scikit-learn's, as from a forest."""
    if isinstance(model, BaseDecisionTree):
        return model.tree_
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if not hasattr(model, "tree_"):
        raise TypeError(f"decision_tree must be a single decision tree; got {type(model).__name__}.")
    names = (*LEAF, "impurity", "n_node_samples", "weighted_n_node_samples", "value")
    return Tree({name: getattr(model.tree_, name) for name in names}, model.n_features_in_)


def names_for(argument: str, given: Any, defaults: list[str]) -> list[str]:
    """Return `given` as strings, requiring as many as there are `defaults`; without it, those."""
    if given is None or isinstance(given, bool):
        return defaults
    if isinstance(given, str) or len(given) != len(defaults):
        raise ValueError(f"{argument} must hold {len(defaults)} names; got {given!r}.")
    return [str(name) for name in given]


def column_names(model: Any, given: Any, pattern: str) -> list[str]:
    """Return the given names, else those seen in `fit`, else numbers put into `pattern`."""
    known = getattr(model, "feature_names_in_", map(pattern.format, range(model.n_features_in_)))
    return names_for("feature_names", given, list(known))


def shown_nodes(tree: Tree, max_depth: int | None, top: int = 0) -> Iterator[tuple[int, int, int]]:
    """Yield (node, parent, depth) depth first from `top`, down to one level below `max_depth`."""
    deepest = tree.node_count if max_depth is None else check_integer("max_depth", max_depth, at_least=0)
    waiting = [(top, -1, 0)]
    while waiting:
        node, _, depth = visit = waiting.pop()
        yield visit
        if tree.children_left[node] >= 0 and depth <= deepest:
            waiting += [
                (int(side[node]), node, depth + 1) for side in (tree.children_right, tree.children_left)
            ]


@dataclass
class Boxes:
    """What to write in the box of each node, and how to colour it."""

    model: Any
    feature_names: Any
    class_names: Any
    label: str
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int

    def __post_init__(self) -> None:
        self.tree = fitted_tree(self.model)
        check_choice("label", self.label, ("all", "root", "none"))
        check_integer("precision", self.precision, at_least=0)
        self.columns = column_names(self.model, self.feature_names, "x[{}]")
        self.classifies = hasattr(self.model, "classes_")
        self.classes = []
        if (
            self.classifies
            and self.tree.n_outputs == 1
            and not (self.class_names is None or self.class_names is False)
        ):
            numbered = [f"y[{index}]" for index in range(self.tree.max_n_classes)]
            self.classes = names_for("class_names", self.class_names, numbered)
        self.shades = self.tree.value[:, 0, 0] if self.tree.n_outputs == 1 else -self.tree.impurity
        self.palest, self.spread = self.shades.min(), np.ptp(self.shades) or 1.0

    def lines(self, node: int) -> list[str]:
        """Return the lines of a node's box."""
        tree = self.tree
        named = self.label == "all" or (self.label == "root" and node == 0)
        lines = [f"{'node ' * named}#{node}"] if self.node_ids else []
        if tree.children_left[node] >= 0:
            lines.append(f"{self.columns[tree.feature[node]]} <= {self._number(tree.threshold[node])}")
        facts = {self.model.criterion: self._number(tree.impurity[node])} if self.impurity else {}
        rows = tree.n_node_samples[node]
        facts["samples"] = f"{rows / tree.n_node_samples[0]:.1%}" if self.proportion else str(rows)
        counted = self.classifies and not self.proportion
        facts["value"] = self._values(
            tree.value[node] * (tree.weighted_n_node_samples[node] if counted else 1)
        )
        if self.classes:
            facts["class"] = self.classes[tree.likeliest[0, node]]
        return lines + [f"{name} = {fact}" if named else fact for name, fact in facts.items()]

    def _number(self, number: float) -> str:
        rounded = round(float(number), self.precision)
        return str(rounded) if rounded or not number else f"{number:.{max(1, self.precision)}g}"

    def _values(self, value: Array) -> str:
        if value.size == 1:
            return self._number(value.item())
        rows = value if self.classifies else value.T
        return " ".join(f"[{', '.join(self._number(x).removesuffix('.0') for x in row)}]" for row in rows)

    def colour(self, node: int) -> str:
        """Return a hex colour: the hue tells the class, and the depth the purity or the prediction."""
        hue, strength = FIRST_HUE, (self.shades[node] - self.palest) / self.spread
        if self.classifies and self.tree.n_outputs == 1:
            second, first = np.sort(np.append(self.tree.value[node, 0], 0))[-2:]
            hue, strength = (
                FIRST_HUE + HUE_STEP * self.tree.likeliest[0, node],
                (first - second) / (1 - second),
            )
        channels = colorsys.hls_to_rgb(hue % 1, 1 - 0.35 * strength, 0.7)
        return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
