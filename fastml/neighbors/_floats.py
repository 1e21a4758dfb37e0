"""The filter on floats: rule rows out by the tile's distance, widened by its rounding bound.

Both distances have the form size(q) + size(x) - 2 tile(q, x). For the squared Euclidean one the size
is the squared norm and the tile sums products; for Manhattan's they sum entries and minima. So a row
can be within reach only if `tile + allowance >= half(x)`. A half is half the size, less its share of the
bound, and the query's allowance is `reach / 2 - half(q)`, with the reach squared if the distance is.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import helper
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import entry, load
from fastml._primitives.distance import Manhattan, Metric
from fastml._primitives.lanes import fma, minimum, zeros
from fastml._primitives.panels import Frame, as_panels, pack_panels, place_rows, rounding_bound
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, fold_tile


class FloatRows(NamedTuple):
    panels: Array
    halves: Vector


class FloatQueries(NamedTuple):
    #: Panels of six queries.
    values: Array
    halves: Vector
    allowances: Vector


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
    return FloatQueries(as_panels(placed, TILE_ROWS).copy(), halves, halves.copy())


def set_float_reach(asked: FloatQueries, query: int, reach: float, metric: Metric) -> None:
    asked.allowances[query] = (reach if metric.power == 1 else reach * reach) / 2 - asked.halves[query]


@helper
def _add_minimum(a: float, b: Any, sums: Any) -> Any:
    return sums + minimum(a, b)


def float_tile(metric: Any) -> Any:
    """Return the code of the tile for a metric's type."""
    step = _add_minimum if metric.instance_class is Manhattan else fma

    def tile(rows: FloatRows, panel: int, asked: FloatQueries, group: int, metric: Metric) -> Any:
        A, B = asked.values[group // TILE_ROWS].T, rows.panels[panel]
        return fold_tile(step, zeros(B.dtype, TILE_REGISTERS), A, 0, B, 0, 0, len(B))

    return tile


def float_margin(asked: FloatQueries, query: int, sums: Any) -> Any:
    return sums + entry(asked.allowances, query)


def float_threshold(rows: FloatRows, row: int, asked: FloatQueries, query: int, whole_group: bool) -> Any:
    return load(rows.halves, row, zeros(rows.halves.dtype, TILE_REGISTERS))
