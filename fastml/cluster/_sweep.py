"""One sweep over dense rows: list those that may have changed, and find their nearest centres by batches.

A row is measured again only once the centres' moves have worn its margin away (Hamerly's bound). Scores only
filter: a row whose winner they leave in doubt is measured exactly against the centres that come near.
"""

from typing import Any

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Matrix
from fastml._primitives.access import entry, load, store
from fastml._primitives.gather import keep_rolled, listed, take
from fastml._primitives.lanes import (
    bits,
    fma,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    repeat,
    select,
    sqrt,
    zeros,
)
from fastml.cluster._exact import (
    LEAST_MARGIN,
    SHRINK,
    Centres,
    Marks,
    Totals,
    hold,
    measure_rows,
    nearest,
    relabel,
    wear,
)
from fastml.cluster._gather import ROWS_AHEAD, gather_eight
from fastml.cluster._scores import (
    BATCH,
    BEST,
    CODE_LENGTH,
    ERRORS,
    FAR,
    LENGTHS,
    MARGINS,
    NEAR,
    NORMS,
    REGISTERS,
    SPAN,
    Placed,
    Room,
    project,
    score_errors,
)

#: Rows to an int64 of flags. Blocks start at a multiple of it, and marks are padded to one.
WORD = 64
# A block gives up the codes once they have left over an eighth of its rows in doubt, and this many more.
DOUBTS_ALLOWED = 48


@helper
def _lowest_and_rest(word: int) -> tuple[int, int]:
    """Return the position of the lowest set bit, and the word without it."""
    # Unsigned, since the subtraction would overflow on the sign bit alone.
    return lowest_bit(word), np.int64(np.uint64(word) & (np.uint64(word) - np.uint64(1)))  # type: ignore[return-value]


@helper
def _list_rows(marks: Marks, room: Room, start: int, stop: int) -> int:
    """Wear the margins of rows start..stop, list the rows that have none left, and return their number."""
    count, like = 0, zeros(np.float32, REGISTERS)
    if not len(marks.margins):
        count = stop - start
        for at in range(count):
            room.rows[at] = start + at
    for first in range(start + count, stop, WORD):
        # Tests gathered into a word first cost one mispredicted branch for many rows, not one for each.
        word = 0
        for lane in range(0, WORD, BATCH):
            losses = take(marks.losses, listed(marks.labels, first + lane, like), 0)
            margins = wear(load(marks.margins, first + lane, like), losses)
            store(marks.margins, first + lane, margins)
            word |= bits(margins > LEAST_MARGIN) << lane
        word = ~word if stop - first >= WORD else ~word & ((1 << (stop - first)) - 1)
        while word:
            bit, word = _lowest_and_rest(word)
            room.rows[np.uintp(count)] = first + bit
            count += 1
    last = entry(room.rows, count - 1) if count else start
    for spare in range(BATCH + 2 * ROWS_AHEAD):  # So that a batch can be filled, and look ahead.
        room.rows[np.uintp(count + spare)] = last
    return count


@helper
def _margins(placed: Placed, room: Room, scores: Any) -> Any:
    """Return the least margin of each lane's winner over centres with these scores, or higher ones."""
    best, errors = load(room.lanes, (BEST, 0), scores), load(room.lanes, (ERRORS, 0), scores)
    reaches = fma(load(room.lanes, (NORMS, 0), scores), np.float32(1) + placed.relative, best + errors)
    leads = (scores - best) * (1 - 5 * placed.relative) - errors - errors
    return sqrt(reaches + leads) * SHRINK - sqrt(reaches)


