import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastml.decomposition import PCA
from fastml.linear_model import GradientDescentRegressor, LinearRegression, Ridge

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.slow
CHUNKS = (70, 0, 1, 129)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(),
        GradientDescentRegressor(),
        GradientDescentRegressor(method="rows", max_iter=3, tol=None),
    ],
)
@pytest.mark.parametrize("dependent", [False, True])
def test_a_fit_on_dask_arrays_is_the_fit_in_memory(model, dependent):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(9, 1, (200, 4)), rng.normal(size=200), rng.integers(0, 3, 200)
    if dependent:
        X[:, 3] = X[:, 0]
    lazy = da.from_array(X, (CHUNKS, -1))
    fitted = clone(model).fit(lazy, da.from_array(y, 50), da.from_array(weights, 200))
    assert_allclose(fitted.predict(lazy).compute(), clone(model).fit(X, y, weights).predict(X), atol=1e-9)


@pytest.mark.parametrize("gap", [1, 1e-9])
def test_pca_and_the_qr_route_on_dask_arrays(gap):
    X = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 1], [0, gap]]
    lazy = da.from_array(X, (CHUNKS, -1))
    assert_allclose(PCA().fit(lazy).singular_values_, np.linalg.svd(X - X.mean(0))[1], rtol=1e-6)
    assert_allclose(LinearRegression().fit(lazy, lazy @ np.array([2, 3])).coef_, [2, 3], rtol=1e-5)
    assert_allclose(PCA(1).fit_transform(lazy).compute(), PCA(1).fit_transform(X), atol=1e-12)
