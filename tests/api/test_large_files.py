"""Files larger than the memory that a process may allocate."""

import subprocess
import sys

import numpy as np
import pytest

from tests.api.catalogue import make

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")]

SLOPES = np.linspace(-1, 1, 100)
# The limit counts what the process allocates, and leaves out a read-only mapped file.
UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from tests.api.test_large_files import fit_and_check
fit_and_check(*sys.argv[1:])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """4 GB of float64: one block of rows, 50 times over."""
    folder = tmp_path_factory.mktemp("large")
    block = np.random.default_rng(0).normal(size=(100_000, 100))
    block[::2] += 3 * SLOPES
    with open(folder / "X", "wb") as file:
        for _ in range(50):
            block.tofile(file)
    yield folder
    (folder / "X").unlink()


def fit_and_check(name, path):
    X = np.memmap(path, float, "r").reshape(-1, 100)
    block = np.array(X[:100_000])
    y = (
        (np.arange(len(block)) % 2)
        if name in ("LinearSVC", "LogisticRegression", "Perceptron")
        else block @ SLOPES
    )
    model = make(name, n_clusters=2).fit(X, np.tile(y, 50))
    if name == "StandardScaler":
        np.testing.assert_allclose(model.scale_, block.std(axis=0))
    elif name == "MinMaxScaler":
        np.testing.assert_array_equal(model.data_max_, block.max(axis=0))
    elif name == "PCA":
        assert abs(np.corrcoef(model.transform(X)[-100_000:, 0], block @ SLOPES)[0, 1]) > 0.999
        np.testing.assert_allclose(
            model.explained_variance_[0], np.linalg.eigvalsh(np.cov(block.T))[-1], 1e-4
        )
    elif name == "KMeans":
        assert abs(np.corrcoef(model.predict(X)[-100_000:], np.arange(100_000) % 2)[0, 1]) > 0.999
    else:
        np.testing.assert_allclose(model.predict(X)[-100_000:], y, atol=0.05)


@pytest.mark.parametrize(
    "name",
    [
        "GradientDescentRegressor",
        "KMeans",
        "LinearRegression",
        "LinearSVC",
        "LogisticRegression",
        "MinMaxScaler",
        "PCA",
        "Perceptron",
        "Ridge",
        "SGDRegressor",
        "StandardScaler",
    ],
)
def test_four_gigabytes_under_a_cap_of_one(name, folder):
    subprocess.run([sys.executable, "-c", UNDER_A_CAP, name, folder / "X"], check=True, timeout=600)


@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float32, "F"), (np.uint8, "C")])
def test_offsets_past_two_to_the_31(dtype, order, tmp_path):
    # A file of holes, apart from its last rows.
    X = np.memmap(tmp_path / "X", dtype, "w+", shape=(2**26 + 1000, 32), order=order)
    X[-32:] = np.diag(np.arange(1, 33))
    y = np.zeros(len(X))
    y[-32:] = np.arange(1, 33) ** 2
    np.testing.assert_array_equal(make("MinMaxScaler").fit(X).data_max_, np.arange(1, 33))
    model = make("LinearRegression").fit(X, y)
    np.testing.assert_allclose(model.coef_, np.arange(1, 33), rtol=1e-6)
    np.testing.assert_allclose(model.predict(X)[-33:], y[-33:], rtol=1e-6, atol=1e-6)
    (tmp_path / "X").unlink()
