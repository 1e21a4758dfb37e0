"""Drawing rows with chances in proportion to their weights, or to their share of the inertia."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.chunked import Chunked
from fastml._core.types import Indices, Matrix, Vector
from fastml.cluster._chunks import cut

#: Gives each of some rows a factor for its chance.
Measure = Callable[[Any], Vector]


def _running(measure: Measure | None, X: Any, weights: Vector | None) -> Vector:
    chances = np.ones(X.shape[0]) if measure is None else measure(X)
    if weights is not None:
        chances *= weights
    return np.cumsum(chances, out=chances)


def _find(running: Vector, targets: Vector) -> Indices:
    # Short of the total even after rounding, so that the row found always has a chance above zero.
    return running.searchsorted(targets.clip(0, np.nextafter(running[-1], 0)), "right")


def _block_total(
    measure: Measure | None, X: Matrix, weights: Vector | None, rows: range, start: int, stop: int
) -> list[tuple[int, float]]:
    running = _running(measure, *cut(X, weights, start, stop))
    return [(rows[start], running[-1])]


def _block_draws(
    measure: Measure | None,
    targets: dict[int, Vector],
    X: Matrix,
    weights: Vector | None,
    rows: range,
    start: int,
    stop: int,
) -> list[Indices]:
    if rows[start] not in targets:
        return []
    running = _running(measure, *cut(X, weights, start, stop))
    return [rows[start] + _find(running, targets[rows[start]])]


def draw_rows(
    X: Any, weights: Any, measure: Measure | None, uniform: Vector, n_jobs: int | None
) -> tuple[Indices, float]:
    """Return a row for each of the sorted `uniform` numbers, or none if no row has a chance, and the total.

    The rows are the same however X is cut into chunks.
    """
    if measure is None and weights is None:
        return (uniform * X.shape[0]).astype(np.intp), X.shape[0]
    if not isinstance(X, Chunked):
        running = _running(measure, X, weights)
        return _find(running, uniform[: len(uniform) if running[-1] else 0] * running[-1]), running[-1]
    rows = X, weights, range(len(X))
    blocks = reduce_blocks(partial(_block_total, measure), list.__add__, rows, X.shape[1], n_jobs)
    firsts, totals = zip(*blocks, strict=True)
    running = np.cumsum(totals)
    if not running[-1]:
        return np.empty(0, np.intp), 0.0
    wanted = uniform * running[-1]
    owners = _find(running, wanted)
    targets = {
        firsts[block]: wanted[owners == block] - (running[block] - totals[block]) for block in set(owners)
    }
    drawn = reduce_blocks(partial(_block_draws, measure, targets), list.__add__, rows, X.shape[1], n_jobs)
    return np.concatenate(drawn), running[-1]
