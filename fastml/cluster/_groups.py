"""The filter for many centres: a row meets only the groups of centres that might win it.

Rows are listed group by group, so the work that the bounds leave still fills whole tiles.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import by_type, helper, kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, load, load_first, prefetch, store
from fastml._primitives.distance import EIGHT_LANES
from fastml._primitives.lanes import (
    bits,
    convert,
    fma,
    lowest_bit,
    maximum,
    minimum,
    repeat,
    select,
    smallest,
    sqrt,
    total,
    width,
    zeros,
)
from fastml._primitives.panels import Frame
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up
from fastml.cluster._bounds import GROUPS, PANEL, PANEL_REGISTERS, ROUNDING, Bounds, load_group_moved
from fastml.cluster._exact import ROWS_AHEAD, SLACK, Marks, list_bits, mark, prefetch_ends
from fastml.cluster._filters import FAR, NEAR, Placed, at_least, at_most

# A strip's placed rows and scores stay in the second-level cache, and its lists mostly fill their tiles.
STRIP_ENTRIES, STRIP_ROWS = 32_768, (48, 384)


class Strip(NamedTuple):
    """Room for some placed rows, their scores, each group's least score, and a list of them."""

    rows: Matrix
    norms: Vector
    scores: Matrix
    least: Matrix
    picks: Indices
    #: Each winner's place in `Bounds.order`, and its score.
    slots: Indices
    best: Vector


