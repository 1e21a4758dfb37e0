import numpy as np
import pytest
from scipy import sparse

from fastml._core.compile import kernel
from fastml._core.table import check_table
from fastml._primitives.rows import add_scaled, dot, prefetch_row, row_of


@kernel
def gram_times(X, weights, out):
    for row in range(X.shape[0]):
        prefetch_row(X, row + 3)
        add_scaled(out, dot(row_of(X, row), weights), row_of(X, row))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_row_operations_are_exact_on_integers_at_every_length(form, dtype):
    rng = np.random.default_rng(0)
    for columns in range(1, 70):
        X, weights = rng.integers(-2, 3, (9, columns)), rng.integers(-(2**30), 2**30, columns)
        out = np.zeros(columns)
        gram_times(check_table(form(X.astype(dtype)), sparse=True).values, weights.astype(float), out)
        assert out.tolist() == (X.T @ (X @ weights)).tolist()
