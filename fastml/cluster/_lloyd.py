"""Lloyd's algorithm, doing only the work that a step changes.

A row is measured again only once the centres have travelled far enough to close its margin (Hamerly's
bounds), and only a row that changes cluster touches the sums. The sums are of offsets from the centres,
so a distant origin costs no digits, and the inertia comes with them.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import kernel
from fastml._core.progress import Progress
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.panels import Frame
from fastml.cluster._assign import Assigner, merge_totals, new_marks, take_rows
from fastml.cluster._bounds import loosen, new_bounds
from fastml.cluster._exact import ARRIVALS, INERTIA, MEMBERS, SLACK, WEIGHT, Totals

# A running total that has fallen to this share of its peak has lost five digits, and is counted afresh.
CANCELLED = 1e-5
# Each recount wins back about 15 digits, so this many span the range of float64.
MOST_RECOUNTS = 24
# With fewer centres, or fewer entries in them, meeting them all costs less than keeping bounds by group.
GROUPED_ABOVE, GROUPED_ENTRIES = 32, 1000


class Clustering(NamedTuple):
    """The result of one run. `scaled_inertia` compares runs even where `inertia` is out of range."""

    centres: Matrix
    labels: Indices
    weights: Vector
    inertia: float
    scaled_inertia: float
    curve: Vector


@kernel
def _move_to_means(centres: Matrix, scale: float, totals: Totals, peaks: Matrix, shifts: Vector) -> bool:
    """Move each centre to its rows' mean, keeping the totals true; return whether they can be trusted.

    The scaled distance moved is added to `shifts`.
    """
    trusted = True
    for cluster in range(len(centres)):
        centre, offsets, tallies = centres[cluster], totals.offsets[cluster], totals.tallies[cluster]
        for kind in (WEIGHT, INERTIA):
            peaks[cluster, kind] = max(peaks[cluster, kind], tallies[kind]) if tallies[MEMBERS] else 0.0
        weight = tallies[WEIGHT]
        if tallies[MEMBERS] == 0 or weight <= CANCELLED * peaks[cluster, WEIGHT]:
            trusted &= tallies[MEMBERS] == 0
            offsets[:] = 0
            tallies[WEIGHT] = tallies[INERTIA] = 0
            continue
        squared = gained = 0.0
        for column in range(len(centre)):
            mean = centre[column] + offsets[column] / weight / scale
            step = (mean - centre[column]) * scale  # As rounded, so that the totals stay those of the centre.
            squared += step * step
            gained += step * (2 * offsets[column] - weight * step)
            offsets[column] -= weight * step
            centre[column] = mean
        shifts[cluster] += np.sqrt(squared)
        tallies[INERTIA] -= gained
        trusted &= tallies[INERTIA] >= CANCELLED * peaks[cluster, INERTIA]
    return trusted


@kernel
def _travel(shifts: Vector, travelled: Vector) -> float:
    """Add to `travelled` the most that each cluster's margins can have shrunk; return the squared shift."""
    furthest = next_furthest = total = 0.0
    for shift in shifts:
        furthest, next_furthest = max(furthest, shift), max(next_furthest, min(furthest, shift))
        total += shift * shift
    for cluster in range(len(shifts)):
        rival = next_furthest if shifts[cluster] == furthest else furthest
        travelled[cluster] += (shifts[cluster] + rival) * (1 + SLACK)
    return total


