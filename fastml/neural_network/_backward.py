"""Backpropagation: errors from the output back through a slice of rows, then gradients and updates."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import helper, pasted
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch, store
from fastml._primitives.lanes import fma, select, sqrt, total, width, zeros
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, dot_tile
from fastml.neural_network._network import (
    ACTIVATION,
    EXP,
    IDENTITY,
    LOGISTIC,
    RELU,
    SOFTMAX,
    TANH,
    UNITS,
    matrix_at,
    transpose_of,
    values_of,
    weights_of,
)

# The last leaves the weights alone, and subtracts `rate` times the summed gradient from the velocities.
ADAM, MOMENTUM, NESTEROV, GRADIENT_ONLY = range(4)

# The weights and averages of an idle unit decay until they are subnormal, where arithmetic is up to 100
# times slower. Standardised values this small count for nothing, and the square of this is still normal.
NEGLIGIBLE = 1e-18


class Optimiser(NamedTuple):
    """One of the methods above and its settings. `decay` is Adam's first beta, or the momentum."""

    method: int
    rate: float
    alpha: float
    decay: float
    square_decay: float
    epsilon: float


class Buffers(NamedTuple):
    """A batch's values and errors, with room for `capacity` rows, and three mirrors of the weights."""

    capacity: int
    values: Vector
    errors: Vector
    transposes: Vector
    velocities: Vector
    squares: Vector


@helper
def _flush(v: Any) -> Any:
    return select(abs(v) < NEGLIGIBLE, 0.0, v)


@pasted
def output_errors(
    layers: Indices, buffers: Buffers, start: int, targets: Matrix, weights: Vector, chosen: Indices
) -> tuple[float, float]:
    """Fill the output layer's errors for the `chosen` rows; return their weighted loss and their weight.

    Each output activation is paired with the loss whose slope in the layer's sums is `output - target`.
    """
    last = len(layers) - 2
    place = values_of(layers, last, buffers.capacity, start, len(chosen))
    outputs, errors = matrix_at(buffers.values, place), matrix_at(buffers.errors, place)
    activation, loss, slice_weight = entry(layers, (last, ACTIVATION)), 0.0, 0.0
    for row in range(len(chosen)):
        source = entry(chosen, row)
        weight = entry(weights, source) if len(weights) else 1.0
        slice_weight += weight
        for unit in range(entry(layers, (last, UNITS))):
            output = np.float64(entry(outputs, (row, unit)))
            if activation == SOFTMAX:  # The one target is the class's number.
                target = np.float64(entry(targets, (source, 0)) == unit)
            else:
                target = np.float64(entry(targets, (source, unit)))
            error = output - target
            errors[row, unit] = 0.0 if abs(error) < NEGLIGIBLE else weight * error
            if activation == IDENTITY:
                loss += weight * error * error / 2
            elif activation == EXP:
                loss += weight * (error + (target * math.log(target / output) if target else 0.0))
            elif activation == LOGISTIC:
                loss -= weight * math.log((output if target else 1 - output) + NEGLIGIBLE)
        if activation == SOFTMAX:
            likelihood = entry(outputs, (row, int(entry(targets, (source, 0)))))
            loss -= weight * math.log(likelihood + NEGLIGIBLE)
    return loss, slice_weight


