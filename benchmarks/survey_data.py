"""The survey's tables, and the forms in which users hold them."""

import os
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array
from sklearn import datasets

WORDS_PER_ROW = 100
DASK_WORKERS, DASK_CHUNKS = 2, 8


def _documents(rng: np.random.Generator, rows: int, columns: int) -> csr_array:
    """Return rows of about unit length, in which a few words are common and most are rare."""
    words = (columns * rng.random(rows * WORDS_PER_ROW) ** 2).astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * WORDS_PER_ROW
    X = csr_array((rng.random(len(words)) * (3 / WORDS_PER_ROW) ** 0.5, words, starts), (rows, columns))
    X.sum_duplicates()
    return X


@cache
def real_tables() -> dict[str, tuple[Any, Any]]:
    """Return scikit-learn's bundled data sets, and those in `tables/*.npz` of the folder FASTML_DATA."""
    names = ("breast_cancer", "diabetes", "digits", "wine")
    tables = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in names}
    if folder := os.environ.get("FASTML_DATA"):
        for path in sorted(Path(folder).glob("tables/*.npz")):
            with np.load(path) as arrays:
                tables[path.stem] = arrays["X"], arrays["y"]
    return tables


@lru_cache(1)
def make_data(data: str, rows: int, columns: int, classes: int, dtype: str) -> tuple[Any, Any, Any]:
    """Return a table, its class labels and a numeric target: clusters, sparse text or a real sample."""
    rng = np.random.default_rng(rows)
    if data == "generated":
        labels = rng.permutation(rows) % classes
        X = rng.standard_normal((rows, columns), np.float32)
        X += (rng.standard_normal((classes, columns)) * 2 / columns**0.5).astype(np.float32)[labels]
        y = X @ rng.standard_normal(columns, np.float32) + rng.standard_normal(rows, np.float32)
    elif data == "text":
        X = _documents(rng, rows, columns)
        y = X @ rng.standard_normal(columns) + rng.standard_normal(rows) / 10
        labels = np.argsort(np.argsort(y)) * classes // rows
    else:
        X, y = real_tables()[data]
        chosen = rng.permutation(len(X))[:rows]
        X, y = X[chosen], y[chosen]
        is_class = len(np.unique(y)) <= classes
        labels = np.unique(y if is_class else y > np.median(y), return_inverse=True)[1]
    return X.astype(dtype), labels, y.astype(dtype)


@cache
def _cluster() -> Any:
    """Return a client of worker processes on loopback. They end with this process."""
    distributed = import_module("distributed")
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with patch.dict(os.environ):  # Starting a worker sets this process's thread limits too.
        return distributed.LocalCluster(
            n_workers=DASK_WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=scheduler,
            silence_logs=50,
        ).get_client()


def in_form(values: Any, form: str) -> Any:
    """Return `values` as a "DataFrame", one of separate "columns", a "memmap", "Dask", or as they are."""
    if form == "DataFrame" and values.ndim == 2:
        return import_module("pandas").DataFrame(np.asfortranarray(values)).add_prefix("x")
    if form == "columns" and values.ndim == 2:
        columns = {f"x{index}": column.copy() for index, column in enumerate(values.T)}
        return import_module("pandas").DataFrame(columns, copy=False)
    if form == "memmap" and values.ndim == 2:
        with TemporaryFile() as file:
            values.tofile(file)
            return np.memmap(file, values.dtype, "r", shape=values.shape)
    if form == "Dask":
        client, array = _cluster(), import_module("dask.array")
        parts = np.array_split(values, DASK_CHUNKS)
        placed = zip(client.scatter(parts, hash=False), parts, strict=True)
        return array.concatenate([array.from_delayed(sent, part.shape, part.dtype) for sent, part in placed])
    return values
