from fractions import Fraction

import numpy as np
import pytest

from fastml._core.compile import kernel
from fastml._core.table import read_only
from fastml._primitives.access import store
from fastml._primitives.distance import Euclidean, distance
from fastml._primitives.panels import choose_frame, pack_panels, place_rows, rounding_bound
from fastml._primitives.tile import TILE_ROWS, dot_tile, tile_columns
from fastml._primitives.top_k import empty_heaps, offer, sort_heaps


@kernel
def measure(metric, a, b):
    return distance(metric, a, b)


@kernel
def offer_all(distances, indices, values, order):
    for index in order:
        offer(distances, indices, values[index], index)


@kernel
def first_tile(placed, panels, out):
    tile = dot_tile(placed, 0, panels[0], 0)
    for row in range(TILE_ROWS):
        store(out, (row, 0), tile[row])


@pytest.mark.parametrize("n_columns", [1, 7, 8, 9, 31, 100])
def test_distance_adds_in_one_fixed_order_at_any_scale(n_columns):
    a, b = np.random.default_rng(n_columns).normal(size=(2, n_columns))
    squares, whole = (a - b) * (a - b), n_columns // 8 * 8
    s = sum(squares[:whole].reshape(-1, 8), np.zeros(8))
    total = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
    for square in squares[whole:]:
        total += square
    for scale in (1.0, 2.0**-900, 2.0**900):
        assert measure(Euclidean(), a * scale, b * scale) == np.sqrt(total) * scale


@pytest.mark.parametrize("k", [1, 2, 7, 40, 41, 50])
def test_heap_keeps_the_smallest_pairs_in_any_order(k):
    rng = np.random.default_rng(k)
    values = rng.choice([0, 1, 2, 3, np.inf], 50)
    distances, indices = empty_heaps(1, k)
    offer_all(distances[0], indices[0], values, rng.permutation(50))
    distances, indices = sort_heaps(distances, indices)
    assert list(zip(distances[0], indices[0])) == sorted(zip(values, range(50)))[:k]  # noqa: B905


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1.7e9, 1), (0, 1e-200), (1e200, 1e195)])
def test_tile_distances_lie_within_the_bound(offset, scale):
    X = read_only(offset + scale * np.random.default_rng(0).lognormal(0, 2, (7, 20)))
    frame = choose_frame(X)
    panels, norms = pack_panels(X, frame, np.float32, 1)
    dots = np.empty((TILE_ROWS, tile_columns(np.float32)), np.float32)
    first_tile(place_rows(X, frame, np.float32, 0, 6)[0], panels, dots)
    relative, floor = rounding_bound(20, np.float32)
    assert np.isnan(norms[7:]).all()
    for i, j in np.ndindex(6, 7):
        true = sum((Fraction(a) - Fraction(b)) ** 2 for a, b in zip(X[i], X[j], strict=True))
        error = norms[i] + norms[j] - 2 * float(dots[i, j]) - float(true * Fraction(frame.scale) ** 2)
        assert abs(error) <= relative * (norms[i] + norms[j]) + floor
