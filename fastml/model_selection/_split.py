"""One split into rows to train on, to tune on, and to test on once."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._core.parameters import check_flag, check_integer, check_number, check_seed
from fastml._core.targets import check_rows, encode_labels
from fastml._core.types import Array, Data, Indices


def _count_rows(data: Data) -> int:
    if hasattr(type(data), "__dask_graph__"):
        raise TypeError("A Dask collection cannot be split here. Slice it, or pass its compute().")
    return int(data.shape[0]) if issparse(data) else len(data)


def _take(data: Data, rows: Indices) -> Any:
    if issparse(data):
        return data.tocsr()[rows]
    if isinstance(data, list | tuple | range):
        return [data[row] for row in rows.tolist()]
    return data.take(rows) if hasattr(data, "take") and not isinstance(data, np.ndarray) else data[rows]


def _size(name: str, size: float, n_rows: int) -> int:
    if isinstance(size, Integral):
        return check_integer(name, size)
    # Rounded first, since 0.07 * 100 is a little over 7.
    return max(1, math.ceil(round(check_number(name, size, above=0, below=1) * n_rows, 6)))


def _evenly_spaced(count: int, among: int) -> Indices:
    return (2 * np.arange(count) + 1) * among // (2 * count)


def _stratified_parts(classes: Array, codes: Indices, n_val: int, n_test: int) -> Array:
    """Return 0 (train), 1 (validation) or 2 (test) for each row, sharing out every class in proportion."""
    # With the rows lined up class by class, evenly spaced picks give each class its share.
    line = codes.astype(np.min_scalar_type(len(classes))).argsort(kind="stable")
    parts = np.zeros(len(codes), np.int8)
    held_out = line[_evenly_spaced(n_val + n_test, len(line))]
    parts[held_out] = 1
    parts[held_out[_evenly_spaced(n_test, len(held_out))]] = 2
    trained = np.bincount(codes[parts == 0], minlength=len(classes))
    if not trained.all():
        raise ValueError(
            f"stratify has too few rows of class {classes.tolist()[trained.argmin()]!r} to leave one for "
            "training. Merge or drop rare classes, or hold out fewer rows."
        )
    return parts


def train_val_test_split(
    *arrays: Data,
    val_size: float = 0.2,
    test_size: float = 0.2,
    shuffle: bool = True,
    stratify: Data = None,
    random_state: Any = None,
) -> list[Any]:
    """Return the training, validation and test rows of the first array, then of the second, and so on.

    Parameters
    ----------
    *arrays : arrays, lists, frames, series or sparse matrices
        With equal numbers of rows. Each keeps its type.
    val_size, test_size : float or int, default=0.2
        A share of all the rows, rounded up, or a number of rows.
    shuffle : bool, default=True
        If False, the parts follow each other in the given order, as a time series needs.
    stratify : array-like of shape (n_samples,), optional
        Labels whose proportions every part keeps, as nearly as whole rows allow.
    random_state : int, RandomState, Generator or None
        Fixes the shuffle.

    Examples
    --------
    >>> from fastml.model_selection import train_val_test_split
    >>> train_val_test_split(list("abcde"), shuffle=False)
    [['a', 'b', 'c'], ['d'], ['e']]
    """
    lengths = [_count_rows(data) for data in arrays]
    if len(set(lengths)) != 1:
        raise ValueError(f"Pass one array or more, with equal numbers of rows; got lengths {lengths}.")
    n_rows = lengths[0]
    n_val, n_test = _size("val_size", val_size, n_rows), _size("test_size", test_size, n_rows)
    n_train = n_rows - n_val - n_test
    if n_train < 1:
        raise ValueError(
            f"val_size={val_size} and test_size={test_size} leave none of {n_rows} rows to train on."
        )
    order = np.arange(n_rows)
    if check_flag("shuffle", shuffle):
        np.random.default_rng(check_seed(random_state)).shuffle(order)
    elif stratify is not None:
        raise ValueError("stratify needs shuffle=True: parts that follow each other cannot be stratified.")
    if stratify is not None:
        classes, codes = encode_labels(check_rows(stratify, n_rows, "stratify"), "stratify")
        order = order[_stratified_parts(classes, codes[order], n_val, n_test).argsort(kind="stable")]
    return [_take(data, rows) for data in arrays for rows in np.split(order, [n_train, n_train + n_val])]
