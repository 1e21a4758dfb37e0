"""Scores of a batch of dense rows, each of which has a lane, against every centre.

A score, |c|² - 2 x·c, is the squared distance less |x|². The products are taken in 16-bit integers, which
are twice as quick, or in float32. `score_errors` bounds what either can be off by.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from fastml._core.blocks import reduce_blocks
from fastml._core.chunked import Chunked
from fastml._core.compile import helper
from fastml._core.cpu import FEATURES, REGISTER_BYTES
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.exact import ROUNDER
from fastml._primitives.gather import keep_rolled
from fastml._primitives.lanes import as_lanes, convert, fma, minimum, reinterpret, shuffle, zeros
from fastml._primitives.panels import LARGEST_NORM, Frame, rounding_bound
from fastml._primitives.tile import TILE_REGISTERS, aligned_zeros, round_up
from fastml.cluster._exact import SLACK
from fastml.cluster._gather import ROWS_AHEAD
from fastml.cluster._placing import find_middle, place_centres

# At most 32 rows to a batch, even where the registers hold more: short lists would leave it half empty.
REGISTERS = min(TILE_REGISTERS, 128 // REGISTER_BYTES)
BATCH = REGISTERS * REGISTER_BYTES // 4
# The median of this many rows is near enough to the middle.
FRAME_ROWS = 15
# Magnified by up to this, only values over 1e90 could overflow. A greater scale is checked against every row.
SAFE_SCALE = 2.0**200
#: Rows are listed this many at a time.
SPAN = 4096
# A centre too far out to be placed scores FAR, which is too low for every row of squared norm under NEAR.
NEAR, FAR = LARGEST_NORM / 100, LARGEST_NORM / 10
# Rows and centres are stretched to this length and rounded, so entries fit 16 bits and products 32.
CODE_LENGTH = 32_000
# Only x86 multiplies pairs of integers quicker than floats, and only these shapes repay the rounding.
HAS_PAIR_PRODUCTS = "sse2" in FEATURES
CODED_CENTRES, CODED_COLUMNS = range(9, 2**31), range(12, 10_000)


class Placed(NamedTuple):
    """The centres in a frame of X's dtype, padded to a multiple of four, with an even number of columns."""

    frame: Frame
    values: Matrix
    #: Pairs of 16-bit integers, in the unit that makes the longest centre CODE_LENGTH. Empty if not worth it.
    codes: Matrix
    #: Each centre's squared length, and then the greatest length.
    norms: Vector
    #: The rounding bounds of float32 and of the codes, and what underflow can add.
    relative: np.float32
    coarse: np.float32
    floor: np.float32


class Room(NamedTuple):
    """One thread's working arrays. `lanes` has the lines named below."""

    rows: Indices
    #: A line for each column of the batch, for each pair of columns, and for each centre.
    panel: Matrix
    codes: Matrix
    scores: Matrix
    lanes: Matrix
    labels: Indices
    rivals: Indices
    held: Vector


#: For each row: its squared length and its length, its least score, that score's error, and its margin.
NORMS, LENGTHS, BEST, ERRORS, MARGINS = range(5)


