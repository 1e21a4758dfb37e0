"""The layout that the later versions share."""

import numpy as np

from fastml._core.types import Array, Matrix


def pack(X: Matrix, width: int) -> Array:
    """Return `panels` with `panels[p, j, lane] == X[p * width + lane, j]`, padded with NaN.

    No comparison with NaN holds, so the padding never enters a list of neighbours.
    """
    whole, rest = divmod(len(X), width)
    panels = np.empty((whole + (rest > 0), X.shape[1], width), np.float32)
    rows = panels.transpose(0, 2, 1)
    rows[:whole] = X[: whole * width].reshape(whole, width, X.shape[1])
    if rest:
        rows[whole, :rest], rows[whole, rest:] = X[whole * width :], np.nan
    return panels
