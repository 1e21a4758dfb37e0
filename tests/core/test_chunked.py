"""The block-and-merge mechanism over Dask collections and mapped files."""

from operator import add

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from fastml._core.beside import class_totals, classes_beside, target_columns_beside, weights_beside
from fastml._core.blocks import reduce_blocks
from fastml._core.estimator import Estimator
from fastml._core.row_wise import row_wise
from fastml._core.table import check_table

X = np.random.default_rng(0).integers(-9, 9, (50, 3))
Y = np.arange(50)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def products(X, y, start, stop):
    return X[start:stop].T @ y[start:stop]


class Adder(Estimator):
    _accepts_chunks = True

    def fit(self, X, shift=0):
        self._set_fitted(self._check_table(X), shift_=shift)
        return self

    @row_wise
    def predict(self, X):
        return self._check_input(X).values.sum(axis=1) + self.shift_


def forms():
    uneven = da.from_array(X, chunks=((7, 0, 1, 42), (2, 1)))
    return [
        uneven,
        uneven[uneven[:, 0] < 99],
        da.from_array(X, chunks=1),
        dd.from_pandas(FRAME, npartitions=3),
    ]


@pytest.mark.parametrize("form", forms())
@pytest.mark.parametrize("y", [Y, da.from_array(Y, chunks=9), dd.from_pandas(pd.Series(Y), npartitions=2)])
def test_any_chunking_of_rows_and_targets_gives_the_same_sums(form, y):
    rows = check_table(form, chunks=True).values
    columns, n_dimensions = target_columns_beside(rows, y)
    assert (rows.shape, n_dimensions) == (X.shape, 1)
    assert reduce_blocks(products, add, (rows, columns), 3, None).ravel().tolist() == (X.T @ Y).tolist()


@pytest.mark.parametrize("form", forms())
def test_samples_and_lazy_predictions(form):
    assert (
        check_table(form, chunks=True).values.take(np.array([49, 0, 7, 8])).tolist()
        == X[[49, 0, 7, 8]].tolist()
    )
    model = Adder().fit(form)
    lazy = model.predict(form)
    model.fit(form, shift=1)
    assert isinstance(lazy, da.Array)
    assert lazy.compute().tolist() == X.sum(axis=1).tolist()


def test_classes_and_weights_are_found_over_all_chunks():
    rows = check_table(forms()[0], chunks=True).values
    labels = pd.Series(["b"] * 45 + ["a"] * 5)
    classes, codes = classes_beside(rows, dd.from_pandas(labels, npartitions=4))
    weights = weights_beside(rows, da.from_array(Y // 40, chunks=10))
    assert classes.tolist() == ["a", "b"]
    assert class_totals(rows, codes, weights, 2).tolist() == [5, 5]
    with pytest.raises(ValueError, match="zero for every row"):
        weights_beside(rows, da.zeros(50))
    with pytest.raises(TypeError, match="Dask"):
        weights_beside(X, da.ones(50))


def test_a_missing_cell_is_named_and_nothing_is_gathered():
    table = check_table(dd.from_pandas(FRAME.mask(FRAME.index.to_series() == 30), npartitions=2), chunks=True)
    with pytest.raises(ValueError, match="column 'a', row 30"):
        table.require_finite()
    with pytest.raises(TypeError, match="all the rows at once"):
        np.asarray(table.values)


def test_a_mapped_file_of_integers_is_converted_in_blocks(tmp_path):
    file = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(1_500_000, 3))
    file[:] = np.arange(file.size).reshape(file.shape) % 7
    rows = check_table(file, chunks=True).values
    assert not isinstance(rows, np.ndarray)
    assert (
        reduce_blocks(products, add, (rows, np.ones(len(file))), 3, None).tolist()
        == file.sum(axis=0).tolist()
    )
    np.testing.assert_array_equal(Adder().fit(file).predict(file), file.sum(axis=1))


def test_rows_and_targets_stay_together_when_their_source_has_no_fixed_order():
    both = np.c_[X, Y]
    array = da.from_array(both, chunks=(25, 4)).map_blocks(np.random.permutation, meta=both[:0])
    frame = dd.from_pandas(FRAME.assign(y=Y), npartitions=2).map_partitions(lambda part: part.sample(frac=1))
    for data, y in ((array[:, :3], array[:, 3]), (frame[["a", "b", "c"]], frame["y"])):
        rows = check_table(data, chunks=True).values
        sums = reduce_blocks(products, add, (rows, target_columns_beside(rows, y)[0]), 3, None)
        assert sums.ravel().tolist() == (X.T @ Y).tolist()


@pytest.mark.parametrize(
    ("data", "y", "message"),
    [
        (da.ma.masked_equal(forms()[0], 0), Y, "masked"),
        (da.from_array(X).map_blocks(lambda chunk: np.r_[chunk, chunk]), Y, r"shape \(100, 3\)"),
        (da.from_array(X), da.from_array(Y).map_blocks(lambda chunk: chunk[:5]), r"shape \(5,\)"),
    ],
)
def test_chunks_that_are_not_what_they_claim_are_refused(data, y, message):
    rows = check_table(data, chunks=True).values
    with pytest.raises(ValueError, match=message):
        reduce_blocks(products, add, (rows, target_columns_beside(rows, y)[0]), 3, None)
