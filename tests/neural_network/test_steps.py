"""The kernels against finite differences and against a direct float64 loop."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastml._core.table import read_only
from fastml.neural_network import _steps
from fastml.neural_network._backward import ADAM, MOMENTUM, NESTEROV, Optimiser
from fastml.neural_network._network import empty_network, weight_matrices
from fastml.neural_network._solvers import loss_and_gradient
from fastml.neural_network._steps import Rows, Stepper

FUNCTIONS = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "logistic": lambda z: 1 / (1 + np.exp(-z)),
}
OUTPUTS = ["identity", "exp", "logistic", "softmax"]
ALPHA = 0.3


def problem(units, hidden, output, n_rows, batch_size, n_jobs=1):
    random = np.random.default_rng(n_rows)
    network = empty_network(units, hidden, output, np.float64)
    for matrix in weight_matrices(network):
        matrix[:] = random.normal(size=matrix.shape) * 0.7 / len(matrix) ** 0.5
    if output == "softmax":
        targets = random.integers(units[-1], size=(n_rows, 1))
    else:
        targets = random.integers(2 if output == "logistic" else 4, size=(n_rows, units[-1]))
    X, weights = read_only(random.normal(size=(n_rows, units[0]))), random.uniform(0.1, 2, n_rows)
    rows = Rows(X, random.normal(size=200), random.uniform(0.5, 1, 200), targets * 1.0, weights)
    return Stepper(network, rows, batch_size, n_jobs)


def objective(matrices, rows, hidden, output, chosen=slice(None)):
    width = rows.X.shape[1]
    values, targets = (rows.X[chosen] - rows.shift[:width]) * rows.factor[:width], rows.targets[chosen]
    for matrix in matrices:
        sums = values @ matrix[:-1] + matrix[-1]
        values = FUNCTIONS[hidden](sums)
    if output == "softmax":
        losses = np.log(np.exp(sums).sum(axis=1)) - sums[np.arange(len(sums)), targets[:, 0].astype(int)]
    elif output == "logistic":
        losses = (np.logaddexp(0, sums) - targets * sums).sum(axis=1)
    elif output == "exp":
        losses = (np.exp(sums) - targets + targets * (np.log(np.maximum(targets, 1)) - sums)).sum(axis=1)
    else:
        losses = ((sums - targets) ** 2).sum(axis=1) / 2
    return losses @ rows.weights[chosen] + ALPHA / 2 * sum((matrix[:-1] ** 2).sum() for matrix in matrices)


def slope(function, matrices, directions, step=1e-6):
    moved = [[m + sign * step * d for m, d in zip(matrices, directions, strict=True)] for sign in (1, -1)]
    return (function(moved[0]) - function(moved[1])) / (2 * step)


@pytest.mark.parametrize("hidden", FUNCTIONS)
@given(
    units=st.lists(st.sampled_from([1, 2, 5, 6, 7, 8, 9, 16, 17, 33, 71, 72, 73]), min_size=2, max_size=5),
    output=st.sampled_from(OUTPUTS),
    n_rows=st.integers(1, 80),
    batch_size=st.sampled_from([1, 5, 24, 25, 49]),
)
def test_backpropagation_matches_finite_differences(hidden, units, output, n_rows, batch_size):
    stepper = problem(units, hidden, output, n_rows, batch_size)
    matrices = weight_matrices(stepper.network)

    def function(matrices):
        return objective(matrices, stepper.rows, hidden, output) / n_rows

    loss, gradient = loss_and_gradient(stepper, np.arange(n_rows), ALPHA)
    assert loss == pytest.approx(function(matrices), rel=1e-10)
    for layer, found in enumerate(weight_matrices(stepper.network._replace(weights=gradient))):
        directions = [np.zeros(matrix.shape) for matrix in matrices]
        directions[layer] = np.random.default_rng(0).normal(size=found.shape)
        wanted = slope(function, matrices, directions, 1e-7)
        assert (found * directions[layer]).sum() == pytest.approx(wanted, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("method", [ADAM, MOMENTUM, NESTEROV])
def test_updates_follow_their_formulas(method):
    stepper, order = problem([2, 3, 2, 3], "tanh", "softmax", 70, 30), np.arange(70)[::-1].copy()
    shapes = [matrix.shape for matrix in weight_matrices(stepper.network)]
    point = np.concatenate([matrix.ravel() for matrix in weight_matrices(stepper.network)])

    def split(flat):
        parts = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    velocity = square = np.zeros(len(point))
    for step, batch in enumerate(np.split(order, [30, 60]), 1):

        def function(matrices, batch=batch):
            return (
                objective(matrices, stepper.rows, "tanh", "softmax", batch)
                / stepper.rows.weights[batch].sum()
            )

        gradient = np.array([slope(function, split(point), split(axis)) for axis in np.eye(len(point))])
        if method == ADAM:
            velocity, square = 0.8 * velocity + 0.2 * gradient, 0.9 * square + 0.1 * gradient**2
            point = point - 0.1 * (1 - 0.9**step) ** 0.5 / (1 - 0.8**step) * velocity / (square**0.5 + 1e-3)
        else:
            velocity = 0.8 * velocity - 0.1 * gradient
            point = point + (0.8 * velocity - 0.1 * gradient if method == NESTEROV else velocity)
    stepper.run(order, Optimiser(method, 0.1, ALPHA, 0.8, 0.9, 1e-3), 0)
    for found, wanted in zip(weight_matrices(stepper.network), split(point), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-7)


@pytest.mark.parametrize(
    ("n_jobs", "patience", "call_cost"), [(2, 10**6, 10**8), (5, -(10**9), 10**8), (3, 100, 10**5)]
)
def test_threads_give_the_same_bits_whenever_they_leave(monkeypatch, n_jobs, patience, call_cost):
    def train(n_jobs):
        stepper = problem([30, 80, 40, 4], "relu", "softmax", 3000, 200, n_jobs)
        assert stepper.threads == n_jobs
        loss = stepper.run(np.arange(3000), Optimiser(ADAM, 0.01, ALPHA, 0.9, 0.999, 1e-8), 0)
        return loss, stepper.network.weights.tobytes()

    alone = train(1)
    monkeypatch.setattr(_steps, "PATIENCE", patience)
    monkeypatch.setattr(_steps, "CALL_COST", call_cost)
    assert train(n_jobs) == alone
