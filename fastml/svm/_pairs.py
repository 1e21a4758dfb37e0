"""Dual ascent for a linear machine on few, long rows: the kernel machines' solver, on their dot products.

The squared hinge's dual is the hinge's with no cap on the forces, and 1 / 2C added to the diagonal.
"""

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml._primitives.panels import Frame, place_rows
from fastml.svm._kernels import LINEAR, Formula
from fastml.svm._matrices import ComputedMatrix
from fastml.svm._smo import COEF, HIGH, LOW, POSITION, RESIDUAL, SOFTNESS, find_intercept, optimise

# Epochs between looks at the number of support vectors.
TRIAL_EPOCHS = 2


class RowProducts:
    """The dot products of the centred rows, which serve every class."""

    def __init__(self, X: Matrix, mean: Vector, n_jobs: int | None) -> None:
        placed, norms = place_rows(X, Frame(mean, 1.0), np.float64, 0, len(X), 1)
        self.values = ComputedMatrix(Formula(LINEAR, 1, 0.0), placed, norms, 0, n_jobs).block(
            np.arange(len(X))
        )
        self.rows, self.mean = placed, mean


class PairAscent:
    """As `CoordinateAscent`. Forces change in pairs, so they balance. An epoch is a step a row."""

    imbalance, first_tol = 0.0, 1e-3

    def __init__(self, products: RowProducts, signs: Vector, prices: Vector, hinge: bool) -> None:
        self.products, self.epochs, count = products, 0.0, len(signs)
        limits = signs * (prices if hinge else np.where(prices > 0, np.inf, 0))
        self.state = np.zeros((POSITION + 1, products.values.shape[1]))
        self.state[[LOW, HIGH, RESIDUAL], :count] = np.minimum(limits, 0), np.maximum(limits, 0), signs
        self.state[SOFTNESS, :count] = 0 if hinge else 0.5 / np.where(prices > 0, prices, 1)

    def run(self, tol: float, most_epochs: float) -> None:
        """Go on until no two margins are `tol` apart from where their forces want them."""
        products, count = self.products, len(self.products.rows)
        while self.epochs < most_epochs:
            allowed = TRIAL_EPOCHS * count
            steps = optimise(products.values, self.state, count, 0.0, tol, allowed)
            self.epochs += (1 + steps) / count
            if steps < allowed:
                break
            # With more support vectors than columns their products are singular, and steps zigzag.
            if np.count_nonzero(self.state[COEF]) > products.rows.shape[1]:
                self.epochs = np.inf
        pulls = self.state[COEF, :count]
        used = np.flatnonzero(pulls)
        self.forces, self.coef = np.abs(pulls), np.einsum("i,ij", pulls[used], products.rows[used])
        self.intercept = find_intercept(self.state, count, 0.0) - np.einsum("i,i", self.coef, products.mean)
