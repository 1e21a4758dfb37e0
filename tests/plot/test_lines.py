"""The curves and cost pictures hold the numbers that they claim to."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from fastml import gradient_descent, plot
from fastml.linear_model import DivergenceError, GradientDescentRegressor, Perceptron
from fastml.model_selection import Sweep
from fastml.preprocessing import StandardScaler

x = np.array([-20.0, -10, -5, 0, 5, 10, 15, 20, 25, 30])
y = np.array([105.0, 168, 180, 214, 236, 262, 297, 318, 352, 371])


def test_loss_curves_from_each_kind_of_fit(legend):
    fit = gradient_descent(x, y, 0.1)
    model = make_pipeline(StandardScaler(), GradientDescentRegressor(0.1)).fit(x[:, None], y)
    ax = plot.loss_curves({"result": fit, "pipeline": model, "list": [3, 2, 1]})
    assert [line.get_ydata()[0] for line in ax.lines] == pytest.approx([69266.3, 69266.3, 3])
    assert legend(ax) == ["result", "pipeline", "list"]
    assert ax.get_yscale() == "log"


def test_mistakes_reach_zero_on_a_linear_axis():
    model = Perceptron(shuffle=False, standardize=False).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    ax = plot.loss_curves(model)
    assert ax.lines[0].get_ydata().tolist() == [1, 3, 3, 2, 1, 0]
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_yscale()) == ("epoch", "mistakes", "linear")


def test_a_diverging_rate_does_not_flatten_the_others(legend):
    ax = plot.learning_rates(x, y, [0.1, "auto", 3])
    assert legend(ax) == ["rate 0.1", "rate auto", "rate 3 (diverges)"]
    assert ax.lines[0].get_ydata()[10] == pytest.approx(818.3, abs=0.05)
    assert ax.get_ylim()[0] < 19.9 < 69266.3 < ax.get_ylim()[1] < ax.lines[2].get_ydata().max()


def test_a_loss_of_zero_keeps_the_logarithmic_axis():
    for ax in (plot.loss_curves([8, 2, 1e-30, 0]), plot.learning_rates([1, 2, 3], [2, 4, 6], [0.1, 0.5, 2])):
        assert ax.get_yscale() == "log"
        assert 1e-13 < ax.get_ylim()[0] < 1e-10 < 8 < ax.get_ylim()[1]


def test_values_that_are_not_numbers_keep_their_place(legend):
    ax = plot.train_validation([8, 2, None], [1, 2, 0], [3, 4, 2])
    assert ax.lines[1].get_xydata().tolist() == [[0, 3], [1, 4], [2, 2]]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["8", "2", "None"]
    assert legend(ax)[-1] == "best: None"


def test_a_penalty_of_zero_does_not_crowd_the_small_ones():
    ax = plot.train_validation([0, 0.001, 0.01, 1, 100], range(5), range(5))
    places = ax.transScale.transform(ax.lines[0].get_xydata())[:, 0]
    assert np.diff(places).min() > np.ptp(places) / 10
    assert -0.001 < ax.get_xlim()[0] < 0


def test_fitted_curve_of_a_frame():
    frame = pd.DataFrame({"temperature": x, "power": 3 * x + 20})
    model = GradientDescentRegressor().fit(frame[["temperature"]], frame["power"])
    ax = plot.fitted_curve(model, frame[["temperature"]], frame["power"])
    across, up = ax.lines[0].get_data()
    assert up == pytest.approx(3 * across + 20, abs=1e-4)
    assert ax.collections[0].get_offsets().tolist() == frame.to_numpy().tolist()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("temperature", "power")


def test_errors_are_sorted_and_averaged_over_folds(legend):
    ax = plot.train_validation([9, 1, 3], [1, 5, 2], [[4, 8], [6, 8], [2, 4]])
    assert ax.lines[1].get_xydata().tolist() == [[1, 7], [3, 3], [9, 6]]
    assert legend(ax) == ["train", "validation", "best: 3"]


@pytest.mark.parametrize(("shift", "drawn"), [(0, [0.5, 0.9, 0.7]), (-1, [0.5, 0.1, 0.3])])
def test_sweep_of_scores_or_negated_errors(shift, drawn, legend):
    scores = np.array([[0.5], [0.9], [0.7]]) + shift
    ax = plot.train_validation(Sweep("alpha", np.array([0.01, 1, 100]), scores * np.nan, scores))
    assert ax.lines[0].get_ydata() == pytest.approx(drawn)
    assert legend(ax) == ["validation", "best: 1"]
    assert (ax.get_xlabel(), ax.get_xscale()) == ("alpha", "log")


@pytest.mark.parametrize("options", [{}, {"cost": "half_mse"}, {"alpha": 500}])
def test_path_lies_on_the_surface_and_ends_at_its_minimum(options):
    model = GradientDescentRegressor(0.2, keep_path=True, **options).fit(x[:, None], y)
    steps, _, minimum = (np.array(line.get_data_3d()).T for line in plot.cost_surface(x, y, model).lines)
    assert steps[:, :2].tolist() == model.path_.tolist()
    assert steps[:-1, 2] == pytest.approx(model.loss_curve_)
    assert minimum[0] == pytest.approx(steps[-1])


def test_contours_join_points_of_equal_cost():
    lines = plot.cost_contours(x, y).collections[1]
    for level, path in list(zip(lines.levels, lines.get_paths(), strict=True))[2:]:
        intercept, slope = path.vertices.T
        assert ((intercept + np.outer(x, slope) - y[:, None]) ** 2).mean(axis=0) == pytest.approx(
            level, rel=0.01
        )


def test_a_diverging_path_is_cut_short():
    with pytest.raises(DivergenceError) as caught:
        gradient_descent(x, y, 1.2, keep_path=True)
    drawn = plot.cost_contours(x, y, caught.value).lines[0].get_xydata()
    assert 2 < len(drawn) < len(caught.value.path)
    assert drawn.tolist() == caught.value.path[: len(drawn)].tolist()


def test_given_axes_are_used_and_returned():
    figure, ax = plt.subplots()
    assert plot.loss_curves([2, 1], ax=ax) is ax
    assert plot.learning_rates(x, y, [0.1], ax=ax) is ax
    assert plot.cost_contours(x, y, ax=ax) is ax
    assert plot.train_validation([1], [1], [1], ax=ax) is ax
    assert plot.fitted_curve(GradientDescentRegressor().fit(x[:, None], y), x, y, ax=ax) is ax
    space = figure.add_subplot(projection="3d")
    assert plot.cost_surface(x, y, ax=space) is space
    assert plt.get_fignums() == [figure.number]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.loss_curves({}), "fits is empty"),
        (lambda: plot.loss_curves("loss"), "must hold loss curves"),
        (lambda: plot.loss_curves([gradient_descent(x, y)] * 2), "dict of labels"),
        (lambda: plot.learning_rates(x, y, []), "rates is empty"),
        (lambda: plot.cost_contours(x, y, gradient_descent(x, y)), "keep_path=True"),
        (lambda: plot.cost_contours(x, y, np.ones((4, 3))), "rows of 2"),
        (lambda: plot.cost_contours(np.ones((10, 2)), y), "1 column; got 2"),
        (lambda: plot.cost_contours(np.ones(10), y), "constant"),
        (lambda: plot.cost_contours(x * np.nan, y), "NaN"),
        (lambda: plot.cost_contours(x, y[1:]), "9 rows"),
        (lambda: plot.train_validation([1, 2]), "train and validation"),
        (lambda: plot.train_validation([1, 2], [1], [1, 2]), "train has 1 rows"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert not plt.get_fignums()


def test_unfitted_model_and_flat_axes_are_refused():
    with pytest.raises(NotFittedError):
        plot.loss_curves(GradientDescentRegressor())
    with pytest.raises(ValueError, match="three-dimensional"):
        plot.cost_surface(x, y, ax=plt.gca())


def test_missing_matplotlib_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import fastml.plot"
    assert (
        'pip install ".[plot]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
