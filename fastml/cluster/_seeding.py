"""Where k-means starts: seeds chosen among a weighted sample that stands for all the rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from fastml._core.chunked import Chunked
from fastml._core.sparse import to_sparse_rows
from fastml._core.table import read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.panels import LARGEST_NORM, Frame
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns
from fastml.cluster._assign import Assigner, pick_rows, take_rows
from fastml.cluster._candidates import dense_gaps, pack, sparse_gaps
from fastml.cluster._draws import draw_rows
from fastml.cluster._gather import ROWS_AHEAD
from fastml.cluster._sparse import SPARSE_LANES
from fastml.cluster._swaps import Seeds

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
# Float32 rounds a squared distance by about 1e-14 of the squared norms: harmless above this share of them.
RESOLVED = 1e-9
#: Fills a line of squared distances for each of some candidate rows.
FillGaps = Callable[[Indices, Matrix], None]


def _play(fill_gaps: FillGaps, weights: Vector, n_seeds: int, uniform: Matrix) -> tuple[Indices, Vector]:
    """Return the chosen rows, and every row's squared distance from one of them, usually the nearest."""
    padded = np.zeros(round_up(len(weights), tile_columns(np.float32)))
    padded[: len(weights)] = weights
    candidates, gaps = np.empty(TILE_ROWS, np.intp), np.zeros((TILE_ROWS, len(padded)))
    seeds = Seeds(padded, n_seeds, uniform, candidates, gaps, UNREACHED)
    for turn in range(len(uniform)):
        seeds.draw(turn)
        fill_gaps(candidates, gaps)
        seeds.choose(turn)
    return np.asarray(seeds.chosen), np.asarray(seeds.near)[: len(weights)]


def _measure_in(X: Matrix, centre: Vector, scale: float, dtype: Any) -> tuple[FillGaps, Vector]:
    """Return a function that measures the rows of X in a frame, in `dtype`, and their squared norms there."""
    lanes = tile_columns(np.float32)
    padded = round_up(len(X), lanes)
    panels, norms = aligned_zeros((padded // lanes, X.shape[1], lanes), dtype), np.empty(padded, dtype)
    rows = np.minimum(np.arange(padded + 2 * ROWS_AHEAD), len(X) - 1)
    pack(read_only(X), rows, Frame(centre, scale), panels, norms)
    return partial(dense_gaps, panels, np.empty((TILE_ROWS, X.shape[1]), dtype)), norms[: len(X)]


def _choose(
    X: Any, weights: Vector, frame: Frame | None, n_seeds: int, n_swaps: int, rng: Generator
) -> Matrix:
    weights, uniform = weights / weights.max(), rng.random((n_seeds + n_swaps, TILE_ROWS))
    play = partial(_play, weights=weights, n_seeds=n_seeds, uniform=uniform)
    if frame is None:
        taken = X.to_scipy().astype(np.float64)
        taken.data = np.ldexp(taken.data, -np.frexp(np.abs(taken.data).max(initial=0))[1])
        room = aligned_zeros((X.shape[1] + 1, SPARSE_LANES), np.float64)
        fill_gaps = partial(sparse_gaps, to_sparse_rows(taken, "X"), (taken * taken).sum(axis=1), room)
        return take_rows(X, play(fill_gaps)[0])
    measure, norms = _measure_in(X, frame.centre, frame.scale, np.float32)
    if norms.max() < LARGEST_NORM:
        chosen, near = play(measure)
        if (weights * (near - RESOLVED * norms)).sum() > 0:
            return take_rows(X, chosen)
    # In a scale that the furthest value sets, no square can overflow, however far an outlier lies.
    scale = 1 / max(np.abs(X / 2 - frame.centre / 2).max(), SMALLEST_SPAN)
    chosen, _ = play(_measure_in(X.astype(np.float64), frame.centre, scale, np.float64)[0])
    return take_rows(X, chosen)


def _gaps(seeds: Matrix, frame: Frame | None, n_jobs: int | None, X: Any) -> Vector:
    gaps = np.empty(X.shape[0])
    Assigner(X, None, seeds, frame, n_jobs).nearest(gaps=gaps)
    return np.minimum(gaps, UNREACHED, out=gaps)


def _summary(
    X: Any,
    weights: Any,
    n_clusters: int,
    n_draws: int,
    frame: Frame | None,
    rng: Generator,
    n_jobs: int | None,
) -> tuple[Any, Vector]:
    """Return a sample of the rows, and weights with which it stands for them all."""
    by_weight, weight = draw_rows(X, weights, None, np.sort(rng.random(n_draws // 2)), n_jobs)
    rows, repeats = np.unique(by_weight[::2], return_counts=True)
    rough = _choose(pick_rows(X, rows), repeats, frame, n_clusters, 0, rng)
    gaps = partial(_gaps, rough, frame, 1 if isinstance(X, Chunked) else n_jobs)
    by_gap, inertia = draw_rows(X, weights, gaps, np.sort(rng.random(n_draws // 2)), n_jobs)
    rows, repeats = np.unique(np.concatenate([by_weight, by_gap]), return_counts=True)
    sample = pick_rows(X, rows)
    return sample, repeats / (1 + gaps(sample) * (weight / (inertia or 1)))


def plus_plus(
    X: Any, weights: Any, n_clusters: int, frame: Frame | None, rng: Generator, n_jobs: int | None
) -> Matrix:
    """Return seeds by greedy k-means++ and swaps.

    On many rows it works on a sample, half of which is drawn by squared distance from some rough seeds,
    so that a small cluster far from the rest is in it too.
    """
    n_draws = max(FEWEST_DRAWS, DRAWS_PER_CLUSTER * n_clusters)
    if X.shape[0] > SAMPLED_ABOVE * n_draws:
        X, weights = _summary(X, weights, n_clusters, n_draws, frame, rng, n_jobs)
    elif weights is None:
        X, weights = pick_rows(X, np.arange(len(X))) if isinstance(X, Chunked) else X, np.ones(X.shape[0])
    else:
        weights = pick_rows(weights, np.arange(X.shape[0]))
        X, weights = pick_rows(X, np.flatnonzero(weights)), weights[weights > 0]
    return _choose(X, weights, frame, n_clusters, n_clusters + EXTRA_SWAPS if n_clusters > 1 else 0, rng)


def random_rows(X: Any, weights: Vector | None, n_clusters: int, rng: Generator) -> Matrix:
    """Return different rows, drawn with chances in proportion to their weights; repeated if they run out."""
    weights = None if weights is None else np.asarray(weights)
    available = X.shape[0] if weights is None else np.count_nonzero(weights)
    chances = None if weights is None else weights / weights.sum()
    rows = rng.choice(X.shape[0], min(n_clusters, available), replace=False, p=chances)
    return take_rows(X, np.resize(rows, n_clusters))
