"""The right answers of the three main ladders are right, and their checks catch near misses."""

import numpy as np
import pytest

from fastml.ladders import descent, descent_gram
from fastml.ladders.knn import problem as knn
from fastml.ladders.perceptron import problem as perceptron


def test_descent_by_hand():
    X, y = np.array([[1.0, 2], [3, 4]]), np.array([1.0, 1])
    assert descent.expect(X, y, np.array([1.0, 0])).tolist() == [6, 8]


def test_descent_check_sees_one_missing_row():
    X, y, weights = descent.make(100_000, 5)
    shorter = descent.expect(X[:-1], y[:-1], weights) * (len(X) - 1) / len(X)
    with pytest.raises(AssertionError, match=r"gradient\[0\] is"):
        descent.LADDER.check(shorter, descent.expect(X, y, weights))


@pytest.mark.parametrize("shape", [(500, 50), (20, 200)])
def test_fit_check_sees_one_missing_step(shape):
    X, y, rate, steps = descent_gram.make(*shape, steps=100)
    with pytest.raises(AssertionError, match="theta"):
        descent_gram.LADDER.check(
            descent_gram.expect(X, y, rate, steps - 1), descent_gram.expect(X, y, rate, steps)
        )


def test_perceptron_follows_the_and_gate():
    X, y, _, _ = perceptron.and_gate()
    found = [perceptron.expect(X, y, epochs, None).weights.tolist() for epochs in range(1, 6)]
    assert found == [[1, 1, 1], [2, 1, 0], [2, 1, -1], [2, 2, -1], [2, 1, -2]]


@pytest.mark.parametrize("shuffle", [False, True])
def test_perceptron_peer_is_judged_fairly(shuffle):
    X, y, epochs, seed = perceptron.make(4_000, 50, 2, shuffle)
    expected = perceptron.expect(X, y, epochs, seed)
    perceptron.check(perceptron.scikit_learn(X, y, epochs, seed), expected)
    with pytest.raises(AssertionError):
        perceptron.check(perceptron.scikit_learn(X[:200], y[:200], epochs, seed), expected)


@pytest.mark.parametrize("columns", [3, 32, 784])
def test_knn_check_sees_near_misses(columns):
    X, queries, k = knn.make(5_000, columns, 4)
    order = np.argsort(((X.astype(float) - queries[:, None]) ** 2).sum(axis=2))
    expected = knn.expect(X, queries, k)
    knn.check(order[:, :k], expected)
    for ranks, message in [
        ([*range(k - 1), k], "neighbour 9"),
        ([1, 0, *range(2, k)], "neighbour 0"),
        ([*range(k - 1), 0], "a row twice"),
        (range(k - 1), "shape"),
    ]:
        with pytest.raises(AssertionError, match=message):
            knn.check(order[:, ranks], expected)
    with pytest.raises(AssertionError, match="row numbers"):
        knn.check(order[:, :k] - len(X), expected)


def test_knn_sample_spans_the_queries(monkeypatch):
    monkeypatch.setattr(knn, "CHECKING_BUDGET", 3 * 100 * 4)
    assert knn.expect(*knn.make(100, 4, 101)).sample.tolist() == [0, 50, 100]
