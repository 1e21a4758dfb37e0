"""The filter on floats: rule rows out by the tile's distance, widened by its rounding bound.

Both distances have the form size(q) + size(x) - 2 tile(q, x). For the squared Euclidean one the size
is the squared norm and the tile sums products; for Manhattan's they sum entries and minima. So a row
can be within reach only if `tile - half(x) >= half(q) - reach / 2`, where a half is half the size,
less its share of the bound. The right side is the query's bar.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import by_type, helper
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import entry, load
from fastml._primitives.distance import Manhattan, Metric
from fastml._primitives.lanes import fma, minimum, width, zeros
from fastml._primitives.panels import Frame, pack_panels, place_rows, rounding_bound
from fastml._primitives.tile import TILE_REGISTERS, fold_tile


class FloatRows(NamedTuple):
    panels: Array
    halves: Vector


class FloatQueries(NamedTuple):
    values: Matrix
    halves: Vector
    bars: Vector


def _halves(placed: Array, norms: Vector, metric: Metric) -> Vector:
    """Return the half of each row of a matrix or of panels; minus infinity makes a row always pass."""
    relative, floor = rounding_bound(placed.shape[1], placed.dtype)
    if isinstance(metric, Manhattan):
        # The absolute values of d entries add up to at most the root of d times their squared norm.
        error = 2 * relative * np.sqrt(placed.shape[1] * norms)
        halves = (placed.sum(axis=1, dtype=np.float64).ravel() - error - floor) / 2
    else:
        halves = norms * ((1 - relative) / 2) - floor
        halves[norms == np.inf] = -np.inf
    return halves.astype(placed.dtype)


def float_rows(X: Matrix, frame: Frame, metric: Metric, dtype: Any, n_jobs: int | None) -> FloatRows:
    """Pack the training rows."""
    panels, norms = pack_panels(X, frame, dtype, n_jobs)
    return FloatRows(panels, _halves(panels, norms, metric))


def float_queries(queries: Matrix, frame: Frame, metric: Metric, dtype: Any) -> FloatQueries:
    """Prepare a block of queries."""
    placed, norms = place_rows(queries, frame, dtype, 0, len(queries))
    halves = _halves(placed, norms, metric)
    return FloatQueries(placed, halves, halves.copy())


def set_float_bar(asked: FloatQueries, query: int, reach: float, metric: Metric) -> None:
    asked.bars[query] = asked.halves[query] - (reach if metric.power == 1 else reach * reach) / 2


@helper
def _add_minimum(a: float, b: Any, sums: Any) -> Any:
    return sums + minimum(a, b)


@by_type
def _tile(metric: Any, A: Any, row: Any, B: Any) -> Any:
    step = _add_minimum if metric.instance_class is Manhattan else fma
    return lambda metric, A, row, B: fold_tile(
        step, zeros(B.dtype, TILE_REGISTERS), A, row, B, 0, 0, B.shape[0]
    )


def pass_floats(rows: FloatRows, panel: int, asked: FloatQueries, query: int, metric: Metric) -> Any:
    t0, t1, t2, t3, t4, t5 = _tile(metric, asked.values, query, rows.panels[panel])
    halves = load(rows.halves, panel * width(t0), t0)
    return (
        t0 - halves >= entry(asked.bars, query),
        t1 - halves >= entry(asked.bars, query + 1),
        t2 - halves >= entry(asked.bars, query + 2),
        t3 - halves >= entry(asked.bars, query + 3),
        t4 - halves >= entry(asked.bars, query + 4),
        t5 - halves >= entry(asked.bars, query + 5),
    )
