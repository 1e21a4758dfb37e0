"""When to stop and how far to step: epochs of Adam or SGD, and L-BFGS on the whole table."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from fastml._core.blas import serial_blas
from fastml._core.parameters import check_choice, check_flag, check_integer, check_number
from fastml._core.progress import Progress
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.random import new_stream, shuffle
from fastml.neural_network._backward import ADAM, GRADIENT_ONLY, MOMENTUM, NESTEROV, Optimiser
from fastml.neural_network._network import Network, weight_matrices
from fastml.neural_network._steps import Stepper

# L-BFGS sums its gradient over batches of this many rows, whose values stay in the second-level cache.
GRADIENT_BATCH = 288
# The adaptive schedule divides the rate by this, until it is below the floor.
SLOWDOWN, RATE_FLOOR = 5, 1e-6
UNFINISHED = "while the fit was still improving. Raise it."


@dataclass
class Settings:
    """An estimator's parameters, checked."""

    solver: str
    optimiser: Optimiser
    schedule: str
    power_t: float
    batch_size: int
    shuffle: bool
    max_iter: int
    max_fun: int
    tol: float
    patience: float
    verbose: object


def check_settings(model: Any) -> Settings:
    """Return the training parameters of an MLP estimator."""
    solver = check_choice("solver", model.solver, ("adam", "sgd", "lbfgs"))
    schedule = check_choice("learning_rate", model.learning_rate, ("constant", "invscaling", "adaptive"))
    nesterov = check_flag("nesterovs_momentum", model.nesterovs_momentum)
    momentum = check_number("momentum", model.momentum, at_least=0, at_most=1)
    beta_1 = check_number("beta_1", model.beta_1, at_least=0, below=1)
    optimiser = Optimiser(
        ADAM if solver == "adam" else NESTEROV if nesterov else MOMENTUM,
        check_number("learning_rate_init", model.learning_rate_init, above=0),
        check_number("alpha", model.alpha, at_least=0),
        beta_1 if solver == "adam" else momentum,
        check_number("beta_2", model.beta_2, at_least=0, below=1),
        check_number("epsilon", model.epsilon, above=0),
    )
    batch_size = 200 if model.batch_size == "auto" else check_integer("batch_size", model.batch_size)
    return Settings(
        solver,
        optimiser,
        schedule if solver == "sgd" else "constant",
        check_number("power_t", model.power_t, at_least=0),
        GRADIENT_BATCH if solver == "lbfgs" else batch_size,
        check_flag("shuffle", model.shuffle),
        check_integer("max_iter", model.max_iter),
        check_integer("max_fun", model.max_fun),
        check_number("tol", model.tol, at_least=0),
        check_number("n_iter_no_change", model.n_iter_no_change, at_least=1, infinite=True),
        model.verbose,
    )


@dataclass
class Position:
    """Where training stands, for a later call to go on from. `best` is a score, or minus a loss."""

    stream: Array
    rows_seen: int
    method: int
    averages: list[Matrix]
    steps: int = 0
    slowdown: float = 1.0
    best: float = -math.inf
    stalled: int = 0


def resume(
    stepper: Stepper, settings: Settings, stored: dict[str, Any] | None, seed: int, *, once: bool
) -> Position:
    """Return the position to start from. Only `partial_fit` keeps the optimiser's averages and schedule."""
    buffers, method = stepper.buffers, settings.optimiser.method
    flats = (buffers.velocities, buffers.squares)
    averages = [view for flat in flats for view in weight_matrices(Network(stepper.network.layers, flat))]
    if stored is None:
        return Position(new_stream(seed), 0, method, averages)
    stream = new_stream(stored["stream"][0])
    if not once or stored["method"] != method:
        return Position(stream, stored["rows_seen"], method, averages)
    for view, average in zip(averages, stored["averages"], strict=True):
        view[:] = average
    return replace(Position(**stored), stream=stream, averages=averages)


