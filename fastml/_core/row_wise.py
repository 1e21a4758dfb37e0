"""Predicting and transforming chunk by chunk: lazily for Dask, in slabs where a copy would be large."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn import get_config

from fastml._core.chunked import is_dask
from fastml._core.mapped import SLAB_ENTRIES, MappedRows, streamed
from fastml._core.types import Array, Data

Method = TypeVar("Method", bound=Callable[..., Any])


def row_wise(method: Method) -> Method:
    """Mark a method that returns one dense result for each row of X, from that row alone."""

    @wraps(method)
    def by_chunks(self: Any, X: Data, *arguments: Any, **options: Any) -> Any:
        if type(X) is np.ndarray and X.dtype.kind == "f":
            return method(self, X, *arguments, **options)
        if is_dask(X):
            return _lazily(self, method.__name__, X, arguments, options)
        if isinstance(X, np.memmap):
            X = MappedRows(X) if X.ndim == 2 and X.size > SLAB_ENTRIES else np.asarray(X)
        elif self._reads_rows_once:
            X = streamed(X)
        if not isinstance(X, MappedRows):
            return method(self, X, *arguments, **options)
        first = method(self, X.take(np.arange(1)), *arguments, **options)
        # Slow work has its own threads, and a slab of it on another thread would outlast Ctrl-C.
        n_jobs = self.n_jobs if self._reads_rows_once else 1
        return X.map_rows(
            lambda slab: method(self, slab, *arguments, **options), first.shape[1:], first.dtype, n_jobs
        )

    return cast(Method, by_chunks)


def _lazily(model: Any, name: str, X: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    from fastml._core.distributed import join_rows, split_rows  # Dask is optional.

    container = getattr(model, "_sklearn_output_config", {}).get(
        "transform", get_config()["transform_output"]
    )
    if name == "transform" and container != "default":
        raise TypeError(
            f"A {container} output would gather X. With Dask, use set_output(transform='default')."
        )
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array for X, got a {X.ndim}D Dask collection.")
    chunks, lengths = split_rows(X)
    # A copy, so that a later fit does not change what is still to be computed. Dask supplies the threads.
    frozen = copy(model)
    frozen.n_jobs = 1
    call = partial(_call, frozen, name, arguments, options)
    # One made-up row checks the columns now, and shows the result's shape.
    first = call(_row_of_zeros(X))
    return join_rows(call, chunks, lengths, first.shape[1:], first.dtype)


def _call(model: Any, name: str, arguments: tuple[Any, ...], options: dict[str, Any], chunk: Data) -> Array:
    if isinstance(chunk, np.ndarray):
        chunk = chunk.view()
        chunk.setflags(write=False)  # Other tasks may read it, whatever `copy` says.
    return getattr(model, name)(chunk, *arguments, **options)


def _row_of_zeros(X: Any) -> Any:
    if not hasattr(X, "columns"):
        return np.zeros((1, X.shape[1]), X.dtype)
    import pandas  # A Dask frame has brought it.

    single = all(dtype == np.float32 for dtype in X.dtypes)
    return pandas.DataFrame(np.zeros((1, len(X.columns)), np.float32 if single else float), columns=X.columns)
