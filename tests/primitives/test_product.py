import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastml._core.table import read_only
from fastml._primitives.product import multiply


@pytest.mark.parametrize(("order", "dtype"), [("C", np.float64), ("F", np.float64), ("C", np.float32)])
@given(st.integers(1, 4200), st.integers(1, 40), st.integers(1, 20) | st.integers(60, 140), st.booleans())
def test_whole_numbers_are_multiplied_exactly_at_any_shape(
    order, dtype, n_rows, n_columns, n_outputs, shifted
):
    rng = np.random.default_rng(n_rows)
    X, weights = rng.integers(-9, 9, (n_rows, n_columns)), rng.integers(-9, 9, (n_outputs, n_columns))
    offsets, origin = rng.integers(-9, 9, n_outputs), X[0] * shifted
    floats = X.astype(dtype, order)
    arguments = weights * 1.0, offsets * 1.0, dtype, None, origin * 1.0 if shifted else None
    result, finite = multiply(read_only(floats), *arguments)
    assert finite
    np.testing.assert_array_equal(result, (X - origin) @ weights.T + offsets)
    floats[rng.integers(n_rows), rng.integers(n_columns)] = np.inf
    assert not multiply(read_only(floats), *arguments)[1]


@pytest.mark.parametrize("n_columns", [3, 8, 9, 23])
def test_a_row_has_the_same_bits_alone_and_in_any_batch(n_columns):
    rng = np.random.default_rng(n_columns)
    X, weights = read_only(rng.normal(size=(13, n_columns))), rng.normal(size=(2, n_columns))
    together = multiply(X, weights, np.ones(2), np.float64, None)[0]
    for row in range(len(X)):
        alone = multiply(X[row : row + 1], weights, np.ones(2), np.float64, None)[0]
        np.testing.assert_array_equal(alone[0], together[row])