def frame_for(rows: Any, dtype: Any) -> Frame:
    """Return a frame for rows of `dtype` that lie among `rows`. Medians keep outliers from moving it."""
    step = -(-len(rows) // FRAME_ROWS)
    sample = rows.take(np.arange(0, len(rows), step)) if isinstance(rows, Chunked) else rows[::step]
    sample, middle = np.ascontiguousarray(sample, np.float64), np.empty(rows.shape[1])
    scale = find_middle(sample, middle, np.empty(FRAME_ROWS), 1000 if dtype == np.float64 else 120)
    if scale > SAFE_SCALE:
        reach = reduce_blocks(partial(_reach, middle), max, (rows,), 4 * len(middle), 1)
        if reach > SAFE_SCALE**2 / scale:
            scale = 2.0 ** max(0, -math.frexp(reach)[1])
    return Frame(middle, scale)


def _reach(middle: Vector, rows: Matrix, start: int, stop: int) -> float:
    return float(np.abs(rows[start:stop] - middle).max())


def new_placed(centres: Matrix, frame: Frame, dtype: Any) -> tuple[Placed, Callable[[], None]]:
    """Return arrays for the centres, and a function that fills them from where the centres then stand."""
    n_centres, n_columns = centres.shape
    with np.errstate(over="ignore"):
        frame = Frame(frame.centre.astype(dtype), dtype.type(frame.scale))
    values = np.zeros((round_up(n_centres, 4), round_up(n_columns, 2)), np.float32)
    coded = HAS_PAIR_PRODUCTS and n_centres in CODED_CENTRES and n_columns in CODED_COLUMNS
    codes = np.zeros((len(values) * coded, values.shape[1] // 2), np.int32)
    relative, floor = rounding_bound(n_columns, np.float32)
    # Each entry is rounded by up to a half, in the row and in the centre.
    coarse = 1.01 * n_columns**0.5 / CODE_LENGTH
    floor += coded * CODE_LENGTH**2 * 2.0**-149  # The unit of the codes' products can underflow too.
    norms, origin = np.empty(n_centres + 1, np.float32), frame.centre.astype(np.float64)
    fill = partial(place_centres, centres, origin, frame.scale, values, codes.view(np.int16), norms)
    placed = Placed(frame, values, codes, norms, np.float32(relative), np.float32(coarse), np.float32(floor))
    return placed, partial(fill, CODE_LENGTH, LARGEST_NORM, FAR)


def new_room(placed: Placed, n_columns: int) -> Room:
    """Return room for one thread."""
    n_centres, n_lines = placed.values.shape
    # Aligned and in one piece, or two threads' small arrays would share a cache line.
    lines = aligned_zeros((6 + n_centres + n_lines + n_lines // 2, BATCH), np.float32)
    scores, rest = lines[6 : 6 + n_centres], lines[6 + n_centres :]
    return Room(
        np.empty(SPAN + BATCH + 2 * ROWS_AHEAD, np.intp),
        rest[:n_lines],
        rest[n_lines:].view(np.int32),
        scores,
        lines[:5],
        lines[5].view(np.int32),
        np.empty(n_centres, np.int32),
        np.empty(n_columns),
    )


@intrinsic
def _add_pair_products(_typing: Any, pair: Any, pairs: Any, sums: Any) -> Any:
    """Add to each int32 lane the products of its two 16-bit halves with those of the int32 `pair`."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        halves, wholes = (ir.VectorType(ir.IntType(size), 2 * sums.count) for size in (16, 32))
        a, b = as_lanes(context, builder, values[0], pair, sums), values[1]
        products = builder.mul(*(builder.sext(builder.bitcast(each, halves), wholes) for each in (a, b)))
        even, odd = (shuffle(builder, products, products, list(range(i, wholes.count, 2))) for i in (0, 1))
        return builder.add(values[2], builder.add(even, odd))

    return sums(pair, pairs, sums), generate


@helper
def _multiply_fours(step: Any, A: Matrix, B: Matrix, products: Matrix) -> None:
    """Set `products` to `A @ B`, with `step` as the multiply-add, four rows of A at a time."""
    for row in range(0, len(A), 4):
        c0 = c1 = c2 = c3 = zeros(B.dtype, REGISTERS)
        for k in range(len(B)):
            keep_rolled()
            b = load(B, (k, 0), c0)
            c0, c1 = step(entry(A, (row, k)), b, c0), step(entry(A, (row + 1, k)), b, c1)
            c2, c3 = step(entry(A, (row + 2, k)), b, c2), step(entry(A, (row + 3, k)), b, c3)
        store(products, (row, 0), convert(c0, np.float32))
        store(products, (row + 1, 0), convert(c1, np.float32))
        store(products, (row + 2, 0), convert(c2, np.float32))
        store(products, (row + 3, 0), convert(c3, np.float32))


@helper
def _multiply_two(A: Matrix, B: Matrix, products: Matrix) -> None:
    """The same for two rows of floats. Even and odd terms have sums of their own, or each would wait."""
    even0 = even1 = odd0 = odd1 = zeros(np.float32, REGISTERS)
    for k in range(0, len(B), 2):
        keep_rolled()
        even, odd = load(B, (k, 0), even0), load(B, (k + 1, 0), odd0)
        even0, odd0 = fma(entry(A, (0, k)), even, even0), fma(entry(A, (0, k + 1)), odd, odd0)
        even1, odd1 = fma(entry(A, (1, k)), even, even1), fma(entry(A, (1, k + 1)), odd, odd1)
    store(products, (0, 0), even0 + odd0)
    store(products, (1, 0), even1 + odd1)


@helper
def _encode(room: Room) -> None:
    """Stretch each row of the panel to CODE_LENGTH, and round it into pairs of codes."""
    stretch = CODE_LENGTH / load(room.lanes, (LENGTHS, 0), zeros(np.float32, REGISTERS))
    for pair in range(len(room.codes)):
        keep_rolled()
        low = reinterpret(fma(load(room.panel, (2 * pair, 0), stretch), stretch, ROUNDER), np.int32)
        high = reinterpret(fma(load(room.panel, (2 * pair + 1, 0), stretch), stretch, ROUNDER), np.int32)
        store(room.codes, (pair, 0), low & 0xFFFF | high << 16)


@helper
def project(placed: Placed, room: Room, coded: bool) -> None:
    """Fill `room.scores` with the products of the rows and the centres, or of their codes."""
    if coded:
        _encode(room)
        _multiply_fours(_add_pair_products, placed.codes, room.codes, room.scores)
    elif len(placed.norms) <= 3:
        _multiply_two(placed.values, room.panel, room.scores)
    else:
        _multiply_fours(fma, placed.values, room.panel, room.scores)


@helper
def score_errors(placed: Placed, norms: Any, lengths: Any, best: Any, longest: float, coded: bool) -> Any:
    """Return how far off each row's best score can be; one higher by s, `5 * relative * s` further.

    Float32 rounds by a share of |c|² + 2 |x| |c|. That is bounded through the longest centre and, in case
    one lies far out, through the score itself. SLACK covers float64, whose distances have the last word.
    """
    products = lengths * (longest + longest)
    sizes = minimum(products + longest * longest, fma(norms, 18.0, best * 5.0))
    errors = fma(sizes, placed.relative, fma(norms, SLACK, placed.floor))
    return fma(products, placed.coarse if coded else np.float32(0), errors)
