"""Bending the far ends of a column inwards, so that wild values leave room for the ordinary ones.

A bend is a row (column, low, high, slope). From low to high a value stays as it is, and beyond them each
unit counts as `slope`. No two values become one, so a far value keeps whatever it has to tell.
Where the target follows the far values, a bend is only one more thing to learn. So it is kept for a few
values beyond a gap, whose targets are ordinary; long tails and clusters are left alone.
"""

from typing import Any

import numpy as np

from fastml._core.table import Table, read_only
from fastml._core.types import Array, Data, Indices, Matrix, Vector
from fastml._primitives.moments import Moments, column_moments, merge_moments
from fastml._primitives.wild import MARGIN, REACH, Bulk, is_wild, wild_columns

# In spreads: the largest root mean square and the largest value of what lies beyond a bend. With less, far
# values are hard to tell apart; with more, a few rows dominate the gradient.
TAIL_SIZE, TAIL_LENGTH = 3.0, 2 * REACH
# Wild values lie this many times as far out as all others, and multiply the deviation by this much.
GAP, FLATTENED = 3.0, 10.0
# They are a few codes, or strays. More distinct values are a cluster, whose detail may matter.
MOST_CODES, ROWS_PER_STRAY = 4, 100


def bend(X: Matrix, bends: Matrix, hide: bool = False) -> Matrix:
    """Return a row-major copy of X with the bends applied. With `hide`, what lies beyond them is NaN."""
    columns, (low, high, slope) = bends[:, 0].astype(np.intp), bends[:, 1:].T
    bent, values = np.array(X, order="C"), X[:, columns]
    inner = values.clip(low, high)
    bent[:, columns] = np.where(values == inner, values, np.nan) if hide else inner + (values - inner) * slope
    return read_only(bent)


def check_bends(bends: Data, n_columns: int) -> Matrix | None:
    """Return a model's `bends_`, which may have been edited or damaged."""
    if bends is None:
        return None
    bends = np.asarray(bends, np.float64)
    if bends.shape[1:] != (4,) or not all(
        column % 1 == 0 and 0 <= column < n_columns and -np.inf < low < high < np.inf and 0 <= slope <= 1
        for column, low, high, slope in bends.tolist()
    ):
        raise ValueError(
            f"bends_ must be None, or rows of (a column below {n_columns}, low, high, a slope from 0 to 1)."
        )
    return bends


def find_bends(
    X: Matrix, targets: Matrix | None, rows: Indices, moments: Moments, earlier: dict[str, Any]
) -> Matrix | None:
    """Return the bends for `X[rows]`, if any, after a model's `earlier` state. Classes are no `targets`."""
    stored, known = earlier.get("_columns_"), check_bends(earlier.get("bends_"), X.shape[1])
    bulk = _later_suspects(X, rows, moments, earlier) if stored else wild_columns(X, rows, moments)
    suspects = {column: (centre, REACH * spread, 1.0) for column, centre, spread in zip(*bulk, strict=True)}
    for column, low, high, slope in () if known is None else known:
        suspects[int(column)] = low / 2 + high / 2, high / 2 - low / 2, slope
    bends = []
    for column, (centre, least_reach, slope) in sorted(suspects.items()):
        distances = np.abs(X[rows, column].astype(np.float64) - centre)
        reach = _reach(distances, least_reach)
        overall = np.hypot(moments.deviation[column], moments.mean[column] - centre)
        if slope == 1:
            far = distances > reach
            ordinary = reach * np.sqrt(np.square(distances[~far] / reach).sum() / len(rows))
            if not far.any() or overall / FLATTENED < ordinary:
                continue
            if targets is not None and _follow(targets[rows], far, stored and stored["targets"]):
                continue
        size = max(overall / TAIL_SIZE, distances.max() / TAIL_LENGTH, reach / REACH)
        # A known bend opens as ordinary values come nearer to the wild ones, and in the end it goes.
        slope = min(slope * (reach / least_reach), reach / REACH / size)
        if slope < 1:
            bends.append((column, centre - reach, centre + reach, slope))
    return np.array(bends) if bends else None


def _later_suspects(X: Matrix, rows: Indices, moments: Moments, earlier: dict[str, Any]) -> Bulk:
    """Return the columns that look wild beside the rows of earlier calls."""
    seen, above = Moments(*earlier["_columns_"]["inputs"]), earlier["_columns_"]["above"]
    n_seen = earlier["t_"] or len(rows)  # L-BFGS does not count its rows.
    n_values = 1 + n_seen * above / np.where(seen.weight, seen.weight, 1)
    # A column that has varied before is judged by that, and all that it held stays ordinary.
    reach = np.maximum(seen.high - seen.mean, seen.mean - seen.low)
    before = Bulk(np.arange(len(reach)), seen.mean, np.maximum(seen.deviation, reach / REACH))
    bulk = before.where(is_wild(before, n_values, merge_moments(moments, seen)))
    if not (woken := np.where(reach > 0, 0, moments.deviation)).any():
        return bulk
    fresh = wild_columns(X, rows, moments._replace(deviation=woken))
    return Bulk(*map(np.concatenate, zip(bulk, fresh, strict=True)))


def _reach(distances: Vector, least: float) -> float:
    """Return a distance that covers the ordinary values: all but a few beyond a gap."""
    steps = np.append(least / MARGIN, np.unique(distances[distances > least / MARGIN]))
    steps = steps[-1 - MOST_CODES - len(distances) // ROWS_PER_STRAY :]
    return MARGIN * float(steps[np.append(steps[1:] / GAP > steps[:-1], True).argmax()])


def _follow(targets: Matrix, far: Array, seen: Any) -> bool:
    """Return whether the targets of the `far` rows are far too, from those `seen` or else from the rest."""
    usual = Moments(*seen) if seen else column_moments(Table(read_only(targets[~far]), None, "y"), None, 1)
    return bool((np.abs(targets[far] - usual.mean).mean(axis=0) > REACH * usual.deviation).any())
