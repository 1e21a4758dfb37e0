"""From users' tables and fitted models to the arrays that are drawn."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastml._core.table import check_table
from fastml._core.targets import check_targets
from fastml._core.types import Data, Matrix, Vector

MARGIN = 0.08


class Columns:
    """A table of exactly `count` finite columns, with names for the axes."""

    def __init__(self, X: Data, count: int) -> None:
        table = check_table(X, one_dimension="column")
        if table.values.shape[1] != count:
            raise ValueError(
                f"This picture needs X with {count} column{'s' * (count > 1)}; got {table.values.shape[1]}. "
                "Choose the columns to show, and fit the model on those."
            )
        table.require_finite()
        self.values = table.values.astype(np.float64)
        self.names = table.names or ([name_of(X, "x")] if count == 1 else ["column 0", "column 1"])
        self._frame = None if table.names is None else getattr(type(X), "from_pydict", type(X))

    def as_given(self, points: Matrix) -> Data:
        """Return other points in the same kind of table, for a model that knows its columns by name."""
        return points if self._frame is None else self._frame(dict(zip(self.names, points.T, strict=True)))

    def targets(self, y: Data) -> Vector:
        """Return one finite number for each row."""
        return check_targets(y, len(self.values))


def name_of(column: Data, default: str) -> str:
    """Return the name of a series, or `default`."""
    name = getattr(column, "name", None)
    return name if name and isinstance(name, str) else default


def padded_range(values: Vector, margin: float = MARGIN) -> tuple[float, float]:
    """Return limits a little beyond the values, and apart even if the values are all equal."""
    low, high = float(values.min()), float(values.max())
    pad = margin * (high - low or abs(high) or 1.0)
    return low - pad, high + pad


def learned(fit: Any, name: str) -> Any:
    """Return a result's field or a fitted estimator's attribute, of a pipeline's last step; else None."""
    if isinstance(fit, Pipeline):
        fit = fit[-1]
    if hasattr(fit, "fit"):
        check_is_fitted(fit)
        name += "_"
    return getattr(fit, name, None)


def path_of(fit: Any, width: int) -> Matrix:
    """Return the rows of [intercept, *coef] that a fit kept, or that are given as an array."""
    if isinstance(fit, Pipeline):
        raise ValueError(
            "A pipeline's path is in the units of its last step. Pass that step, with X transformed for it."
        )
    is_array = isinstance(fit, list | np.ndarray) or type(fit) is tuple
    path = fit if is_array else learned(fit, "path")
    if path is None and (coefs := learned(fit, "coef_path")) is not None:
        path = np.concatenate([fit.intercept_path_[..., None], coefs], axis=-1)
    if path is None:
        raise ValueError(f"This {type(fit).__name__} holds no path. Fit with keep_path=True.")
    path = np.asarray(path, dtype=np.float64)
    if path.ndim == 3 and path.shape[1] == 1:
        path = path[:, 0]
    if path.ndim != 2 or path.shape[1] != width or not np.isfinite(path[:1]).all() or not len(path):
        raise ValueError(
            f"The path needs rows of {width} finite numbers, the intercept first; got shape {path.shape}. "
            "It must come from a fit on these columns, with one target or two classes."
        )
    return path[np.isfinite(path).all(axis=1)]
