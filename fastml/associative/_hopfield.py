"""The Hopfield network."""

import math
import warnings
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.blas import serial_blas
from fastml._core.blocks import for_blocks
from fastml._core.estimator import Estimator
from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_flag, check_integer
from fastml._core.table import Table, check_table
from fastml._core.types import Data, Matrix, Vector
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns
from fastml.associative._settle import settle


class HopfieldNetwork(Estimator):
    """A memory of binary patterns, each stored as a minimum of the energy `-s'Ws / 2`.

    Parameters
    ----------
    rule : {"projection", "hebbian"}
        W is the projection onto the patterns' span, or the sum of their outer products over the number
        of neurons; either with a zero diagonal. The first holds more patterns, and similar ones.
    max_iter : int
        The most sweeps over the neurons in a recall.
    n_jobs : int or None
        Threads; None is every core. The result does not depend on it.

    Attributes
    ----------
    basis_ : ndarray of shape (n_neurons, rank)
        W is in proportion to `basis_ @ basis_.T`, off the diagonal.
    weights_ : ndarray of shape (n_neurons, n_neurons)
        W, worked out when it is asked for.
    values_ : tuple
        The two values that patterns take: (-1, 1) or (0, 1).

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.associative import HopfieldNetwork
    >>> memory = HopfieldNetwork().fit([[1, 1, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0]])
    >>> memory.recall([1, 1, np.nan, np.nan, 0, 0])
    array([1., 1., 1., 0., 0., 0.])
    """

    basis_: Matrix
    values_: tuple[int, int]
    _hebbian_: bool

    def __init__(self, rule: str = "projection", *, max_iter: int = 100, n_jobs: int | None = None) -> None:
        self.rule = rule
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _check_table(self, X: Data) -> Table:
        return check_table(X, "patterns", one_dimension="row")

    def fit(self, patterns: Data, y: None = None) -> Self:
        """Store each row of `patterns`, which holds -1 and 1, or 0 and 1."""
        hebbian = check_choice("rule", self.rule, ("projection", "hebbian")) == "hebbian"
        table = self._check_table(patterns)
        table.require_finite(self.n_jobs)
        low = 0 if table.values.min() == 0 else -1
        signs = _signs(table, low).T
        with serial_blas(min(signs.shape)):
            basis = signs if hebbian else _span(signs)
            self._set_fitted(table, basis_=basis, values_=(low, 1), _hebbian_=hebbian, _tiles=_pad(basis))
        return self

    @cached_property
    def _tiles(self) -> tuple[Matrix, Matrix]:
        return _pad(self.basis_)

    @property
    def weights_(self) -> Matrix:
        """The weight between each pair of neurons."""
        self._require_fitted()
        require_memory(8 * self.n_features_in_**2, "weights_", "Use basis_, from which it is made.")
        weights = (self.basis_ * self._weight_unit()) @ self.basis_.T
        np.fill_diagonal(weights, 0)
        return weights

    def _weight_unit(self) -> float:
        return 1 / self.n_features_in_ if self._hebbian_ else 1.0

    def recall(self, probes: Data, *, clamp: bool = False) -> Matrix:
        """Return the stable state that each probe falls into. NaN marks an unknown entry.

        With `clamp`, the known entries are trusted, and only the unknown ones change.
        """
        table, (basis, near) = self._check_input(probes), self._tiles
        if len(self.basis_) != self.n_features_in_ or len(basis) < self.n_features_in_:
            raise ValueError(f"basis_ must have {self.n_features_in_} rows; it has {len(self.basis_)}.")
        # Hebbian fields are whole numbers. A projection's are ties if within rounding of zero.
        tie = 0.5 if self._hebbian_ else 2.0**-19 * math.sqrt(len(basis))
        settings = (
            tie,
            float(self.values_[0]),
            check_flag("clamp", clamp),
            check_integer("max_iter", self.max_iter),
        )
        out, lanes, outcomes = (
            np.empty(table.values.shape, table.values.dtype),
            tile_columns(np.float32),
            set(),
        )

        def block(rows: Matrix, start: int, stop: int) -> None:
            room = aligned_zeros((2 * len(basis) + TILE_ROWS + basis.shape[1], lanes), np.float32)
            outcomes.add(settle(rows, basis, near, *settings, room, out, start, stop))

        for_blocks(block, (table.values,), basis.size / 2 + 4 * len(basis), self.n_jobs, lanes)
        if -1 in outcomes:
            _signs(table, self.values_[0])
        if 1 in outcomes:
            message = f"Some probes were still changing after max_iter={self.max_iter} sweeps. Raise it."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return out[0] if len(out) == 1 and np.ndim(probes) == 1 else out

    def energy(self, states: Data) -> Vector:
        """Return each row's energy. An unknown entry, NaN, adds nothing to it."""
        signs = _signs(self._check_input(states), self.values_[0])
        own = signs**2 @ (self.basis_**2).sum(axis=1)
        energies = (own - ((signs @ self.basis_) ** 2).sum(axis=1)) * self._weight_unit() / 2
        return energies[0] if np.ndim(states) == 1 else energies


def _pad(basis: Matrix) -> tuple[Matrix, Matrix]:
    """Return the basis padded to whole tiles, and the weights among the neurons of each tile."""
    n_neurons, rank = basis.shape
    padded = aligned_zeros((round_up(n_neurons, TILE_ROWS), round_up(rank, TILE_ROWS)), np.float32)
    padded[:n_neurons, :rank] = basis
    tiles = padded.reshape(-1, TILE_ROWS, padded.shape[1]).astype(np.float64)
    return padded, (tiles @ tiles.transpose(0, 2, 1)).reshape(-1, TILE_ROWS).astype(np.float32)


def _span(signs: Matrix) -> Matrix:
    """Return orthonormal columns with the span of `signs`, from its Gram matrix, which is exact."""
    tall = len(signs) > signs.shape[1]
    squares, axes = np.linalg.eigh(signs.T @ signs if tall else signs @ signs.T)
    kept = squares > squares[-1] * len(squares) * np.finfo(np.float64).eps * 16
    return signs @ (axes[:, kept] / np.sqrt(squares[kept])) if tall else axes[:, kept]


def _signs(table: Table, low: int) -> Matrix:
    """Return the table as -1 and 1, with 0 for NaN."""
    values = table.values
    signs = (values == 1).astype(np.float64) - (values == low)
    wrong = (signs == 0) & ~np.isnan(values)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"Row {row}, {table.column(column)}, is {values[row, column]:g}, but these patterns hold "
            f"{low} and 1. Mark an unknown entry of a probe as NaN."
        )
    return signs
