"""Bending the far ends of a column inwards, so that wild values leave room for the ordinary ones.

A bend is a row (column, low, high, slope). From low to high a value stays as it is, and beyond them each
unit counts as `slope`. No two values become one, so a far value keeps whatever it has to tell.
"""

import numpy as np

from fastml._core.table import read_only
from fastml._core.types import Indices, Matrix
from fastml._primitives.moments import Moments
from fastml._primitives.wild import REACH, Bulk, is_wild, wild_columns

# In spreads: the largest root mean square and the largest value of what lies beyond a bend. With less, far
# values are hard to tell apart; with more, a few rows dominate the gradient.
TAIL_SIZE, TAIL_LENGTH = 3.0, 2 * REACH


def bend(X: Matrix, bends: Matrix, hide: bool = False) -> Matrix:
    """Return a row-major copy of X with the bends applied. With `hide`, what lies beyond them is NaN."""
    columns, (low, high, slope) = bends[:, 0].astype(np.intp), bends[:, 1:].T
    bent, values = np.array(X, order="C"), X[:, columns]
    inner = values.clip(low, high)
    bent[:, columns] = np.where(values == inner, values, np.nan) if hide else inner + (values - inner) * slope
    return read_only(bent)


def find_bends(
    X: Matrix, rows: Indices, moments: Moments, seen: Moments | None, n_seen: int, known: Matrix | None
) -> Matrix | None:
    """Return the bends for `X[rows]`, if any. Earlier calls left `known`, and `seen` of `n_seen` rows."""
    if seen is None:
        bulks = [wild_columns(X, rows, moments)]
    else:
        # A column that has varied before is judged by that, and all that it held stays ordinary.
        reach = np.maximum(seen.high - seen.mean, seen.mean - seen.low)
        before = Bulk(np.arange(len(reach)), seen.mean, np.maximum(seen.deviation, reach / REACH))
        bulks = [before.where(is_wild(before, n_seen, moments))]
        if (woken := np.where(reach > 0, 0, moments.deviation)).any():
            bulks.append(wild_columns(X, rows, moments._replace(deviation=woken)))
    found = [] if known is None else [known]
    for columns, centre, spread in (bulk for bulk in bulks if len(bulk.columns)):
        low, high = centre - REACH * spread, centre + REACH * spread
        found.append(np.column_stack([columns, low, high, np.ones(len(columns))]))
    if not found:
        return None
    bends = np.concatenate(found)
    columns, first = np.unique(bends[:, 0].astype(np.intp), return_index=True)
    _, low, high, slope = bends[first].T
    bulk = Bulk(columns, (low + high) / 2, (high - low) / (2 * REACH))
    furthest = np.maximum(moments.high[columns] - bulk.centre, bulk.centre - moments.low[columns])
    size = np.maximum(bulk.distance(moments) / TAIL_SIZE, furthest / TAIL_LENGTH)
    return np.column_stack(
        [columns, low, high, np.minimum(slope, bulk.spread / np.maximum(size, bulk.spread))]
    )
