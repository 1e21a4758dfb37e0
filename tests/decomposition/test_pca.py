import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.utils.estimator_checks import check_estimator

from fastml.decomposition import PCA


def with_spectrum(shape, values):
    """Rows with mean zero and these singular values, and their directions."""
    rng = np.random.default_rng(0)
    left = np.linalg.qr(np.c_[np.ones(shape[0]), rng.normal(size=(shape[0], len(values)))])[0][:, 1:]
    directions = np.linalg.qr(rng.normal(size=(shape[1], len(values))))[0].T
    return left * values @ directions, directions


@given(st.integers(2, 40), st.sampled_from([1, 2, 7, 33, 130]), st.booleans(), st.sampled_from("CF"))
def test_all_components_match_an_svd_and_invert(n_rows, n_columns, whiten, order):
    X = np.asarray(np.random.default_rng(n_rows).normal(5, 1, (n_rows, n_columns)), order=order)
    pca = PCA(whiten=whiten).fit(X)
    assert_allclose(pca.singular_values_, np.linalg.svd(X - X.mean(0))[1], atol=1e-10)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(min(X.shape)), atol=1e-9)
    assert_allclose(pca.inverse_transform(pca.transform(X)), X, atol=1e-9)
    variances = pca.explained_variance_ > 0 if whiten else pca.explained_variance_
    assert_allclose(pca.transform(X).var(axis=0, ddof=1), variances, atol=1e-8)


@pytest.mark.parametrize("shape", [(300, 6), (20, 200)])
def test_small_components_keep_their_digits(shape):
    values = np.logspace(0, -10, 6)
    X, directions = with_spectrum(shape, values)
    pca = PCA(6).fit(X)
    assert_allclose(pca.singular_values_, values, rtol=1e-5)
    assert_allclose(np.abs((pca.components_ * directions).sum(axis=1)), 1, atol=1e-9)


def test_columns_in_far_apart_units_and_origins():
    signs = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]] * 5)
    pca = PCA().fit(signs * [1e-12, 1e9, 1] + [0, 0, 1.7e9])
    assert_allclose(pca.singular_values_, np.sqrt(20) * np.array([1e9, 1, 1e-12]), rtol=1e-12)


@pytest.mark.parametrize("shape", [(700, 650), (400, 150), (150, 400)])
def test_a_few_components_of_a_large_table(shape):
    values = 0.7 ** np.arange(100.0)
    X, directions = with_spectrum(shape, values)
    pca = PCA(3).fit(X + 10)
    assert_allclose(pca.explained_variance_ratio_, values[:3] ** 2 / (values**2).sum())
    assert_allclose(np.abs(pca.components_ @ directions[:3].T), np.eye(3), atol=1e-7)
    assert_allclose(pca.reconstruction_error(X + 10).sum(), (values[3:] ** 2).sum())
    assert_allclose(pca.noise_variance_, (values[3:] ** 2).sum() / (shape[0] - 1) / (min(shape) - 3))


@pytest.mark.parametrize(("order", "dtype"), [("C", np.float64), ("F", np.float32)])
def test_iteration_matches_an_svd_on_any_threads(order, dtype):
    X = np.asarray(with_spectrum((1301, 1403), 100 * 0.8 ** np.arange(60.0))[0] + 3, dtype, order)
    pca = PCA(4, n_jobs=1).fit(X)
    assert_allclose(pca.singular_values_, 100 * 0.8 ** np.arange(4.0), rtol=1e-6)
    assert_array_equal(pca.components_, PCA(4, n_jobs=5).fit(X).components_)


@pytest.mark.parametrize("shape", [(500, 5), (500, 150), (20, 150)])
@pytest.mark.parametrize("count", [1, 0.9])
def test_noise_variance_beside_a_column_in_huge_units(shape, count):
    X = np.random.default_rng(0).normal(size=shape)
    first, others = X[:, :1] - X[:, 0].mean(), X[:, 1:] - X[:, 1:].mean(axis=0)
    left = others - first @ np.linalg.lstsq(first, others)[0]
    X[:, 0] *= 1e10
    assert_allclose(PCA(count).fit(X).noise_variance_, (left**2).sum() / (shape[0] - 1) / (min(shape) - 1))


