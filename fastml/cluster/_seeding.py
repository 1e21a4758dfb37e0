"""Where k-means starts: seeds chosen among a weighted sample that stands for all the rows."""

from typing import Any

import numpy as np

from fastml._core.blocks import block_starts
from fastml._core.sparse import row_cost, to_sparse_rows
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.panels import Frame, write_panels
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns
from fastml.cluster._assign import Assigner, new_marks, take_rows
from fastml.cluster._filters import SPARSE_LANES
from fastml.cluster._swaps import Round, Sample, Seeds, play_rounds

# A sample has this many draws for each cluster, so that one of a fifth the average size is rarely absent.
DRAWS_PER_CLUSTER = 48
FEWEST_DRAWS = 1024
# Rounds of swaps beyond one for each seed.
EXTRA_SWAPS = 4
# Further than any two rows of a sample, and small enough to be summed.
UNREACHED = 1e200


def _sample(X: Any, rows: Indices, weights: Vector, frame: Frame | None) -> Sample:
    lanes = tile_columns(np.float64)
    padded = np.zeros((2, round_up(len(weights), lanes)))
    padded[1, : len(weights)] = weights / weights.max()
    if frame is None:
        taken = X.to_scipy()[rows].astype(np.float64)
        padded[0, : len(weights)] = (taken * taken).sum(axis=1)
        return Sample(
            to_sparse_rows(taken, "X"), *padded, aligned_zeros((X.shape[1] + 1, SPARSE_LANES), np.float64)
        )
    placed = np.zeros((padded.shape[1], X.shape[1]))
    np.subtract(X[rows], frame.centre, out=placed[: len(weights)])
    placed /= max(placed.max(), -placed.min()) or 1  # No square can overflow, however far an outlier lies.
    np.einsum("ij,ij->i", placed, placed, out=padded[0])
    panels = aligned_zeros((len(placed) // lanes, X.shape[1], lanes), np.float64)
    write_panels(panels, 0, placed)
    return Sample(panels, *padded, np.empty((TILE_ROWS, X.shape[1])))


def _choose(sample: Sample, n_seeds: int, n_swaps: int, cost: float, stream: Array) -> Indices:
    size = len(sample.weights)
    seeds = Seeds(np.zeros(n_seeds, np.intp), np.full((2, size), -1), np.full((2, size), UNREACHED))
    room = Round(np.empty(TILE_ROWS, np.intp), np.zeros((TILE_ROWS, size)), np.empty(size), np.empty(n_seeds))
    starts = block_starts(n_seeds + n_swaps, size * (cost + 16))
    for start in starts:
        play_rounds(sample, seeds, room, stream, start, min(start + starts.step, starts.stop))
    return seeds.chosen


def _draw(chances: Vector, count: int, rng: np.random.Generator) -> tuple[Indices, Vector]:
    """Draw rows with replacement; return the distinct ones, and how many rows each stands for."""
    running = np.cumsum(chances)
    targets = np.sort(rng.random(count)) * running[-1]
    rows, repeats = np.unique(running.searchsorted(targets, "right"), return_counts=True)
    return rows, repeats / chances[rows]


def plus_plus(
    X: Any, weights: Vector | None, n_clusters: int, frame: Frame | None, stream: Array, n_jobs: int | None
) -> Matrix:
    """Return seeds by greedy k-means++ and swaps.

    On many rows it works on a sample, half of which is drawn by squared distance from some rough seeds,
    so that a small cluster far from the rest is in it too.
    """
    n_rows, cost = X.shape[0], row_cost(X)
    n_draws = max(FEWEST_DRAWS, DRAWS_PER_CLUSTER * n_clusters)
    n_swaps = n_clusters + EXTRA_SWAPS if n_clusters > 1 else 0
    shares = np.ones(n_rows) if weights is None else weights / weights.max()
    rows = np.arange(n_rows)
    if n_rows > 2 * n_draws:
        rng = np.random.default_rng(stream[0])
        rows, stands_for = _draw(shares, n_draws // 4, rng)
        rough = _choose(_sample(X, rows, shares[rows] * stands_for, frame), n_clusters, 0, cost, stream)
        assigner = Assigner(X, take_rows(X, rows[rough]), frame, n_jobs)
        marks = new_marks(n_rows, n_clusters)
        assigner.assign(marks)
        chances = assigner.own_gaps(marks.labels)
        np.minimum(chances, UNREACHED, out=chances)
        chances *= shares
        chances *= shares.sum() / (chances.sum() or 1)
        chances += shares
        rows, stands_for = _draw(chances, n_draws, rng)
        shares = shares[rows] * stands_for
    elif weights is not None:
        rows, shares = rows[shares > 0], shares[shares > 0]
    return take_rows(X, rows[_choose(_sample(X, rows, shares, frame), n_clusters, n_swaps, cost, stream)])


def random_rows(X: Any, weights: Vector | None, n_clusters: int, rng: np.random.Generator) -> Matrix:
    """Return different rows, drawn with chances in proportion to their weights; repeated if they run out."""
    available = X.shape[0] if weights is None else np.count_nonzero(weights)
    chances = None if weights is None else weights / weights.sum()
    rows = rng.choice(X.shape[0], min(n_clusters, available), replace=False, p=chances)
    return take_rows(X, np.resize(rows, n_clusters))
