import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import validation_curve

from fastml.linear_model import PolynomialRegression, Ridge
from fastml.model_selection import sweep_alpha, sweep_degree


def assert_same_as_refitting(sweep, model, X, y):
    expected = validation_curve(model, X, y, param_name=sweep.parameter, param_range=sweep.values)
    assert_allclose((sweep.train_scores, sweep.validation_scores), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(("n_columns", "y_shape"), [(4, (40,)), (4, (40, 2)), (120, (40, 2))])
def test_alphas(n_columns, y_shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, n_columns)), rng.normal(size=y_shape)
    assert_same_as_refitting(sweep_alpha(X, y, [0, *np.logspace(-3, 3, 9)]), Ridge(), X, y)


@pytest.mark.parametrize(
    ("n_columns", "degrees", "alpha"), [(1, [15, 1, 3, 9], 0), (2, [1, 3], 0), (2, [2, 3], 1.0)]
)
def test_degrees(n_columns, degrees, alpha):
    rng = np.random.default_rng(0)
    X = rng.uniform(2000, 2020, (60, n_columns))
    y = np.sin(X.sum(axis=1) / 3) + rng.normal(0, 0.1, 60)
    assert_same_as_refitting(
        sweep_degree(X, y, degrees, alpha=alpha), PolynomialRegression(alpha=alpha), X, y
    )


def test_bad_values_are_named():
    with pytest.raises(ValueError, match="degrees"):
        sweep_degree(np.arange(10), np.arange(10), [1, 2.5])
    with pytest.raises(ValueError, match="alphas"):
        sweep_alpha(np.arange(10), np.arange(10), [1, -1])
