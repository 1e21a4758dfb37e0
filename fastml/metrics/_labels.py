"""Numbering the labels of a block of rows without sorting them."""

from functools import partial

import numpy as np

from fastml._core.targets import encode_labels
from fastml._core.types import Array, Indices
from fastml.metrics._counting import label_range, number_items, number_objects
from fastml.metrics._inputs import reduce_rows

#: Reading, numbering and counting one label, in the units of `fastml._core.blocks`.
LABEL_COST = 4
# Whole numbers that span less than this are their own codes; the rest go through a hash table.
NARROW_RANGE = 256


def number_labels(labels: Array, argument: str, start: int, stop: int) -> tuple[Array, Indices]:
    """Return distinct names and int64 codes such that `names[codes]` equals `labels[start:stop]`.

    The names are in no particular order, and some may not occur.
    """
    block, kind = labels[start:stop], labels.dtype.kind
    if kind in "biuf" and (kind != "u" or labels.itemsize < 8):
        with np.errstate(invalid="ignore"):
            whole = block.astype(np.int64, order="C", copy=not block.flags.aligned)
        if kind == "f" and (whole != block).any():
            encode_labels(labels, argument)  # Raises, naming the value.
        low, high = label_range(whole)
        if low >= 0 and high < NARROW_RANGE:
            return np.arange(high + 1).astype(labels.dtype), whole
        if high - low < NARROW_RANGE:
            return (np.arange(high - low + 1) + low).astype(labels.dtype), whole - low
    codes = np.empty(len(block), np.int64)
    if kind == "O":
        distinct = number_objects(block.tolist(), codes)
        if not all(isinstance(name, str) for name in distinct):
            encode_labels(labels, argument)  # Raises, naming the row.
        return np.array(distinct, dtype=object), codes
    if kind not in "iufUS":
        raise ValueError(
            f"{argument} must hold whole numbers or strings as labels; got dtype {labels.dtype}."
        )
    items = np.ascontiguousarray(whole if kind == "f" else block).view(np.uint8).reshape(len(block), -1)
    return block[number_items(items, codes)], codes


def unite(groups: list[Array]) -> Array:
    """Return the sorted labels that are in any of the groups."""
    if len({group.dtype.kind in "OUS" for group in groups}) > 1:
        raise ValueError("Mix of label input types (string and number): make the labels all of one kind.")
    labels = np.concatenate(groups)
    if labels.dtype.kind == "f" and all(group.dtype.kind != "f" for group in groups):
        labels = np.array([label for group in groups for label in group.tolist()])  # int64 with uint64.
    return np.unique(labels)


def positions(labels: Array, classes: Array) -> Indices:
    """Return where each label is among the sorted `classes`, or -1 if it is not."""
    if (labels.dtype.kind in "OUS") != (classes.dtype.kind in "OUS"):
        return np.full(len(labels), -1)
    found = np.minimum(classes.searchsorted(labels), len(classes) - 1)
    return np.where(classes[found] == labels, found, -1)


def _block_classes(argument: str, labels: Array, start: int, stop: int) -> list[Array]:
    names, codes = number_labels(labels, argument, start, stop)
    return [names[np.bincount(codes, minlength=len(names)) > 0]]


def find_classes(labels: Array, argument: str) -> Array:
    """Return the distinct labels, sorted."""
    return unite(reduce_rows(partial(_block_classes, argument), list.__add__, (labels,), LABEL_COST))


def class_codes(labels: Array, classes: Array, start: int, stop: int) -> Indices:
    """Return the position among the sorted `classes` of each of `labels[start:stop]`; all must be there."""
    names, codes = number_labels(labels, "y_true", start, stop)
    codes = positions(names, classes).astype(np.int64)[codes]
    if codes.min() < 0:
        stranger = labels[start + codes.argmin()]
        raise ValueError(f"y_true contains the label {stranger}, which is not in labels={classes.tolist()}.")
    return codes


def require_label(pos_label: object, classes: Array) -> None:
    """Refuse a `pos_label` that is no class. If there is only one class, it may be the absent one."""
    if len(classes) > 1 and pos_label not in classes.tolist():
        raise ValueError(
            f"pos_label={pos_label} is not a valid label. It should be one of {classes.tolist()}."
        )
