"""The definition in plain Python: sort all distances from each row."""

import math

from fastml._core.types import Matrix

PARENT = None


def run(X: Matrix, k: int) -> list[float]:
    rows = X.tolist()
    nearest = [
        sorted((math.dist(row, other), j) for j, other in enumerate(rows) if j != i)[:k]
        for i, row in enumerate(rows)
    ]
    reaches = [sum(max(distance, nearest[j][-1][0]) for distance, j in own) / k for own in nearest]
    return [sum(reach / reaches[j] for _, j in own) / k for reach, own in zip(reaches, nearest, strict=True)]
