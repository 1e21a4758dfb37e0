"""Lloyd's algorithm, doing only the work that a step changes.

A row is measured again only once the centres have travelled far enough to close its margin (Hamerly's
bounds), and only a row that changes cluster touches the sums. The sums are of offsets from the centres,
so a distant origin costs no digits, and the inertia comes with them.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.chunked import Chunked
from fastml._core.progress import Progress
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.panels import Frame
from fastml.cluster._assign import Assigner, merge_totals, new_marks
from fastml.cluster._bounds import loosen, new_bounds
from fastml.cluster._chunks import ChunkedRows
from fastml.cluster._exact import ARRIVALS, INERTIA, MEMBERS, SLACK, WEIGHT, Totals
from fastml.cluster._ledger import mean_variance, move_to_means, travel

# A running total that has fallen to this share of its peak has lost five digits, and is counted afresh.
CANCELLED = 1e-5
# Each recount wins back about 15 digits, so this many span the range of float64.
MOST_RECOUNTS = 24
# With fewer centres, or fewer entries in them, meeting them all costs less than keeping bounds by group.
GROUPED_ABOVE, GROUPED_ENTRIES = 32, 1000


class Clustering(NamedTuple):
    """The result of one run. `scaled_inertia` compares runs even where `inertia` is out of range."""

    centres: Matrix
    #: None for rows that come in chunks.
    labels: Indices | None
    weights: Vector
    inertia: float
    scaled_inertia: float
    curve: Vector


class Rows:
    """Rows in memory, with what is known of each from earlier steps."""

    def __init__(
        self, X: Any, weights: Any, centres: Matrix, frame: Frame | None, n_jobs: int | None
    ) -> None:
        self.assigner = Assigner(X, centres, frame, n_jobs)
        self.weights, self.marks = weights, new_marks(X.shape[0], len(centres))
        grouped = frame is not None and len(centres) > GROUPED_ABOVE and centres.size >= GROUPED_ENTRIES
        self.bounds = new_bounds(X.shape[0], centres) if grouped else None
        self.counted = np.full(X.shape[0], -1, np.int32)

    def assign(self, totals: Totals) -> tuple[Totals, bool]:
        """Give each row its nearest centre; return the totals, and whether a row changed cluster."""
        assigner = self.assigner.renew()
        assigner.assign(self.marks, self.bounds)
        moves = assigner.moves(self.weights, self.marks.labels, self.counted)
        return merge_totals(totals, moves), bool(np.count_nonzero(moves.tallies[:, ARRIVALS]))

    def recount(self) -> Totals:
        """Return the totals of the clusters as they are, measured from where the centres now stand."""
        return self.assigner.renew().totals(self.weights, self.marks.labels)

    def far_rows(self, count: int) -> Matrix:
        """Return up to `count` rows that lie furthest from their own centres."""
        return self.assigner.renew().far_rows(self.weights, self.marks.labels, count)[1]

    def follow(self, shifts: Vector) -> None:
        """Take account of the centres having moved by `shifts`."""
        travel(shifts, self.marks.travelled, SLACK)
        if self.bounds is not None:
            loosen(self.bounds, shifts)


class Lloyd:
    """The centres of one run, which it moves in place, and their clusters' totals."""

    def __init__(self, rows: Rows | ChunkedRows, centres: Matrix, scale: float) -> None:
        self.rows, self.centres, self.scale = rows, centres, scale
        self.totals = Totals(np.zeros(centres.shape), np.zeros((len(centres), 4)))
        self.peaks = np.zeros((len(centres), 2))
        self.inertia = 0.0

    def _recount(self) -> None:
        self.totals = self.rows.recount()
        self.peaks[:] = 0

    def _sum_inertia(self) -> float:
        return sum(self.totals.tallies[:, INERTIA].tolist())

    def assign(self) -> bool:
        """Give each row its nearest centre, renew the scaled `inertia`, and return whether a row moved."""
        before = self._sum_inertia()
        self.totals, changed = self.rows.assign(self.totals)
        self.inertia = self._sum_inertia()
        if self.inertia < CANCELLED * before:
            self._recount()
            self.inertia = self._sum_inertia()
        if not self.inertia < np.inf:
            raise ValueError(
                "X has values so far apart that their squared distances overflow. Clip or drop them."
            )
        return changed

    def move(self) -> float:
        """Move centres to their means, and empty ones to far rows; return the scaled squared shift."""
        shifts = np.zeros(len(self.centres))
        for _ in range(MOST_RECOUNTS):
            if move_to_means(self.centres, self.scale, *self.totals, self.peaks, shifts, CANCELLED):
                break
            self._recount()
        members = self.totals.tallies[:, MEMBERS]
        refilled = np.count_nonzero(members) < len(members) and self._refill(
            np.flatnonzero(members == 0), shifts
        )
        self.rows.follow(shifts)
        return np.inf if refilled else sum((shifts * shifts).tolist())

    def _refill(self, empty: Indices, shifts: Vector) -> bool:
        far = self.rows.far_rows(len(empty))
        empty = empty[: len(far)]
        shifts[empty] += np.linalg.norm((far - self.centres[empty]) * self.scale, axis=1)
        self.centres[empty] = far
        return len(far) > 0

    def round_centres(self, dtype: Any) -> None:
        """Round the centres to `dtype`, so that the last labels are those of the centres that are stored."""
        rounded = self.centres.astype(dtype)
        steps = (rounded - self.centres) * self.scale
        squared = np.einsum("ij,ij->i", steps, steps)
        offsets, tallies = self.totals
        tallies[:, INERTIA] += tallies[:, WEIGHT] * squared - 2 * np.einsum("ij,ij->i", steps, offsets)
        offsets -= tallies[:, WEIGHT, None] * steps
        self.centres[:] = rounded
        self.rows.follow(np.sqrt(squared))


def lloyd(
    X: Any,
    weights: Vector | None,
    start: Matrix,
    frame: Frame | None,
    max_iter: int,
    tol: float,
    n_jobs: int | None,
    progress: Progress,
) -> Clustering:
    """Run from the centres `start`, which it overwrites, on finite X. Dense X needs a `frame`."""
    rows = (ChunkedRows if isinstance(X, Chunked) else Rows)(X, weights, start, frame, n_jobs)
    scale = 1.0 if frame is None else frame.scale
    state = Lloyd(rows, start, scale)
    curve: list[float] = []
    enough = 0.0
    for step in range(max_iter):
        changed = state.assign()
        curve.append(state.inertia / scale / scale)
        progress.advance(inertia=curve[-1])
        if not changed:
            break
        shift = state.move()
        if step == 0 and tol:
            enough = tol * mean_variance(state.centres, scale, state.totals.tallies)
        if shift <= enough:
            break
    if X.dtype != np.float64:
        state.round_centres(X.dtype)
    if changed or X.dtype != np.float64:
        state.assign()
    tallies = state.totals.tallies
    return Clustering(
        state.centres.astype(X.dtype, copy=False),
        rows.marks.labels if isinstance(rows, Rows) else None,
        np.where(tallies[:, MEMBERS] > 0, tallies[:, WEIGHT], 0),
        state.inertia / scale / scale,
        state.inertia,
        np.array(curve),
    )
