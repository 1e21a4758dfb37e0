"""Every estimator on every form of data: the same result as on clean float64, or a clear refusal."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import is_classifier

from fastml._core.mapped import MappedRows, streamed
from tests.api.catalogue import every_estimator, make, make_data, output, output_method

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NAMES = ["a", "b", "c", "d"]
BOTH = {
    "GradientDescentRegressor",
    "KMeans",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "StandardScaler",
}
BOTH |= {"KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"}
SUPPORTED = {
    "sparse": BOTH | {"LinearSVC", "LocalOutlierFactor", "Perceptron", "RidgeCV", "SGDRegressor"},
    "Dask": BOTH | {"MinMaxScaler", "PCA"},
}


def mapped(X, dtype, folder):
    X.astype(dtype).tofile(folder / "X")
    return np.memmap(folder / "X", dtype, "r", shape=X.shape)


def untidy_rows(X):
    """Compressed rows with 64-bit indices, each entry as two halves, and the columns in reverse."""
    rows, columns = np.nonzero(np.tile(X[:, ::-1], 2))
    columns = X.shape[1] - 1 - columns % X.shape[1]
    return sparse.csr_array((X[rows, columns] / 2, columns, np.searchsorted(rows, np.arange(len(X) + 1))))


FORMS = {
    "list": lambda X, _: X.tolist(),
    "Fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": lambda X, _: np.frombuffer(X.tobytes()).reshape(X.shape),
    "byte-swapped": lambda X, _: X.astype(">f8"),
    "uint8": lambda X, _: X.astype(np.uint8),
    "float16": lambda X, _: X.astype(np.float16),
    "nothing masked": lambda X, _: np.ma.masked_array(X),
    "pandas": lambda X, _: pd.DataFrame(X, columns=NAMES),
    "pandas nullable": lambda X, _: pd.DataFrame(X, columns=NAMES).convert_dtypes(),
    "pandas Arrow": lambda X, _: pd.DataFrame(X, columns=NAMES).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda X, _: pl.DataFrame(X, schema=NAMES),
    "mapped floats": lambda X, folder: mapped(X, float, folder),
    "mapped integers": lambda X, folder: mapped(X, np.int16, folder),
    "sparse columns": lambda X, _: sparse.csc_matrix(X),
    "sparse untidy": lambda X, _: untidy_rows(X),
    "Dask array": lambda X, _: da.from_array(X, chunks=((50, 0, 1, 39), 3)),
    "Dask frame": lambda X, _: dd.from_pandas(pd.DataFrame(X, columns=NAMES), npartitions=2),
}


@every_estimator
@pytest.mark.parametrize("form", FORMS)
def test_same_result_or_a_refusal(name, form, tmp_path):
    X, y = make_data(name)
    data, kind = FORMS[form](X, tmp_path), form.split()[0]
    # A start that all forms share, since each seeds its clusters from the rows that it can reach.
    settings = {"init": X[:3]} if name == "KMeans" else {}
    model = make(name, **settings)
    if name not in SUPPORTED.get(kind, {name}):
        with pytest.raises(TypeError, match=kind):
            model.fit(data, y)
        return
    model.fit(data, da.from_array(y, chunks=40) if kind == "Dask" else y)
    expected = output(make(name, **settings).fit(X, y), X)
    # Sparse data are centred implicitly, which gives iterative solvers another path to their tolerance.
    tolerance = 1e-5 if kind == "sparse" else 1e-7
    np.testing.assert_allclose(output(model, data), expected, rtol=0, atol=tolerance * np.abs(expected).max())
    if hasattr(data, "columns"):
        assert model.feature_names_in_.tolist() == NAMES


@every_estimator
def test_results_on_dask_are_lazy(name):
    X, y = make_data(name)
    model = make(name).fit(X, y)
    result = output_method(model)(da.from_array(X, chunks=(40, 4)))
    result = result[0] if isinstance(result, tuple) else result
    assert isinstance(result, da.Array)
    np.testing.assert_allclose(result.compute(), output(model, X), rtol=1e-9, atol=1e-9)


@every_estimator
def test_booleans_and_other_labels(name):
    X, y = make_data(name)
    flags = X > 12
    np.testing.assert_array_equal(
        output(make(name).fit(flags, y), flags), output(make(name).fit(flags * 1.0, y), flags)
    )
    if is_classifier(make(name)):
        words, expected = np.array(["ant", "bee", "cat"]), make(name).fit(X, y).predict(X)
        for labels in (
            words[y],
            pd.Series(words[y], dtype="category"),
            pl.Series(words[y]),
            words[y].tolist(),
        ):
            assert make(name).fit(X, labels).predict(X).tolist() == words[expected].tolist()
        assert make(name).fit(X, y == 1).predict(X).dtype == bool


@pytest.mark.parametrize("read", [pd.read_csv, lambda path: pl.read_csv(path, null_values="NA")])
def test_tables_from_files(read, data_folder):
    concrete = read(data_folder / "csv/concrete.csv")
    X, y = concrete[list(concrete.columns[:-1])], concrete[concrete.columns[-1]]
    expected = np.linalg.lstsq(np.c_[X.to_numpy(), np.ones(len(y))], y.to_numpy())[0]
    np.testing.assert_allclose(make("LinearRegression").fit(X, y).coef_, expected[:-1], rtol=1e-8)
    penguins, cars = read(data_folder / "csv/penguins.csv"), read(data_folder / "csv/auto_mpg.csv")
    with pytest.raises(ValueError, match=r"'island'.*OneHotEncoder"):
        make("KNeighborsClassifier").fit(penguins[["year", "island"]], penguins["species"])
    with pytest.raises(ValueError, match=r"'horsepower', row 32.*SimpleImputer"):
        make("Ridge").fit(cars[["weight", "horsepower"]], cars["mpg"])
    measured = penguins[["bill_length_mm", "flipper_length_mm"]]
    assert (
        make("DecisionTreeClassifier").fit(measured, penguins["species"]).score(measured, penguins["species"])
        > 0.99
    )


@pytest.mark.parametrize("name", ["LogisticRegression", "PCA", "Ridge", "StandardScaler"])
@pytest.mark.parametrize(("dtype", "order"), [(">f8", "C"), ("f2", "F"), ("f8", "F")])
def test_slices_of_a_mapped_file_are_read_in_slabs(name, dtype, order, tmp_path, monkeypatch):
    monkeypatch.setattr("fastml._core.row_wise.FEWEST_ENTRIES", 10)
    monkeypatch.setattr("fastml._core.mapped.SLAB_ENTRIES", 100)
    X, y = make_data(name)
    file = np.memmap(tmp_path / "X", dtype, "w+", shape=(2 * len(X), 5), order=order)[::-2, 1:]
    file[:] = X
    model, expected = make(name).fit(file, y), output(make(name).fit(X, y), X)
    np.testing.assert_allclose(output(model, file), expected, rtol=0, atol=1e-6 * np.abs(expected).max())
    file[77, 2] = np.inf
    for call in (lambda data: model.fit(data, y), output_method(model)):
        with pytest.raises(ValueError, match="infinity in column 2, row 77"):
            call(file)


@pytest.mark.parametrize("name", ["LinearRegression", "PCA", "Ridge"])
def test_a_wide_mapped_file_of_integers_needs_no_more_than_an_array(name, tmp_path):
    X, y = make_data(name, 30, 3000)
    file, models, peaks = mapped(X, np.uint8, tmp_path), [], []
    make(name).fit(X, y)  # Compiles, which allocates.
    for data in (np.array(file), file):
        tracemalloc.start()
        models.append(make(name).fit(data, y))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
    np.testing.assert_array_equal(output(models[1], X), output(models[0], X))


@pytest.mark.parametrize("name", ["KMeans", "MinMaxScaler", "PCA", "PolynomialFeatures", "StandardScaler"])
def test_set_output_keeps_the_index_and_leaves_the_frame_alone(name):
    X = make_data(name)[0]
    frame = pd.DataFrame(X, columns=NAMES, index=np.arange(len(X))[::-1] // 2)
    model, expected = make(name, copy=False).fit(frame), make(name).fit_transform(X)
    result = model.set_output(transform="pandas").transform(frame)
    assert result.index.equals(frame.index)
    assert result.columns.tolist() == model.get_feature_names_out().tolist()
    np.testing.assert_allclose(result, expected, atol=1e-9)
    result = model.set_output(transform="polars").transform(pl.DataFrame(X, schema=NAMES))
    np.testing.assert_allclose(result.to_numpy(), expected, atol=1e-9)
    np.testing.assert_array_equal(frame, X)


LONG_FRAMES = {
    "pandas floats": lambda columns: pd.DataFrame(columns, copy=False),
    "pandas mixed": lambda columns: pd.DataFrame(columns).astype({"a": int, "b": np.float32, "d": "Int8"}),
    "polars chunks": lambda columns: pl.concat([pl.DataFrame(columns)[:7001], pl.DataFrame(columns)[7001:]]),
}


@pytest.mark.parametrize("name", sorted(SUPPORTED["Dask"] - {"KNeighborsClassifier", "KNeighborsRegressor"}))
@pytest.mark.parametrize("form", LONG_FRAMES)
def test_long_frames_of_separate_columns(name, form, monkeypatch):
    monkeypatch.setattr("fastml._core.mapped.FEWEST_ENTRIES", 100)
    X, y = make_data(name, 20_000)
    columns, settings = dict(zip(NAMES, map(np.copy, X.T), strict=True)), {"init": X[:3]}
    frame = LONG_FRAMES[form](columns)
    assert isinstance(streamed(frame), MappedRows)
    model = make(name, **settings).fit(frame, y)
    assert model.feature_names_in_.tolist() == NAMES
    expected = output(make(name, **settings).fit(X, y), X)
    np.testing.assert_allclose(output(model, frame), expected, rtol=0, atol=1e-6 * np.abs(expected).max())
    columns["c"][17_777] = np.inf
    for call in (lambda data: model.fit(data, y), output_method(model)):
        with pytest.raises(ValueError, match="infinity in column 'c', row 17777"):
            call(LONG_FRAMES[form](columns))
