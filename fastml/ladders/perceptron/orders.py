"""The order of the rows in each epoch. Every version uses the shipped one, so all learn the same weights."""

from collections.abc import Iterator

import numpy as np

from fastml._core.types import Indices
from fastml._primitives.random import new_stream, shuffle


def epoch_orders(rows: int, epochs: int, seed: int | None) -> Iterator[Indices]:
    """Yield one array again and again, shuffled anew for each epoch unless `seed` is None."""
    order = np.arange(rows)
    stream = None if seed is None else new_stream(seed)
    for _ in range(epochs):
        if stream is not None:
            shuffle(order, stream)
        yield order
