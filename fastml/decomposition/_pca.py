"""Principal component analysis."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._core.blas import serial_blas
from fastml._core.estimator import Estimator
from fastml._core.mapped import streamed
from fastml._core.parameters import check_choice, check_flag, check_integer, check_number
from fastml._core.row_wise import row_wise
from fastml._core.table import Table, check_table, read_only
from fastml._core.threads import check_n_jobs
from fastml._core.types import Data, Matrix, Vector
from fastml._primitives.product import multiply
from fastml.decomposition._axes import blas_order, most_likely_count, principal_axes
from fastml.decomposition._distances import squared_distances

NO_OFFSET = read_only(np.zeros(1))


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The orthonormal directions that minimise the squared distance of centred rows from their span.

    Results are exact, not randomised, and small components keep their digits.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        How many to keep: a count, a share of the variance to exceed, or Minka's estimate. All by default.
    copy : bool
        X is never changed, whatever this says.
    whiten : bool
        Scale each output column to variance 1. A component with no variance gives zeros.
    svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Hints, which do not change the result: the method follows from the data.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features)
        Unit rows, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : arrays of shape (n_components_,)
    mean_ : array of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> pca = PCA(n_components=1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_, pca.transform([[6, 8]])
    (array([[0.6, 0.8]]), array([[5.]]))
    """

    _accepts_chunks = True
    components_: Matrix
    explained_variance_: Vector
    mean_: Vector
    noise_variance_: float

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _check_parameters(self, n_rows: int, n_columns: int) -> int | None:
        """Return the number of components, or None if the data decide it."""
        check_flag("copy", self.copy)
        check_flag("whiten", self.whiten)
        check_choice(
            "svd_solver", self.svd_solver, ("auto", "full", "covariance_eigh", "arpack", "randomized")
        )
        check_choice(
            "power_iteration_normalizer", self.power_iteration_normalizer, ("auto", "QR", "LU", "none")
        )
        check_number("tol", self.tol, at_least=0)
        check_integer("n_oversamples", self.n_oversamples)
        if self.iterated_power != "auto":
            check_integer("iterated_power", self.iterated_power, at_least=0)
        check_n_jobs(self.n_jobs)
        wanted, most = self.n_components, min(n_rows, n_columns)
        if wanted is None:
            return most
        if isinstance(wanted, Integral):
            if not 0 <= int(wanted) <= most:
                raise ValueError(
                    f"n_components={wanted} must be between 0 and min(n_samples, n_features)={most}."
                )
            return int(wanted)
        if wanted != "mle":
            check_number("n_components, unless it is a whole number or 'mle',", wanted, above=0, below=1)
        elif n_rows < n_columns:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features.")
        return None

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the components. `y` is not used."""
        table = self._check_table(streamed(X))
        shape, dtype = table.values.shape, table.values.dtype
        count, freedom = self._check_parameters(*shape), max(1, shape[0] - 1)

        def choose(squares: Vector, total: float) -> int:
            if self.n_components is None or isinstance(self.n_components, str):
                return most_likely_count(squares / freedom, shape[0])
            return min(len(squares), 1 + int((squares.cumsum() <= self.n_components * total).sum()))

        with np.errstate(over="ignore"), serial_blas(blas_order(shape, count)):
            axes = principal_axes(table, count, choose, self.n_jobs)
            squares = axes.values**2
        if not axes.total / freedom < np.finfo(dtype).max or (
            axes.values[0] and axes.total / freedom < np.finfo(dtype).tiny
        ):
            raise ValueError(f"The variance of X is outside the range of {dtype}. Rescale X.")
        count = choose(squares, axes.total) if count is None else count
        directions = axes.directions[:count]
        signs = np.sign(directions[np.arange(count), np.abs(directions).argmax(axis=1)])
        left_out = min(shape) - count
        rest = (
            squares[count:].sum()
            if len(squares) == min(shape)
            else max(0, axes.total - squares[:count].sum())
        )
        self._set_fitted(
            table,
            components_=(directions * signs[:, None]).astype(dtype, order="C"),
            explained_variance_=(squares[:count] / freedom).astype(dtype),
            explained_variance_ratio_=(squares[:count] / (axes.total or 1)).astype(dtype),
            singular_values_=axes.values[:count].astype(dtype),
            mean_=axes.mean.astype(dtype),
            noise_variance_=dtype.type(rest / freedom / max(1, left_out)),
            n_components_=count,
            n_samples_=shape[0],
        )
        return self

    def _multiply(self, table: Table, weights: Matrix, offsets: Vector, origin: Vector | None) -> Matrix:
        dtype = weights.dtype if weights.dtype == table.values.dtype else np.float64
        result, finite = multiply(table.values, weights, offsets, dtype, self.n_jobs, origin)
        if not finite:
            table.require_finite(self.n_jobs)
        return result

    @row_wise
    def transform(self, X: Data) -> Matrix:
        """Return each row's coordinates along the components."""
        table, weights = self._check_input(streamed(X)), self.components_
        if self.whiten:
            deviations = np.sqrt(self.explained_variance_)
            weights = weights / np.where(deviations > 0, deviations, np.inf)[:, None]
        return self._multiply(table, weights, NO_OFFSET, self.mean_)

    @row_wise
    def inverse_transform(self, X: Data) -> Matrix:
        """Return the rows, in the original columns, that have these coordinates."""
        self._require_fitted()
        table, weights = check_table(X), self.components_.T
        if table.values.shape[1] != weights.shape[1]:
            raise ValueError(
                f"X has {table.values.shape[1]} columns, but there are {weights.shape[1]} components."
            )
        return self._multiply(
            table, weights * np.sqrt(self.explained_variance_) if self.whiten else weights, self.mean_, None
        )

    def _distances(self, X: Data, along: Vector, across: float) -> Vector:
        """Return each row's squared coordinates times `along`, plus its squared residual times `across`."""
        table = self._check_input(streamed(X))
        distances, finite = squared_distances(
            table.values, self.mean_, self.components_, along, across, self.n_jobs
        )
        if not finite:
            table.require_finite(self.n_jobs)
        return distances

    @row_wise
    def reconstruction_error(self, X: Data) -> Vector:
        """Return each row's squared distance from `inverse_transform(transform(row))`."""
        self._require_fitted()
        return self._distances(X, np.zeros(len(self.components_)), 1.0)

    def _model_variances(self, *, invertible: bool) -> tuple[Vector, float]:
        """Return the variances of probabilistic PCA: along each component, and in every other direction."""
        self._require_fitted()
        along = np.maximum(self.explained_variance_, self.noise_variance_, dtype=np.float64)
        across = float(self.noise_variance_ if len(along) < self.n_features_in_ else along[-1])
        if invertible and not across > 0:
            raise ValueError(
                "The model's covariance is singular: some direction has no variance. Lower n_components."
            )
        return along, across

    def _compose(self, along: Vector, across: float) -> Matrix:
        matrix = self.components_.T * (along - across) @ self.components_
        matrix.flat[:: len(matrix) + 1] += across
        return matrix.astype(self.components_.dtype, copy=False)

    def get_covariance(self) -> Matrix:
        """Return the covariance of the rows under probabilistic PCA."""
        return self._compose(*self._model_variances(invertible=False))

    def get_precision(self) -> Matrix:
        """Return the inverse of `get_covariance()`."""
        along, across = self._model_variances(invertible=True)
        return self._compose(1 / along, 1 / across if len(along) < self.n_features_in_ else 0.0)

    @row_wise
    def score_samples(self, X: Data) -> Vector:
        """Return each row's log-likelihood under probabilistic PCA."""
        along, across = self._model_variances(invertible=True)
        others = self.n_features_in_ - len(along)
        constant = float(np.log(2 * np.pi * along).sum() + others * np.log(2 * np.pi * across))
        return -(self._distances(X, 1 / along, 1 / across if others else 0.0) + constant) / 2

    def score(self, X: Data, y: Data = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean(dtype=np.float64))
