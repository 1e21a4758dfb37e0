"""Rough k-means centres from a sample, for sorting rows into cells. They affect only the speed."""

import numpy as np

from fastml._core.blas import serial_blas
from fastml._core.table import read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.panels import Frame, place_rows

# Sampled rows for each centre: to choose it, and to move it.
SEEDING_ROWS, MOVING_ROWS, LLOYD_STEPS = 12, 48, 2
# Each new centre is the row at this rank of distance from the others: in a new cluster, but no outlier.
FAR = 0.98
# Centres are dropped once that squared distance is within this factor of its last value: they split clusters.
NEARLY_DONE = 1.12
# In the frame, a typical row's largest entry is near 1. Centres beyond this would only widen the rounding.
FARTHEST_CENTRE = 16


def _squares(rows: Matrix) -> Vector:
    return np.einsum("ij,ij->i", rows, rows)


def _spread_out(sample: Matrix, count: int) -> Matrix:
    """Return up to `count` rows of the sample, each far from those before it."""
    norms, nearest = _squares(sample), np.full(len(sample), np.inf, np.float32)
    rows, gaps, rank = [0], np.empty(count), int(FAR * len(sample))
    for step in range(count):
        np.minimum(nearest, norms + norms[rows[-1]] - sample @ (2 * sample[rows[-1]]), out=nearest)
        rows.append(nearest.argpartition(rank)[rank])
        gaps[step] = nearest[rows[-1]]
    return sample[rows[: 1 + np.count_nonzero(gaps > NEARLY_DONE * max(0, gaps[-1]))]]


@serial_blas()
def find_centres(X: Matrix, frame: Frame, most: int) -> tuple[Matrix, float]:
    """Return at most `most` centres in the frame, and the share of the squared norms that they leave."""
    chosen = read_only(X.take(np.random.default_rng(0).integers(len(X), size=MOVING_ROWS * most), axis=0))
    sample = place_rows(chosen, frame, np.float32, 0, len(chosen), 1)[0]
    sample.clip(-FARTHEST_CENTRE, FARTHEST_CENTRE, out=sample)
    centres = _spread_out(sample[: SEEDING_ROWS * most], most)
    for _ in range(LLOYD_STEPS):
        nearest = (sample @ centres.T - _squares(centres) / 2).argmax(axis=1)
        members = (nearest == np.unique(nearest)[:, None]).astype(np.float32)
        sizes = members.sum(axis=1)
        centres = members @ sample / sizes[:, None]
    return centres, float(1 - _squares(centres) @ sizes / (_squares(sample).sum() or 1))
