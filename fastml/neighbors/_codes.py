"""The filter on 8-bit codes, which the tile multiplies up to four times as fast as float32.

Each placed row x is rounded to `step * code`, and its error e(x) is its distance from that point. By
the triangle inequality, a row can be within reach of a query only if their rounded points are within
reach + e(q) + e(x). docs/neighbors.md has the proof, with rounding.
"""

from typing import Any

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.cpu import REGISTER_BYTES, REGISTER_COUNT
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import load, load_first, store
from fastml._primitives.distance import Metric
from fastml._primitives.exact import ROUNDER
from fastml._primitives.integer import HAS_WHOLE_SUMS, LARGEST_BYTE, add_byte_products, whole_sums
from fastml._primitives.lanes import convert, fma, largest, maximum, total, width, zeros
from fastml._primitives.tile import TILE_REGISTERS, fold_tile, round_up
from fastml.neighbors._filter import ROUNDING, Rows

# The codes' products over this many columns fit an int32.
MOST_COLUMNS = 65_536
# The instructions want one side unsigned, so a query's codes are raised by TOP.
TOP = LARGEST_BYTE
# Sums in 16-bit halves stay there for a segment of 64 columns, 32 to a half. If no half of a
# code is longer than 181, then by Cauchy-Schwarz no sum passes 181² < 32,768. Rounding adds under 3.
SEGMENT = MOST_COLUMNS if HAS_WHOLE_SUMS else 64
LONGEST_HALF = np.inf if HAS_WHOLE_SUMS else 178.0
SUMS = np.int32 if HAS_WHOLE_SUMS else np.int16
# A step and an error whose squares stay clear of float32's underflow.
SMALLEST_STEP, SMALLEST_ERROR = 1e-17, 1e-15
# With 16 registers a whole tile leaves none for the products, and a sum that lives in memory sets the pace.
IN_HALVES = not HAS_WHOLE_SUMS and REGISTER_COUNT == 16
LANES = 16
REGISTERS = max(1, 4 * LANES // REGISTER_BYTES)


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


def encode(placed: Matrix, norms: Vector, *, are_queries: bool) -> tuple[Matrix, Matrix]:
    """Return the codes of placed rows, four columns to an int32, and their steps, errors and halves."""
    codes = np.empty((len(placed), round_up(placed.shape[1], LANES)), np.int8)
    terms = np.empty((3, len(placed)), np.float32)
    _encode(placed, norms, are_queries, codes, terms)
    return codes.view(np.int32), terms


def code_shape(n_columns: int) -> tuple[int, int]:
    """Return the words of a packed code, an even number, and its segments."""
    return round_up(n_columns, 8) // 4, -(-n_columns // SEGMENT)


@kernel
def write_starts(panels: Array, starts: Array) -> None:
    """Write what raising a query's codes adds to each segment's sums, with the instruction that adds it."""
    for panel in range(len(panels)):
        for segment in range(starts.shape[1]):
            sums = zeros(np.int32, TILE_REGISTERS)
            for word in range(segment * SEGMENT // 4, min((segment + 1) * SEGMENT // 4, panels.shape[1])):
                sums = add_byte_products(
                    np.int32(TOP * 0x01010101), load(panels, (panel, word, 0), sums), sums
                )
            store(starts, (panel, segment, 0), sums)


@helper
def _segment(rows: Rows, panel: int, words: Matrix, first: int, start: Any) -> Any:
    """Return the dot products of six queries' codes with a panel's, over the segment from word `first`."""
    # The count is even anyway. Saying so spares the unrolled loop its odd step.
    last = first + (min(SEGMENT // 4, rows.panels.shape[1] - first) & -2)
    s0, s1, s2, s3, s4, s5 = fold_tile(add_byte_products, start, words, 0, rows.panels[panel], 0, first, last)
    if IN_HALVES:  # LLVM drops the three sums of each fold that go unused.
        s3, s4, s5 = fold_tile(add_byte_products, start, words, 0, rows.panels[panel], 0, first, last)[3:]
    return whole_sums(s0), whole_sums(s1), whole_sums(s2), whole_sums(s3), whole_sums(s4), whole_sums(s5)


def code_tile(rows: Rows, panel: int, group: Matrix, metric: Metric) -> Any:
    d0 = d1 = d2 = d3 = d4 = d5 = zeros(np.int32, TILE_REGISTERS)
    for segment in range(rows.starts.shape[1]):
        start = load(rows.starts, (panel, segment, 0), d0)
        s0, s1, s2, s3, s4, s5 = _segment(rows, panel, group, segment * (SEGMENT // 4), start)
        d0, d1, d2, d3, d4, d5 = d0 + s0, d1 + s1, d2 + s2, d3 + s3, d4 + s4, d5 + s5
    steps = load(rows.steps, panel * width(d0), zeros(np.float32, TILE_REGISTERS))
    return (
        convert(d0, np.float32) * steps,
        convert(d1, np.float32) * steps,
        convert(d2, np.float32) * steps,
        convert(d3, np.float32) * steps,
        convert(d4, np.float32) * steps,
        convert(d5, np.float32) * steps,
    )
