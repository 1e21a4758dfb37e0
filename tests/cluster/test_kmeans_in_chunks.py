import tracemalloc

import numpy as np
import pytest

from fastml.cluster import KMeans

da = pytest.importorskip("dask.array")

rng = np.random.default_rng(0)
X = rng.normal(size=(5000, 3)) + 4 * rng.integers(2, size=(5000, 3)) + 1e6
WEIGHTS = np.where(np.arange(5000) < 100, 0, rng.random(5000))
LAZY = da.from_array(X, ((100, 0, 2900, 2000), 3))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "init", ["k-means++", np.vstack([X[:4], np.zeros((2, 3))])], ids=["seeded", "two empty"]
)
def test_a_dask_fit_is_the_fit_in_memory(init, weighted):
    weights, lazy_weights = (WEIGHTS, da.from_array(WEIGHTS, 1700)) if weighted else (None, None)
    whole = KMeans(6, init=init, random_state=0, tol=0).fit(X, sample_weight=weights)
    parts = KMeans(6, init=init, random_state=0, tol=0).fit(LAZY, sample_weight=lazy_weights)
    np.testing.assert_allclose(parts.cluster_centers_, whole.cluster_centers_, rtol=1e-15)
    np.testing.assert_allclose(parts.inertia_curve_, whole.inertia_curve_, rtol=1e-9)
    for labels in (parts.labels_, parts.predict(LAZY)):
        np.testing.assert_array_equal(labels.compute(), whole.labels_)
    np.testing.assert_allclose(parts.transform(LAZY).compute(), whole.transform(X), atol=1e-8)
    assert parts.score(LAZY, sample_weight=lazy_weights) == pytest.approx(-whole.inertia_)
    parts.partial_fit(LAZY[:200])
    np.testing.assert_allclose(
        parts.cluster_centers_, whole.partial_fit(X[:200]).cluster_centers_, rtol=1e-15
    )


@pytest.mark.parametrize("n_rows", [300, 40_000])
def test_a_file_of_bytes_is_fitted_block_by_block(tmp_path, n_rows):
    file = np.memmap(tmp_path / "rows", np.uint8, "w+", shape=(n_rows, 20))
    file[:] = np.random.default_rng(1).integers(9, size=file.shape) + 50 * (np.arange(n_rows) % 4)[:, None]
    mapped, whole = (KMeans(4, random_state=0).fit(rows) for rows in (file, np.array(file)))
    np.testing.assert_allclose(mapped.cluster_centers_, whole.cluster_centers_)
    np.testing.assert_array_equal(mapped.labels_, whole.labels_)
    np.testing.assert_array_equal(mapped.predict(file), whole.labels_)
    np.testing.assert_allclose(mapped.transform(file), whole.transform(np.array(file)))


def test_what_needs_all_the_rows_is_refused():
    with pytest.raises(TypeError, match="callable init"):
        KMeans(2, init=lambda X, k, random_state: X[:k]).fit(LAZY)
    with pytest.raises(ValueError, match="NaN"):
        KMeans(2).fit(LAZY * np.nan)


def test_a_long_file_of_floats_costs_little_more_than_its_labels(tmp_path, monkeypatch):
    monkeypatch.setattr("fastml.cluster._layout.MOST_MAPPED_ROWS", 1000)
    file = np.memmap(tmp_path / "rows", np.float64, "w+", shape=(6_000_000, 2))
    file[:] = 100 * (np.arange(len(file)) % 3)[:, None] + np.arange(len(file))[:, None] % 2
    KMeans(3, random_state=0).fit(file[:50_000])
    tracemalloc.start()
    model = KMeans(3, random_state=0, n_jobs=1).fit(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(np.sort(model.cluster_centers_[:, 0]), [0.5, 100.5, 200.5])
    assert peak < 10 * len(file)