def run_epochs(
    stepper: Stepper,
    order: Indices,
    settings: Settings,
    position: Position,
    validate: Callable[[], float] | None,
    once: bool,
) -> tuple[list[float], list[float]]:
    """Train on the rows in `order` until the loss or `validate`'s score stalls. Return both curves."""
    weights, optimiser = stepper.network.weights, settings.optimiser
    losses: list[float] = []
    scores: list[float] = []
    best_weights = None
    with Progress(settings.verbose, "Training", 1 if once else settings.max_iter, "epoch") as progress:
        for _ in range(1 if once else settings.max_iter):
            visit = order.copy()  # Shuffled from the same start each time, as calls of `partial_fit` are.
            if settings.shuffle:
                shuffle(visit, position.stream)
            if settings.schedule == "invscaling":
                position.slowdown = (position.rows_seen + 1) ** settings.power_t
            rate = optimiser.rate / position.slowdown
            # The row weights average 1, so their sum is the number of rows.
            loss = stepper.run(visit, optimiser._replace(rate=rate), position.steps) / len(order)
            losses.append(loss)
            position.steps += -(-len(order) // stepper.batch_size)
            position.rows_seen += len(order)
            if not math.isfinite(loss):
                if best_weights is not None:
                    scores.append(math.nan)
                    _warn("Training diverged, so the best earlier epoch is kept. Lower learning_rate_init.")
                break
            merit = -loss if validate is None else validate()
            if validate is None:
                progress.advance(loss=loss)
            else:
                progress.advance(loss=loss, validation=merit)
                scores.append(merit)
                best_weights = weights.copy() if merit > position.best else best_weights
            position.stalled = position.stalled + 1 if merit < position.best + settings.tol else 0
            position.best = max(position.best, merit)
            if position.stalled > settings.patience:
                if settings.schedule != "adaptive" or rate <= RATE_FLOOR:
                    break
                position.slowdown, position.stalled = position.slowdown * SLOWDOWN, 0
        else:
            if not once:
                _warn(f"Stochastic Optimizer: Maximum iterations ({settings.max_iter}) reached {UNFINISHED}")
    if best_weights is not None:
        weights[:] = best_weights
    return losses, scores


def loss_and_gradient(stepper: Stepper, order: Indices, alpha: float) -> tuple[float, Vector]:
    """Return the objective over the rows in `order`, and its gradient laid out as the weights are."""
    n_batches = -(-len(order) // stepper.batch_size)
    summing = Optimiser(GRADIENT_ONLY, -1 / len(order), alpha / n_batches, 1.0, 0.0, 0.0)
    stepper.transpose_weights()
    stepper.buffers.velocities[:] = 0
    return stepper.run(order, summing, 0) / len(order), stepper.buffers.velocities


def run_lbfgs(stepper: Stepper, order: Indices, settings: Settings) -> list[float]:
    """Minimise the objective over the rows in `order` with SciPy's L-BFGS. Return each step's loss."""
    network, losses = stepper.network, []
    positions = weight_matrices(network._replace(weights=np.arange(len(network.weights))))
    used = np.concatenate([matrix.ravel() for matrix in positions])

    def objective(point: Vector) -> tuple[float, Vector]:
        network.weights[used] = point
        loss, gradient = loss_and_gradient(stepper, order, settings.optimiser.alpha)
        return loss, gradient[used].astype(np.float64)

    def record(intermediate_result: Any) -> None:
        losses.append(float(intermediate_result.fun))
        progress.advance(loss=intermediate_result.fun)

    options = {"maxiter": settings.max_iter, "maxfun": settings.max_fun, "gtol": settings.tol}
    start = network.weights[used].astype(np.float64)
    with (
        Progress(settings.verbose, "Training", settings.max_iter, "step") as progress,
        serial_blas(),
    ):
        result = minimize(objective, start, jac=True, method="L-BFGS-B", callback=record, options=options)
    network.weights[used] = result.x
    if result.status == 1:
        _warn(f"lbfgs: max_iter ({settings.max_iter}) or max_fun ({settings.max_fun}) reached {UNFINISHED}")
    return losses or [float(result.fun)]


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=5)