@helper
def _rank(placed: Placed, room: Room, coded: bool) -> int:
    """Score the centres and find each lane's winner; return a bit for each that is beyond doubt."""
    project(placed, room, coded)
    longest, like = entry(placed.norms, len(placed.norms) - 1), zeros(np.float32, REGISTERS)
    lengths = load(room.lanes, (LENGTHS, 0), like)
    units = lengths * (-2 * longest / CODE_LENGTH**2) if coded else repeat(-2.0, like)
    best = second = repeat(FAR, like)
    age = zeros(np.int32, REGISTERS)
    for centre in range(len(placed.norms) - 1):
        keep_rolled()
        scores = fma(load(room.scores, (centre, 0), like), units, entry(placed.norms, centre))
        store(room.scores, (centre, 0), scores)
        before, best, second = best, minimum(scores, best), minimum(maximum(best, scores), second)
        # How many centres the winner has outlasted. Integer work, since the float units are the busy ones.
        age = select(reinterpret(best, np.int32) == reinterpret(before, np.int32), age + 1, 0)
    store(room.labels, 0, maximum(len(placed.norms) - 2 - age, 0))
    norms = load(room.lanes, (NORMS, 0), like)
    errors = score_errors(placed, norms, lengths, best, longest, coded)
    store(room.lanes, (BEST, 0), best)
    store(room.lanes, (ERRORS, 0), select((norms < NEAR) & (best < FAR / 2), errors, np.inf))
    margins = _margins(placed, room, second)
    store(room.lanes, (MARGINS, 0), margins)
    return bits(margins > LEAST_MARGIN)


@helper
def _settle(X: Matrix, row: int, lane: int, centres: Centres, placed: Placed, room: Room) -> bool:
    """Decide a lane that is in doubt by exact distances; return whether its row is finite."""
    limit = entry(room.lanes, (BEST, lane)) + 3 * entry(room.lanes, (ERRORS, lane))
    count, rest = 0, FAR
    for centre in range(len(centres.values)):
        keep_rolled()
        score = entry(room.scores, (centre, lane))
        if score > limit:
            rest = min(rest, score)
        else:
            room.rivals[np.uintp(count)] = centre
            count += 1
    hold(X, row, room.held)
    room.labels[lane], margin = nearest(X, row, room.held, centres, room.rivals[:count])
    over_the_rest = _margins(placed, room, repeat(rest, zeros(np.float32, REGISTERS)))[lane]
    room.lanes[MARGINS, lane] = margin if margin < over_the_rest else over_the_rest
    return margin == margin


@helper
def _record(
    X: Matrix, centres: Centres, marks: Marks, room: Room, totals: Totals, first: int, word: int
) -> None:
    """Mark the lanes in `word`. Rows that move are counted at once, while they are still in cache."""
    labels, remembered = load(room.labels, 0, zeros(np.int32, REGISTERS)), len(marks.margins) > 0
    if remembered:
        word &= bits(take(marks.labels, listed(room.rows, first, labels), 0) != labels)
        for lane in range(BATCH):
            marks.margins[np.uintp(entry(room.rows, first + lane))] = entry(room.lanes, (MARGINS, lane))
    else:  # Every row is listed.
        store(marks.labels, entry(room.rows, first), labels)
        if len(marks.gaps):
            measure_rows(X, centres, marks, room.held, room.rows[first], room.rows[first + BATCH - 1] + 1)
        word = word if len(totals.tallies) else 0
    while word:
        lane, word = _lowest_and_rest(word)
        row, new = entry(room.rows, first + lane), np.intp(entry(room.labels, lane))
        old = np.intp(entry(marks.labels, row)) if remembered else len(centres.values)
        hold(X, row, room.held)
        relabel(X, row, room.held, centres, old, new, marks, totals)


@kernel
def sweep_dense(
    X: Matrix,
    centres: Centres,
    placed: Placed,
    marks: Marks,
    room: Room,
    totals: Totals,
    start: int,
    stop: int,
) -> bool:
    """Renew the marks of rows start..stop; return whether those that were measured are finite."""
    finite, coded, allowed = True, len(placed.codes) > 0, DOUBTS_ALLOWED
    for begin in range(start, stop, SPAN):
        count = _list_rows(marks, room, begin, min(begin + SPAN, stop))
        for first in range(0, count, BATCH):
            for lane in range(0, room.panel.shape[1], 8):
                norms = gather_eight(X, room.rows, first + lane, placed.frame, room.panel, lane)
                store(room.lanes, (NORMS, lane), norms)
                store(room.lanes, (LENGTHS, lane), sqrt(norms + placed.floor))
            sure = _rank(placed, room, coded)
            filled = (1 << min(BATCH, count - first)) - 1
            doubts = filled & ~sure
            while doubts:
                lane, doubts = _lowest_and_rest(doubts)
                finite &= _settle(X, entry(room.rows, first + lane), lane, centres, placed, room)
                allowed -= 1
            _record(X, centres, marks, room, totals, first, filled)
            allowed += BATCH // 8
            coded &= allowed > 0
    return finite
