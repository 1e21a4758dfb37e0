"""The k smallest (distance, index) pairs, as a heap in two arrays with the worst pair first.

No two pairs are equal, so what is kept does not depend on the order in which it is offered.
"""

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Indices, Matrix, Vector

NO_INDEX = np.iinfo(np.intp).max
# A heap up to this size is kept fully sorted: shifting a few pairs beats a chain of dependent loads.
LARGEST_SORTED = 40


def empty_heaps(count: int, k: int) -> tuple[Matrix, Indices]:
    """Return `count` heaps, one a row, filled with a pair that any real one beats."""
    distances, indices = np.empty((count, k)), np.empty((count, k), np.intp)
    distances.fill(np.inf)
    indices.fill(NO_INDEX)
    return distances, indices


@helper
def _is_before(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    # & and | compile to no branch, and in a heap each outcome is as likely as the other.
    return (distance < other_distance) | ((distance == other_distance) & (index < other_index))


@helper
def _replace_worst(distances: Vector, indices: Indices, size: int, distance: float, index: int) -> None:
    """Drop the first pair of a heap of `size`, and let the new pair sink to its place."""
    # Unsigned positions spare each access Numba's test for a negative index.
    hole, child, last, one = np.uintp(0), np.uintp(1), np.uintp(size - 1), np.uintp(1)
    while child <= last:
        other = min(child + one, last)
        child += np.uintp(_is_before(distances[child], indices[child], distances[other], indices[other]))
        if not _is_before(distance, index, distances[child], indices[child]):
            break
        distances[hole], indices[hole] = distances[child], indices[child]
        hole, child = child, child + child + one
    distances[hole], indices[hole] = distance, index


@helper
def _insert_sorted(distances: Vector, indices: Indices, distance: float, index: int) -> None:
    """Drop the first pair of a list sorted from the worst to the best, and put the new pair in its place."""
    hole, after = np.uintp(0), np.uintp(1)
    while after < np.uintp(len(distances)) and _is_before(distance, index, distances[after], indices[after]):
        distances[hole], indices[hole] = distances[after], indices[after]
        hole, after = after, after + np.uintp(1)
    distances[hole], indices[hole] = distance, index


@helper
def offer(distances: Vector, indices: Indices, distance: float, index: int) -> bool:
    """Keep the pair if it beats the heap's worst, and return whether it did."""
    if not _is_before(distance, index, distances[0], indices[0]):
        return False
    if len(distances) <= LARGEST_SORTED:
        _insert_sorted(distances, indices, distance, index)
    else:
        _replace_worst(distances, indices, len(distances), distance, index)
    return True


@helper
def offer_all(distances: Vector, indices: Indices, offered: Vector, offered_indices: Indices) -> int:
    """Offer several pairs, and return how many were kept. Nearly sorted, they fill an empty list fastest."""
    k, kept = len(distances), 0
    empty = k <= LARGEST_SORTED and indices[k - 1] == NO_INDEX and distances[k - 1] == np.inf
    for pair in range(len(offered)):
        first = k - 1 - pair if empty and pair < k else 0  # No need to shift the placeholders before it.
        kept += offer(distances[first:], indices[first:], offered[pair], offered_indices[pair])
    return kept


def sort_heaps(distances: Matrix, indices: Indices) -> tuple[Matrix, Indices]:
    """Return each row's pairs, nearest first, in the heaps' own memory."""
    if distances.shape[1] <= LARGEST_SORTED:
        return distances[:, ::-1], indices[:, ::-1]
    _heapsort(distances, indices)
    return distances, indices


@kernel
def _heapsort(distances: Matrix, indices: Indices) -> None:
    for row in range(len(distances)):
        own_distances, own_indices = distances[row], indices[row]
        for last in range(len(own_distances) - 1, 0, -1):
            distance, index = own_distances[last], own_indices[last]
            own_distances[last], own_indices[last] = own_distances[0], own_indices[0]
            _replace_worst(own_distances, own_indices, last, distance, index)
