"""The perceptron ladder's inputs, right answer and peer."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.checks import require_close, require_shape
from fastml.ladders.perceptron.orders import epoch_orders

Inputs = tuple[Matrix, Indices, int, int | None]
SCORED_ROWS = 20_000


class Expected(NamedTuple):
    """The rule's weights, and some rows on which to score weights that came from another order."""

    weights: Vector
    X: Matrix
    y: Indices


class OwnOrder(NamedTuple):
    """Weights from a library that shuffles in its own way. They can only be checked by how well they do."""

    weights: Vector


def make(rows: int, columns: int, epochs: int, shuffle: bool = True, flipped: float = 0) -> Inputs:
    """Return standard normal rows, labelled by their side of a plane, with a share of the labels flipped."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    y = (X @ rng.standard_normal(columns) > 0.5) ^ (rng.random(rows) < flipped)
    # The first score is exactly zero, where scikit-learn's rule differs from ours for a row of class 0.
    first = int(y.argmax())
    X[[0, first]], y[[0, first]] = X[[first, 0]], y[[first, 0]]
    return X, y.astype(np.intp), epochs, 0 if shuffle else None


def and_gate() -> Inputs:
    """Return a table whose scores are often exactly zero, which counts as class 0."""
    return np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 0, 0, 1]), 4, None


@njit(cache=True)
def _follow_rule(X: Matrix, signs: Vector, order: Indices, weights: Vector) -> None:
    for i in order:
        score = 0.0
        for j in range(len(weights)):
            score += weights[j] * (X[i, j] if j < X.shape[1] else 1.0)
        if (score > 0) != (signs[i] > 0):
            for j in range(len(weights)):
                weights[j] += signs[i] * (X[i, j] if j < X.shape[1] else 1.0)


def expect(X: Matrix, y: Indices, epochs: int, seed: int | None) -> Expected:
    """Follow the rule in strict float64 arithmetic."""
    weights = np.zeros(X.shape[1] + 1)
    for order in epoch_orders(len(X), epochs, seed):
        _follow_rule(X, 2.0 * y - 1, order, weights)
    return Expected(weights, X[:SCORED_ROWS], y[:SCORED_ROWS])


def check(result: Any, expected: Expected) -> None:
    """Require the rule's weights; or from another order, about as few mistakes as those make."""
    if not isinstance(result, OwnOrder):
        require_close(result, expected.weights, "weights")
        return
    given, right = (
        np.mean((expected.X @ weights[:-1] + weights[-1] > 0) != expected.y)
        for weights in (require_shape(result.weights, expected.weights.shape, "weights"), expected.weights)
    )
    # The last few updates move the error rate by about this much from one order to another.
    if not given <= 2 * right + 0.01:
        raise AssertionError(f"the weights get {given:.1%} of the rows wrong, and the rule's {right:.1%}")


def scikit_learn(X: Matrix, y: Indices, epochs: int, seed: int | None) -> Vector | OwnOrder:
    """Run scikit-learn's perceptron for exactly `epochs`."""
    from sklearn.linear_model import Perceptron

    model = Perceptron(max_iter=epochs, tol=None, shuffle=seed is not None, random_state=seed).fit(X, y)
    weights = np.append(model.coef_, model.intercept_)
    return weights if seed is None else OwnOrder(weights)
