import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fastml._core.table import check_table
from fastml.linear_model import LinearRegression

CLEAN = np.array([[1.0, 0, 3], [0, 5, 6]])


def test_unsorted_and_repeated_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_matrix(([2.0, 1, 1, 6, 5], [2, 0, 2, 2, 1], [0, 3, 5]), shape=(2, 3))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    rows = check_table(X, sparse=True).values
    assert (rows.data.tolist(), rows.indices.tolist()) == ([1, 3, 5, 6], [0, 2, 1, 2])
    np.testing.assert_array_equal(rows.to_scipy().toarray(), CLEAN)
    assert X.indices.tolist() == [2, 0, 2, 2, 1]


@pytest.mark.parametrize("any_order", [False, True])
def test_a_repeated_true_counts_once(any_order):
    words = sparse.csr_array(([True, True, True, False], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    rows = check_table(words, sparse=True, any_order=any_order).values
    assert rows.to_scipy().toarray().tolist() == [[1, 1], [0, 0]]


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


def test_rows_of_any_length_are_sorted_and_predicted():
    rng = np.random.default_rng(0)
    indptr = np.cumsum([0, *rng.integers(0, 600, 300)])
    given = rng.integers(1, 9, indptr[-1]) * 1.0, rng.integers(0, 2000, indptr[-1]), indptr
    X, dense = sparse.csr_array(given, (300, 2000), copy=True), np.zeros((300, 2000))
    np.add.at(dense, (np.repeat(np.arange(300), np.diff(indptr)), given[1]), given[0])
    rows = check_table(X, sparse=True).values
    assert rows.indices.tolist() == np.nonzero(dense)[1].tolist()
    np.testing.assert_array_equal(rows.to_scipy().toarray(), dense)
    model = LinearRegression().fit(dense[:5], np.arange(5))
    np.testing.assert_allclose(model.predict(X), dense @ model.coef_ + model.intercept_, atol=1e-12)
    np.testing.assert_array_equal(X.indices, given[1])


@pytest.mark.parametrize("form", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_every_format(form, dtype):
    rows = check_table(sparse.coo_array(CLEAN.astype(dtype)).asformat(form), sparse=True).values
    np.testing.assert_array_equal(rows.to_scipy().toarray(), CLEAN)


@pytest.mark.parametrize("any_order", [False, True])
@pytest.mark.parametrize(
    ("form", "name", "value"),
    [
        ("csr", "indptr", [0, 10**9, 0]),
        ("csc", "indptr", [0, 10**9, 0, 0]),
        ("csr", "indptr", [0, 2]),
        ("csr", "indices", [10**9, 0, 2, 1]),
        ("csr", "indices", [0.5, 0.7, 1, 2]),
        ("csr", "data", [1.0]),
        ("csc", "indices", [0, 1, 0, 2]),
        ("coo", "col", [0, 2, 1, -(10**9)]),
        ("lil", "rows", np.fromiter([[0, 10**9], [1, 2]], object)),
    ],
)
def test_edited_index_arrays_are_refused(form, name, value, any_order):
    X = sparse.coo_array(CLEAN).asformat(form)
    setattr(X, name, np.array(value))
    with pytest.raises(ValueError, match="well-formed"):
        check_table(X, sparse=True, any_order=any_order)
