"""Rows made ready for `dot_tile`, and how far a distance taken from the tile can be trusted.

The tile gives |a - b|² as |a|² + |b|² - 2 a·b, which cancels when rows lie far from the origin.
So rows are first placed in a `Frame`: centred, and scaled by a power of two, in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import kernel
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.distance import LARGEST_SAFE, SMALLEST_SAFE
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns

# The median of this many rows adds about 1% to the squared norms of normal data.
SAMPLE_ROWS = 127
# Sums of a few squared norms up to this stay finite in float32.
LARGEST_NORM = 1e36
# Entries placed at a time while packing: they stay in the second-level cache.
PIECE_ENTRIES = 65_536


class Frame(NamedTuple):
    """A row x is placed at `(x - centre) * scale`; if `unit`, it is first divided by its length."""

    centre: Vector
    scale: float
    unit: bool = False


def choose_frame(X: Matrix, *, unit: bool = False) -> Frame:
    """Return a frame in which a typical row has entries near 1. Medians keep outliers from moving it."""
    sample = X[:: -(-len(X) // SAMPLE_ROWS)].astype(np.float64)
    with np.errstate(all="ignore"):
        if unit:
            sample = np.nan_to_num(sample / np.linalg.norm(sample, axis=1, keepdims=True))
        centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
        spreads = np.abs(sample - centre).max(axis=1)
    return Frame(centre, scale_for(spreads), unit)


def scale_for(sizes: Vector) -> float:
    """Return the power of two that brings the median of the positive `sizes` near 1."""
    sizes = np.sort(sizes[sizes > 0])
    exponent = int(np.frexp(sizes[len(sizes) // 2])[1]) if len(sizes) else 0
    return 2.0 ** -max(-1000, min(1000, exponent))


def rounding_bound(n_columns: int, dtype: Any) -> tuple[float, float]:
    """Return (relative, floor) for squared distances taken from a tile of `dtype`.

    For placed rows a and b, `|a|² + |b|² - 2 a·b` is within `relative * (|a|² + |b|²) + floor` of
    the true squared distance in the frame. That covers placing, the tile's sum, the norms, and ten
    more roundings in `dtype` of numbers no larger than the norms.
    """
    info = np.finfo(dtype)
    return (n_columns + 16) * float(info.eps), (n_columns + 16) * float(info.smallest_normal)


@kernel(reassociate=True)
def _place(X: Matrix, first: int, frame: Frame, placed: Matrix, norms: Vector) -> None:
    """Fill `norms`, and as many rows of `placed`, from the rows of X that begin at `first`."""
    centre, scale = frame.centre, frame.scale
    for row in range(len(norms)):
        given, out = X[first + row], placed[row]
        factor = 1.0
        if frame.unit:
            squares = 0.0
            for column in range(len(given)):
                squares += np.float64(given[column]) * given[column]
            factor = 1 / np.sqrt(squares) if SMALLEST_SAFE < squares < LARGEST_SAFE else np.nan
        norm = 0.0
        for column in range(len(given)):
            out[column] = (given[column] * factor - centre[column]) * scale
            norm += np.float64(out[column]) * out[column]
        if not norm <= LARGEST_NORM:
            norm = np.inf
            for column in range(len(given)):
                out[column] = 0
        norms[row] = norm


def place_rows(
    X: Matrix, frame: Frame, dtype: Any, start: int, stop: int, multiple: int = TILE_ROWS
) -> tuple[Matrix, Vector]:
    """Return rows start..stop of X in the frame, as the tile's `A`, and their float64 squared norms.

    Rows of zeros with a norm of NaN, which fails every comparison, pad them to a `multiple`. A row that
    is too far out, or not finite, becomes zeros with an infinite norm: only an exact distance serves it.
    """
    placed = np.empty((round_up(stop - start, multiple), X.shape[1]), dtype)
    norms = np.empty(len(placed))
    placed[stop - start :], norms[stop - start :] = 0, np.nan
    _place(X, start, frame, placed, norms[: stop - start])
    return placed, norms


def as_panels(rows: Matrix, width: int) -> Array:
    """Return a view of `rows` with each `width` of them transposed."""
    return rows.reshape(-1, width, rows.shape[1]).transpose(0, 2, 1)


def write_panels(panels: Array, start: int, rows: Matrix) -> None:
    """Store whole panels of `rows` as the rows that begin at `start`."""
    width = panels.shape[2]
    panels[start // width : (start + len(rows)) // width] = as_panels(rows, width)


def pieces(start: int, stop: int, n_columns: int, multiple: int) -> list[tuple[int, int]]:
    """Cut rows start..stop into ranges that fit the cache, each a `multiple` long but for the last."""
    step = round_up(max(1, PIECE_ENTRIES // n_columns), multiple)
    return [(first, min(first + step, stop)) for first in range(start, stop, step)]


def pack_panels(X: Matrix, frame: Frame, dtype: Any, n_jobs: int | None) -> tuple[Array, Vector]:
    """Return all of X as `place_rows` gives it, but in panels: `panels[p]` is a `B` for the tile.

    `panels[p, :, lane]` is row `p * tile_columns(dtype) + lane`; the norms stay one-dimensional.
    """
    width = tile_columns(dtype)
    padded = round_up(len(X), width)
    panels = aligned_zeros((padded // width, X.shape[1], width), dtype)
    norms = np.empty(padded)

    def pack(X: Matrix, start: int, stop: int) -> None:
        for first, last in pieces(start, stop, X.shape[1], width):
            placed, norms[first : round_up(last, width)] = place_rows(X, frame, dtype, first, last, width)
            write_panels(panels, first, placed)

    for_blocks(pack, (X,), 4 * X.shape[1], n_jobs, width)
    return panels, norms
