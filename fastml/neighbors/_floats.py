"""The filter on floats: rule rows out by the tile's distance, widened by its rounding bound.

Both distances have the form size(q) + size(x) - 2 tile(q, x). For the squared Euclidean one the size
is the squared norm and the tile sums products; for Manhattan's they sum entries and minima, and the
reach is not squared. Steps are 1 and errors 0: the halves cover all rounding.
"""

from typing import Any

import numpy as np

from fastml._core.compile import helper
from fastml._core.types import Matrix, Vector
from fastml._primitives.distance import Manhattan, Metric
from fastml._primitives.lanes import fma, minimum, zeros
from fastml._primitives.panels import rounding_bound
from fastml._primitives.tile import TILE_REGISTERS, fold_tile
from fastml.neighbors._filter import Rows


def float_terms(placed: Matrix, norms: Vector, metric: Metric) -> Matrix:
    """Return the steps, errors and halves of placed rows."""
    relative, floor = rounding_bound(placed.shape[1], placed.dtype)
    terms = np.zeros((3, len(placed)), placed.dtype)
    terms[0] = 1
    if isinstance(metric, Manhattan):
        # The absolute values of d entries add up to at most the root of d times their squared norm.
        error = 2 * relative * np.sqrt(placed.shape[1] * norms)
        terms[2] = (placed.sum(axis=1, dtype=np.float64) - error - floor) / 2
    else:
        terms[2] = norms * ((1 - relative) / 2) - floor
        terms[2, norms == np.inf] = -np.inf
    return terms


@helper
def _add_minimum(a: float, b: Any, sums: Any) -> Any:
    return sums + minimum(a, b)


def float_tile(metric: Any) -> Any:
    """Return the code of the tile for a metric's type."""
    step = _add_minimum if metric.instance_class is Manhattan else fma

    def tile(rows: Rows, panel: int, group: Matrix, metric: Metric) -> Any:
        B = rows.panels[panel]
        return fold_tile(step, zeros(B.dtype, TILE_REGISTERS), group, 0, B, 0, 0, len(B))

    return tile
