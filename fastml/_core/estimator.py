"""The base of every estimator: fitted state set in one step, checked input, and the stored form."""

import warnings
from functools import cache, cached_property
from inspect import getattr_static
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastml._core.table import Table, check_table
from fastml._core.types import Data

#: The version of the stored form. A change to what a released model stores raises it, with a migration.
FORMAT = 2


@cache
def _cached_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if isinstance(getattr_static(kind, name), cached_property)]


class Estimator(BaseEstimator):
    """Keep what a fit learns in plain arrays, and what is derived from them in a `cached_property`.

    Cached properties, such as packed panels, may depend on the CPU: they are never stored.
    """

    n_features_in_: int
    _accepts_sparse: ClassVar[bool] = False
    #: Whether `fit` works on Dask collections, and converts a mapped file block by block.
    _accepts_chunks: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("fastml.") and not cls.__name__.startswith("_"):
            # A pickle names the public path, so private modules are free to move.
            cls.__module__ = cls.__module__.partition("._")[0]

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse
        return tags

    def _underived(self) -> dict[str, Any]:
        """Return the attributes that are not cached properties."""
        state = self.__dict__.copy()  # Another thread may be filling a cache.
        kind: type = type(self)
        for name in _cached_names(kind):
            state.pop(name, None)
        return state

    def _set_fitted(self, table: Table, **fitted: Any) -> None:
        """Replace all that an earlier fit left by `fitted` and the table's width and names, in one step."""
        state = {name: value for name, value in self._underived().items() if not name.endswith("_")}
        state["n_features_in_"] = table.values.shape[1]
        if table.names is not None:
            state["feature_names_in_"] = np.array(table.names, dtype=object)
        self.__dict__ = state | fitted

    def _update_fitted(self, **fitted: Any) -> None:
        """Change some fitted attributes in one step, as a later `partial_fit` does."""
        self.__dict__ = self._underived() | fitted

    def _require_fitted(self) -> None:
        if "n_features_in_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def _check_table(self, X: Data) -> Table:
        """Return `X` as a Table, if it is in a form that this estimator reads."""
        n_jobs = self.__dict__.get("n_jobs")
        return check_table(X, sparse=self._accepts_sparse, chunks=self._accepts_chunks, n_jobs=n_jobs)

    def _check_input(self, X: Data) -> Table:
        """Return `X` as a Table with the columns that the fit saw."""
        self._require_fitted()
        table = self._check_table(X)
        known = self.__dict__.get("feature_names_in_")
        if known is not None or table.names is not None:
            self._check_names(None if known is None else known.tolist(), table.names)
        if table.values.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.values.shape[1]} features, but {type(self).__name__} "
                f"is expecting {self.n_features_in_} features as input."
            )
        return table

    def _check_names(self, known: list[str] | None, given: list[str] | None) -> None:
        # Worded as scikit-learn's, which users' warning filters match.
        model = type(self).__name__
        if known is None:
            warnings.warn(f"X has feature names, but {model} was fitted without feature names", stacklevel=4)
        elif given is None:
            message = f"X does not have valid feature names, but {model} was fitted with feature names"
            warnings.warn(message, stacklevel=4)
        elif given != known:
            differences = {
                "Feature names unseen at fit time": sorted(set(given) - set(known)),
                "Feature names seen at fit time, yet now missing": sorted(set(known) - set(given)),
            }
            listing = "".join(
                f"{title}:\n" + "".join(f"- {name}\n" for name in names[:5]) + "- ...\n" * (len(names) > 5)
                for title, names in differences.items()
                if names
            )
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                + (listing or "Feature names must be in the same order as they were in fit.\n")
            )

    def _migrate(self, stored: int) -> None:
        """Bring fitted state that was loaded from format `stored` up to the current one."""

    def _check_state(self) -> None:
        """On loading a model, call `_require_state` on whatever kernels rely on to stay in bounds."""

    def _require_state(self, holds: object, what: str) -> None:
        if not holds:
            raise ValueError(f"This stored {type(self).__name__} is damaged: {what}.")

    def __getstate__(self) -> dict[str, Any]:
        return self._underived() | {"format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        stored = state.pop("format", None)
        if stored not in range(1, FORMAT + 1):
            raise ValueError(
                f"This {type(self).__name__} was stored in format {stored}, and this version of fastml "
                f"reads up to format {FORMAT}. Load it with the newer fastml that saved it."
            )
        self.__dict__.update(state)
        if self.__sklearn_is_fitted__():
            self._migrate(stored)
            self._check_state()
