"""The fitted network: public weights that a user may edit, and the padded form that the kernels read."""

from functools import cached_property
from itertools import pairwise
from operator import is_
from typing import Any

import numpy as np

from fastml._core.estimator import Estimator
from fastml._core.types import Array, Data, Matrix, Vector
from fastml.neural_network._bends import check_bends
from fastml.neural_network._forward import predict
from fastml.neural_network._network import UNITS, Network, copy_network, empty_network, weight_matrices


class _FittedNetwork(Estimator):
    n_jobs: int | None
    coefs_: list[Matrix]
    intercepts_: list[Vector]
    bends_: Matrix | None
    n_outputs_: int
    out_activation_: str
    _activation_: str
    #: If some columns lie so far from zero that `intercepts_[0]` has lost digits to them: an origin near
    #: the data, the biases for `X - origin`, and the rows of the public first layer that these stand for.
    _far_: tuple[Vector, Vector, Matrix] | None

    def _pack(self, dtype: Any) -> Network:
        """Return a new network that holds `coefs_` and `intercepts_`."""
        units = [self.n_features_in_, *(len(intercept) for intercept in self.intercepts_)]
        shapes = [np.shape(coef) for coef in self.coefs_]
        if shapes != list(pairwise(units)) or units[-1] != self.n_outputs_ or len(units) < 2:
            raise ValueError(
                f"coefs_ has shapes {shapes}, which do not join {units[0]} inputs to {self.n_outputs_} "
                f"outputs through intercepts_ of lengths {units[1:]}."
            )
        network = empty_network(units, self._activation_, self.out_activation_, dtype)
        for matrix, coef, intercept in zip(
            weight_matrices(network), self.coefs_, self.intercepts_, strict=True
        ):
            matrix[:-1], matrix[-1] = coef, intercept
        return network

    @cached_property
    def _packed(self) -> tuple[Network, list[Array]]:
        """The padded network, and the views of it that `coefs_` and `intercepts_` were when it was made."""
        return self._pack(np.float64), []

    def _network(self, dtype: Any) -> tuple[Network, Vector | float]:
        """Return the network as the user has left it, for input of `dtype`, and the origin of its inputs."""
        network, views = self._packed
        current = [*self.coefs_, *self.intercepts_]
        dtype = np.promote_types(dtype, network.weights.dtype)
        intact = len(views) == len(current) and all(map(is_, views, current))
        if not (
            intact and network.layers[0, UNITS] == self.n_features_in_ and dtype == network.weights.dtype
        ):
            network = self._pack(dtype)
        if self._far_ is not None:
            origin, biases, published = self._far_
            centred = copy_network(network)
            first = weight_matrices(centred)[0]
            if np.array_equal(_far_rows(first, origin), published):
                first[-1] = biases
                return centred, origin
        return network, 0.0

    def _outputs(self, X: Data) -> Matrix:
        table = self._check_input(X)
        bends = check_bends(self.bends_, self.n_features_in_)
        return predict(*self._network(table.values.dtype), bends, table, self.n_jobs)

    def _migrate(self, stored: int) -> None:
        if stored == 1:
            self.bends_ = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            single = np.asarray(self.coefs_[0]).dtype == np.float32
            self.__dict__.update(_linked(self._pack(np.float32 if single else np.float64)))


def publish(network: Network, origin: Vector) -> dict[str, Any]:
    """Return the fitted attributes for a network on `X - origin`, which they take over."""
    if not origin.any():
        return _linked(network) | {"_far_": None}
    first = weight_matrices(network)[0]
    biases = first[-1].copy()
    first[-1] -= np.einsum("i,ij->j", origin, first[:-1])
    return _linked(network) | {"_far_": (origin, biases, _far_rows(first, origin))}


def _far_rows(first: Matrix, origin: Vector) -> Matrix:
    return first[np.append(origin != 0, True)]


def _linked(network: Network) -> dict[str, Any]:
    """Return the public weights as views of `network`, so that an edit in place reaches the kernels."""
    matrices = weight_matrices(network)
    coefs, intercepts = [matrix[:-1] for matrix in matrices], [matrix[-1] for matrix in matrices]
    return {"coefs_": coefs, "intercepts_": intercepts, "_packed": (network, coefs + intercepts)}
