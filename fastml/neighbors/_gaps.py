"""The filter on rows as they are stored: differences in their own dtype, with nothing to pack.

It works on a measure that grows column by column: the sum of squares for the Euclidean distance, of
absolute values for Manhattan's, and their largest, which no Minkowski distance is below. Nothing
cancels, so the measure is right to rounding wherever the origin is.
"""

import math
from typing import Any

import numpy as np

from fastml._core.compile import by_type, helper
from fastml._core.types import Vector
from fastml._primitives.distance import Euclidean, Manhattan
from fastml._primitives.lanes import fma, largest, maximum, total
from fastml._primitives.metric import SLACK


@helper
def aim(query: Vector, target: Vector) -> float:
    """Round a query to the rows' dtype in `target`, and return how far that moved it, at most."""
    moved = 0.0
    for column in range(len(query)):
        target[column] = query[column]
        moved += abs(query[column] - target[column])
    return moved


@by_type
def add_gaps(metric: Any, measure: Any, gaps: Any) -> Any:
    """Return the lanes of a measure with one more difference in each."""
    return {
        Euclidean: lambda metric, measure, gaps: fma(gaps, gaps, measure),
        Manhattan: lambda metric, measure, gaps: measure + abs(gaps),
    }.get(metric.instance_class, lambda metric, measure, gaps: maximum(measure, abs(gaps)))


@by_type
def whole_measure(metric: Any, measure: Any) -> Any:
    """Return the one measure of which the lanes hold parts."""
    fold = total if metric.instance_class in (Euclidean, Manhattan) else largest
    return lambda metric, measure: fold(measure)


def _rounding(target: Any) -> tuple[float, float]:
    """Return a measure's relative error for each column, and more than its squares can lose to underflow."""
    info = np.finfo(target.dtype.name)
    return max(SLACK, float(info.eps)), float(info.smallest_normal)


@by_type
def bar_for(metric: Any, limit: Any, target: Any) -> Any:
    """Return the largest measure of a row whose exact distance from `target` is at most `limit`."""
    slack, underflow = _rounding(target)
    squared, overflow = metric.instance_class is Euclidean, float(np.finfo(target.dtype.name).max) / 2

    def bar(metric: Any, limit: float, target: Vector) -> float:
        measure = (limit * limit + underflow if squared else limit) * (1 + slack * (len(target) + 4))
        return measure if measure < overflow else np.inf

    return bar


@by_type
def bar_behind(metric: Any, measure: Any, moved: Any, target: Any) -> Any:
    """Return the largest measure of a row that may be as near as one with `measure`. Not for Minkowski's."""
    slack, underflow = _rounding(target)
    squared = metric.instance_class is Euclidean

    def bar(metric: Any, measure: float, moved: float, target: Vector) -> float:
        raised = measure * (1 + slack * (len(target) + 4))
        # The query is `moved` from the target: that may bring one row nearer, and take the other farther.
        return bar_for(metric, (math.sqrt(raised + underflow) if squared else raised) + 2 * moved, target)

    return bar
