"""Singular values and vectors of centred data, through a Gram matrix wherever that keeps their digits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.eigen import SMALLEST_SHARE, descending_eigh
from fastml._primitives.gram import Gram
from fastml._primitives.root import Root, graded_svd
from fastml._primitives.triangle import confirm_rank, from_gram, triangle_of


def column_spectrum(
    X: Any,
    weights: Vector | None,
    summary: Gram,
    make_root: Callable[[], Root],
    smallest_used: Callable[[Vector], float],
    *,
    centred: bool = True,
    count: int | None = None,
    n_jobs: int | None = None,
) -> tuple[Vector, Matrix]:
    """Return X's singular values, at least `count` of them, and its right singular vectors as rows.

    `smallest_used` gets the squared values, and returns the smallest number that must be accurate.
    """
    size = X.shape[1]
    if summary.in_range():
        scatter = (summary.scatter if centred else summary.about(0.0))[:size, :size]
        squares, axes = descending_eigh(scatter, count) if count else _all_eigenvalues(scatter)
        if smallest_used(squares) >= SMALLEST_SHARE * squares[0]:
            return np.sqrt(squares), axes
        # A small value may only be due to units, or be truly zero. Cholesky's factor copes with both.
        triangle = from_gram(scatter, summary)
        if (
            triangle is not None
            and triangle.error < SMALLEST_SHARE
            and confirm_rank(triangle, summary, X, weights, centred, n_jobs)
        ):
            if triangle.rank and smallest_used(squares[: triangle.rank]) >= SMALLEST_SHARE * squares[0]:
                squares[triangle.rank :] = 0
                return np.sqrt(squares), axes
            return _factor_spectrum(triangle.factor(), min(X.shape))
    return root_spectrum(make_root(), X.shape, centred=centred)


def root_spectrum(summary: Root, shape: tuple[int, ...], *, centred: bool) -> tuple[Vector, Matrix]:
    """As `column_spectrum`, from the QR summary of data of this shape."""
    return _factor_spectrum(triangle_of(summary, centred, shape[1], None).factor(), min(shape))


def _factor_spectrum(factor: Matrix, count: int) -> tuple[Vector, Matrix]:
    used = _kept(np.count_nonzero(factor, axis=0) > 0)
    spare = max(0, min(count, int(used.sum())) - len(factor))
    _, values, axes = graded_svd(np.pad(factor[:, used], ((0, spare), (0, 0))))
    values[len(factor) :] = 0
    return _with_empty_columns(values, axes, used, count)


def _all_eigenvalues(scatter: Matrix) -> tuple[Vector, Matrix]:
    if scatter.diagonal().all():
        return descending_eigh(scatter)
    used = _kept(scatter.diagonal() != 0)
    return _with_empty_columns(*descending_eigh(scatter[np.ix_(used, used)]), used, len(scatter))


def _kept(used: Array) -> Array:
    """Leave out empty columns, such as an image's border, unless there are no others."""
    return used if used.any() else ~used


def _with_empty_columns(values: Vector, axes: Matrix, used: Array, count: int) -> tuple[Vector, Matrix]:
    """Put back the columns that were left out, each as an axis of value zero, up to `count` axes in all."""
    if used.all():
        return values, axes
    empty = np.flatnonzero(~used)[: max(0, count - len(values))]
    every = np.zeros((len(values) + len(empty), len(used)))
    every[: len(values), used] = axes
    every[np.arange(len(values), len(every)), empty] = 1
    return np.pad(values, (0, len(empty))), every