@pytest.mark.parametrize("shape", [(50, 4), (20, 200)])
def test_count_from_a_share_of_the_variance(shape):
    X, _ = with_spectrum(shape, np.sqrt([50, 30, 15, 5]))
    assert [len(PCA(share).fit(X).components_) for share in (0.4, 0.79, 0.81, 0.99)] == [1, 2, 3, 4]


def test_mle_finds_the_signal_in_noise():
    X, _ = with_spectrum((500, 12), [200, 100, 60])
    assert PCA("mle").fit(X + np.random.default_rng(1).normal(size=X.shape)).n_components_ == 3


@pytest.mark.parametrize("count", [0, 2, 5])
def test_likelihood_is_that_of_the_models_gaussian(count):
    X = np.random.default_rng(0).normal(size=(40, 5)) * [5, 4, 3, 2, 1]
    pca = PCA(count).fit(X)
    covariance = pca.get_covariance()
    assert_allclose(covariance.trace(), X.var(axis=0, ddof=1).sum())
    assert_allclose(pca.get_precision() @ covariance, np.eye(5), atol=1e-12)
    assert_allclose(pca.score_samples(X), stats.multivariate_normal(X.mean(0), covariance).logpdf(X))
    assert pca.transform(X).shape == (40, count)


def test_threads_do_not_change_a_bit():
    X = np.random.default_rng(0).normal(size=(30_000, 20))
    assert_array_equal(PCA(5, n_jobs=1).fit_transform(X), PCA(5, n_jobs=5).fit_transform(X))


@pytest.mark.parametrize("count", [4, -1, 1.0, "all"])
def test_bad_counts_are_refused(count):
    with pytest.raises(ValueError, match="n_components"):
        PCA(count).fit(np.eye(3))


def test_estimator_checks():
    check_estimator(PCA())


@pytest.mark.parametrize(("shape", "unit"), [((900, 400), 1), ((400, 900), 1e100), ((900, 400), 1e-100)])
def test_a_few_components_of_noise_are_those_of_an_svd(shape, unit):
    X = unit * np.random.default_rng(0).standard_normal(shape)
    _, values, directions = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    pca = PCA(10).fit(X)
    assert_allclose(pca.singular_values_, values[:10], rtol=1e-12)
    assert_allclose(np.abs(pca.components_ @ directions[:10].T), np.eye(10), atol=1e-7)


@pytest.mark.parametrize("leading", [[9, 9, 9, 9, 9, 5], [9, 8, 8, 7, 3, 2], [9, 8, 0, 0, 0, 0]])
def test_repeated_variances_are_each_counted(leading):
    values = np.append(leading, leading[-1] * 0.5 ** np.arange(1.0, 5))
    X, _ = with_spectrum((500, 320), values)
    assert_allclose(PCA(4).fit(X).singular_values_, values[:4], atol=1e-10)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(500, 320), (400, 120), (600, 150), (200, 200)])
@pytest.mark.parametrize("count", [1, 2, 10])
def test_one_hot_columns_whose_variances_are_nearly_all_equal(n_rows, n_columns, count):
    X = np.asfortranarray(np.eye(n_columns)[np.arange(n_rows) % n_columns])
    pca, expected = PCA(count).fit(X), np.linalg.eigvalsh(np.cov(X.T))[::-1][:count]
    np.testing.assert_allclose(pca.explained_variance_, expected, rtol=1e-10)
    np.testing.assert_allclose(np.atleast_2d(np.cov(pca.transform(X).T)), np.diag(expected), atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_no_noise_is_left_beyond_the_span_of_the_rows(seed):
    assert PCA(2).fit(np.random.default_rng(seed).normal(size=(3, 5))).noise_variance_ == 0


@pytest.mark.parametrize("n_rows", [5, 9, 60])
@pytest.mark.parametrize("unit", [1, 1e7])
@pytest.mark.parametrize("n_constant", [1, 6, 11])
def test_constant_columns_get_axes_of_their_own(n_rows, unit, n_constant):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, 12)) * np.geomspace(1, unit, 12)
    X[:, rng.permutation(12)[:n_constant]] = 0.1
    model, count = PCA().fit(X), min(X.shape)
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    np.testing.assert_allclose(model.singular_values_, expected, rtol=1e-7, atol=1e-14 * unit)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(count), atol=1e-12)
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-13 * unit)
