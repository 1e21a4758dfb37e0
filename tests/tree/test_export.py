import io

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestRegressor

from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, export_text, plot_tree


@pytest.fixture
def model():
    return DecisionTreeClassifier().fit(pd.DataFrame({"age": [1, 2, 3, 4, 5, 6]}), list("aaabbc"))


def test_text(model):
    assert export_text(model, show_weights=True, decimals=1, spacing=2).splitlines() == [
        "|-- age <= 3.5",
        "|  |-- weights: [3.0, 0.0, 0.0] class: a",
        "|-- age >  3.5",
        "|  |-- age <= 5.5",
        "|  |  |-- weights: [0.0, 2.0, 0.0] class: b",
        "|  |-- age >  5.5",
        "|  |  |-- weights: [0.0, 0.0, 1.0] class: c",
    ]
    short = export_text(model, max_depth=0, feature_names=["t"], class_names=["x", "y", "z"])
    assert (
        short == "|--- t <= 3.50\n|   |--- class: x\n|--- t >  3.50\n|   |--- truncated branch of depth 2\n"
    )


def test_text_keeps_tiny_thresholds_and_several_outputs():
    text = export_text(DecisionTreeRegressor().fit([[1e-9], [3e-9]], [[1, 2], [3, 4]]))
    assert text.splitlines()[:2] == ["|--- feature_0 <= 2.00e-09", "|   |--- value: [1.00, 2.00]"]


def test_graphviz_quotes_names(model, tmp_path):
    graph = export_graphviz(model, feature_names=['a"] \\N &lt;'], class_names=True, filled=True)
    assert (
        r'0 [label="a\"] \\N &amp;lt; <= 3.5\ngini = 0.611\nsamples = 6\nvalue = [3, 2, 1]\nclass = y[0]"'
        in graph
    )
    assert graph.count("->") == 4
    export_graphviz(model, tmp_path / "tree.dot", leaves_parallel=True)
    assert "{rank=same ; 1; 3; 4}" in (tmp_path / "tree.dot").read_text()


def test_drawing_puts_parents_above_and_between_children(model):
    figure = Figure()
    boxes = plot_tree(
        model, ax=figure.subplots(), feature_names=[r"$\broken{$"], filled=True, proportion=True
    )
    figure.savefig(io.BytesIO(), format="png")
    assert [box.xy for box in boxes] == [(0.75, 0), (0, 1), (1.5, 1), (1, 2), (2, 2)]
    assert boxes[1].get_text() == "gini = 0.0\nsamples = 50.0%\nvalue = [1, 0, 0]"
    assert len({box.get_bbox_patch().get_facecolor() for box in boxes}) == 5
    assert [box.get_text() for box in plot_tree(model, ax=figure.axes[0], max_depth=0)][1:] == ["(...)"] * 2


def test_wrong_arguments_are_named(model):
    with pytest.raises(ValueError, match="class_names must hold 3 names"):
        export_text(model, class_names=["a"])
    with pytest.raises(TypeError, match="decision_tree"):
        export_text("tree")


def test_a_tree_from_a_scikit_learn_forest_is_shown_too():
    X, y = np.random.default_rng(0).normal(size=(2, 50, 3))
    tree = RandomForestRegressor(1, max_leaf_nodes=12, random_state=0).fit(X, y[:, 0]).estimators_[0]
    assert export_text(tree, max_depth=1) == sklearn.tree.export_text(tree, max_depth=1)