def new_strip(n_columns: int, n_slots: int) -> Strip:
    """Return room for one thread, given the number of centres padded to whole panels."""
    n_rows = min(max(STRIP_ENTRIES // (n_columns + n_slots), STRIP_ROWS[0]), STRIP_ROWS[1])
    rows, scores, least = (
        aligned_zeros((n_rows, size), np.float32) for size in (round_up(n_columns, 8), n_slots, GROUPS)
    )
    (norms, best), (picks, slots) = (
        np.empty((2, n_rows), np.float32),
        np.empty((2, n_rows + TILE_ROWS), np.intp),
    )
    return Strip(rows, norms, scores, least, picks, slots, best)


@by_type
def _place(X: Any, row: Any, frame: Any, out: Any) -> Any:
    """Write the row, placed in the frame, into the padded `out`; return its squared norm."""

    def by_row(X: Matrix, row: int, frame: Frame, out: Vector) -> float:
        norms = convert(zeros(np.float64, EIGHT_LANES), np.float32)
        wide = convert(norms, frame.centre.dtype)
        for column in range(0, X.shape[1], 8):
            left = X.shape[1] - column
            if left >= 8:
                shifted = load(X, (row, column), wide) - load(frame.centre, column, wide)
            else:
                shifted = load_first(X, (row, column), wide, left) - load_first(
                    frame.centre, column, wide, left
                )
            placed = convert(shifted * frame.scale, np.float32)
            store(out, column, placed)
            norms = fma(placed, placed, norms)
        return total(norms)

    def by_entry(X: Matrix, row: int, frame: Frame, out: Vector) -> np.float32:
        norm = np.float32(0)
        for column in range(X.shape[1]):
            out[column] = placed = np.float32((entry(X, (row, column)) - frame.centre[column]) * frame.scale)
            norm += placed * placed
        return norm

    return by_row if X.layout == "C" else by_entry


@helper
def _picked_tile(A: Matrix, picks: Indices, first: int, B: Matrix) -> tuple[Any, ...]:
    """As `dot_tile`, for the six rows of A that are listed from `picks[first]` on."""
    r0, r1, r2 = entry(picks, first), entry(picks, first + 1), entry(picks, first + 2)
    r3, r4, r5 = entry(picks, first + 3), entry(picks, first + 4), entry(picks, first + 5)
    c0 = c1 = c2 = c3 = c4 = c5 = zeros(np.float32, PANEL_REGISTERS)
    for k in range(B.shape[0]):
        b = load(B, (k, 0), c0)
        c0, c1 = fma(entry(A, (r0, k)), b, c0), fma(entry(A, (r1, k)), b, c1)
        c2, c3 = fma(entry(A, (r2, k)), b, c2), fma(entry(A, (r3, k)), b, c3)
        c4, c5 = fma(entry(A, (r4, k)), b, c4), fma(entry(A, (r5, k)), b, c5)
    return c0, c1, c2, c3, c4, c5


@helper
def _record(strip: Strip, at: int, group: int, centre: int, dots: Any, norms: Any) -> None:
    scores = minimum(fma(dots, -2.0, norms), FAR)  # Also for padding, whose norm is NaN.
    store(strip.scores, (at, centre), scores)
    strip.least[np.uintp(at), np.uintp(group)] = min(entry(strip.least, (at, group)), smallest(scores))


@helper
def _score_group(
    strip: Strip, threats: Array, count: int, group: int, size: int, panels: Array, norms: Vector
) -> None:
    """Give the rows that `group` threatens their score, |c|² - 2 x·c, for each of its centres."""
    picks, n_picks, like = strip.picks, 0, zeros(np.uint8, 1)
    for first in range(0, count, width(like)):
        word = bits(load(threats, first, like) & (1 << group) != 0)
        n_picks = list_bits(
            word if count - first >= 64 else word & ~(-1 << (count - first)), first, picks, n_picks
        )
    for spare in range(n_picks, n_picks + TILE_ROWS):
        picks[spare] = picks[0]  # Scoring a row twice does no harm.
    for centre in range(group * size, min((group + 1) * size, PANEL * len(panels)), PANEL):
        for first in range(0, n_picks, TILE_ROWS):
            d0, d1, d2, d3, d4, d5 = _picked_tile(strip.rows, picks, first, panels[centre // PANEL])
            squares = load(norms, centre, d0)
            _record(strip, entry(picks, first), group, centre, d0, squares)
            _record(strip, entry(picks, first + 1), group, centre, d1, squares)
            _record(strip, entry(picks, first + 2), group, centre, d2, squares)
            _record(strip, entry(picks, first + 3), group, centre, d3, squares)
            _record(strip, entry(picks, first + 4), group, centre, d4, squares)
            _record(strip, entry(picks, first + 5), group, centre, d5, squares)


@helper
def _find_winners(strip: Strip, count: int, size: int, like: Any) -> None:
    """Find each row's winner and best score, and put the runner-up of its group in that score's place.

    Two short loops let the processor overlap several rows; one long one would wait on each in turn.
    """
    for at in range(count):
        least = load(strip.least, (at, 0), like)
        strip.best[at] = best = smallest(least)
        winners = bits(least == best)
        strip.slots[at] = lowest_bit(winners) * size
        strip.norms[at] = np.inf if winners & (winners - 1) else strip.norms[at]  # A tie: give up.
    for at in range(count):
        start, best = strip.slots[at], strip.best[at]
        second = repeat(FAR, zeros(np.float32, PANEL_REGISTERS))
        slot = found = 0
        for centre in range(start, min(start + size, strip.scores.shape[1]), PANEL):
            scores = load(strip.scores, (at, centre), second)
            hits = bits(scores == best)
            slot = centre + lowest_bit(hits) if hits else slot
            found += (hits != 0) + (hits & (hits - 1) != 0)
            second = minimum(select(scores == best, FAR, scores), second)
        least = load(strip.least, (at, 0), like)
        store(strip.least, (at, 0), select(least == best, smallest(second) if found == 1 else best, least))
        strip.slots[at] = slot


@helper
def _conclude(
    strip: Strip, at: int, row: int, placed: Placed, bounds: Bounds, marks: Marks, moved: Any
) -> bool:
    """Renew the row's bounds and mark from its scores; return whether its winner is beyond doubt."""
    norm, best = entry(strip.norms, at), entry(strip.best, at)
    others, old = load(strip.least, (at, 0), moved), load(bounds.lower, (row, 0), moved)
    fresh = sqrt(maximum(at_least(others, norm, placed), 0.0)) * (1 - ROUNDING)
    upper = np.sqrt(np.float32(at_most(best, norm, placed))) * (1 + ROUNDING)
    margin = smallest(select(others < np.inf, fresh, old - moved)) - upper
    if not (margin > 0 and norm < NEAR and best < FAR / 2):
        store(bounds.lower, (row, 0), repeat(0.0, moved))
        bounds.upper[row] = 0
        return False
    label = entry(bounds.order, entry(strip.slots, at))
    store(bounds.lower, (row, 0), select(others < np.inf, (fresh + moved) * (1 - ROUNDING), old))
    bounds.upper[np.uintp(row)] = upper - entry(bounds.moved, label) * (1 - SLACK)
    mark(marks, row, label, margin)
    return True


@kernel
def filter_groups(
    X: Matrix,
    rows: Indices,
    threats: Array,
    placed: Placed,
    panels: Array,
    bounds: Bounds,
    marks: Marks,
    strip: Strip,
) -> int:
    """Filter the `rows` that `find_threatened` kept, a strip at a time."""
    unsure, moved = 0, load_group_moved(bounds)
    for first in range(0, len(rows), len(strip.rows)):
        count = min(len(strip.rows), len(rows) - first)
        for at in range(count):
            prefetch_ends(X, entry(rows, min(first + at + ROWS_AHEAD, len(rows) - 1)))
            strip.norms[at] = _place(X, entry(rows, first + at), placed.frame, strip.rows[at])
            store(strip.least, (at, 0), repeat(np.inf, moved))
        for group in range(GROUPS):
            _score_group(strip, threats[first:], count, group, bounds.group_size, panels, placed.norms)
        _find_winners(strip, count, bounds.group_size, moved)
        for at in range(count):
            # The next strip's rows are scattered: memory fetches them while this one is finished.
            ahead = entry(rows, min(first + count + at, len(rows) - 1))
            prefetch_ends(X, ahead)
            prefetch(bounds.lower, (ahead, 0))
            row = entry(rows, first + at)
            if not _conclude(strip, at, row, placed, bounds, marks, moved):
                rows[unsure] = row
                unsure += 1
    return unsure