@helper(inline=False)
def backward(layers: Indices, buffers: Buffers, start: int, count: int) -> None:
    """Fill `count` rows of every hidden layer's errors from those of the output layer."""
    like = zeros(buffers.values.dtype, TILE_REGISTERS)
    padded = (count + TILE_ROWS - 1) // TILE_ROWS * TILE_ROWS
    for layer in range(len(layers) - 3, 0, -1):
        values = matrix_at(buffers.values, values_of(layers, layer, buffers.capacity, start, padded))
        errors = matrix_at(buffers.errors, values_of(layers, layer, buffers.capacity, start, padded))
        later = matrix_at(buffers.errors, values_of(layers, layer + 1, buffers.capacity, start, padded))
        transpose = matrix_at(buffers.transposes, transpose_of(layers, layer))
        activation = entry(layers, (layer, ACTIVATION))
        for column in range(0, entry(layers, (layer, UNITS)), width(like)):
            for row in range(0, count, TILE_ROWS):
                sums = dot_tile(later[:, : len(transpose)], row, transpose, column)
                for offset in range(TILE_ROWS):
                    error, value = sums[offset], load(values, (row + offset, column), like)
                    if activation == RELU:
                        error = select(value > 0, error, 0.0)
                    elif activation != IDENTITY:
                        error = error * ((1.0 if activation == TANH else 0.0) + value) * (1 - value)
                    store(errors, (row + offset, column), error)


@helper(inline=False)
def update(
    layers: Indices,
    weights: Vector,
    buffers: Buffers,
    optimiser: Optimiser,
    part: Indices,
    count: int,
    slice_weights: Vector,
    step: int,
) -> float:
    """Move a `part` of the weights, some rows of one column of tiles; return their penalty before it."""
    layer, column, start, stop = entry(part, 0), entry(part, 1), entry(part, 2), entry(part, 3)
    method, rate, alpha, decay, square_decay, epsilon = optimiser
    inputs = matrix_at(buffers.values, values_of(layers, layer, buffers.capacity, 0, count)).T[:, :count]
    errors = matrix_at(buffers.errors, values_of(layers, layer + 1, buffers.capacity, 0, count))
    matrix = matrix_at(weights, weights_of(layers, layer))
    velocities = matrix_at(buffers.velocities, weights_of(layers, layer))
    squares = matrix_at(buffers.squares, weights_of(layers, layer))
    if method == ADAM:  # Both averages start at zero, which this corrects for.
        rate *= math.sqrt(1 - square_decay ** float(step)) / (1 - decay ** float(step))
    batch_weight = 0.0
    for index in range(len(slice_weights)):
        batch_weight += entry(slice_weights, index)
    share = 1.0 if method == GRADIENT_ONLY else 1 / batch_weight
    like = penalty = zeros(weights.dtype, TILE_REGISTERS)
    for first in range(start, stop, TILE_ROWS):
        for row in range(first, first + TILE_ROWS):  # Far apart in a large layer, and needed after the tile.
            for line in range(column, column + width(like), CACHE_LINE_BYTES // weights.itemsize):
                prefetch(matrix, (row, line))
                prefetch(velocities, (row, line))
                prefetch(squares, (row, line))
        sums = dot_tile(inputs, first, errors, column)
        for row in range(first, first + TILE_ROWS if first + TILE_ROWS < stop else stop):
            at = (row, column)
            weight, velocity = load(matrix, at, like), load(velocities, at, like) * decay
            pull = weight * (alpha if row < len(matrix) - 1 else 0.0)
            penalty = fma(pull, weight, penalty)
            gradient = _flush((sums[row - first] + pull) * share)
            if method == ADAM:
                velocity = fma(gradient, 1 - decay, velocity)
                square = fma(gradient * gradient, 1 - square_decay, load(squares, at, like) * square_decay)
                store(squares, at, square + NEGLIGIBLE**2)
                weight -= velocity * rate / (sqrt(square) + epsilon)
            else:
                velocity -= gradient * rate
                if method != GRADIENT_ONLY:
                    weight += velocity * decay - gradient * rate if method == NESTEROV else velocity
            store(velocities, at, _flush(velocity))
            store(matrix, at, _flush(weight))
    if layer:  # No error is passed back to the inputs, nor to a bias.
        transpose = matrix_at(buffers.transposes, transpose_of(layers, layer))
        for unit in range(
            column, column + width(like) if column + width(like) < len(transpose) else len(transpose)
        ):
            for row in range(start, stop - (stop == len(matrix))):
                transpose[unit, row] = entry(matrix, (row, unit))
    return total(penalty) / 2
