"""Copying listed rows of X into a panel, where each row has a lane and each column a line."""

from typing import Any

import numpy as np

from fastml._core.compile import by_type, helper
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.types import Indices, Matrix
from fastml._primitives.access import entry, load, prefetch, store
from fastml._primitives.distance import EIGHT_LANES
from fastml._primitives.gather import four_columns, keep_rolled, listed, take
from fastml._primitives.lanes import convert, fma, zeros
from fastml._primitives.panels import Frame

#: Memory is asked for rows this far on in the list, which must be padded by twice as many.
ROWS_AHEAD = 16


@helper
def _place(values: Any, frame: Frame, panel: Matrix, column: int, lane: int) -> Any:
    placed = convert((values - entry(frame.centre, column)) * frame.scale, panel.dtype)
    store(panel, (column, lane), placed)
    return placed


@helper
def _prefetch_eight(X: Matrix, rows: Indices, at: int, column: int) -> None:
    for ahead in range(8):
        prefetch(X, (entry(rows, at + ROWS_AHEAD + ahead), column))


@by_type
def gather_eight(X: Any, rows: Any, at: Any, frame: Any, panel: Any, lane: Any) -> Any:
    """Place eight rows, listed from `rows[at]`, in the panel from `lane` on; return their squared norms."""
    per_line = CACHE_LINE_BYTES * 8 // X.dtype.bitwidth

    def by_rows(X: Matrix, rows: Indices, at: int, frame: Frame, panel: Matrix, lane: int) -> Any:
        norms = convert(zeros(np.float64, EIGHT_LANES), panel.dtype)
        eight, whole = listed(rows, at, norms), X.shape[1] & ~3
        for column in range(0, whole, 4):
            keep_rolled()
            if column % per_line == 0:
                _prefetch_eight(X, rows, at, column)
            four = four_columns(X, eight, column)
            a, b = (
                _place(four[0], frame, panel, column, lane),
                _place(four[1], frame, panel, column + 1, lane),
            )
            c = _place(four[2], frame, panel, column + 2, lane)
            d = _place(four[3], frame, panel, column + 3, lane)
            norms += fma(a, a, b * b) + fma(c, c, d * d)
        if whole:
            _prefetch_eight(X, rows, at, X.shape[1] - 1)
        for column in range(whole, X.shape[1]):
            keep_rolled()
            placed = _place(take(X, eight, column), frame, panel, column, lane)
            norms = fma(placed, placed, norms)
        return norms

    def by_columns(X: Matrix, rows: Indices, at: int, frame: Frame, panel: Matrix, lane: int) -> Any:
        norms = convert(zeros(np.float64, EIGHT_LANES), panel.dtype)
        eight, like, ahead = (
            listed(rows, at, norms),
            convert(norms, X.dtype),
            entry(rows, at + 2 * ROWS_AHEAD),
        )
        in_a_run = True
        for i in range(8):
            in_a_run &= eight[i] == eight[0] + i
        for column in range(X.shape[1]):
            keep_rolled()
            prefetch(X, (ahead, column))
            values = load(X.T, (column, eight[0]), like) if in_a_run else take(X, eight, column)
            placed = _place(values, frame, panel, column, lane)
            norms = fma(placed, placed, norms)
        return norms

    return by_rows if X.layout == "C" else by_columns
