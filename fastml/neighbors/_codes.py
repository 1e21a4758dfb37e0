"""The filter on 8-bit codes, which the tile multiplies up to four times as fast as float32.

Each placed row x is rounded to `step * code`, and its error e(x) is its distance from that point. By
the triangle inequality, a row can be within reach of a query only if their rounded points are within
reach + e(q) + e(x). docs/neighbors.md has the proof, with rounding.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import by_type, helper, kernel
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import entry, load, load_first, store
from fastml._primitives.distance import Metric
from fastml._primitives.integer import HAS_VNNI, add_byte_products, whole_sums
from fastml._primitives.lanes import convert, fma, largest, maximum, total, width, zeros
from fastml._primitives.panels import Frame, as_panels, pieces, place_rows, write_panels
from fastml._primitives.tile import (
    TILE_REGISTERS,
    TILE_ROWS,
    aligned_zeros,
    fold_tile,
    round_up,
    tile_columns,
)

# The codes' products over this many columns fit an int32.
MOST_COLUMNS = 65_536
# The instructions want one side unsigned, so a query's codes are raised by TOP. Without VNNI, two
# products of at most 180 x 90 must fit 16 bits.
TOP = 127 if HAS_VNNI else 90
# Without VNNI, sums stay in 16-bit halves for a segment of 64 columns, 32 to a half. If no half of a
# code is longer than 181, then by Cauchy-Schwarz no sum passes 181² < 32,768. Rounding adds under 3.
SEGMENT = MOST_COLUMNS if HAS_VNNI else 64
LONGEST_HALF = np.inf if HAS_VNNI else 178.0
SUMS = np.int32 if HAS_VNNI else np.int16
# Sixteen float32 roundings: the test below makes five, and placing and decoding a row three.
ROUNDING = 2.0**-20
# A step and an error whose squares stay clear of float32's underflow, and a reach clear of overflow.
SMALLEST_STEP, SMALLEST_ERROR, LARGEST_REACH = 1e-17, 1e-15, 1e18
# Adding this to a float32 below 2**22 rounds it to a whole number.
ROUNDER = 1.5 * 2.0**23
LANES = 16
REGISTERS = max(1, 4 * LANES // REGISTER_BYTES)


class CodeRows(NamedTuple):
    #: Four columns to an int32.
    panels: Array
    #: For each segment, the sums to start from, which take away what TOP adds. 2-D if there is one segment.
    starts: Array
    steps: Vector
    errors: Vector
    halves: Vector


class CodeQueries(NamedTuple):
    #: Panels of six queries.
    values: Array
    steps: Vector
    errors: Vector
    halves: Vector
    #: The reach plus the query's own error.
    reaches: Vector
    #: At the first query of each group of six, their longest reach.
    group_reaches: Vector
    allowances: Vector


@helper
def _step_for(row: Vector) -> float:
    """Return the smallest step that keeps a row's code within TOP and LONGEST_HALF."""
    top = zeros(np.float32, REGISTERS)
    longest = np.float32(0)
    for first in range(0, len(row), SEGMENT):
        squares = zeros(np.float32, REGISTERS)
        for column in range(first, min(first + SEGMENT, len(row)), LANES):
            x = load_first(row, column, top, len(row) - column)
            top, squares = maximum(top, abs(x)), fma(x, x, squares)
        low = high = np.float32(0)
        for lane in range(0, LANES, 4):
            low += squares[lane] + squares[lane + 1]
            high += squares[lane + 2] + squares[lane + 3]
        longest = max(longest, max(low, high))
    return max(max(largest(top) / TOP, np.sqrt(longest) / LONGEST_HALF), SMALLEST_STEP)


@kernel
def _encode(placed: Matrix, norms: Vector, are_queries: bool, codes: Matrix, terms: Matrix) -> None:
    """Write each placed row's code, padded to whole lanes, and in `terms` its step, error and half."""
    n_columns = placed.shape[1]
    for row in range(len(placed)):
        step = np.float32(_step_for(placed[row]))
        misses, squares = zeros(np.float32, REGISTERS), zeros(np.int32, REGISTERS)
        for column in range(0, n_columns, LANES):
            x = load_first(placed, (row, column), misses, n_columns - column)
            rounded = fma(x, 1 / step, ROUNDER) - ROUNDER
            miss, code = fma(rounded, -step, x), convert(rounded, np.int32)
            misses, squares = fma(miss, miss, misses), squares + code * code
            store(codes, (row, column), convert(code + TOP * are_queries, np.int8))
        error = np.sqrt(total(misses) * (1 + ROUNDING * n_columns))
        error += ROUNDING * np.sqrt(norms[row]) + SMALLEST_ERROR
        half = np.float64(step) * step * total(squares) * (1 - ROUNDING) / 2
        if not are_queries:
            half -= error * error * (1 + ROUNDING) / 2
        if not norms[row] < np.inf:  # A row too far out always passes, and padding, with its NaN, never.
            error, half = 0.0, -norms[row]
        terms[0, row], terms[1, row], terms[2, row] = step, error, half


def _encoded(X: Matrix, frame: Frame, start: int, stop: int, *, are_queries: bool) -> tuple[Matrix, Matrix]:
    multiple = TILE_ROWS if are_queries else tile_columns(np.int32)
    placed, norms = place_rows(X, frame, np.float32, start, stop, multiple)
    codes = np.empty((len(placed), round_up(X.shape[1], LANES)), np.int8)
    terms = np.empty((3, len(placed)), np.float32)
    _encode(placed, norms, are_queries, codes, terms)
    return codes.view(np.int32), terms


