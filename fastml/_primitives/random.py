"""Random numbers for kernels: SplitMix64, whose whole state is one uint64 in an array."""

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Array


def new_stream(seed: int) -> Array:
    """Return the state of a stream, to pass to the functions here."""
    return np.array([seed], dtype=np.uint64)


@helper
def random_bits(stream: Array) -> np.uint64:
    """Return 64 random bits."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = stream[0]
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@helper
def uniform(stream: Array) -> float:
    """Return a number in [0, 1)."""
    return np.int64(random_bits(stream) >> np.uint64(11)) * 2.0**-53


@helper
def below(stream: Array, limit: int) -> np.int64:
    """Return a whole number in [0, limit)."""
    return np.int64(uniform(stream) * limit)


@kernel
def shuffle(values: Array, stream: Array) -> None:
    """Put 1-D `values` in a random order, in place."""
    for last in range(len(values) - 1, 0, -1):
        other = below(stream, last + 1)
        values[last], values[other] = values[other], values[last]
