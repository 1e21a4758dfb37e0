"""The forward pass over a slice of rows, which training and prediction share."""

from typing import Any

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import helper, kernel
from fastml._core.table import Table
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.chunks import copy_shifted
from fastml._primitives.elementary import exp
from fastml._primitives.lanes import fma, maximum, width, zeros
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, aligned_zeros, fold_tile, round_up
from fastml.neural_network._bends import bend
from fastml.neural_network._network import (
    ACTIVATION,
    LOGISTIC,
    RELU,
    SOFTMAX,
    TANH,
    UNITS,
    VALUES_AT,
    WIDTH,
    Network,
    matrix_at,
    row_cost,
    values_of,
    weights_of,
)

# Four tiles use each column of weights while it is in cache, and a batch of 200 still makes nine tasks.
SLICE_ROWS = 4 * TILE_ROWS


@helper(inline=False)
def _squash(values: Matrix, row: int, units: int, activation: int) -> None:
    """Apply, in place, one of the activations that are made from an exponential."""
    like = zeros(values.dtype, 1)
    shift, factor = 0.0, -2.0 if activation == TANH else -1.0 if activation == LOGISTIC else 1.0
    if activation == SOFTMAX:
        shift = entry(values, (row, 0))
        for unit in range(units):
            shift = entry(values, (row, unit)) if entry(values, (row, unit)) > shift else shift
    for unit in range(0, units, width(like)):
        power = exp((load(values, (row, unit), like) - shift) * factor)
        if factor < 0:  # tanh(z) = 2 logistic(2z) - 1
            power = -factor / (1 + power) + (1 + factor)
        store(values, (row, unit), power)
    if activation == SOFTMAX:
        total = 0.0
        for unit in range(units):
            total += entry(values, (row, unit))
        for unit in range(0, units, width(like)):
            store(values, (row, unit), load(values, (row, unit), like) / total)


@helper
def _fill_columns(
    inputs: Matrix, matrix: Matrix, outputs: Matrix, column: int, count: int, floor: float, like: Any
) -> int:
    """Fill as many columns of `outputs` as `like` has lanes; return the next column."""
    for row in range(0, count, TILE_ROWS):
        sums = fold_tile(fma, like, inputs, row, matrix, column, 0, len(matrix))
        for offset in range(TILE_ROWS):
            store(outputs, (row + offset, column), maximum(floor, sums[offset]))
    return column + width(like)


@helper(inline=False)
def forward(layers: Indices, weights: Vector, values: Vector, capacity: int, start: int, count: int) -> None:
    """Fill `count` rows of every layer's values from those of the input layer."""
    whole, narrow = zeros(weights.dtype, TILE_REGISTERS), zeros(weights.dtype, 1)
    padded = (count + TILE_ROWS - 1) // TILE_ROWS * TILE_ROWS
    for layer in range(len(layers) - 2):
        inputs = matrix_at(values, values_of(layers, layer, capacity, start, padded))
        outputs = matrix_at(values, values_of(layers, layer + 1, capacity, start, padded))
        matrix = matrix_at(weights, weights_of(layers, layer))
        units, activation = entry(layers, (layer + 1, UNITS)), entry(layers, (layer + 1, ACTIVATION))
        floor = 0.0 if activation == RELU else -np.inf
        for row in range(count):
            inputs[row, len(matrix) - 1] = 1
        column = 0
        while units - column > width(whole) // 2:
            column = _fill_columns(inputs, matrix, outputs, column, count, floor, whole)
        while column < units:
            column = _fill_columns(inputs, matrix, outputs, column, count, floor, narrow)
        if activation > RELU:
            for row in range(count):
                _squash(outputs, row, units, activation)


@kernel
def _predict_rows(
    X: Matrix,
    origin: Vector,
    layers: Indices,
    weights: Vector,
    values: Vector,
    outputs: Matrix,
    start: int,
    stop: int,
) -> bool:
    """Write the network's outputs for rows start..stop; return whether those rows are finite."""
    capacity = len(values) // entry(layers, (len(layers) - 1, VALUES_AT))
    inputs = matrix_at(values, values_of(layers, 0, capacity, 0, capacity))
    last = matrix_at(values, values_of(layers, len(layers) - 2, capacity, 0, capacity))
    finite = True
    for first in range(start, stop, capacity):
        count = capacity if first + capacity < stop else stop - first
        copy_shifted(X, first, count, origin, inputs)
        for row in range(count):
            for column in range(X.shape[1]):
                finite &= abs(entry(inputs, (row, column))) < np.inf
        forward(layers, weights, values, capacity, np.intp(0), count)  # A literal 0 would compile it again.
        for row in range(count):
            for column in range(outputs.shape[1]):
                outputs[first + row, column] = entry(last, (row, column))
    return finite


def value_buffer(network: Network, n_rows: int) -> Vector:
    """Return room for every layer's values on `n_rows` rows, padded to whole tiles."""
    size = round_up(n_rows, TILE_ROWS) * int(network.layers[-1, VALUES_AT])
    return aligned_zeros((size,), network.weights.dtype)


def predict(
    network: Network, origin: Vector | float, bends: Matrix | None, table: Table, n_jobs: int | None
) -> Matrix:
    """Return the outputs for each row of `table`, bent and less `origin`, in the network's dtype."""
    outputs = np.empty((len(table.values), network.layers[-2, UNITS]), network.weights.dtype)
    padded_origin = np.zeros(network.layers[0, WIDTH])
    padded_origin[: table.values.shape[1]] = origin

    def block(X: Matrix, start: int, stop: int) -> None:
        values = value_buffer(network, min(stop - start, SLICE_ROWS))
        results = outputs
        if bends is not None:
            X, results, start, stop = bend(X[start:stop], bends), outputs[start:stop], 0, stop - start
        if not _predict_rows(X, padded_origin, *network, values, results, start, stop):
            table.require_finite()

    for_blocks(block, (table.values,), row_cost(network), n_jobs, SLICE_ROWS)
    return outputs
