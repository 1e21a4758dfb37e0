"""The pictures of classes in a plane."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline

from fastml import perceptron_train, plot
from fastml.linear_model import Perceptron
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from fastml.preprocessing import StandardScaler

HEALTHY = [[2.1, 55], [2.8, 60], [3.0, 58], [3.5, 63], [4.2, 66], [2.5, 57]]
FAILED = [[6.8, 78], [7.5, 82], [5.9, 75], [8.1, 85], [6.2, 71], [7.0, 80]]
PUMPS, STATES = np.array(HEALTHY + FAILED), ["healthy"] * 6 + ["failed"] * 6
GATE, AND = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 0, 0, 1]


def shade_at(ax, point):
    left, right, bottom, top = ax.images[0].get_extent()
    image = ax.images[0].get_array()
    row, column = (point[1] - bottom) / (top - bottom), (point[0] - left) / (right - left)
    return image[int(row * len(image)), int(column * len(image)), :3].tolist()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_each_point_stands_on_its_own_colour(frame):
    X, y = frame({"across": [0.0, 10, 0], "up": [0.0, 0, 3]}), ["c", "a", "b"]
    ax = plot.decision_regions(KNeighborsClassifier(1).fit(X, y), X, y, resolution=40)
    assert len(ax.collections) == 3
    for points in ax.collections:
        assert shade_at(ax, points.get_offsets()[0]) == pytest.approx(points.get_facecolor()[0, :3])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("across", "up")


def test_a_predicted_class_without_points_is_in_the_legend(legend):
    model = KNeighborsClassifier(1).fit([[0, 0], [1, 1], [2, 2]], [5, 6, 7])
    assert legend(plot.decision_regions(model, [[0, 0], [2, 2]], [5, 7], resolution=20)) == ["5", "7", "6"]


def test_many_classes_have_colours_of_their_own_and_need_no_labels(legend):
    X = np.column_stack([np.arange(12.0), np.arange(12) % 2])
    ax = plot.decision_regions(KNeighborsClassifier(1).fit(X, range(12)), X, resolution=60)
    assert legend(ax) == [str(label) for label in range(12)]
    assert len({tuple(shade_at(ax, point)) for point in X}) == 12


def test_a_regressor_has_neighbours_but_no_regions(legend):
    model = KNeighborsRegressor(2).fit(PUMPS, PUMPS[:, 0])
    assert legend(plot.neighbors(model, PUMPS, PUMPS[:, 0], [8, 84])) == ["2 nearest", "query: 7.8"]
    with pytest.raises(ValueError, match="no regions"):
        plot.decision_regions(model, PUMPS, STATES)


def test_neighbours_through_a_scaler(legend):
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(3)).fit(PUMPS, STATES)
    ax = plt.gca()
    assert plot.neighbors(model, PUMPS, STATES, [5.0, 69], ax=ax) is ax
    assert [line.get_xydata()[1].tolist() for line in ax.lines] == [[4.2, 66], [6.2, 71], [5.9, 75]]
    assert legend(ax) == ["failed", "healthy", "3 nearest", "query: failed"]


def test_outline_follows_the_metric():
    X = [[0, 0], [1, 1], [-5, -5], [5, 5]]
    ax = plot.neighbors(NearestNeighbors(n_neighbors=2, metric="manhattan").fit(X), X, None, [0, 0])
    outline = ax.collections[1].get_paths()[0].vertices
    assert np.abs(outline).sum(axis=1) == pytest.approx(2, abs=0.05)


def test_boundaries_of_the_and_gate(legend):
    model = Perceptron(shuffle=False, standardize=False, keep_path=True).fit(GATE, AND)
    ax = plot.perceptron_boundary(model, GATE, AND)
    assert legend(ax)[2:] == ["earlier epochs", "epoch 5"]
    assert [text.get_text() for text in ax.texts] == ["1", "2", "3", "4", "5"]
    for line, (bias, *weights) in zip(
        ax.lines[1:], [(0, 2, 1), (-1, 2, 1), (-1, 2, 2), (-2, 2, 1)], strict=False
    ):
        assert line.get_xydata() @ weights + bias == pytest.approx([0, 0], abs=1e-12)


def test_last_boundary_separates_raw_units():
    fit = perceptron_train(PUMPS, STATES, keep_path=True)
    start, end = plot.perceptron_boundary(fit, PUMPS, STATES).lines[-1].get_xydata()
    sides = np.sign((PUMPS - start) @ ((end - start)[::-1] * [1, -1]))
    assert (sides * sides[0]).tolist() == [1] * 6 + [-1] * 6


def test_long_fits_upright_lines_and_zero_weights(legend):
    path = np.array([[0, 0, 0], *[[-1, 2, 0]] * 100])
    ax = plot.perceptron_boundary(path, GATE, AND, most_lines=3)
    assert [text.get_text() for text in ax.texts] == ["50", "100"]
    assert legend(plot.perceptron_boundary(path[:1], GATE, AND))[-1] == "epoch 0 (out of view)"
    assert ax.lines[-1].get_xdata() == pytest.approx([0.5, 0.5])


def test_names_stay_text(legend):
    X, y = pd.DataFrame({r"$\nosuch$": [0.0, 1], "b": [0.0, 1]}), ["_hidden", r"$\bad{$"]
    ax = plot.decision_regions(KNeighborsClassifier(1).fit(X, y), X, y, resolution=5)
    ax.figure.canvas.draw()  # Read as mathematics, either name would raise here.
    assert legend(ax) == sorted(y)


def test_bad_input_is_named():
    model = KNeighborsClassifier(3).fit(PUMPS, STATES)
    with pytest.raises(ValueError, match="2 columns; got 3"):
        plot.decision_regions(model, np.ones((12, 3)), STATES)
    with pytest.raises(ValueError, match="resolution"):
        plot.decision_regions(model, PUMPS, STATES, resolution=10**6)
    with pytest.raises(ValueError, match="one point"):
        plot.neighbors(model, PUMPS, STATES, PUMPS)
    with pytest.raises(ValueError, match="exactly the rows"):
        plot.neighbors(model, PUMPS[:5], STATES[:5], [5, 69])
    with pytest.raises(ValueError, match="two classes"):
        plot.perceptron_boundary(Perceptron(keep_path=True).fit(np.eye(3)[:, :2], [0, 1, 2]), GATE, AND)
    assert not plt.get_fignums()
