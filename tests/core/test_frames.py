"""Long frames, whose columns are read by address."""

import tracemalloc
from operator import add

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastml._core.blocks import reduce_blocks
from fastml._core.columns import Columns, reading_columns
from fastml._core.mapped import streamed
from fastml._core.table import check_table
from fastml.decomposition import PCA
from fastml.linear_model import LinearRegression, Ridge
from fastml.preprocessing import StandardScaler

X = np.random.default_rng(0).integers(-99, 99, (80_000, 7)) * 1.0


def table(values):
    """Return an Arrow table whose columns are each cut at other rows."""
    cuts = [[], [5000], [5000, 5000, 61_003], [1], [79_999], list(range(100, 80_000, 100)), [5000]]
    return pa.table({f"x{i}": pa.chunked_array(np.split(values[:, i].copy(), cuts[i])) for i in range(7)})


FRAMES = {
    "Arrow": table,
    "polars": lambda X: pl.from_arrow(table(X), rechunk=False),
    "pandas": lambda X: table(X).to_pandas(split_blocks=True),
    "pandas Arrow": lambda X: table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "pandas strided": lambda X: pd.DataFrame(X, copy=False).astype({3: np.int8}),
    "pandas reversed": lambda X: pd.DataFrame(X[::-1]).iloc[::-1],
}


@pytest.mark.parametrize("form", FRAMES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gathered_sampled_and_multiplied(form, dtype):
    frame = FRAMES[form](X.astype(dtype))
    values = check_table(frame).values
    assert values.dtype == (np.float64 if form in ("pandas Arrow", "pandas nullable") else dtype)
    np.testing.assert_array_equal(values, X)
    chosen = np.array([79_999, 0, 5000, 4999, 5000, 61_003])
    np.testing.assert_array_equal(check_table(streamed(frame)).values.take(chosen), X[chosen])
    for n_outputs in (1, 2, 5):
        model = LinearRegression().fit(frame[:9], np.zeros((9, n_outputs)))
        model.coef_, model.intercept_ = X[:n_outputs], X[-1, :n_outputs]
        np.testing.assert_array_equal(model.predict(frame), X @ model.coef_.T + model.intercept_)


def test_columns_are_read_in_place_only_if_no_step_changes_them():
    @reading_columns
    def seen(X, start, stop):
        return ["in place" if isinstance(X, Columns) else X[start:stop].sum()]

    rows = check_table(streamed(table(X))).values
    assert set(reduce_blocks(seen, add, (rows,), 7, 1)) == {"in place"}
    changed = rows.then(np.abs, (7,), np.float64)
    assert sum(reduce_blocks(seen, add, (changed,), 7, 1)) == np.abs(X).sum()


@pytest.mark.parametrize("model", [LinearRegression, Ridge, StandardScaler, PCA])
def test_a_fit_makes_no_copy(model):
    column = np.random.default_rng(0).normal(size=400_040)
    frame = pd.DataFrame({i: column[i : i + 400_000] for i in range(40)}, copy=False)
    model().fit(frame[:20_000], column[:20_000])
    tracemalloc.start()
    try:
        model(n_jobs=1).fit(frame, column[40:])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < frame.size * 8 / 4
