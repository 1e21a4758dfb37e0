"""Comparing a version's answer with the right one, in words that say where it is wrong."""

from typing import Any

import numpy as np

from fastml._core.types import Array

# Far above what another order of float64 additions changes, and far below one forgotten row in a million.
TOLERANCE = 1e-9


def require_shape(result: Any, shape: tuple[int, ...], what: str) -> Array:
    """Return `result` as an array of numbers, which must have `shape`."""
    values = np.asarray(result)
    if values.dtype.kind not in "iuf":
        raise AssertionError(f"the {what} should be an array of numbers; got {type(result).__name__}")
    if values.shape != shape:
        raise AssertionError(f"the {what} should have shape {shape}; got {values.shape}")
    return values


def require_close(result: Any, expected: Array, what: str) -> None:
    """Require each entry of a vector to be right, to a tolerance set by the largest."""
    values = require_shape(result, expected.shape, what)
    wrong = ~(np.abs(values - expected) <= TOLERANCE * np.abs(expected).max())
    if wrong.any():
        first = wrong.argmax()
        raise AssertionError(
            f"{what}[{first}] is {values[first]:.12g} but should be {expected[first]:.12g} "
            f"({wrong.sum()} of {len(wrong)} entries are wrong)"
        )
