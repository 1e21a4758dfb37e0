"""Lloyd's algorithm, doing only the work that a step changes.

Only a row that changes cluster touches the sums. They are of offsets from the centres, so a distant origin
costs no digits, and the inertia comes with them.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.chunked import Chunked
from fastml._core.progress import Progress
from fastml._core.table import Table
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.panels import Frame
from fastml._primitives.tile import round_up
from fastml.cluster._assign import NO_GAPS, Assigner
from fastml.cluster._chunks import ChunkedRows
from fastml.cluster._exact import MEMBERS, WEIGHT, Marks, Totals
from fastml.cluster._ledger import Ledger
from fastml.cluster._sweep import WORD

# Each recount wins back about 15 digits, so this many span the range of float64.
MOST_RECOUNTS = 24
# A sweep sums sparse rows from zero, which costs five digits if the inertia is this share of their squares.
FAR_FROM_ZERO = 1e-10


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
        self, table: Table, weights: Any, centres: Matrix, frame: Frame | None, n_jobs: int | None
    ) -> None:
        self.table, self.assigner = table, Assigner(table.values, weights, centres, frame, n_jobs)
        n_rows, n_centres = table.values.shape[0], len(centres)
        labels = np.full(round_up(n_rows, WORD), n_centres, np.int32)
        margins, losses = np.zeros(len(labels), np.float32), np.zeros(n_centres + 1, np.float32)
        self.marks = Marks(labels, margins, losses, NO_GAPS, self.assigner.weights)
        self.labels = labels[:n_rows]

    def assign(self, ledger: Ledger) -> bool:
        """Give each row its nearest centre, enter the moves in the ledger; return whether a row moved."""
        ledger.take_losses(self.marks.losses)
        changed, sound = ledger.add(*self.assigner.sweep(self.marks, counting=True))
        if not self.assigner.finite:
            self.table.require_finite(self.assigner.n_jobs)
        if sound and self.assigner.sparse:
            squares = np.einsum("i,i", ledger.tallies[:, WEIGHT], self.assigner.centres.squares[:, 0])
            sound = ledger.inertia >= FAR_FROM_ZERO * squares
        if not sound:
            ledger.replace(*self.recount())
        return changed

    def recount(self) -> Totals:
        """Return the totals of the clusters as they are, measured from where the centres now stand."""
        return self.assigner.totals(self.labels)

    def far_rows(self, count: int) -> Matrix:
        """Return up to `count` rows that lie furthest from their own centres."""
        return self.assigner.far_rows(self.labels, count)[1]


def _assign(rows: Rows | ChunkedRows, ledger: Ledger) -> bool:
    changed = rows.assign(ledger)
    if not ledger.inertia < np.inf:
        raise ValueError(
            "X has values so far apart that their squared distances overflow. Clip or drop them."
        )
    return changed


def _move(rows: Rows | ChunkedRows, ledger: Ledger) -> float:
    """Move centres to their means, and empty ones to far rows; return the scaled squared shift."""
    for _ in range(MOST_RECOUNTS):
        if ledger.move_to_means():
            break
        ledger.replace(*rows.recount())
    if (empty := ledger.empty_clusters()) and len(far := rows.far_rows(len(empty))):
        ledger.move_to(empty, far)
        return np.inf
    return ledger.shift


def lloyd(
    table: Table,
    weights: Vector | None,
    start: Matrix,
    frame: Frame | None,
    max_iter: int,
    tol: float,
    n_jobs: int | None,
    progress: Progress,
) -> Clustering:
    """Run from the centres `start`, which it overwrites, on `table`. Dense rows need a `frame`."""
    X = table.values
    rows = (ChunkedRows if isinstance(X, Chunked) else Rows)(table, weights, start, frame, n_jobs)
    scale = 1.0 if frame is None else frame.scale
    ledger = Ledger(start, scale)
    curve: list[float] = []
    enough = 0.0
    for step in range(max_iter):
        changed = _assign(rows, ledger)
        curve.append(ledger.inertia / scale / scale)
        progress.advance(inertia=curve[-1])
        if not changed:
            break
        shift = _move(rows, ledger)
        if step == 0 and tol:
            enough = tol * ledger.mean_variance()
        if shift <= enough:
            break
    centres = start.astype(X.dtype, copy=False)
    if centres is not start:  # The last labels must be those of the centres that are stored.
        ledger.move_to(range(len(start)), centres.astype(np.float64))
    if changed or centres is not start:
        _assign(rows, ledger)
    tallies = np.asarray(ledger.tallies)
    return Clustering(
        centres,
        rows.labels if isinstance(rows, Rows) else None,
        np.where(tallies[:, MEMBERS] > 0, tallies[:, WEIGHT], 0),
        ledger.inertia / scale / scale,
        ledger.inertia,
        np.array(curve),
    )
