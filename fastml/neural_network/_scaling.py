"""Standardising inputs and targets for training, and moving weights between those units and the user's."""

import operator
from functools import partial
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.table import Table, read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.moments import Moments, column_moments, merge_moments
from fastml._primitives.tile import tile_columns
from fastml.neural_network._network import ACTIVATION, UNITS, Network, glorot_limit, weight_matrices
from fastml.neural_network._steps import Rows


def _weight_above(low: Vector, X: Matrix, weights: Vector | None, start: int, stop: int) -> Vector:
    above = X[start:stop] > low
    if weights is None:
        return above.sum(axis=0, dtype=np.int32).astype(np.float64)
    return np.einsum("i,ij->j", weights[start:stop], above)


class Scaling:
    """The network sees `(X - shift) * factor`, and its outputs `y` stand for `y * unit + centre`.

    An input's scale is its deviation over the root of the share of rows above its minimum. That is the
    plain deviation for a measurement, but leaves a rare flag or a mostly blank pixel near its own size,
    where dividing by the deviation would let one stray row swamp the rest. A constant column is left out.
    """

    #: Whether a whole `fit` has shaped the network, rather than calls of `partial_fit` alone.
    settled = False

    def __init__(
        self,
        X: Matrix,
        inputs: Moments,
        targets: Matrix,
        weights: Vector | None,
        output: str,
        standardize: bool,
        n_jobs: int | None,
    ) -> None:
        self.inputs, self.output, self.standardize, self.dtype = inputs, output, standardize, X.dtype.name
        count = partial(_weight_above, self.inputs.low.astype(X.dtype))
        self.above: Vector = reduce_blocks(count, operator.add, (X, weights), 2 * X.shape[1], n_jobs)
        self.targets: Any = None
        if output in ("identity", "exp"):
            self.targets = column_moments(Table(read_only(targets), None, "y"), weights, n_jobs)
        self._derive()

    def _derive(self) -> None:
        n_columns = len(self.above)
        self.shift, self.factor = np.zeros(n_columns), np.ones(n_columns)
        self.centre, self.unit = np.zeros(1), np.ones(1)
        if not self.standardize:
            return
        # Rounded as the kernel will have it, since an error in the shift grows with the factor.
        self.shift = self.inputs.mean.astype(self.dtype).astype(np.float64)
        share = self.above / np.where(self.inputs.weight, self.inputs.weight, 1)
        self.factor = np.sqrt(share) * _reciprocal(self.inputs.deviation)
        if self.output == "identity":
            self.centre, self.unit = self.targets.mean, self.targets.deviation
        elif self.output == "exp":
            self.unit = np.where(self.targets.mean > 0, self.targets.mean, 1.0)

    def stored(self) -> dict[str, Any]:
        """Return plain state for `resume`."""
        summaries = {
            name: getattr(self, name) and tuple(getattr(self, name)) for name in ("inputs", "targets")
        }
        return vars(self) | summaries

    def resume(
        self,
        stored: dict[str, Any],
        fitted: Network,
        origin: Vector | float,
        network: Network,
        random: np.random.Generator,
    ) -> None:
        """Count the rows of earlier calls too, and fill `network` from `fitted`, a network on `X - origin`.

        After a `fit`, `network` computes what `fitted` does. In a stream, whose first rows say little about
        the scale, it keeps the standardised weights instead, with random ones for what has begun to vary.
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
        self.settled |= stored["settled"]
        frame = vars(self) if self.settled else stored

        matrices = weight_matrices(network)
        for matrix, given in zip(matrices, weight_matrices(fitted), strict=True):
            matrix[:] = given
        first, last = matrices[0], matrices[-1]
        first[-1] += np.einsum("i,ij->j", (frame["shift"] - origin).astype(self.dtype), first[:-1])
        first[:-1] *= _reciprocal(frame["factor"]).astype(self.dtype)[:, None]
        if self.output == "exp":
            last[-1] -= np.log(frame["unit"])
        elif self.output == "identity":
            last[-1] -= frame["centre"]
            last *= _reciprocal(frame["unit"])
        for matrix, lines, name in ((first, first[:-1], "factor"), (last, last.T, "unit")):
            if (woken := (frame[name] == 0) & (getattr(self, name) > 0)).any():
                limit = glorot_limit(network, matrix)
                lines[woken] = random.uniform(-limit, limit, (woken.sum(), lines.shape[1]))

    def rows(self, X: Matrix, targets: Matrix, weights: Vector) -> Rows:
        """Return what the kernels train on. Only a column-major X is copied."""
        if self.targets is not None:
            targets = (targets - self.centre) * _reciprocal(self.unit)
        frame = np.zeros((2, X.shape[1] + tile_columns(X.dtype)), X.dtype)
        frame[:, : X.shape[1]] = self.shift, self.factor
        targets = np.array(targets, X.dtype, order="C")
        return Rows(read_only(np.ascontiguousarray(X)), frame[0], frame[1], targets, weights)

    def fold(self, network: Network) -> tuple[Network, Vector]:
        """Change `network` to work on `X - origin` in the user's units; return it and that origin.

        The origin is zero but for columns so far from zero that a bias would lose a quarter of its digits.
        """
        matrices = weight_matrices(network)
        first, last = matrices[0], matrices[-1]
        origin = np.where(abs(self.shift * self.factor) > np.finfo(self.dtype).eps ** -0.25, self.shift, 0)
        with np.errstate(over="ignore", invalid="ignore"):  # The caller looks at the result.
            if self.output == "exp":
                last[-1] += np.log(self.unit)
            elif self.output == "identity":
                last *= self.unit
                last[-1] += self.centre
            first[:-1] *= self.factor.astype(self.dtype)[:, None]
            first[-1] -= np.einsum("i,ij->j", (self.shift - origin).astype(self.dtype), first[:-1])
        return network, origin

    def loss_unit(self) -> float:
        """Return what turns a standardised loss into the user's units; with several targets, on average."""
        if self.output == "identity":
            with np.errstate(over="ignore"):
                return float(np.mean(self.unit**2)) / len(self.targets.mean)
        return float(np.mean(self.unit)) if self.output == "exp" else 1.0


def _reciprocal(values: Vector) -> Vector:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
