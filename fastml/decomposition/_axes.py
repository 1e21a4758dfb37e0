"""The principal axes of a table, by the quickest method that keeps the wanted components accurate."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from fastml._core.table import Table
from fastml._core.types import Matrix, Vector
from fastml._primitives.eigen import SMALLEST_SHARE, descending_eigh, is_iterated
from fastml._primitives.gram import gram, out_of_range
from fastml._primitives.moments import column_moments
from fastml._primitives.root import finite_root
from fastml._primitives.row_gram import combine_rows, is_wide, row_gram, whole_if_wide
from fastml._primitives.spectrum import column_spectrum, root_spectrum
from fastml.decomposition._krylov import affordable_rounds, extend_basis, leading_axes, random_rows

# The variance left out is the total less what is kept. A smaller share has under six digits that way.
SMALLEST_REST = 1e-10


class Axes(NamedTuple):
    """Singular values of the centred rows with their directions, and the sum of all the squared values."""

    mean: Vector
    values: Vector
    directions: Matrix
    total: float


def blas_order(shape: tuple[int, ...], count: int | None) -> int:
    """Return the order of a factorisation that gives BLAS as much work as finding `count` axes does."""
    if is_iterated(min(shape), count):
        return min(shape) // 8
    return shape[1] if count is None else max(min(shape), count * shape[1] // 1000)


def principal_axes(
    table: Table, count: int | None, choose: Callable[[Vector, float], int], n_jobs: int | None
) -> Axes:
    """Return the first `count` axes or more; if it is None, as many as `choose(squares, total)` says."""
    axes, most = _find_axes(table, count, choose, n_jobs), min(table.values.shape)
    squares = axes.values**2
    kept = choose(squares, axes.total) if count is None else count
    if (
        kept < min(most, len(table.values) - 1)
        and axes.total - squares[:kept].sum() < SMALLEST_REST * axes.total
    ):
        return _find_axes(table, most, choose, n_jobs)
    return axes


def _find_axes(
    table: Table, count: int | None, choose: Callable[[Vector, float], int], n_jobs: int | None
) -> Axes:
    def smallest_used(squares: Vector) -> float:
        wanted = choose(squares[: min(table.values.shape)], squares.sum()) if count is None else count
        return squares[: max(1, wanted)][-1]

    if count and (axes := _by_iteration(table, count, n_jobs)):
        return axes
    table = whole_if_wide(table)
    X = table.values
    if is_wide(X) and isinstance(X, np.ndarray):
        if axes := _by_rows(X, count, smallest_used, n_jobs):
            return axes
        root = finite_root(table, None, None)
        values, directions = root_spectrum(root, X.shape, centred=True)
        return Axes(root.mean, values, directions, np.square(values).sum())
    summary = gram(X, None, None, n_jobs)
    make_root = partial(finite_root, table, None, None)
    values, directions = column_spectrum(
        X, None, summary, make_root, smallest_used, count=count, n_jobs=n_jobs
    )
    values[len(X) - 1 :] = 0  # Centring takes one dimension away.
    return Axes(summary.mean, values[: len(X)], directions[: len(X)], summary.scatter.trace())


def _by_rows(
    X: Matrix, count: int | None, smallest_used: Callable[[Vector], float], n_jobs: int | None
) -> Axes | None:
    products, mean = row_gram(X, None, centred=True, n_jobs=n_jobs)
    if products is None:
        return None
    squares, vectors = descending_eigh(products, count)
    rank = len(X) - 1  # Centring takes one dimension away.
    smallest = smallest_used(squares[:rank])
    if smallest < SMALLEST_SHARE * squares[0]:
        return None
    kept = min(rank, np.count_nonzero(squares >= smallest))
    squares[rank:] = 0
    directions = combine_rows(vectors[:kept].T / np.sqrt(squares[:kept]), X, mean, n_jobs)
    if kept == rank:
        directions = np.vstack((directions, extend_basis(directions, random_rows(1, X.shape[1]))))
    return Axes(mean, np.sqrt(squares), directions, products.trace())


def _by_iteration(table: Table, count: int, n_jobs: int | None) -> Axes | None:
    X = table.values
    rounds = affordable_rounds(X.shape, count)
    if not rounds:
        return None
    moments = column_moments(table, None, n_jobs)
    if out_of_range(moments.mean, moments.variance).any():
        return None
    total = len(X) * moments.variance.sum()
    found = leading_axes(X, moments.mean, count, rounds, total, n_jobs)
    return found and Axes(moments.mean, *found, total)


@np.errstate(divide="ignore", invalid="ignore")
def most_likely_count(variances: Vector, n_rows: int) -> int:
    """Return the number of components with the most evidence, by Minka's Laplace approximation."""
    size, rank = len(variances), np.count_nonzero(variances)
    if rank < size:
        return int(rank)  # No noise is left beyond it, which nothing else can match.
    evidence = np.full(size, -np.inf)
    halves = (size - np.arange(size)) / 2
    priors = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    gaps = among_kept = 0.0
    for count in range(1, size):
        kept, noise = variances[:count], variances[count:].mean()
        gaps += np.log(kept[-1] - variances[count:]).sum()
        among_kept += np.log(1 / kept[-1] - 1 / kept[:-1]).sum()
        angles = size * count - count * (count + 1) / 2
        curvature = (
            gaps + among_kept + (size - count) * np.log(1 / noise - 1 / kept).sum() + angles * np.log(n_rows)
        )
        likelihood = -n_rows / 2 * (np.log(kept).sum() + (size - count) * np.log(noise))
        volume = (angles + count) / 2 * np.log(2 * np.pi) - curvature / 2 - count / 2 * np.log(n_rows)
        evidence[count] = priors[count - 1] + likelihood + volume
    return int(np.where(np.isnan(evidence), -np.inf, evidence).argmax())