@kernel
def _write_starts(panels: Array, starts: Array) -> None:
    """Sum each segment's codes times TOP, with the instruction that will add them."""
    for panel in range(len(panels)):
        for segment in range(starts.shape[1]):
            sums = zeros(np.int32, TILE_REGISTERS)
            for word in range(segment * SEGMENT // 4, min((segment + 1) * SEGMENT // 4, panels.shape[1])):
                sums = add_byte_products(
                    np.int32(TOP * 0x01010101), load(panels, (panel, word, 0), sums), sums
                )
            store(starts, (panel, segment, 0), sums)


def code_rows(X: Matrix, frame: Frame, n_jobs: int | None) -> CodeRows:
    """Encode and pack the training rows."""
    (n_rows, n_columns), lanes = X.shape, tile_columns(np.int32)
    n_panels, n_words = -(-n_rows // lanes), round_up(n_columns, 8) // 4
    panels = aligned_zeros((n_panels, n_words, lanes), np.int32)
    starts = aligned_zeros((n_panels, -(-n_columns // SEGMENT), lanes), np.int32)
    terms = aligned_zeros((3, n_panels * lanes), np.float32)

    def pack(X: Matrix, start: int, stop: int) -> None:
        for first, last in pieces(start, stop, n_columns, lanes):
            end = round_up(last, lanes)
            words, terms[:, first:end] = _encoded(X, frame, first, last, are_queries=False)
            write_panels(panels, first, words[:, :n_words])
            _write_starts(panels[first // lanes : end // lanes], starts[first // lanes : end // lanes])

    for_blocks(pack, (X,), 4 * n_columns + 40, n_jobs, lanes)
    np.negative(starts.view(SUMS), out=starts.view(SUMS))
    return CodeRows(panels, starts[:, 0] if n_columns <= SEGMENT else starts, *terms)


def code_queries(queries: Matrix, frame: Frame) -> CodeQueries:
    """Encode a block of queries."""
    words, (steps, errors, halves) = _encoded(queries, frame, 0, len(queries), are_queries=True)
    values, reaches = as_panels(words, TILE_ROWS).copy(), np.zeros_like(steps)
    return CodeQueries(values, steps, errors, halves, reaches, reaches.copy(), halves.copy())


def set_code_reach(asked: CodeQueries, query: int, reach: float, metric: Metric) -> None:
    widened = (reach + asked.errors[query]) * (1 + ROUNDING)
    asked.reaches[query] = widened if widened < LARGEST_REACH else 0
    group, longest = query - query % TILE_ROWS, np.float32(0)
    for member in range(TILE_ROWS):
        longest = max(longest, entry(asked.reaches, group + member))
    asked.group_reaches[group] = longest
    asked.allowances[query] = (
        widened * widened / 2 - asked.halves[query] if widened < LARGEST_REACH else np.inf
    )


@helper
def _segment(rows: CodeRows, panel: int, words: Matrix, first: int, start: Any) -> Any:
    """Return the dot products of six queries' codes with a panel's, over the segment from word `first`."""
    # The count is even anyway. Saying so spares the unrolled loop its odd step.
    last = first + (min(SEGMENT // 4, rows.panels.shape[1] - first) & -2)
    s0, s1, s2, s3, s4, s5 = fold_tile(add_byte_products, start, words, 0, rows.panels[panel], 0, first, last)
    return whole_sums(s0), whole_sums(s1), whole_sums(s2), whole_sums(s3), whole_sums(s4), whole_sums(s5)


@by_type
def _dots(rows: Any, panel: Any, words: Any) -> Any:
    """Return the dot products of six queries' codes with a panel's."""

    def one_segment(rows: CodeRows, panel: int, words: Matrix) -> Any:
        start = load(rows.starts, (panel, 0), zeros(np.int32, TILE_REGISTERS))
        return _segment(rows, panel, words, 0, start)

    def several(rows: CodeRows, panel: int, words: Matrix) -> Any:
        d0 = d1 = d2 = d3 = d4 = d5 = zeros(np.int32, TILE_REGISTERS)
        for segment in range(rows.starts.shape[1]):
            start = load(rows.starts, (panel, segment, 0), d0)
            s0, s1, s2, s3, s4, s5 = _segment(rows, panel, words, segment * (SEGMENT // 4), start)
            d0, d1, d2, d3, d4, d5 = d0 + s0, d1 + s1, d2 + s2, d3 + s3, d4 + s4, d5 + s5
        return d0, d1, d2, d3, d4, d5

    return one_segment if rows[rows.fields.index("starts")].ndim == 2 else several


def code_tile(rows: CodeRows, panel: int, asked: CodeQueries, group: int, metric: Metric) -> Any:
    d0, d1, d2, d3, d4, d5 = _dots(rows, panel, asked.values[group // TILE_ROWS].T)
    steps = load(rows.steps, panel * width(d0), zeros(np.float32, TILE_REGISTERS))
    return (
        convert(d0, np.float32) * steps,
        convert(d1, np.float32) * steps,
        convert(d2, np.float32) * steps,
        convert(d3, np.float32) * steps,
        convert(d4, np.float32) * steps,
        convert(d5, np.float32) * steps,
    )


# Multiplied out and halved, |q - x|² <= (reach + e(x))² for the rounded points is margin >= threshold.
def code_margin(asked: CodeQueries, query: int, sums: Any) -> Any:
    return fma(entry(asked.steps, query), sums, entry(asked.allowances, query))


def code_threshold(rows: CodeRows, row: int, asked: CodeQueries, query: int, whole_group: bool) -> Any:
    like = zeros(np.float32, TILE_REGISTERS)
    reach = entry(asked.group_reaches if whole_group else asked.reaches, query)
    return fma(reach, -load(rows.errors, row, like), load(rows.halves, row, like))
