"""Every row against every row, in plain Python."""

import numpy as np

from fastml._core.types import Indices, Matrix, Vector

PARENT = None


def run(X: Matrix, labels: Indices) -> Vector:
    rows, sizes = X.tolist(), np.bincount(labels)
    widths = np.empty(len(X))
    for i, own in enumerate(labels):
        sums = [0.0] * len(sizes)
        for row, label in zip(rows, labels, strict=True):
            sums[label] += sum((a - b) ** 2 for a, b in zip(rows[i], row, strict=True)) ** 0.5
        inside = sums[own] / (sizes[own] - 1)
        outside = min(sums[other] / sizes[other] for other in range(len(sizes)) if other != own)
        widths[i] = (outside - inside) / max(inside, outside)
    return widths
