"""From a metric's name to its type, and what a filter on the tile may conclude from a distance."""

import math
from collections.abc import Mapping
from typing import Any

from fastml._core.compile import by_type
from fastml._core.parameters import check_choice, check_number
from fastml._core.types import Matrix
from fastml._primitives.distance import Chebyshev, Cosine, Euclidean, Manhattan, Metric, Minkowski
from fastml._primitives.panels import Frame, choose_frame

NAMED: dict[str, Metric] = {
    "euclidean": Euclidean(),
    "l2": Euclidean(),
    "manhattan": Manhattan(),
    "cityblock": Manhattan(),
    "l1": Manhattan(),
    "chebyshev": Chebyshev(),
    "infinity": Chebyshev(),
    "cosine": Cosine(),
}
_BY_POWER = {1.0: NAMED["manhattan"], 2.0: NAMED["euclidean"], math.inf: NAMED["chebyshev"]}
# Far above the relative error, for each column, of an exact distance: the cosine's is the largest.
SLACK = 2.0**-36
# Above the error of a distance that is itself too small for a normal float64.
FLOOR = 2.0**-1070


def check_metric(name: Any, p: Any = 2, parameters: Any = None) -> Metric:
    """Return the metric that scikit-learn's `metric`, `p` and `metric_params` describe."""
    check_choice("metric", name, ("minkowski", *NAMED))
    if parameters is not None:
        if not isinstance(parameters, Mapping):
            raise ValueError(f"metric_params must be a dict or None; got {parameters!r}.")
        unknown = [key for key, value in parameters.items() if value is not None and key != "p"]
        if unknown or ("p" in parameters and name != "minkowski"):
            raise ValueError(
                f"metric_params may hold only 'p', for metric='minkowski'; got {list(parameters)}. "
                "To weight columns, scale them first."
            )
        p = parameters.get("p", p)
    if name != "minkowski":
        return NAMED[name]
    power = check_number("p", p, above=0, infinite=True)
    return _BY_POWER.get(power) or Minkowski(power)


def frame_for(X: Matrix, metric: Metric) -> Frame:
    """Return a frame for the tile. Of few rows it samples a sixteenth, lest it cost more than their pairs."""
    return choose_frame(X[:: min(16, 1 + len(X) // 9)], unit=isinstance(metric, Cosine))


@by_type
def reach(metric: Any, limit: Any, n_columns: Any) -> Any:
    """Return how far apart two rows can truly be if their exact distance is at most `limit`.

    The answer is a Manhattan distance for that metric, and a Euclidean one for all others; for the
    cosine, between the rows divided by their lengths.
    """

    def plain(metric: Any, limit: float, n_columns: int) -> float:
        return limit * (1 + SLACK * (n_columns + 8)) + FLOOR

    def cosine(metric: Any, limit: float, n_columns: int) -> float:
        return math.sqrt(2 * limit) * (1 + SLACK * (n_columns + 8)) + SLACK

    def other(metric: Any, limit: float, n_columns: int) -> float:
        stretch = n_columns ** max(0.0, 0.5 - 1 / metric.power)
        return (limit * (1 + SLACK * (n_columns + 8)) + FLOOR) * stretch

    return {Euclidean: plain, Manhattan: plain, Cosine: cosine}.get(metric.instance_class, other)
