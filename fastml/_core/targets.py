"""Checks of what comes with the rows: targets, class labels and weights."""

import warnings
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastml._core.cells import to_numbers
from fastml._core.frames import text_codes
from fastml._core.table import read_only, to_array
from fastml._core.types import Array, Data, Indices, Vector


def check_rows(data: Data, n_rows: int | None, argument: str = "y", *, several: bool = False) -> Array:
    """Return `data` as an array with one entry per row, or with `several`, one or more. The dtype is kept."""
    if data is None:
        raise ValueError(
            f"This estimator requires {argument} to be passed, but the target {argument} is None."
        )
    values = data if type(data) is np.ndarray else to_array(data, argument)
    if values.ndim == 2 and values.shape[1] == 1 and not several:
        message = f"A column-vector y was passed when a 1d array was expected. Pass {argument}.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        values = values[:, 0]
    if values.ndim != 1 and not (several and values.ndim == 2 and values.shape[1]):
        raise ValueError(f"{argument} should be a 1d array, got an array of shape {values.shape} instead.")
    if n_rows is not None and len(values) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{argument} has {len(values)} rows where {n_rows} are expected."
        )
    return values


def check_targets(data: Data, n_rows: int | None, argument: str = "y", *, several: bool = False) -> Array:
    """Return finite numbers, one per row (or with `several`, 1-D or 2-D), as read-only C-ordered float64."""
    values = check_rows(data, n_rows, argument, several=several)
    if values.dtype.kind not in "biuf":
        values = to_numbers(values, argument)
    values = np.ascontiguousarray(values, dtype=np.float64)
    if not values.flags.aligned:
        values = values.copy()
    _require_finite(values, argument)
    return read_only(values)


def _require_finite(values: Array, argument: str) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        first = tuple(np.argwhere(~finite)[0])
        what = "NaN (a missing value)" if np.isnan(values[first]) else "infinity"
        raise ValueError(f"Input {argument} contains {what} in row {first[0]}. Drop such rows.")


def check_weights(data: Data, n_rows: int, argument: str = "sample_weight") -> Vector | None:
    """Return weights as read-only float64, none negative and not all zero; None stays None."""
    if data is None:
        return None
    weights = unsigned_weights(np.full(n_rows, data) if np.isscalar(data) else data, n_rows, argument)
    require_some_weight(weights.any(), argument)
    return weights


def unsigned_weights(data: Data, n_rows: int | None, argument: str) -> Vector:
    """Return weights as read-only float64, none negative."""
    weights = check_targets(data, n_rows, argument, several=True)
    if weights.ndim != 1:
        raise ValueError(f"{argument} should be a 1d array, got an array of shape {weights.shape} instead.")
    if weights.min() < 0:
        raise ValueError(
            f"{argument} has a negative value in row {weights.argmin()}; weights must be 0 or more."
        )
    return weights


def require_some_weight(any_above_zero: object, argument: str) -> None:
    """Refuse weights that are all zero."""
    if not any_above_zero:
        raise ValueError(f"{argument} is zero for every row: at least one weight must be above zero.")


def encode_labels(labels: Array, argument: str = "y") -> tuple[Array, Indices]:
    """Return the sorted classes of 1-D `labels`, and each label's position among them."""
    kind = labels.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {argument} has dtype {labels.dtype}.")
    if kind in "OT":
        return _encode_objects(labels, argument)
    if kind in "Mm" and np.isnat(labels).any():
        raise _missing_label(argument, int(np.isnat(labels).argmax()), "NaT")
    whole = labels
    if kind == "f":
        _require_finite(labels, argument)
        with np.errstate(invalid="ignore"):
            whole = labels.astype(np.int64)
        if (whole != labels).any():
            raise ValueError(
                f"Unknown label type: continuous. {argument} must hold classes, but has values such as "
                f"{labels[(whole != labels).argmax()]}. Use a regressor, or bin the values."
            )
    if kind in "bif" or (kind == "u" and labels.itemsize < 8):
        low, high = (int(whole.min()), int(whole.max())) if len(whole) else (0, 0)
        if high - low < len(labels):  # Counting beats sorting when the labels are close together.
            offsets = np.subtract(whole, low, dtype=np.intp)
            present = np.bincount(offsets) > 0
            classes = (np.flatnonzero(present) + low).astype(labels.dtype)
            return classes, offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels)


def _encode_objects(labels: Array, argument: str) -> tuple[Array, Indices]:
    cells = labels.tolist()
    if not all(issubclass(kind, str) for kind in set(map(type, cells))):
        _refuse_labels(cells, argument)
    classes = sorted(set(cells))
    position = {label: index for index, label in enumerate(classes)}
    return np.array(classes, labels.dtype), np.fromiter(map(position.get, cells), np.intp, len(cells))


def _refuse_labels(cells: list[Any], argument: str) -> NoReturn:
    odd = [(row, cell) for row, cell in enumerate(cells) if not isinstance(cell, str)]
    for row, cell in odd:
        if type(cell).__name__ in ("NoneType", "NAType", "NaTType") or (
            isinstance(cell, float) and cell != cell
        ):
            raise _missing_label(argument, row, cell)
    raise ValueError(
        f"Unknown label type: {argument} has dtype object and holds {odd[0][1]!r} in row {odd[0][0]}. "
        f"Make the labels all strings, or give them their own dtype, as with {argument}.astype(int)."
    )


def _missing_label(argument: str, row: int, cell: object) -> ValueError:
    return ValueError(
        f"Input {argument} contains NaN or another missing label: {cell} in row {row}. Drop such rows."
    )


def check_classes(data: Data, n_rows: int) -> tuple[Array, Indices]:
    """Return the classes of `y` and each row's position among them, requiring two classes or more."""
    coded = text_codes(data)
    if coded is None or not all(isinstance(label, str) for label in coded[0]):
        classes, codes = encode_labels(check_rows(data, n_rows))
    else:
        classes, places = encode_labels(coded[0])
        codes = places[check_rows(coded[1], n_rows)]
    return require_two_classes(classes), codes


def require_two_classes(classes: Array) -> Array:
    """Return `classes` if there are at least two."""
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs at least two.")
    return classes


def class_weights(class_weight: Any, classes: Array, codes: Indices, weights: Vector | None) -> Vector:
    """Return one weight per class, from None, "balanced" or a mapping of labels to weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes)).astype(np.float64)
        present = totals > 0
        return np.divide(totals.sum(), present.sum() * totals, out=np.zeros_like(totals), where=present)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    labels = classes.tolist()
    # An unknown key is fine when every class has its weight: a fold may lack a rare class.
    unknown = [label for label in class_weight if label not in labels]
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes of y are {labels}.")
    per_class = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(per_class).all() and per_class.min() >= 0 and per_class.any()):
        raise ValueError(f"class_weight must be finite, 0 or more, and not all zero; got {class_weight!r}.")
    return per_class
