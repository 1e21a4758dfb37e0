"""Brute force with nothing built: for small jobs, and for rows that defeat the tile's filters."""

from typing import Any

from fastml._core.compile import by_type, helper, kernel
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import load, load_first
from fastml._primitives.distance import Cosine, Metric, distance
from fastml._primitives.lanes import lowest_bit, width, zeros
from fastml.neighbors._found import Found, limit_of, record
from fastml.neighbors._gaps import add_gaps, aim, bar_for, whole_measure

# Rows measured together. They share each load of the query, and their sums overlap in time.
ROWS = 4


@helper
def _measure_rows(metric: Metric, X: Matrix, first: int, last: int, target: Vector, bar: float) -> int:
    """Return a bit for each of four rows from `first` on that is within the bar. None is past `last`."""
    a, b, c, d = X[first], X[min(first + 1, last)], X[min(first + 2, last)], X[min(first + 3, last)]
    s0 = s1 = s2 = s3 = zeros(X.dtype, 1)
    left = len(target) & (width(s0) - 1)
    whole = len(target) - left
    for column in range(0, whole, width(s0)):
        q = load(target, column, s0)
        s0, s1 = add_gaps(metric, s0, load(a, column, q) - q), add_gaps(metric, s1, load(b, column, q) - q)
        s2, s3 = add_gaps(metric, s2, load(c, column, q) - q), add_gaps(metric, s3, load(d, column, q) - q)
    if left:
        q = load_first(target, whole, s0, left)
        s0 = add_gaps(metric, s0, load_first(a, whole, q, left) - q)
        s1 = add_gaps(metric, s1, load_first(b, whole, q, left) - q)
        s2 = add_gaps(metric, s2, load_first(c, whole, q, left) - q)
        s3 = add_gaps(metric, s3, load_first(d, whole, q, left) - q)
    near = (whole_measure(metric, s0) <= bar) + 2 * (whole_measure(metric, s1) <= bar)
    return near + 4 * (whole_measure(metric, s2) <= bar) + 8 * (whole_measure(metric, s3) <= bar)


@by_type
def _near_rows(metric: Any, X: Any, first: Any, last: Any, target: Any, bar: Any) -> Any:
    if metric.instance_class is Cosine:  # Differences say nothing of angles.
        return lambda metric, X, first, last, target, bar: 2**ROWS - 1
    return lambda metric, X, first, last, target, bar: _measure_rows(metric, X, first, last, target, bar)


@kernel
def direct_scan(
    X: Matrix, queries: Matrix, metric: Metric, found: Found, chunks: Indices, targets: Matrix, moved: Vector
) -> None:
    """Record the near rows of `chunks`. `targets`, of the rows' dtype, and `moved` are working space."""
    for query in range(len(queries)):
        moved[query] = aim(queries[query], targets[query])
    for chunk in range(len(chunks)):
        start, stop = chunks[chunk, 0], chunks[chunk, 1]
        for query in range(len(queries)):
            target = targets[query]
            bar = bar_for(metric, limit_of(found, query) + moved[query], target)
            for first in range(start, stop, ROWS):
                near = _near_rows(metric, X, first, stop - 1, target, bar)
                while near and first + lowest_bit(near) < stop:
                    row = first + lowest_bit(near)
                    near ^= 1 << lowest_bit(near)
                    if record(found, query, distance(metric, X[row], queries[query]), row):
                        bar = bar_for(metric, limit_of(found, query) + moved[query], target)
