import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix

from fastml.model_selection import train_val_test_split


def test_every_container_is_split_by_the_same_rows_and_keeps_its_type():
    rows = np.arange(100)
    arrays = [
        rows.tolist(),
        rows[:, None],
        pd.DataFrame({"a": rows}, index=rows[::-1]),
        pd.Series(rows, index=rows[::-1]),
        pl.DataFrame({"a": rows}),
        pl.Series(rows),
    ]
    *parts, a, b, c = train_val_test_split(
        *arrays, coo_matrix(rows[:, None]), val_size=0.07, test_size=25, random_state=0
    )
    expected = parts[:3]
    assert [len(part) for part in expected] == [68, 7, 25]
    assert sorted(np.concatenate(expected)) == rows.tolist() != np.concatenate(expected).tolist()
    assert [part.toarray().ravel().tolist() for part in (a, b, c)] == expected
    for index, part in enumerate(parts):
        assert type(part) is type(arrays[index // 3])
        assert np.ravel(part).tolist() == expected[index % 3]
    assert train_val_test_split(arrays[0], val_size=7, test_size=0.25, random_state=0) == expected


@given(st.lists(st.integers(3, 200), min_size=2, max_size=8), st.integers(0, 99))
def test_stratified_parts_keep_each_class_in_proportion(sizes, seed):
    labels = np.repeat(list("abcdefgh"[: len(sizes)]), sizes)
    parts = train_val_test_split(np.arange(len(labels)), stratify=labels, test_size=0.1, random_state=seed)
    assert sorted(np.concatenate(parts)) == list(range(len(labels)))
    for part in parts:
        counts = np.array([(labels[part] == label).sum() for label in np.unique(labels)])
        assert abs(counts - np.array(sizes) * len(part) / len(labels)).max() < 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"val_size": 0.5, "test_size": 0.5}, "none of 10 rows"),
        ({"val_size": 1.5}, "val_size"),
        ({"stratify": [0, 1] * 5, "shuffle": False}, "shuffle=True"),
        ({"stratify": range(10)}, "too few rows of class"),
        ({"stratify": [0, 1]}, "stratify has 2 rows"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        train_val_test_split(np.arange(10), **options)
