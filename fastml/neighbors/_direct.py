"""Brute force with nothing built: for small jobs, and for rows that defeat the tile's filters."""

from typing import Any

from fastml._core.compile import by_type, helper, kernel
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import load, load_first
from fastml._primitives.distance import Cosine, Euclidean, Manhattan, Metric, distance
from fastml._primitives.gather import keep_rolled
from fastml._primitives.lanes import bits, four_totals, lowest_bit, width, zeros
from fastml.neighbors._found import Found, limit_of, record
from fastml.neighbors._gaps import add_gaps, aim, bar_for, whole_measure

# Rows measured together. They share each load of the query, and their sums overlap in time.
ROWS = 4


@by_type
def _four_within(metric: Any, a: Any, b: Any, c: Any, d: Any, bar: Any) -> Any:
    """Return a bit for each of four measures, whose parts are in lanes, that is within the bar."""

    def one_by_one(metric: Metric, a: Any, b: Any, c: Any, d: Any, bar: float) -> int:
        near = (whole_measure(metric, a) <= bar) + 2 * (whole_measure(metric, b) <= bar)
        return near + 4 * (whole_measure(metric, c) <= bar) + 8 * (whole_measure(metric, d) <= bar)

    def together(metric: Metric, a: Any, b: Any, c: Any, d: Any, bar: float) -> int:
        # Rounded to the lanes' dtype, the bar cannot fall below a measure that was within it.
        return bits(four_totals(a, b, c, d) <= bar)

    return together if metric.instance_class in (Euclidean, Manhattan) else one_by_one


@helper
def _measure_rows(metric: Metric, X: Matrix, first: int, last: int, target: Vector, bar: float) -> int:
    """Return a bit for each of four rows from `first` on that is within the bar. None is past `last`."""
    a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    s0 = s1 = s2 = s3 = zeros(X.dtype, 1)
    left = len(target) & (width(s0) - 1)
    whole = len(target) - left
    for column in range(0, whole, width(s0)):
        keep_rolled()
        q = load(target, column, s0)
        s0 = add_gaps(metric, s0, load(X, (a, column), q) - q)
        s1 = add_gaps(metric, s1, load(X, (b, column), q) - q)
        s2 = add_gaps(metric, s2, load(X, (c, column), q) - q)
        s3 = add_gaps(metric, s3, load(X, (d, column), q) - q)
    if left:
        q = load_first(target, whole, s0, left)
        s0 = add_gaps(metric, s0, load_first(X, (a, whole), q, left) - q)
        s1 = add_gaps(metric, s1, load_first(X, (b, whole), q, left) - q)
        s2 = add_gaps(metric, s2, load_first(X, (c, whole), q, left) - q)
        s3 = add_gaps(metric, s3, load_first(X, (d, whole), q, left) - q)
    return _four_within(metric, s0, s1, s2, s3, bar)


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
