"""The log loss's Hessian in standardised coordinates, from the rows that hold most of its curvature."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._core.sparse import SparseRows
from fastml._core.types import Indices, Matrix, Vector
from fastml.linear_model._outliers import Outliers
from fastml.linear_model._standard_rows import Frame

# The rows are expanded in pieces of this many values.
PIECE_VALUES = 2**19
# In a sample, a column with less than this part of its expected curvature was missed.
UNSEEN = 1e-9
# A row is an outlier beyond this many spreads.
APART = 1e3


class Recipe(NamedTuple):
    #: `summarise_loss`, with the point bound.
    summarise: Callable[..., Any]
    frame: Frame
    n_outputs: int
    #: A row's chance of being drawn if its curvature is the mean; infinity takes every row.
    share: float
    #: If given, one Hessian is pooled over the outputs, with each row taken about its class's centre.
    centres: Matrix | None
    dtype: Any
    outliers: Outliers


class Hessian(NamedTuple):
    """The matrix `products + root.T @ root`.

    Rows with outliers go into `root`, since their squares would leave no digits for the other rows.
    """

    products: Matrix
    root: Matrix


def merge_hessians(first: Hessian, second: Hessian) -> Hessian:
    """Return the Hessian of both sets of rows, reusing `first.products`."""
    return Hessian(
        np.add(first.products, second.products, out=first.products), _join(first.root, second.root)
    )


def _join(root: Matrix, more: Matrix) -> Matrix:
    root = np.concatenate([root, more])
    return np.asarray(np.linalg.qr(root, "r")) if len(root) > root.shape[1] else root


def summarise_hessian(
    recipe: Recipe, X: Any, codes: Indices, weights: Vector | None, start: int, stop: int
) -> Hessian:
    """Return the Hessian of rows start..stop."""
    errors = np.empty((recipe.n_outputs, stop - start))
    recipe.summarise(X, codes, weights, start, stop, errors)
    counts = np.ones(stop - start) if weights is None else weights[start:stop]
    if weights is not None:
        np.divide(errors, counts, out=errors, where=counts > 0)
    wrong = np.abs(errors)  # p(1 - p) is the same for the chance of either outcome.
    bends = np.maximum(wrong * (1 - wrong), 0).sum(axis=0)
    chosen, counts = _draw(bends, counts, recipe.share)
    side, blocks = X.shape[1] + 1, recipe.n_outputs if recipe.centres is None else 1
    products, root = np.zeros((blocks * side, blocks * side)), np.empty((0, blocks * side))
    source, step = X.to_scipy() if isinstance(X, SparseRows) else X, max(512, PIECE_VALUES // len(products))
    for first in range(0, len(chosen), step):
        rows, count = chosen[first : first + step], counts[first : first + step]
        piece, Z = source[start + rows], np.ones((len(rows), side), recipe.dtype)
        Z[:, :-1] = ((piece if source is X else piece.toarray()) - recipe.frame.mean) * recipe.frame.gain
        if recipe.outliers and not recipe.outliers.are_wild:
            far = (np.abs(Z[:, recipe.outliers.columns]) > APART * recipe.outliers.spread).any(axis=1)
            weighted = Z[far] * np.sqrt(count[far, None])
            for part in _roots(weighted, errors[:, rows[far]].T, codes[start + rows[far]]):
                root = _join(root, part)
            Z[far] = 0
        if recipe.centres is not None:
            Z -= recipe.centres.astype(Z.dtype)[codes[start + rows]]
        if blocks == 1:
            Z *= np.sqrt(count * bends[rows] / recipe.n_outputs).astype(Z.dtype)[:, None]
        else:
            p = (errors[:, rows].T + (codes[start + rows, None] == np.arange(blocks))) * np.sqrt(count)[
                :, None
            ]
            if Z.dtype == np.float32:
                p[p < 1e-12] = 0  # Their products would be slow subnormal numbers.
            Z = np.einsum("ik,ij->ikj", p.astype(Z.dtype), Z).reshape(len(rows), -1)
        products += Z.T @ Z
    if blocks > 1:
        # Block (k, l) is -p_k p_l z z'. Each row of blocks sums to zero, which gives the diagonal ones
        # without the cancellation in p - p².
        by_class, own = products.reshape(blocks, side, blocks, side), np.arange(blocks)
        by_class[own, :, own] = 0
        by_class[own, :, own] = -by_class.sum(axis=2)
        products *= -1
    return Hessian(products, root)


def _roots(Z: Matrix, errors: Matrix, codes: Indices) -> Iterator[Matrix]:
    """Yield rows whose products are the Hessian of Z. A softmax's is the sum of p_k (e_k - p)(e_k - p)'."""
    n_outputs = errors.shape[1]
    if n_outputs == 1:
        yield Z * np.sqrt(np.abs(errors) * (1 - np.abs(errors)).clip(0))
        return
    p = (errors + (codes[:, None] == np.arange(n_outputs))).clip(0)
    for k in range(n_outputs):
        gaps = -p
        gaps[:, k] = np.delete(p, k, axis=1).sum(axis=1)
        yield np.einsum("ik,ij->ikj", gaps * np.sqrt(p[:, k, None]), Z).reshape(
            len(Z), Z.shape[1] * n_outputs
        )


def _draw(bends: Vector, counts: Vector, share: float) -> tuple[Indices, Vector]:
    """Return rows drawn in proportion to their curvature, at even steps along its sum, and their weights."""
    mass = bends * counts
    chosen = np.flatnonzero(mass)
    if share == np.inf or not chosen.size:
        return chosen, counts[chosen]
    odds = np.minimum(1, mass[chosen] / mass.sum() * (share * len(mass)))
    drawn = np.diff(np.floor(0.5 + odds.cumsum()), prepend=0) > 0
    return chosen[drawn], counts[chosen[drawn]] / odds[drawn]


def cover_unseen(hessian: Matrix, side: int, curvature: float) -> None:
    """Give the mean `curvature` to each column that is constant in the rows that were drawn."""
    diagonal, own = hessian.reshape(-1)[:: len(hessian) + 1], np.arange(len(hessian) // side)
    sums = hessian.reshape(len(own), side, len(own), side)[own, :, own, -1]
    centred = diagonal.reshape(-1, side) - sums**2 / (sums[:, -1:] + 1e-300)
    centred[:, -1] = sums[:, -1]
    diagonal[centred.ravel() <= UNSEEN * curvature] += curvature
