import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml._core.mapped import MappedRows
from fastml._core.table import read_only
from fastml._primitives.gram import gram, merge_grams
from fastml._primitives.product import multiply


def direct(Z, weights):
    mean = np.average(Z, axis=0, weights=weights)
    return mean, (Z - mean).T * (1 if weights is None else weights) @ (Z - mean)


@given(st.integers(1, 200), st.integers(1, 30), st.integers(0, 3), st.booleans(), st.sampled_from("CF"))
def test_gram_matches_a_direct_sum(n_rows, n_columns, n_targets, weighted, order):
    rng = np.random.default_rng(n_rows)
    X, y = rng.normal(3, 1, (n_rows, n_columns)), rng.normal(size=(n_rows, n_targets))
    weights = rng.uniform(0.1, 3, n_rows) if weighted else None
    summary = gram(read_only(np.asarray(X, order=order)), y if n_targets else None, weights, None)
    mean, scatter = direct(np.c_[X, y], weights)
    assert_allclose(summary.mean, mean, atol=1e-13)
    assert_allclose(summary.scatter, scatter, atol=1e-11)


@pytest.mark.parametrize("shape", [(40_000, 20), (2500, 300)])
def test_gram_is_accurate_far_from_zero_and_the_same_on_any_threads(shape):
    small = np.random.default_rng(0).integers(0, 60, shape).astype(float)
    X = read_only(small + 1.7e9)
    one, five = gram(X, None, None, 1), gram(X, None, None, 5)
    assert_array_equal(one.scatter, five.scatter)
    assert_allclose(one.scatter, direct(small, None)[1], atol=1e-13 * one.scatter[0, 0])


def test_an_outlier_in_the_first_row_costs_no_digits():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    X[0] = 1e4
    assert_allclose(gram(read_only(X), None, None, 1).scatter, direct(X, None)[1], rtol=1e-14)


def test_rows_of_weight_zero_are_absent_from_a_merge():
    X = read_only(np.random.default_rng(0).normal(size=(20, 3)))
    absent = gram(read_only(X * 1e30), None, np.zeros(20), 1)
    merged = merge_grams(absent, gram(X, None, None, 1))
    assert_allclose(merged.about(0.0), X.T @ X, atol=1e-13)


@given(st.integers(1, 120), st.integers(1, 20), st.integers(1, 20), st.booleans(), st.sampled_from("CF"))
def test_multiply_matches_numpy_and_sees_nan(n_rows, n_columns, n_outputs, shifted, order):
    rng = np.random.default_rng(n_rows)
    X = np.asarray(rng.normal(size=(n_rows, n_columns)), order=order)
    weights, offsets = rng.normal(size=(n_outputs, n_columns)), rng.normal(size=n_outputs)
    origin = rng.normal(size=n_columns) if shifted else None
    result, finite = multiply(read_only(X), weights, offsets, np.float64, None, origin)
    assert finite
    assert_allclose(result, (X - origin if shifted else X) @ weights.T + offsets, atol=1e-12)
    X[rng.integers(n_rows), rng.integers(n_columns)] = np.inf
    assert not multiply(read_only(X), weights * 0, offsets, np.float64, None, origin)[1]


@pytest.mark.parametrize(
    "shape",
    [(300, 97), (530, 150), (7000, 199), (1700, 610), pytest.param((3100, 1400), marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_pair_is_counted_once_across_panels_and_chunks(shape, dtype):
    X = np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)
    one, five = (gram(read_only(X), None, None, n_jobs, dtype) for n_jobs in (1, 5))
    assert_array_equal(one.scatter, five.scatter)
    assert_allclose(one.about(0.0), X.T @ X, atol=1e-8)


def test_wide_mapped_rows_are_converted_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr("fastml._core.mapped.SLAB_ENTRIES", 1)
    X, lengths = np.random.default_rng(0).integers(-3, 4, (5000, 610), np.int8), []

    def convert(block):
        lengths.append(len(block))
        return read_only(block.astype(float))

    summary = gram(MappedRows(X).then(convert, (610,), float), None, None, None)
    assert max(lengths) < len(X)
    assert_allclose(summary.about(0.0), convert(X).T @ convert(X), atol=1e-8)
