"""The exact distance between two rows: strict float64 arithmetic, the same bits on every CPU.

Terms go into eight running sums whatever the width of the registers, and nothing is fused or
reordered. A metric is a type, so that a kernel is compiled only for the one that it is given.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastml._core.compile import by_type, helper
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Vector
from fastml._primitives.access import entry, load
from fastml._primitives.lanes import largest, maximum, zeros

EIGHT_LANES = 64 // REGISTER_BYTES
# A sum of squares outside this range may have lost terms to underflow or overflow. Scaling the
# rows by RESCUE, or by its inverse, brings any finite values well inside.
SMALLEST_SAFE, LARGEST_SAFE, RESCUE = 1e-200, 1e200, 2.0**600
# Below this, 1 - cosine has lost ten bits to cancellation.
NEARLY_PARALLEL = 2.0**-10


class Euclidean(NamedTuple):
    """The root of the sum of squared differences."""

    power: float = 2.0


class Manhattan(NamedTuple):
    """The sum of absolute differences."""

    power: float = 1.0


class Chebyshev(NamedTuple):
    """The largest absolute difference."""

    power: float = math.inf


class Minkowski(NamedTuple):
    """The `power`-th root of the sum of absolute differences raised to `power`."""

    power: float


class Cosine(NamedTuple):
    """One minus the cosine of the angle. A row of zeros is at distance 1 from every row."""

    power: float = 2.0


Metric: TypeAlias = Euclidean | Manhattan | Chebyshev | Minkowski | Cosine


@helper
def _sum(term: Any, a: Vector, b: Vector, scale: Any) -> float:
    """Return the sum of `term(a[i], b[i], scale)`. `term` must accept both lanes and scalars."""
    s = zeros(np.float64, EIGHT_LANES)
    column = 0
    while column + 8 <= len(a):
        s += term(load(a, column, s), load(b, column, s), scale)
        column += 8
    result = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7])) if column else 0.0
    while column < len(a):
        result += term(np.float64(entry(a, column)), np.float64(entry(b, column)), scale)
        column += 1
    return result


@helper
def _squared_gap(a: Any, b: Any, scale: float) -> Any:
    gap = (a - b) * scale
    return gap * gap


@helper
def _absolute_gap(a: Any, b: Any, _scale: float) -> Any:
    return abs(a - b)


@helper
def _product(a: Any, b: Any, scales: tuple[float, float]) -> Any:
    return (a * scales[0]) * (b * scales[1])


@helper
def _squared_unit_gap(a: Any, b: Any, sizes: tuple[float, float, float, float]) -> Any:
    gap = a * sizes[0] / sizes[1] - b * sizes[2] / sizes[3]
    return gap * gap


@helper
def squared_distance(a: Vector, b: Vector, scale: float) -> float:
    """Return the sum of `((a - b) * scale)**2` for contiguous rows. A power of two changes no digit."""
    return _sum(_squared_gap, a, b, scale)


@helper
def euclidean(a: Vector, b: Vector) -> float:
    """Return the Euclidean distance between contiguous rows, also where its square is out of range."""
    squares = _sum(_squared_gap, a, b, 1.0)
    if SMALLEST_SAFE < squares < LARGEST_SAFE:
        return math.sqrt(squares)
    scale = RESCUE if squares < 1 else 1 / RESCUE
    return math.sqrt(_sum(_squared_gap, a, b, scale)) / scale


@helper
def _manhattan(a: Vector, b: Vector) -> float:
    return _sum(_absolute_gap, a, b, 1.0)


@helper
def _chebyshev(a: Vector, b: Vector) -> float:
    gaps = zeros(np.float64, EIGHT_LANES)
    whole = len(a) - len(a) % 8
    for column in range(0, whole, 8):
        gaps = maximum(gaps, abs(load(a, column, gaps) - load(b, column, gaps)))
    result = largest(gaps)
    for column in range(whole, len(a)):
        result = max(result, abs(np.float64(entry(a, column)) - entry(b, column)))
    return result


@helper
def _sum_of_powers(a: Vector, b: Vector, unit: float, power: float) -> float:
    result = 0.0
    for column in range(len(a)):
        result += (abs(np.float64(entry(a, column)) - entry(b, column)) / unit) ** power
    return result


@helper(inline=False)
def _minkowski(a: Vector, b: Vector, power: float) -> float:
    powers = _sum_of_powers(a, b, 1.0, power)
    if SMALLEST_SAFE < powers < LARGEST_SAFE:
        return powers ** (1 / power)
    unit = _chebyshev(a, b)
    return unit * _sum_of_powers(a, b, unit, power) ** (1 / power) if 0 < unit < np.inf else unit


@helper
def _scale_and_length(a: Vector) -> tuple[float, float]:
    """Return a power of two that keeps the row's squares in range, and its length after that scaling."""
    scale, squares = 1.0, _sum(_product, a, a, (1.0, 1.0))
    if not SMALLEST_SAFE < squares < LARGEST_SAFE:
        scale = RESCUE if squares < 1 else 1 / RESCUE
        squares = _sum(_product, a, a, (scale, scale))
    return scale, math.sqrt(squares)


@helper(inline=False)
def _cosine(a: Vector, b: Vector) -> float:
    scale_a, length_a = _scale_and_length(a)
    scale_b, length_b = _scale_and_length(b)
    if length_a == 0 or length_b == 0:
        return 1.0
    result = 1 - _sum(_product, a, b, (scale_a, scale_b)) / (length_a * length_b)
    if result < NEARLY_PARALLEL:
        return _sum(_squared_unit_gap, a, b, (scale_a, length_a, scale_b, length_b)) / 2
    return min(result, 2.0)


@by_type
def distance(metric: Any, a: Any, b: Any) -> Any:
    """Return the distance between two contiguous rows of any float dtypes."""
    return {
        Euclidean: lambda metric, a, b: euclidean(a, b),
        Manhattan: lambda metric, a, b: _manhattan(a, b),
        Chebyshev: lambda metric, a, b: _chebyshev(a, b),
        Minkowski: lambda metric, a, b: _minkowski(a, b, metric.power),
        Cosine: lambda metric, a, b: _cosine(a, b),
    }[metric.instance_class]
