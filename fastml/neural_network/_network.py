"""How a network lies in memory: each layer's matrices, padded to whole tiles, in flat arrays.

A layer's values end in a column of ones and its weights in a row of biases, so the tile adds the bias,
and finds its gradient, with no code of their own.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastml._core.compile import helper
from fastml._core.memory import require_memory
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns

ACTIVATIONS = ("identity", "relu", "tanh", "logistic", "exp", "softmax")
IDENTITY, RELU, TANH, LOGISTIC, EXP, SOFTMAX = range(len(ACTIVATIONS))

# The columns of `Network.layers`. The last three are where a layer starts: in a row of all layers' values,
# among the weights that lead out of it, and among their transposes.
UNITS, WIDTH, ACTIVATION, VALUES_AT, WEIGHTS_AT, TRANSPOSE_AT = range(6)

#: A matrix within a flat array: its start, rows and columns.
Place = tuple[int, int, int]


class Network(NamedTuple):
    """`layers` has a row for each layer from the input to the output, then one that holds the totals."""

    layers: Indices
    weights: Vector


def empty_network(units: Sequence[int], hidden: str, output: str, dtype: Any) -> Network:
    """Return a network of zeros with `units[i]` units in layer i."""
    widths = [round_up(round_up(count + 1, TILE_ROWS), tile_columns(dtype)) for count in units]
    activations = ["identity", *[hidden] * (len(units) - 2), output]
    layers, values_at, weights_at, transpose_at = [], 0, 0, 0
    for layer, (count, width) in enumerate(zip(units, widths, strict=True)):
        layers.append(
            (count, width, ACTIVATIONS.index(activations[layer]), values_at, weights_at, transpose_at)
        )
        values_at += width
        if layer + 1 < len(units):
            weights_at += (count + 1) * widths[layer + 1]
            transpose_at += units[layer + 1] * width if layer else 0
    layers.append((0, 0, 0, values_at, weights_at, transpose_at))
    # Training holds the weights five times: as they are, transposed, two averages, and the best so far.
    n_bytes = 5 * weights_at * np.dtype(dtype).itemsize
    require_memory(n_bytes, f"A network with layers of {list(units)}", "Lower hidden_layer_sizes.")
    return Network(np.array(layers, np.intp), aligned_zeros((weights_at,), dtype))


def copy_network(network: Network) -> Network:
    """Return a network with weights of its own."""
    weights = aligned_zeros(network.weights.shape, network.weights.dtype)
    weights[:] = network.weights
    return Network(network.layers, weights)


def is_linear(network: Network) -> bool:
    """Return whether the network has no hidden layer with a curved activation."""
    return not network.layers[1:-2, ACTIVATION].any()


def glorot_limit(network: Network, matrix: Matrix) -> float:
    """Return the limit of the uniform random weights that one of the `weight_matrices` starts with."""
    logistic = len(network.layers) > 3 and network.layers[1, ACTIVATION] == LOGISTIC
    return math.sqrt((2 if logistic else 6) / (sum(matrix.shape) - 1))


def weight_matrices(network: Network) -> list[Matrix]:
    """Return a view of each layer's weights without the padding; the last row holds the biases."""
    layers = network.layers.tolist()
    return [
        network.weights[source[WEIGHTS_AT] : target[WEIGHTS_AT]].reshape(-1, target[WIDTH])[
            :, : target[UNITS]
        ]
        for source, target in pairwise(layers[:-1])
    ]


def row_cost(network: Network) -> float:
    """Return the cost of one row's forward pass, in the units of `fastml._core.blocks`."""
    return network.weights.nbytes / 64 + float(network.layers[-1, VALUES_AT])


@helper
def values_of(layers: Indices, layer: int, capacity: int, start: int, count: int) -> Place:
    """Find `count` rows, from `start` on, of one layer's values in a buffer with room for `capacity` rows."""
    stride = entry(layers, (layer, WIDTH))
    return entry(layers, (layer, VALUES_AT)) * capacity + start * stride, count, stride


@helper
def weights_of(layers: Indices, layer: int) -> Place:
    """Find the weights that lead out of `layer`."""
    n_rows = entry(layers, (layer, UNITS)) + 1
    return entry(layers, (layer, WEIGHTS_AT)), n_rows, entry(layers, (layer + 1, WIDTH))


@helper
def transpose_of(layers: Indices, layer: int) -> Place:
    """Find the transpose of the weights that lead out of a hidden `layer`, without the biases."""
    n_rows = entry(layers, (layer + 1, UNITS))
    return entry(layers, (layer, TRANSPOSE_AT)), n_rows, entry(layers, (layer, WIDTH))


@intrinsic
def matrix_at(_typing: Any, flat: Any, place: Any) -> Any:
    """Return `flat[start:][: n_rows * n_columns].reshape(n_rows, n_columns)`, at no cost."""
    kind = flat.copy(ndim=2)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        from numba.np.arrayobj import populate_array  # Slow to import, and a cached kernel has no need of it.

        start, *shape = cgutils.unpack_tuple(builder, values[1])
        first = builder.gep(context.make_array(flat)(context, builder, values[0]).data, [start])
        matrix, size = context.make_array(kind)(context, builder), cgutils.intp_t(flat.dtype.bitwidth // 8)
        populate_array(matrix, first, shape, [builder.mul(shape[1], size), size], size, None)
        return matrix._getvalue()

    return kind(flat, types.UniTuple(types.intp, 3)), generate
