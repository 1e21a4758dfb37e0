"""Scalers: both learn from the column moments, and both apply one linear map per column."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from fastml._core.beside import weights_beside
from fastml._core.estimator import Estimator
from fastml._core.mapped import streamed
from fastml._core.parameters import check_flag, check_number
from fastml._core.row_wise import row_wise
from fastml._core.sparse import SparseRows
from fastml._core.table import Table
from fastml._core.threads import check_n_jobs
from fastml._core.types import Array, Data, Matrix, Vector
from fastml._primitives.moments import Moments, column_moments, merge_moments
from fastml.preprocessing._ranges import column_ranges
from fastml.preprocessing._rescale import rescale, ungathered


class _Scaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    copy: bool
    n_jobs: int | None
    _moments_: Matrix
    _accepts_chunks = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _describe(self, moments: Moments, weighted: bool) -> dict[str, Any]:
        """Check the parameters, and return the public fitted attributes."""
        raise NotImplementedError

    def _summarise(self, table: Table, weights: Any) -> Moments:
        return column_moments(table, weights, self.n_jobs, skip_nan=True)

    def _learn(self, X: Data, sample_weight: Data, resume: bool) -> Self:
        check_flag("copy", self.copy)
        check_n_jobs(self.n_jobs)
        table = self._check_input(X) if resume else self._check_table(streamed(X))
        weights = weights_beside(table.values, sample_weight)
        moments = self._summarise(table, weights)
        if resume:
            moments = merge_moments(Moments(*self._moments_), moments)
        fitted = self._describe(moments, weights is not None) | {"_moments_": np.array(moments)}
        if resume:
            self._update_fitted(**fitted)
        else:
            self._set_fitted(table, **fitted)
        return self

    def _check_scaled(self, X: Data) -> Table:
        """Check the input of `inverse_transform`, which has usually lost its column names."""
        self._require_fitted()
        table = self._check_table(ungathered(X))
        if table.values.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.values.shape[1]} features, but {self.n_features_in_} were scaled."
            )
        return table


def _unless_empty(values: Vector, moments: Moments) -> Vector:
    return np.where(moments.weight > 0, values, np.nan)


class StandardScaler(_Scaler):
    """Give each column mean 0 and deviation 1: `z = (x - mean_) / scale_`.

    NaN is left out of the fit and kept by the transform. A constant column gets `scale_` 1.

    Parameters
    ----------
    copy : bool, default=True
        With False, a writable, contiguous float array is transformed in place.
    with_mean : bool, default=True
        Subtract the mean. It must be False for sparse input.
    with_std : bool, default=True
        Divide by the population deviation.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    mean_, var_, scale_ : ndarray of shape (n_features,) or None
        None where the parameters make them needless.
    n_samples_seen_ : number or ndarray of shape (n_features,)
        The total weight; one per column if missing values make them differ.

    Examples
    --------
    >>> from fastml.preprocessing import StandardScaler
    >>> StandardScaler().fit_transform([[1.0, 5.0], [3.0, 5.0]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    _accepts_sparse = True
    mean_: Any
    scale_: Any

    def __init__(
        self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True, n_jobs: int | None = None
    ) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        return tags

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn each column's weighted mean and deviation. `y` is unused."""
        return self._learn(X, sample_weight, resume=False)

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn from these rows together with all earlier ones."""
        return self._learn(X, sample_weight, resume=self.__sklearn_is_fitted__())

    @row_wise
    def transform(self, X: Data, copy: bool | None = None) -> Array:
        """Return the standardised columns. `copy` overrides the parameter of that name."""
        table = self._check_input(ungathered(X))
        mean, scale = self._mean_and_scale()
        return rescale(table, X, (mean, scale, 1, 0), not (self.copy if copy is None else copy), self.n_jobs)

    @row_wise
    def inverse_transform(self, X: Data, copy: bool | None = None) -> Array:
        """Return standardised columns in their first units."""
        table = self._check_scaled(X)
        mean, scale = self._mean_and_scale()
        return rescale(table, X, (0, 1, scale, mean), not (self.copy if copy is None else copy), self.n_jobs)

    def _mean_and_scale(self) -> tuple[Any, Any]:
        mean, scale = self.mean_ if self.with_mean else 0, self.scale_ if self.with_std else 1
        if mean is None or scale is None:
            raise ValueError("with_mean or with_std was turned on after the fit. Call 'fit' again.")
        return mean, scale

    def _check_table(self, X: Data) -> Table:
        table = super()._check_table(X)
        if self.with_mean and isinstance(table.values, SparseRows):
            raise ValueError("Cannot center sparse matrices, which would become dense: pass with_mean=False.")
        return table

    def _describe(self, moments: Moments, weighted: bool) -> dict[str, Any]:
        with_mean, with_std = check_flag("with_mean", self.with_mean), check_flag("with_std", self.with_std)
        seen = moments.weight
        if not weighted and (seen == seen.round()).all():
            seen = seen.astype(np.int64)
        # A constant that was computed, such as a sum of shares, varies in its last bit.
        scale = np.where(moments.deviation > np.spacing(np.abs(moments.mean)), moments.deviation, 1)
        return {
            "n_samples_seen_": seen[0] if (seen == seen[0]).all() else seen,
            "mean_": _unless_empty(moments.mean, moments) if with_mean or with_std else None,
            "var_": _unless_empty(moments.variance, moments) if with_std else None,
            "scale_": _unless_empty(scale, moments) if with_std else None,
        }


class MinMaxScaler(_Scaler):
    """Map each column's range in the training data onto `feature_range`.

    `z = (x - data_min_) / data_range_ * (high - low) + low`. NaN is left out of the fit and kept by the
    transform. A constant column maps to `low`.

    Parameters
    ----------
    feature_range : (low, high), default=(0, 1)
    copy : bool, default=True
        With False, a writable, contiguous float array is transformed in place.
    clip : bool, default=False
        Keep the results for new data within `feature_range`.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray of shape (n_features,)
    scale_, min_ : ndarray of shape (n_features,)
        The same map, written as `x * scale_ + min_`.
    n_samples_seen_ : int

    Examples
    --------
    >>> from fastml.preprocessing import MinMaxScaler
    >>> MinMaxScaler().fit_transform([[2000], [2005], [2020]]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    data_min_: Vector
    data_range_: Vector
    n_samples_seen_: int
    _range_: tuple[float, float]

    def __init__(
        self,
        feature_range: tuple[float, float] = (0, 1),
        *,
        copy: bool = True,
        clip: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn each column's range over the rows of weight above zero. `y` is unused."""
        return self._learn(X, sample_weight, resume=False)

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn from these rows together with all earlier ones."""
        return self._learn(X, sample_weight, resume=self.__sklearn_is_fitted__())

    @row_wise
    def transform(self, X: Data) -> Array:
        """Return the scaled columns."""
        table = self._check_input(ungathered(X))
        (low, high), spread = self._range_, self.data_range_ + (self.data_range_ == 0)
        out = rescale(table, X, (self.data_min_, spread, high - low, low), not self.copy, self.n_jobs)
        return out.clip(low, high, out=out) if self.clip else out

    @row_wise
    def inverse_transform(self, X: Data) -> Array:
        """Return scaled columns in their first units."""
        table = self._check_scaled(X)
        (low, high), spread = self._range_, self.data_range_ + (self.data_range_ == 0)
        return rescale(table, X, (low, high - low, spread, self.data_min_), not self.copy, self.n_jobs)

    def _summarise(self, table: Table, weights: Any) -> Moments:
        return column_ranges(table, self.n_jobs) if weights is None else super()._summarise(table, weights)

    def _describe(self, moments: Moments, weighted: bool) -> dict[str, Any]:
        check_flag("clip", self.clip)
        if not isinstance(self.feature_range, tuple | list) or len(self.feature_range) != 2:
            raise ValueError(f"feature_range must be a pair (low, high); got {self.feature_range!r}.")
        low = check_number("The low end of feature_range", self.feature_range[0])
        high = check_number("The high end of feature_range", self.feature_range[1], above=low)
        data_min, data_max = _unless_empty(moments.low, moments), _unless_empty(moments.high, moments)
        if (data_max / 2 - data_min / 2 > np.finfo(float).max / 2).any():
            raise ValueError("The range of a column of X overflows. Divide X by a large number.")
        spread = data_max - data_min
        scale = (high - low) / (spread + (spread == 0))
        return {
            "n_samples_seen_": round(moments.weight.max()),
            "data_min_": data_min,
            "data_max_": data_max,
            "data_range_": spread,
            "scale_": scale,
            "min_": low - data_min * scale,
            "_range_": (low, high),
        }
