"""The test that rules a row out, given its sum from the tile. Codes and floats share it.

Each placed row x is stored as `step * values`, which is at most `error` away from it. For the stored
points, |q - x|² <= (reach + error(x))², multiplied out and halved, is

    step(q) * sums + allowance(q) >= half(x) - reach * error(x),

where a half is half the squared norm, less its share of the rounding, and the allowance is
`reach² / 2 - half(q)`. A half of minus infinity always passes, and the NaN of padding never does.
"""

from typing import NamedTuple

import numpy as np

from fastml._core.compile import helper
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.distance import Metric
from fastml._primitives.metric import reach

# Sixteen float32 roundings: the test makes five, and placing and decoding a row three.
ROUNDING = 2.0**-20
# Its square stays clear of float32's overflow.
LARGEST_REACH = 1e18


class Rows(NamedTuple):
    """The training rows, packed for the tile."""

    panels: Array
    #: For codes, the sums from which the tile starts.
    starts: Array
    steps: Vector
    errors: Vector
    halves: Vector
    #: Each one's row in the training data.
    ids: Indices


class Asked(NamedTuple):
    """A block of queries, and how far each must still look."""

    values: Matrix
    steps: Vector
    errors: Vector
    halves: Vector
    #: In the frame, with the query's own error. Where the allowance is infinite this is 0.
    reaches: Vector
    allowances: Vector
    #: The frame's.
    scale: float


@helper
def set_limit(asked: Asked, query: int, limit: float, metric: Metric, n_columns: int) -> None:
    """Make the filter rule out rows whose exact distance from the query is above `limit`."""
    widened = (asked.scale * reach(metric, limit, n_columns) + asked.errors[query]) * (1 + ROUNDING)
    if widened < LARGEST_REACH:
        size = widened if metric.power == 1 else widened * widened
        asked.reaches[query], asked.allowances[query] = widened, size / 2 - asked.halves[query]
    else:
        asked.reaches[query], asked.allowances[query] = 0.0, np.inf
