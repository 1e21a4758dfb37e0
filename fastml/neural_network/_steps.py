"""Training steps as a list of tasks, which threads work through with no Python in between.

A batch has two phases. First each task takes a slice of its rows forwards and backwards; then each task
updates a part of the weights. A thread claims a task only once all earlier phases are done, so it never
holds one while it waits, and may leave at any time. What a task computes does not depend on who runs it.

Each thread starts a phase at a place of its own, so it mostly meets the same buffers and weights in every
batch, and they stay in its core's cache.
"""

from typing import NamedTuple

import numpy as np

from fastml._core.compile import kernel, pasted
from fastml._core.memory import require_memory
from fastml._core.threads import run_tasks, thread_count
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, load_first, prefetch, store
from fastml._primitives.atomic import add_one, claim, read_counter
from fastml._primitives.lanes import width, zeros
from fastml._primitives.rows import prefetch_row
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns
from fastml.neural_network._backward import Buffers, Optimiser, backward, output_errors, update
from fastml.neural_network._forward import SLICE_ROWS, forward, value_buffer
from fastml.neural_network._network import (
    TRANSPOSE_AT,
    VALUES_AT,
    WIDTH,
    Network,
    matrix_at,
    row_cost,
    values_of,
    weight_matrices,
)

# A cache line apart.
DONE, CLAIMS = 0, 8
# Rows of weights in one task: with a batch of 200, about as much work as a slice of a small network.
PART_ROWS = 12 * TILE_ROWS
# In the units of `fastml._core.blocks`: some tens of milliseconds between looks at Ctrl-C,
CALL_COST = 100_000_000
# and the least that a batch, and a whole pass, must cost to repay another thread.
BATCH_COST_PER_THREAD, SMALLEST_SHARED_PASS = 50_000, 1_500_000
# Looks at the counter, about a millisecond, before a thread concludes that it is only in the way.
PATIENCE = 1_000_000


class Rows(NamedTuple):
    """The network sees `(X - shift) * factor`, both padded to whole tiles. Empty `weights` are all 1."""

    X: Matrix
    shift: Vector
    factor: Vector
    targets: Matrix
    weights: Vector


@pasted
def _gather(rows: Rows, chosen: Indices, inputs: Matrix) -> None:
    """Copy the `chosen` rows, standardised, to `inputs`."""
    X, like = rows.X, zeros(inputs.dtype, 1)
    for row in range(len(chosen)):  # All at once, so that the waits for memory overlap.
        prefetch_row(X, entry(chosen, row))
        prefetch(rows.targets, (entry(chosen, row), 0))
    for row in range(len(chosen)):
        for column in range(0, X.shape[1], width(like)):
            given = load_first(X, (entry(chosen, row), column), like, X.shape[1] - column)
            centred = given - load(rows.shift, column, like)
            store(inputs, (row, column), centred * load(rows.factor, column, like))


class Board(NamedTuple):
    """The tasks of one pass over `order`. A task's place is its slice, or after those its part."""

    order: Indices
    batch_size: int
    steps_done: int
    parts: Indices
    #: The sum of the row weights in each slice of the present batch.
    slice_weights: Vector
    #: For each place, its share of the loss so far.
    losses: Vector
    #: The number of tasks done, then for each place the number of batches in which it has been claimed.
    counters: Indices


