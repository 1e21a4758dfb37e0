import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_matrix, csr_matrix
from sklearn.utils.estimator_checks import check_estimator

from fastml.preprocessing import MinMaxScaler, StandardScaler

SCALERS = [StandardScaler, MinMaxScaler]


@pytest.fixture
def X():
    return np.random.default_rng(0).normal([0, 5, -300], [1, 1e-3, 40], size=(50, 3))


@pytest.mark.parametrize("scaler", [StandardScaler(), StandardScaler(with_mean=False), MinMaxScaler()])
def test_estimator_checks(scaler):
    check_estimator(scaler, on_skip=None)


@pytest.mark.parametrize("order", "CF")
def test_missing_values_are_skipped_and_kept(X, order):
    X[0, 1] = np.nan
    X = np.asarray(X, order=order)
    standard, low = StandardScaler().fit(X), np.nanmin(X, axis=0)
    assert standard.n_samples_seen_.tolist() == [50, 49, 50]
    assert_allclose(standard.transform(X), (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0), atol=1e-10)
    expected = (X - low) / (np.nanmax(X, axis=0) - low) * 4 - 1
    assert_allclose(MinMaxScaler((-1, 3)).fit_transform(X), expected, atol=1e-14)


@pytest.mark.parametrize("kind", SCALERS)
def test_weights_batches_and_the_inverse(X, kind):
    weights = np.arange(50) % 3
    expected = kind().fit(X.repeat(weights, axis=0)).transform(X)
    assert_allclose(kind().fit(X, sample_weight=weights).transform(X), expected, atol=1e-10)
    scaler = kind()
    for batch in np.array_split(X.repeat(weights, axis=0), 7):
        scaler.partial_fit(batch)
    assert_allclose(scaler.transform(X), expected, atol=1e-10)
    assert_allclose(scaler.inverse_transform(expected), X)


def test_timestamps_tiny_units_constants_and_empty_columns():
    X = np.array([[1.7e9, 1e-20, 0.1, np.nan], [1.7e9 + 2, 3e-20, 0.1, np.nan]])
    assert_allclose(StandardScaler().fit_transform(X), [[-1, -1, 0, np.nan], [1, 1, 0, np.nan]], rtol=1e-15)
    assert_array_equal(MinMaxScaler().fit_transform(X), [[0, 0, 0, np.nan], [1, 1, 0, np.nan]])


def test_clip():
    assert MinMaxScaler(clip=True).fit([[0], [2]]).transform([[-1], [1], [9]]).ravel().tolist() == [0, 0.5, 1]


@pytest.mark.parametrize("kind", SCALERS)
def test_only_copy_false_writes_to_the_input_and_not_if_it_is_bad(X, kind):
    before = X.copy()
    expected = kind().fit_transform(X)
    assert_array_equal(X, before)
    scaler = kind(copy=False).fit(X)
    assert scaler.transform(X) is X
    assert_array_equal(X, expected)
    before[-1, 2] = np.inf
    bad = before.copy()
    with pytest.raises(ValueError, match="infinity in column 2"):
        scaler.transform(bad)
    assert_array_equal(bad, before)


@pytest.mark.parametrize("kind", SCALERS)
def test_frames_keep_their_names(X, kind):
    frame = pd.DataFrame(X, columns=list("abc"), index=range(50, 100))
    scaled = kind().set_output(transform="pandas").fit_transform(frame)
    assert list(scaled.columns) == list("abc")
    assert scaled.index[0] == 50


def test_sparse_input_stays_sparse(X):
    X[::2] = 0
    scaled = StandardScaler(with_mean=False).fit_transform(csc_matrix(X))
    assert isinstance(scaled, csr_matrix)
    assert_allclose(scaled.toarray(), X / X.std(axis=0))
    with pytest.raises(ValueError, match="with_mean=False"):
        StandardScaler().fit(csc_matrix(X))


@pytest.mark.parametrize("kind", SCALERS)
def test_dask_chunks_give_the_same_result(X, kind):
    lazy = pytest.importorskip("dask.array").from_array(X, chunks=((20, 0, 30), 3))
    assert_allclose(kind().fit(lazy).transform(lazy).compute(), kind().fit_transform(X), atol=1e-10)


def test_rounding_errors_are_not_enlarged():
    X = [[0.3, 1e15, 3e-200], [0.1 + 0.2, 1e15 + 1, 5e-200]]
    assert_allclose(StandardScaler().fit(X).scale_, [1, 0.5, 1e-200])


@pytest.mark.parametrize("shape", [(1024, 1), (1055, 3), (2049, 24)])
@pytest.mark.parametrize("copy", [True, False])
def test_many_short_rows(shape, copy):
    X = np.random.default_rng(0).normal(np.arange(shape[1]), size=shape)
    scaler = StandardScaler(copy=copy).fit(X)
    np.testing.assert_array_equal(scaler.transform(X.copy()), (X - scaler.mean_) / scaler.scale_)
    for row in (5, -1):
        spoilt = X.copy()
        spoilt[row, -1] = np.inf
        with pytest.raises(ValueError, match=f"column {shape[1] - 1}, row {row % shape[0]}"):
            scaler.transform(spoilt)


@pytest.mark.parametrize("dtype", [pytest.param(np.float32, marks=pytest.mark.slow), np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (33, 1), (1100, 3), (70, 25), (70_001, 9)])
def test_every_layout_gives_numpys_range_and_map(shape, dtype):
    X = np.random.default_rng(0).normal(size=shape).astype(dtype)
    X[1:][::7] = np.nan
    low, high = np.nanmin(X, axis=0).astype(float), np.nanmax(X, axis=0).astype(float)
    wanted = ((X - low) / np.where(high > low, high - low, 1)).astype(dtype)
    for data in (X, np.asfortranarray(X), pd.DataFrame(dict(enumerate(X.T.copy())), copy=False)):
        np.testing.assert_array_equal(MinMaxScaler().fit_transform(data), wanted)
    np.testing.assert_array_equal(MinMaxScaler(copy=False).fit_transform(X), wanted)


def test_infinity_in_converted_input_is_named():
    frame = pd.DataFrame({name: np.zeros(300_000) for name in "ab"}, copy=False)
    scaler = MinMaxScaler().fit(frame)
    frame.loc[250_000, "b"] = np.inf
    with pytest.raises(ValueError, match="infinity in column 'b', row 250000"):
        scaler.transform(frame)
    with pytest.raises(ValueError, match="infinity in column 1, row 0"):
        MinMaxScaler().fit([[0, 0], [1, 1]]).transform(np.array([[0, np.inf], [1, 1]], np.float16))
