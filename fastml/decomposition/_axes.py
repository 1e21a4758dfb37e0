"""The principal axes of a table, by the quickest method that keeps the wanted components accurate."""

from collections.abc import Callable
from functools import partial
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from fastml._core.blocks import reduce_blocks
from fastml._core.table import Table
from fastml._core.types import Matrix, Vector
from fastml._primitives.gram import NO_TARGETS, NO_WEIGHTS, filled_rows, gram, out_of_range
from fastml._primitives.moments import column_moments
from fastml._primitives.root import finite_root
from fastml._primitives.row_gram import combine_rows, is_wide, row_gram
from fastml._primitives.spectrum import SMALLEST_SHARE, column_spectrum, descending_eigh, root_spectrum

# Spare vectors in a Krylov block. They speed up the last wanted ones.
SPARE_VECTORS = 8
# Iteration is tried if this many rounds cost less than the Gram matrix and its eigenvectors.
FEWEST_ROUNDS, MOST_ROUNDS = 10, 40
# A residual of this share of its eigenvalue leaves that eigenvalue right to about twice the digits.
RESIDUAL = 1e-7


class Axes(NamedTuple):
    """Singular values of the centred rows with their directions, and the sum of all the squared values."""

    mean: Vector
    values: Vector
    directions: Matrix
    total: float


def principal_axes(
    table: Table, count: int | None, choose: Callable[[Vector, float], int], n_jobs: int | None
) -> Axes:
    """Return the first `count` axes or more; if it is None, as many as `choose(squares, total)` says."""
    X = table.values

    def smallest_used(squares: Vector) -> float:
        wanted = choose(squares[: min(X.shape)], squares.sum()) if count is None else count
        return squares[: max(1, wanted)][-1]

    axes = _by_iteration(table, count, n_jobs) if count else None
    if axes is None and is_wide(X) and isinstance(X, np.ndarray):
        axes = _by_rows(X, count, smallest_used)
        if axes is None:
            root = finite_root(table, None, None)
            values, directions = root_spectrum(root, X.shape, centred=True)
            axes = Axes(root.mean, values, directions, np.square(values).sum())
    if axes is None:
        summary = gram(X, None, None, n_jobs)
        make_root = partial(finite_root, table, None, None)
        values, directions = column_spectrum(
            X, None, summary, make_root, smallest_used, count=count, n_jobs=n_jobs
        )
        axes = Axes(summary.mean, values[: len(X)], directions[: len(X)], summary.scatter.trace())
    return axes


def _by_rows(X: Matrix, count: int | None, smallest_used: Callable[[Vector], float]) -> Axes | None:
    products, mean = row_gram(X, None, centred=True)
    if products is None:
        return None
    squares, vectors = descending_eigh(products, count)
    rank = len(X) - 1  # Centring takes one dimension away.
    smallest = smallest_used(squares[:rank])
    if smallest < SMALLEST_SHARE * squares[0]:
        return None
    kept = min(rank, np.count_nonzero(squares >= smallest))
    squares[rank:] = 0
    directions = combine_rows(vectors[:kept].T / np.sqrt(squares[:kept]), X, mean)
    if kept == rank:
        directions = np.vstack((directions, _extend(directions, _start(1, X.shape[1]))))
    return Axes(mean, np.sqrt(squares), directions, products.trace())


def _start(count: int, size: int) -> Matrix:
    return np.random.default_rng(0).standard_normal((count, size))


def _extend(basis: Matrix, vectors: Matrix) -> Matrix:
    """Return orthonormal rows for what `vectors` add to the orthonormal rows of `basis`."""
    for _ in range(2):  # The second round removes the rounding of the first.
        vectors = np.linalg.qr((vectors - vectors @ basis.T @ basis).T)[0].T
    return vectors


def _by_iteration(table: Table, count: int, n_jobs: int | None) -> Axes | None:
    """Find a few axes of a large table in a block Krylov space. Give up once that stops being cheaper."""
    X, block = table.values, count + SPARE_VECTORS
    shorter, longer = sorted(X.shape)
    # In operations per entry of X. Copying an entry counts as 60.
    rounds = min(
        MOST_ROUNDS, int(shorter * (1 + 4 * shorter / longer) / (4 * block + 60)), shorter // (4 * block)
    )
    if rounds < FEWEST_ROUNDS:
        return None
    moments = column_moments(table, None, n_jobs)
    if out_of_range(moments.mean, moments.variance).any():
        return None
    basis = images = np.empty((0, X.shape[1]))
    latest, previous = _start(block, X.shape[1]), np.inf
    for left in reversed(range(rounds)):
        vectors = _extend(basis, latest)
        # One thread, since BLAS brings its own.
        latest = reduce_blocks(
            partial(_scatter_times, moments.mean, vectors), iadd, (X,), X.shape[1] * 2, 1, 64
        )
        basis, images = np.vstack((basis, vectors)), np.vstack((images, latest))
        squares, mixtures = np.linalg.eigh(images @ basis.T)
        squares, mixtures = squares[::-1][:count], mixtures.T[::-1][:count].copy()
        if not squares[-1] > SMALLEST_SHARE * squares[0]:
            return None
        directions = mixtures @ basis
        residual = np.linalg.norm(mixtures @ images / squares[:, None] - directions, axis=1).max()
        if residual <= RESIDUAL:
            return Axes(moments.mean, np.sqrt(squares), directions, len(X) * moments.variance.sum())
        if len(basis) >= 5 * block and residual * min(1, residual / previous) ** (2 * left) > RESIDUAL:
            return None  # Not even twice the present pace would get there.
        previous = residual
    return None


def _scatter_times(mean: Vector, vectors: Matrix, X: Matrix, start: int, stop: int) -> Matrix:
    product, step = np.zeros(vectors.shape), max(64, 2**18 // X.shape[1])
    for first in range(start, stop, step):
        rows = filled_rows(X, NO_TARGETS, NO_WEIGHTS, mean, first, min(first + step, stop))[:, :-1]
        product += (rows @ vectors.T).T @ rows
    return product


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
