"""Standardising inputs and targets for training, and moving weights between those units and the user's."""

import operator
from functools import partial
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.parameters import check_flag
from fastml._core.table import Table, read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.moments import Moments, column_moments, merge_moments
from fastml._primitives.tile import aligned_zeros, tile_columns
from fastml.neural_network._network import ACTIVATION, UNITS, Network, weight_matrices
from fastml.neural_network._steps import Rows


def _weight_above(low: Vector, X: Matrix, weights: Vector | None, start: int, stop: int) -> Vector:
    above = X[start:stop] > low
    if weights is None:
        return above.sum(axis=0, dtype=np.int32).astype(np.float64)
    return np.einsum("i,ij->j", weights[start:stop], above)


class Scaling:
    """The network sees `(X - shift) * factor`, and its outputs `y` stand for `y * unit + origin`.

    An input's scale is its deviation over the root of the share of rows above its minimum. That is the
    plain deviation for a measurement, but leaves a rare flag or a mostly blank pixel near its own size,
    where dividing by the deviation would let one stray row swamp the rest. A constant column is left out.
    """

    def __init__(
        self,
        table: Table,
        targets: Matrix,
        weights: Vector | None,
        output: str,
        standardize: bool,
        n_jobs: int | None,
    ) -> None:
        X, self.output, self.standardize = table.values, output, check_flag("standardize", standardize)
        self.single = X.dtype == np.float32
        self.inputs = column_moments(table, weights, n_jobs)
        count = partial(_weight_above, self.inputs.low.astype(X.dtype))
        self.above: Vector = reduce_blocks(count, operator.add, (X, weights), 2 * X.shape[1], n_jobs)
        self.targets: Any = None
        if output in ("identity", "exp"):
            self.targets = column_moments(Table(read_only(targets), None, "y"), weights, n_jobs)
        self._derive()

    def _derive(self) -> None:
        n_columns = len(self.above)
        self.shift, self.factor = np.zeros(n_columns), np.ones(n_columns)
        self.origin, self.unit = np.zeros(1), np.ones(1)
        if not self.standardize:
            return
        # Rounded as the kernel will have it, since an error in the shift grows with the factor.
        self.shift = self.inputs.mean.astype(np.float32 if self.single else np.float64).astype(np.float64)
        self.factor = np.sqrt(self.above / self.inputs.weight) * _reciprocal(self.inputs.deviation)
        if self.output == "identity":
            self.origin, self.unit = self.targets.mean, self.targets.deviation
        elif self.output == "exp":
            self.unit = np.where(self.targets.mean > 0, self.targets.mean, 1.0)

    def stored(self) -> dict[str, Any]:
        """Return plain state for `resume`."""
        summaries = {
            name: getattr(self, name) and tuple(getattr(self, name)) for name in ("inputs", "targets")
        }
        return vars(self) | summaries

    def resume(self, stored: dict[str, Any], fitted: Network, network: Network) -> None:
        """Count the rows of earlier calls too, and put the standardised weights of `fitted` into `network`.

        Where a column has been constant so far, `network` keeps its random weights.
        """
        described = [UNITS, ACTIVATION]
        if not np.array_equal(fitted.layers[:, described], network.layers[:, described]):
            raise ValueError(
                "hidden_layer_sizes, activation, loss and the columns of y must stay as they were to go on "
                "training. Fit a clone to start afresh."
            )
        if stored["standardize"] != self.standardize:
            raise ValueError(
                "standardize must stay as it was to go on training. Fit a clone to start afresh."
            )
        new, old = self.inputs, Moments(*stored["inputs"])
        self.inputs = merge_moments(new, old)
        self.above = np.where(new.low > old.low, new.weight, self.above)
        self.above += np.where(old.low > new.low, old.weight, stored["above"])
        self.targets = self.targets and merge_moments(self.targets, Moments(*stored["targets"]))
        self._derive()

        matrices = [matrix.astype(np.float64) for matrix in weight_matrices(fitted)]
        first, last, factor, unit = matrices[0], matrices[-1], stored["factor"], stored["unit"]
        first[-1] += np.einsum("i,ij->j", stored["shift"], first[:-1])
        with np.errstate(divide="ignore", invalid="ignore"):
            first[:-1] /= factor[:, None]
            last[-1] -= np.log(unit) if self.output == "exp" else stored["origin"]
            last /= 1 if self.output == "exp" else unit
        for view, matrix in zip(weight_matrices(network), matrices, strict=True):
            np.copyto(view, matrix, where=np.isfinite(matrix))

    def rows(self, X: Matrix, targets: Matrix, weights: Vector) -> Rows:
        """Return what the kernels train on. Only a column-major X is copied."""
        if self.targets is not None:
            targets = (targets - self.origin) * _reciprocal(self.unit)
        frame = np.zeros((2, X.shape[1] + tile_columns(X.dtype)), X.dtype)
        frame[:, : X.shape[1]] = self.shift, self.factor
        targets = np.array(targets, X.dtype, order="C")
        return Rows(read_only(np.ascontiguousarray(X)), frame[0], frame[1], targets, weights)

    def fold(self, network: Network) -> Network:
        """Return the network that computes, in the user's units, what `network` does in standardised ones."""
        folded = network._replace(weights=aligned_zeros(network.weights.shape, network.weights.dtype))
        folded.weights[:] = network.weights
        matrices = weight_matrices(folded)
        first, last = matrices[0], matrices[-1]
        with np.errstate(over="ignore", invalid="ignore"):  # The caller looks at the result.
            last *= 1 if self.output == "exp" else self.unit
            last[-1] += np.log(self.unit) if self.output == "exp" else self.origin
            first[:-1] *= self.factor[:, None]
            first[-1] -= np.einsum("i,ij->j", self.shift, first[:-1])
        return folded

    def loss_unit(self) -> float:
        """Return what turns a standardised loss into the user's units; with several targets, on average."""
        if self.output == "identity":
            return float(np.mean(self.unit**2)) / len(self.targets.mean)
        return float(np.mean(self.unit))


def _reciprocal(values: Vector) -> Vector:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
