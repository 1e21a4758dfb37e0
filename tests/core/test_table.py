import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastml._core import memory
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
        pl.DataFrame(COLUMNS).cast({"a": pl.Int128, "b": pl.Decimal(5, 2)}),
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
        pd.DataFrame(COLUMNS, index=[7, 7], dtype="category"),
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
        (pd.DataFrame({"a": [1, 2], "b": pd.Categorical([5, None])}), "NaN .* column 'b', row 1"),
        (pd.DataFrame({"a": np.int8([1, 2]), "b": pd.Categorical(np.int8([5, 5])).shift(1)}), "NaN .* row 0"),
        (pl.DataFrame({"a": [1.5, 2], "b": [None, True]}), "NaN .* column 'b', row 0"),
        (pd.DataFrame({"a": [True, True], "b": pd.Categorical([True, None])}), "NaN .* column 'b', row 1"),
        (pa.table({"a": [1, 2], "b": pa.array([5, None]).dictionary_encode()}), "NaN .* column 'b', row 1"),
        *[
            (make({"a": [1.5], "when": [cell]}), "column 'when', holds dates")
            for make in (pd.DataFrame, pl.DataFrame, pa.table)
            for cell in (datetime.datetime(2020, 1, 1), datetime.timedelta(1))
        ],
        ([[1.5, np.datetime64("2020-01-01")]], "column 1, holds dates"),
        (pl.DataFrame({"a": [1.5], "b": [[1, 2]]}), "column 'b', has several values"),
        (np.ma.masked_equal(CLEAN, 5), "masked"),
        (list(np.ma.masked_equal(CLEAN, 5)), "masked"),
        (pd.DataFrame(index=[0]), "empty"),
        (pl.DataFrame(COLUMNS).clear(), "empty"),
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


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("n_rows", [1, 100, 20_000])
@pytest.mark.parametrize(("other", "expected"), [("f4", "f4"), ("i2", "f4"), ("i4", "f8"), ("?", "f8")])
def test_a_frames_dtype_does_not_depend_on_its_length_or_library(make, n_rows, other, expected):
    values = check_table(make({"a": np.full(n_rows, 0.5, "f4"), "b": np.ones(n_rows, other)})).values
    assert values.dtype == expected
    assert (values == [0.5, 1]).all()


@pytest.mark.parametrize("n_rows", [1, 100, 20_000])
def test_a_frame_with_no_float32_column_gives_float64(n_rows):
    frame = pd.DataFrame({"a": np.ones(n_rows, "f2"), "b": np.ones(n_rows, "i2")})
    assert check_table(frame).values.dtype == np.float64


def test_a_lazy_frame_is_not_run():
    with pytest.raises(TypeError, match="collect"):
        check_table(pl.LazyFrame(COLUMNS))


def test_a_conversion_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"80,000\.0 GB"):
        check_table(np.broadcast_to(True, (10**10, 1000)))


def test_a_container_lowers_the_memory_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CONTAINER_LIMIT", tmp_path / "limit")
    whole = memory.machine_bytes.__wrapped__()
    for text, expected in (("max\n", whole), ("1000\n", 1000)):
        (tmp_path / "limit").write_text(text)
        assert memory.machine_bytes.__wrapped__() == expected