class Lloyd:
    """The state of one run."""

    def __init__(
        self, X: Any, weights: Vector | None, centres: Matrix, frame: Frame | None, n_jobs: int | None
    ) -> None:
        self.X, self.weights, self.centres, self.frame, self.n_jobs = X, weights, centres, frame, n_jobs
        self.scale = 1.0 if frame is None else frame.scale
        self.marks = new_marks(X.shape[0], len(centres))
        grouped = frame is not None and len(centres) > GROUPED_ABOVE and centres.size >= GROUPED_ENTRIES
        self.bounds = new_bounds(X.shape[0], centres) if grouped else None
        self.counted = np.full(X.shape[0], -1, np.int32)
        self.totals = Totals(np.zeros(centres.shape), np.zeros((len(centres), 4)))
        self.peaks = np.zeros((len(centres), 2))

    def _assigner(self) -> Assigner:
        return Assigner(self.X, self.centres, self.frame, self.n_jobs)

    def _recount(self) -> None:
        self.totals = self._assigner().totals(self.weights, self.marks.labels)
        self.peaks[:] = 0

    def assign(self) -> tuple[float, float]:
        """Give each row its nearest centre; return how many changed cluster, and the scaled inertia."""
        assigner = self._assigner()
        assigner.assign(self.marks, self.bounds)
        before = self.totals.tallies[:, INERTIA].sum()
        self.totals.tallies[:, ARRIVALS] = 0
        merge_totals(self.totals, assigner.moves(self.weights, self.marks.labels, self.counted))
        _, inertia, _, arrivals = self.totals.tallies.sum(axis=0).tolist()
        if not inertia < np.inf:
            raise ValueError(
                "X has values so far apart that their squared distances overflow. Clip or drop them."
            )
        if inertia < CANCELLED * before:
            self._recount()
            inertia = float(self.totals.tallies[:, INERTIA].sum())
        return arrivals, inertia

    def move(self) -> float:
        """Move centres to their means, and empty ones to far rows; return the scaled squared shift."""
        shifts = np.zeros(len(self.centres))
        for _ in range(MOST_RECOUNTS):
            if _move_to_means(self.centres, self.scale, self.totals, self.peaks, shifts):
                break
            self._recount()
        refilled = not self.totals.tallies[:, MEMBERS].all() and self._refill(shifts)
        shift = self._record(shifts)
        return np.inf if refilled else shift

    def _record(self, shifts: Vector) -> float:
        if self.bounds is not None:
            loosen(self.bounds, shifts)
        return _travel(shifts, self.marks.travelled)

    def _refill(self, shifts: Vector) -> bool:
        gaps = self._assigner().own_gaps(self.marks.labels)
        if self.weights is not None:
            gaps[self.weights == 0] = 0
        refilled = False
        for cluster in np.flatnonzero(self.totals.tallies[:, MEMBERS] == 0):
            row = gaps.argmax()
            if not gaps[row]:
                break
            gaps[gaps == gaps[row]] = 0  # With its copies, so that a weight of two is the same as two rows.
            new = take_rows(self.X, [row])[0]
            shifts[cluster] += np.sqrt((((new - self.centres[cluster]) * self.scale) ** 2).sum())
            self.centres[cluster], refilled = new, True
        return refilled

    def variance(self) -> float:
        """Return the columns' mean scaled variance, given that the centres are at their means."""
        weights = self.totals.tallies[:, WEIGHT]
        shares = weights / weights.sum()
        offsets = (self.centres - self.centres[shares.argmax()]) * self.scale
        offsets -= np.einsum("i,ij", shares, offsets)
        between = np.einsum("i,ij,ij", shares, offsets, offsets)
        return float(between + self.totals.tallies[:, INERTIA].sum() / weights.sum()) / offsets.shape[1]

    def round_centres(self, dtype: Any) -> None:
        """Round the centres to `dtype`, so that the last labels are those of the centres that are stored."""
        rounded = self.centres.astype(dtype)
        steps = (rounded - self.centres) * self.scale
        squared = np.einsum("ij,ij->i", steps, steps)
        offsets, tallies = self.totals
        tallies[:, INERTIA] += tallies[:, WEIGHT] * squared - 2 * np.einsum("ij,ij->i", steps, offsets)
        offsets -= tallies[:, WEIGHT, None] * steps
        self.centres[:] = rounded
        self._record(np.sqrt(squared))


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
    state = Lloyd(X, weights, start, frame, n_jobs)
    curve: list[float] = []
    enough = 0.0
    for step in range(max_iter):
        changed, inertia = state.assign()
        curve.append(inertia / state.scale / state.scale)
        progress.advance(inertia=curve[-1])
        if not changed:
            break
        shift = state.move()
        if step == 0 and tol:
            enough = tol * state.variance()
        if shift <= enough:
            break
    if X.dtype != np.float64:
        state.round_centres(X.dtype)
    if changed or X.dtype != np.float64:
        _, inertia = state.assign()
    tallies = state.totals.tallies
    return Clustering(
        state.centres.astype(X.dtype, copy=False),
        state.marks.labels,
        np.where(tallies[:, MEMBERS] > 0, tallies[:, WEIGHT], 0),
        inertia / state.scale / state.scale,
        inertia,
        np.array(curve),
    )