@kernel
def _work(
    network: Network,
    buffers: Buffers,
    rows: Rows,
    optimiser: Optimiser,
    board: Board,
    home: float,
    quota: int,
    patience: int,
) -> None:
    """Run up to `quota` tasks. In each phase, start the share `home` of the way through its places."""
    order, batch_size, steps_done, parts, slice_weights, losses, counters = board
    layers, capacity, n_slices = network.layers, buffers.capacity, len(slice_weights)
    while True:
        done = read_counter(counters, DONE)
        batch, slicing = done // len(losses), done % len(losses) < n_slices
        first, n_places = batch * batch_size, n_slices if slicing else len(parts)
        if first >= len(order):
            return
        n_rows = batch_size if first + batch_size < len(order) else len(order) - first
        for turn in range(n_places):
            index = (np.intp(home * n_places) + turn) % n_places
            place = index if slicing else n_slices + index
            if read_counter(counters, CLAIMS + place) != batch or not claim(counters, CLAIMS + place, batch):
                continue
            if slicing:
                start = index * SLICE_ROWS
                count = SLICE_ROWS if start + SLICE_ROWS < n_rows else n_rows - start if start < n_rows else 0
                chosen = order[first + start : first + start + count]
                _gather(rows, chosen, matrix_at(buffers.values, values_of(layers, 0, capacity, start, count)))
                forward(layers, network.weights, buffers.values, capacity, start, count)
                loss, weight = output_errors(layers, buffers, start, rows.targets, rows.weights, chosen)
                backward(layers, buffers, start, count)
                slice_weights[index] = weight
            else:
                step = steps_done + batch + 1
                loss = update(
                    layers, network.weights, buffers, optimiser, parts[index], n_rows, slice_weights, step
                )
            losses[place] += loss
            add_one(counters, DONE)
            quota -= 1
            if not quota:
                return
        looks = patience
        while read_counter(counters, DONE) < batch * len(losses) + (n_slices if slicing else len(losses)):
            looks -= 1
            if looks < 0:  # Whoever holds the unfinished task goes on alone.
                return


class Stepper:
    """The buffers and tasks for training `network`, in place, on batches of at most `batch_size` rows."""

    def __init__(self, network: Network, rows: Rows, batch_size: int, n_jobs: int | None) -> None:
        self.network, self.rows, self.batch_size = network, rows, batch_size
        layers, weights = network
        n_bytes = 2 * batch_size * int(layers[-1, VALUES_AT]) * weights.itemsize
        require_memory(n_bytes, f"A batch of {batch_size} rows", "Lower batch_size.")
        self.buffers = Buffers(
            round_up(batch_size, TILE_ROWS),
            value_buffer(network, batch_size),
            value_buffer(network, batch_size),
            aligned_zeros((int(layers[-1, TRANSPOSE_AT]),), weights.dtype),
            aligned_zeros(weights.shape, weights.dtype),
            aligned_zeros(weights.shape, weights.dtype),
        )
        self.parts = np.array(
            [
                (layer, column, start, min(start + PART_ROWS, len(matrix)))
                for layer, matrix in enumerate(weight_matrices(network))
                for start in range(0, len(matrix), PART_ROWS)
                for column in range(0, matrix.shape[1], tile_columns(weights.dtype))
            ],
            np.intp,
        )
        self.slice_weights = np.zeros(-(-batch_size // SLICE_ROWS))
        self.batch_cost = int(3 * row_cost(network) * max(batch_size, SLICE_ROWS))
        useful = min(len(self.slice_weights), self.batch_cost // BATCH_COST_PER_THREAD)
        self.threads = max(1, min(thread_count(n_jobs), useful))
        self.transpose_weights()

    def transpose_weights(self) -> None:
        """Bring the transposes up to date after a change to the weights from outside."""
        layers = self.network.layers
        for layer, matrix in enumerate(weight_matrices(self.network)[1:], 1):
            transpose = self.buffers.transposes[layers[layer, TRANSPOSE_AT] : layers[layer + 1, TRANSPOSE_AT]]
            transpose.reshape(-1, layers[layer, WIDTH])[:, : len(matrix) - 1] = matrix[:-1].T

    def run(self, order: Indices, optimiser: Optimiser, steps_done: int) -> float:
        """Take one step for each batch of `order`; return the sum of the batches' losses and penalties."""
        n_batches = -(-len(order) // self.batch_size)
        losses = np.zeros(len(self.slice_weights) + len(self.parts))
        counters = np.zeros(CLAIMS + len(losses), np.int64)
        board = Board(order, self.batch_size, steps_done, self.parts, self.slice_weights, losses, counters)
        threads = self.threads if n_batches * self.batch_cost > SMALLEST_SHARED_PASS else 1
        quota = 1 + CALL_COST * len(losses) // (self.batch_cost * threads)
        patience = PATIENCE + self.batch_cost // len(self.slice_weights)

        def work(thread: int) -> None:
            _work(self.network, self.buffers, self.rows, optimiser, board, thread / threads, quota, patience)

        while counters[DONE] < n_batches * len(losses):
            run_tasks(work, threads, threads)
        return float(losses.sum())
