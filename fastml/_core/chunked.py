"""Rows that are never held as one array: a Dask collection, or local rows converted block by block.

Solvers read `shape` and `dtype`, and hand the rest to `reduce_blocks`, which comes back here.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, NoReturn, Self

import numpy as np

from fastml._core.types import Array, Indices


def is_dask(data: object) -> bool:
    """Return whether `data` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


@contextmanager
def counting_from(first_row: int | None) -> Iterator[None]:
    """Make the row that an error about one chunk names count from the start of all the data."""
    try:
        yield
    except ValueError as error:
        if first_row is None:
            error.add_note("The data were read in chunks: a row number above counts from the start of one.")
        elif first_row:
            error.args = (
                re.sub(r"(?<= row )\d+(?=[.;] )", lambda row: str(first_row + int(row[0])), str(error)),
            )
        raise


def prepare(chunk: Any, steps: Sequence[Callable[[Any], Any]], first_row: int | None) -> Any:
    """Return a chunk as kernels read it."""
    with counting_from(first_row):
        for step in steps:
            chunk = step(chunk)
    return chunk


class Chunked(ABC):
    """An array of known shape, whose chunks pass through `steps` as they are read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    steps: tuple[Callable[[Any], Any], ...] = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("These settings need all the rows at once. Load the data into memory first.")

    def then(self, step: Callable[[Any], Any], row_shape: tuple[int, ...], dtype: Any) -> Self:
        """Return these rows with a picklable `step` applied to each chunk, lazily."""
        mapped = copy(self)
        mapped.steps = (*self.steps, step)
        mapped.shape, mapped.dtype = (len(self), *row_shape), np.dtype(dtype)
        return mapped

    @abstractmethod
    def take(self, rows: Indices) -> Array:
        """Return a few rows, such as a sample, as an array."""

    @abstractmethod
    def reduce(
        self,
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        others: Sequence[Any],
        row_cost: float,
        n_jobs: int | None,
        multiple: int,
    ) -> Any:
        """Do what `reduce_blocks` does on `(self, *others)`."""

    @abstractmethod
    def map_rows(self, function: Callable[[Any], Array], row_shape: tuple[int, ...], dtype: Any) -> Any:
        """Return `function` of each chunk, end to end: lazily for Dask, else as an array."""
