"""Where k-means starts: seeds chosen among a weighted sample that stands for all the rows."""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.blocks import block_starts
from fastml._core.chunked import Chunked
from fastml._core.sparse import row_cost, to_sparse_rows
from fastml._core.table import read_only
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.panels import Frame, pack_panels
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns
from fastml.cluster._assign import Assigner, pick_rows, take_rows
from fastml.cluster._draws import draw_rows
from fastml.cluster._filters import SPARSE_LANES
from fastml.cluster._swaps import Round, Sample, Seeds, play_rounds

# A sample has this many draws for each cluster, so that one of a fifth the average size is rarely absent.
DRAWS_PER_CLUSTER = 48
FEWEST_DRAWS = 1024
# Drawing a sample pays when it is less than half the rows.
SAMPLED_ABOVE = 2
# Rounds of swaps beyond one for each seed.
EXTRA_SWAPS = 4
# Further than any two rows of a sample, and small enough to be summed.
UNREACHED = 1e200
SMALLEST_SPAN = 1e-300


def _sample(X: Any, weights: Vector, frame: Frame | None) -> Sample:
    lanes = tile_columns(np.float64)
    padded = np.zeros((2, round_up(len(weights), lanes)))
    padded[1, : len(weights)] = weights / weights.max()
    if frame is None:
        taken = X.to_scipy().astype(np.float64)
        padded[0, : len(weights)] = (taken * taken).sum(axis=1)
        return Sample(
            to_sparse_rows(taken, "X"),
            padded[0],
            padded[1],
            aligned_zeros((X.shape[1] + 1, SPARSE_LANES), np.float64),
        )
    panels, norms = pack_panels(read_only(X), frame, np.float64, 1)
    if np.isinf(norms).any():  # In a scale that the furthest value sets, every outlier can be placed.
        scale = 1 / max(np.abs(X / 2 - frame.centre / 2).max(), SMALLEST_SPAN)
        panels, _ = pack_panels(read_only(X), Frame(frame.centre, scale), np.float64, 1)
    return Sample(panels, padded[0], padded[1], np.empty((TILE_ROWS, X.shape[1])))


def _choose(
    X: Any, weights: Vector, frame: Frame | None, n_seeds: int, n_swaps: int, stream: Array
) -> Matrix:
    sample = _sample(X, weights, frame)
    size = len(sample.weights)
    seeds = Seeds(np.zeros(n_seeds, np.intp), np.full((2, size), -1), np.full((2, size), UNREACHED))
    room = Round(np.empty(TILE_ROWS, np.intp), np.zeros((TILE_ROWS, size)), np.empty(size), np.empty(n_seeds))
    starts = block_starts(n_seeds + n_swaps, size * (row_cost(X) + 16))
    for start in starts:
        play_rounds(sample, seeds, room, stream, start, min(start + starts.step, starts.stop))
    return take_rows(X, seeds.chosen)


def _gaps(seeds: Matrix, frame: Frame | None, n_jobs: int | None, X: Any) -> Vector:
    gaps = np.empty(X.shape[0])
    Assigner(X, seeds, frame, n_jobs).nearest(gaps=gaps)
    return np.minimum(gaps, UNREACHED, out=gaps)


def _summary(
    X: Any,
    weights: Any,
    n_clusters: int,
    n_draws: int,
    frame: Frame | None,
    stream: Array,
    n_jobs: int | None,
) -> tuple[Any, Vector]:
    """Return a sample of the rows, and weights with which it stands for them all."""
    rng = np.random.default_rng(stream[0])
    by_weight, weight = draw_rows(X, weights, None, np.sort(rng.random(n_draws // 2)), n_jobs)
    rows, repeats = np.unique(by_weight[::2], return_counts=True)
    rough = _choose(pick_rows(X, rows), repeats, frame, n_clusters, 0, stream)
    gaps = partial(_gaps, rough, frame, 1 if isinstance(X, Chunked) else n_jobs)
    by_gap, inertia = draw_rows(X, weights, gaps, np.sort(rng.random(n_draws // 2)), n_jobs)
    rows, repeats = np.unique(np.concatenate([by_weight, by_gap]), return_counts=True)
    sample = pick_rows(X, rows)
    return sample, repeats / (1 + gaps(sample) * (weight / (inertia or 1)))


def plus_plus(
    X: Any, weights: Any, n_clusters: int, frame: Frame | None, stream: Array, n_jobs: int | None
) -> Matrix:
    """Return seeds by greedy k-means++ and swaps.

    On many rows it works on a sample, half of which is drawn by squared distance from some rough seeds,
    so that a small cluster far from the rest is in it too.
    """
    n_draws = max(FEWEST_DRAWS, DRAWS_PER_CLUSTER * n_clusters)
    if X.shape[0] > SAMPLED_ABOVE * n_draws:
        X, weights = _summary(X, weights, n_clusters, n_draws, frame, stream, n_jobs)
    elif weights is None:
        X, weights = pick_rows(X, np.arange(len(X))) if isinstance(X, Chunked) else X, np.ones(X.shape[0])
    else:
        weights = pick_rows(weights, np.arange(X.shape[0]))
        X, weights = pick_rows(X, np.flatnonzero(weights)), weights[weights > 0]
    return _choose(X, weights, frame, n_clusters, n_clusters + EXTRA_SWAPS if n_clusters > 1 else 0, stream)


def random_rows(X: Any, weights: Vector | None, n_clusters: int, rng: np.random.Generator) -> Matrix:
    """Return different rows, drawn with chances in proportion to their weights; repeated if they run out."""
    weights = None if weights is None else np.asarray(weights)
    available = X.shape[0] if weights is None else np.count_nonzero(weights)
    chances = None if weights is None else weights / weights.sum()
    rows = rng.choice(X.shape[0], min(n_clusters, available), replace=False, p=chances)
    return take_rows(X, np.resize(rows, n_clusters))
