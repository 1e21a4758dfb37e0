"""Each thread takes a share of the queries, and all read the same panels."""

import numpy as np

from fastml._core.types import Indices, Matrix
from fastml.ladders.knn.register_tile import find, prepare
from fastml.ladders.threads import map_blocks

PARENT = "register_tile"
FAILS_ON = ("rows far from the origin", "two tight clusters far apart")


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    packed = prepare(X)
    return np.concatenate(map_blocks(lambda block: find(*packed, queries[block], k), len(queries)))
