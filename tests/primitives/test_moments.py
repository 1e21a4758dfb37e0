from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from fastml._core.table import check_table
from fastml._primitives.moments import column_moments, merge_moments

FORMS = [np.ascontiguousarray, np.asfortranarray, csr_array]


def moments_of(X, weights=None, n_jobs=None, **options):
    return column_moments(check_table(X, sparse=True), weights, n_jobs, **options)


def exact(column, weights):
    pairs = [(Fraction(x), Fraction(w)) for x, w in zip(column, weights, strict=True) if x == x]
    weight = sum(w for _, w in pairs)
    mean = sum(x * w for x, w in pairs) / weight
    return float(mean), float(sum(w * (x - mean) ** 2 for x, w in pairs) / weight)


@given(st.integers(2, 40), st.integers(1, 10), st.sampled_from(FORMS), st.sampled_from([0, 1.7e9]))
def test_moments_match_fractions_whole_and_merged(n_rows, n_columns, form, offset):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.7) + offset
    X[1:-1][rng.random((n_rows - 2, n_columns)) < 0.2] = np.nan
    weights = rng.integers(0, 4, n_rows).astype(float)
    weights[[0, -1]] = 0.5
    mean, variance = np.transpose([exact(column, weights) for column in X.T])
    halves = [moments_of(form(X[s]), weights[s], skip_nan=True) for s in np.split(np.arange(n_rows), [1])]
    for found in (moments_of(form(X), weights, skip_nan=True), merge_moments(*halves)):
        assert_allclose(found.mean, mean, rtol=1e-15, atol=1e-15)
        assert_allclose(found.variance, variance, rtol=1e-12)
        assert_array_equal(found.low, np.nanmin(X[weights > 0], axis=0))
        assert_array_equal(found.high, np.nanmax(X[weights > 0], axis=0))


@pytest.mark.parametrize("form", FORMS)
def test_constant_columns_are_exact_in_many_blocks_at_any_n_jobs(form):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.full(300_000, 0.1), np.full(300_000, 1e300), rng.normal(size=300_000)])
    weights = rng.random(len(X))
    X[5, 0], weights[5] = 7, 0
    found = moments_of(form(X), weights, 1)
    assert found.mean[:2].tolist() == [0.1, 1e300]
    assert found.deviation[:2].tolist() == [0, 0]
    assert_allclose(found.variance[2], np.cov(X[:, 2], aweights=weights, ddof=0))
    assert_array_equal(found, moments_of(form(X), weights, 5))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [1e-300, 1e-170, 1e-95, 1e95, 1e170, 1e300])
def test_deviation_is_right_where_its_square_does_not_fit(form, unit):
    X = np.array([[1.0, -4], [3, 4]]) * unit
    assert_allclose(moments_of(form(X)).deviation, [unit, 4 * unit], rtol=1e-14)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_bad_values_are_named(form, bad, word, weight):
    X = np.ones((3, 2))
    X[1, 1] = bad
    with pytest.raises(ValueError, match=f"{word}.*column 1, row 1"):
        moments_of(form(X), np.array([1, weight, 1]))


@pytest.mark.parametrize("weight", [1e-300, 1.0, 1e300])
@pytest.mark.parametrize("unit", [1e-250, 1.0, 1e250])
def test_a_merge_is_right_for_any_size_of_weights_and_values(weight, unit):
    low, high = (moments_of(np.full((1, 1), x * unit), np.full(1, weight)) for x in (1.0, 3.0))
    merged = merge_moments(low, high)
    assert_allclose([merged.mean, merged.deviation], [[2 * unit], [unit]], rtol=1e-15)
