import numpy as np
import pandas as pd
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


def test_class_weights():
    classes, codes = encode_labels(np.array(["a", "b", "b", "b"]))
    assert class_weights("balanced", classes, codes, None).tolist() == [2, 2 / 3]
    assert class_weights("balanced", classes, codes, np.array([3.0, 1, 1, 1])).tolist() == [1, 1]
    assert class_weights({"b": 4}, classes, codes, None).tolist() == [1, 4]
    with pytest.raises(ValueError, match="class_weight names"):
        class_weights({"B": 4}, classes, codes, None)
