import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastml._core.targets import check_classes, check_targets, check_weights, class_weights, encode_labels


@given(
    st.lists(st.integers(-128, 127) | st.integers(-2, 2), min_size=1, max_size=300),
    st.sampled_from(["i1", "u1", "u8", ">i4", "f4", "?", "U4"]),
)
def test_labels_are_encoded_in_sorted_order(numbers, dtype):
    labels = np.array(numbers).astype(dtype)
    classes, codes = encode_labels(labels)
    assert classes.tolist() == sorted(set(labels.tolist()))
    assert classes[codes].tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("check", "data", "message"),
    [
        (check_classes, [0.5, 1, 2], "continuous"),
        (check_classes, ["a", "a", "a"], "only one class"),
        (check_classes, pd.Series(["a", None, "b"]), "row 1"),
        (check_classes, ["a", "b", np.nan], "missing label.* row 2"),
        (check_classes, pd.array([True, False, None]), "missing label.* row 2"),
        (check_classes, pa.chunked_array([["a", None, "b"]]).dictionary_encode(), "missing label.* row 1"),
        (check_classes, np.array(["2020", "NaT", "2021"], "M8[Y]"), "missing label.* row 1"),
        (check_classes, pd.Series([[1], [2], [3]]), "Unknown label type"),
        (check_targets, [1, 2], "2 rows where 3"),
        (check_targets, [1, np.nan, 2], "NaN .* row 1"),
        (check_targets, ["a", "b", "c"], "text"),
        (check_weights, [1, 1, -1], "negative value in row 2"),
        (check_weights, [0, 0, 0], "zero for every row"),
    ],
)
def test_bad_targets_are_named(check, data, message):
    with pytest.raises(ValueError, match=message):
        check(data, 3)


@pytest.mark.parametrize(
    "make",
    [
        pd.Series,
        pl.Series,
        lambda cells: pd.Series(cells, dtype=pd.CategoricalDtype(["c", "unused", "a", "b"])),
        lambda cells: pl.Series(cells, dtype=pl.Categorical),
        lambda cells: pl.Series(cells, dtype=pl.Enum(["c", "unused", "a", "b"])),
    ],
)
def test_long_columns_of_text(make):
    cells = ["b", "c", "a"] * 1000
    classes, codes = check_classes(make(cells), 3000)
    assert (classes.tolist(), codes.tolist()) == (["a", "b", "c"], [1, 2, 0] * 1000)
    with pytest.raises(ValueError, match=r"missing label.* row 3000"):
        check_classes(make([*cells, None]), 3001)


def test_class_weights():
    classes, codes = encode_labels(np.array(["a", "b", "b", "b"]))
    assert class_weights("balanced", classes, codes, None).tolist() == [2, 2 / 3]
    assert class_weights("balanced", classes, codes, np.array([3.0, 1, 1, 1])).tolist() == [1, 1]
    assert class_weights({"b": 4}, classes, codes, None).tolist() == [1, 4]
    with pytest.raises(ValueError, match="class_weight names"):
        class_weights({"B": 4}, classes, codes, None)
