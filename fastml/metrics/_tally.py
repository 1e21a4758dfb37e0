"""How often each pair of true and predicted label occurs: the summary behind every metric on labels."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from fastml._core.chunked import is_dask
from fastml._core.table import to_array
from fastml._core.types import Array, Data, Indices, Vector
from fastml.metrics._counting import count_pairs
from fastml.metrics._inputs import read_labels, read_lazily, read_weights, reduce_rows
from fastml.metrics._labels import LABEL_COST, number_labels, unite


class Pairs(NamedTuple):
    """Checked input: two arrays of labels, or two indicator matrices, and the rows' weights."""

    truth: Any
    predicted: Any
    weights: Vector | None

    @property
    def multilabel(self) -> bool:
        return bool(self.truth.ndim == 2)


class Tally(NamedTuple):
    """Class `classes[truth[i]]` was predicted as `classes[predicted[i]]` with weight `counts[i]`.

    A pair may be listed more than once. There are never more entries than rows.
    """

    classes: Array
    truth: Indices
    predicted: Indices
    counts: Vector


def read_pairs(y_true: Data, y_pred: Data, sample_weight: Data) -> Pairs:
    """Check the arguments that all metrics on labels share."""
    truth = read_lazily(read_labels, y_true, None, "y_true")
    predicted = read_lazily(read_labels, y_pred, truth.shape[0], "y_pred")
    if truth.shape != predicted.shape:
        raise ValueError(
            "Classification metrics can't handle a mix of targets: "
            f"y_true has shape {truth.shape} and y_pred has shape {predicted.shape}."
        )
    if truth.ndim == 2 and any(map(is_dask, (y_true, y_pred))):
        raise TypeError("Indicator matrices must be in memory. Pass their compute().")
    if issparse(truth) or issparse(predicted):
        truth, predicted = csr_array(truth), csr_array(predicted)
    return Pairs(truth, predicted, read_weights(sample_weight, truth, predicted))


def read_chosen(labels: Data) -> Array:
    """Check a `labels` argument."""
    chosen = to_array(labels, "labels")
    if chosen.ndim != 1 or not len(chosen):
        raise ValueError(f"'labels' should contain at least one label, in a 1d array; got {labels!r}.")
    return np.array(chosen.tolist()) if chosen.dtype == object else chosen


def _tally_block(truth: Array, predicted: Array, weights: Vector | None, start: int, stop: int) -> list[Any]:
    true_names, rows = number_labels(truth, "y_true", start, stop)
    predicted_names, columns = number_labels(predicted, "y_pred", start, stop)
    counts = None if weights is None else weights[start:stop]
    if len(true_names) * len(predicted_names) <= stop - start:
        table = np.zeros((len(true_names), len(predicted_names)))
        count_pairs(rows, columns, counts, table)
        rows, columns = table.nonzero()
        counts = table[rows, columns]
    elif counts is None:
        counts = np.ones(stop - start)
    else:
        rows, columns, counts = rows[counts > 0], columns[counts > 0], counts[counts > 0]
    return [(true_names, rows, predicted_names, columns, counts)]


def tally(pairs: Pairs) -> Tally:
    """Count the pairs of labels. A label that only rows of weight zero have is no class."""
    blocks = reduce_rows(_tally_block, list.__add__, pairs, 2 * LABEL_COST)
    sides = [block[:2] for block in blocks] + [block[2:4] for block in blocks]
    classes = unite([names[np.bincount(codes, minlength=len(names)) > 0] for names, codes in sides])
    renumbered = [classes.searchsorted(names.astype(classes.dtype))[codes] for names, codes in sides]
    return Tally(
        classes,
        np.concatenate(renumbered[: len(blocks)]),
        np.concatenate(renumbered[len(blocks) :]),
        np.concatenate([block[4] for block in blocks]),
    )


def like_weights(counts: Array, sample_weight: Data) -> Array:
    """Return sums of weights as integers if the weights were integers, or absent, and float64 held them."""
    given = sample_weight if is_dask(sample_weight) else np.asarray(sample_weight)
    whole = sample_weight is None or given.dtype.kind in "biu"
    return counts.astype(np.int64) if whole and counts.max() <= 2**53 else counts
