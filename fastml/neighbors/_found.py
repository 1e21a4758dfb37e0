"""Where a search puts what it finds. Every method serves both kinds through `limit_of` and `record`."""

from typing import Any, NamedTuple, TypeAlias

from fastml._core.compile import by_type
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.top_k import NO_INDEX, offer, offer_all


class Nearest(NamedTuple):
    """For each query, a heap of its k nearest rows."""

    distances: Matrix
    indices: Indices


class Within(NamedTuple):
    """All pairs within their query's radius, as found. `total[0]` goes on counting when they are full."""

    radii: Vector
    total: Indices
    queries: Indices
    rows: Indices
    distances: Vector


Found: TypeAlias = Nearest | Within


def start_again(found: Found) -> None:
    """Forget the rows that were found, but not how far the search must look."""
    if isinstance(found, Within):
        found.total[0] = 0
    else:
        found.distances[:], found.indices[:] = found.distances[:, :1], NO_INDEX


@by_type
def limit_of(found: Any, query: Any) -> Any:
    """Return the distance beyond which no row can be kept for this query."""
    if found.instance_class is Nearest:
        return lambda found, query: found.distances[query, 0]
    return lambda found, query: found.radii[query]


@by_type
def record(found: Any, query: Any, distance: Any, row: Any) -> Any:
    """Keep the row if it is near enough, and return whether it was."""

    def nearest(found: Nearest, query: int, distance: float, row: int) -> bool:
        return offer(found.distances[query], found.indices[query], distance, row)

    def within(found: Within, query: int, distance: float, row: int) -> bool:
        if distance > found.radii[query]:
            return False
        slot = found.total[0]
        if slot < len(found.rows):
            found.queries[slot], found.rows[slot], found.distances[slot] = query, row, distance
        found.total[0] = slot + 1
        return True

    return nearest if found.instance_class is Nearest else within


@by_type
def record_all(found: Any, query: Any, distances: Any, rows: Any) -> Any:
    """Keep those of the rows that are near enough, and return how many were."""

    def nearest(found: Nearest, query: int, distances: Vector, rows: Indices) -> int:
        return offer_all(found.distances[query], found.indices[query], distances, rows)

    def within(found: Within, query: int, distances: Vector, rows: Indices) -> int:
        kept = 0
        for at in range(len(rows)):
            kept += record(found, query, distances[at], rows[at])
        return kept

    return nearest if found.instance_class is Nearest else within
