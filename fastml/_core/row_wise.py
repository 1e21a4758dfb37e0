"""Predicting and transforming chunk by chunk: lazily for Dask, in slabs for a mapped file."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn import get_config

from fastml._core.chunked import is_dask
from fastml._core.frames import float_type
from fastml._core.mapped import FEWEST_ENTRIES, MappedRows
from fastml._core.types import Array, Data

Method = TypeVar("Method", bound=Callable[..., Any])


def row_wise(method: Method) -> Method:
    """Mark a method that returns one dense result for each row of X, from that row alone."""

    @wraps(method)
    def by_chunks(self: Any, X: Data, *arguments: Any, **options: Any) -> Any:
        if type(X) is np.ndarray:
            return method(self, X, *arguments, **options)
        if is_dask(X):
            return _lazily(self, method.__name__, X, arguments, options)
        if not isinstance(X, np.memmap):
            return method(self, X, *arguments, **options)
        if X.ndim != 2 or X.size <= FEWEST_ENTRIES:
            return method(self, np.asarray(X), *arguments, **options)
        first = method(self, np.array(X[:1]), *arguments, **options)
        return MappedRows(X).map_rows(
            lambda slab: method(self, slab, *arguments, **options), first.shape[1:], first.dtype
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

    return pandas.DataFrame(np.zeros((1, len(X.columns)), float_type(X)), columns=X.columns)
