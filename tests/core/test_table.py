import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fastml._core.table import check_table

CLEAN = np.array([[1.0, 0, 3], [0, 5, 6]])
COLUMNS = {"a": [1, 0], "b": [0, 5], "c": [3, 6]}


def misaligned(values):
    return np.frombuffer(b"0" + values.tobytes(), offset=1).reshape(values.shape)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.tolist(),
        CLEAN.astype(">f8"),
        CLEAN.astype(np.float16),
        CLEAN.astype(np.uint8),
        CLEAN.astype(object),
        np.repeat(CLEAN, 2, axis=1)[:, ::2],
        np.ma.masked_array(CLEAN),
        misaligned(CLEAN),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS, dtype="Int64"),
        pd.DataFrame(COLUMNS, dtype="double[pyarrow]"),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_dense_form_gives_the_same_floats(data):
    table = check_table(data)
    assert table.values.dtype == np.float64
    assert table.values.flags.forc
    assert table.values.flags.aligned
    np.testing.assert_array_equal(table.values, CLEAN)
    assert table.names == (None if isinstance(data, list | np.ndarray) else ["a", "b", "c"])


@pytest.mark.parametrize("order", "CF")
def test_floats_are_neither_copied_nor_left_writable(order):
    X = np.ones((5, 3), np.float32, order=order)
    values = check_table(X).values
    assert np.shares_memory(values, X)
    assert X.flags.writeable
    assert not values.flags.writeable


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}), "column 'town', holds text"),
        (pl.DataFrame({"a": [1, 2], "town": ["x", "y"]}), "column 'town', holds text"),
        (pd.DataFrame({"a": [1.0, 2], "b": pd.array([1, None])}), "NaN .* column 'b', row 1"),
        (pl.DataFrame({"a": [1, 2], "b": [None, 1]}), "NaN .* column 'b', row 0"),
        (np.array([[1, 2], [np.inf, 4]], order="F"), "infinity in column 0, row 1"),
        (sparse.coo_array([[0, 0], [0, 0], [0, np.nan]]), "NaN .* column 1, row 2"),
        (np.ma.masked_equal(CLEAN, 5), "masked"),
        (np.zeros((0, 3)), "empty"),
        (np.zeros(3), "Expected 2D"),
        ([[1, 2], [3]], "equal length"),
        (CLEAN * 1j, "Complex"),
        (sparse.csr_array(([1.0], [7], [0, 1]), shape=(1, 3)), "well-formed"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        check_table(data, sparse=True).require_finite()


def test_the_first_bad_value_is_found_across_blocks():
    X = np.zeros((300_000, 4))
    X[[200_000, 290_000], [3, 1]] = np.nan
    with pytest.raises(ValueError, match="column 3, row 200000"):
        check_table(X).require_finite()


def test_unsorted_and_repeated_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_matrix(([2.0, 1, 1, 6, 5], [2, 0, 2, 2, 1], [0, 3, 5]), shape=(2, 3))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    rows = check_table(X, sparse=True).values
    assert (rows.data.tolist(), rows.indices.tolist()) == ([1, 3, 5, 6], [0, 2, 1, 2])
    np.testing.assert_array_equal(rows.to_scipy().toarray(), CLEAN)
    assert X.indices.tolist() == [2, 0, 2, 2, 1]


def test_sparse_input_is_refused_unless_asked_for():
    with pytest.raises(TypeError, match="sparse"):
        check_table(sparse.csr_array(CLEAN))


@given(st.lists(st.lists(st.integers(-1, 5), max_size=4), min_size=1, max_size=5))
def test_any_compressed_rows_are_tidied_or_refused(rows):
    indices = np.array([column for row in rows for column in row], np.int32)
    X = sparse.csr_array((len(rows), 5))
    X.data, X.indices, X.indptr = (
        np.ones(len(indices)),
        indices,
        np.cumsum([0, *map(len, rows)], dtype=np.int32),
    )
    if ((indices < 0) | (indices > 4)).any():
        with pytest.raises(ValueError, match="well-formed"):
            check_table(X, sparse=True)
        return
    tidy = check_table(X, sparse=True).values
    assert tidy.indices.tolist() == [column for row in rows for column in sorted(set(row))]
    assert tidy.to_scipy().toarray().tolist() == [[row.count(column) for column in range(5)] for row in rows]
    if indices.size and indices.tolist() == tidy.indices.tolist():
        assert np.shares_memory(tidy.data, X.data)
