"""The fit that the classifier and the regressor share."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier

from fastml._core.parameters import check_choice, check_flag, check_integer, check_number, check_seed
from fastml._core.table import Table, check_table
from fastml._core.targets import check_weights
from fastml._core.types import Data, Indices, Matrix, Vector
from fastml._primitives.moments import column_moments
from fastml.neural_network._bends import bend, find_bends
from fastml.neural_network._fitted import _FittedNetwork, publish
from fastml.neural_network._forward import predict
from fastml.neural_network._network import (
    ACTIVATIONS,
    EXP,
    Network,
    copy_network,
    empty_network,
    glorot_limit,
    is_linear,
    weight_matrices,
)
from fastml.neural_network._scaling import Scaling
from fastml.neural_network._solvers import check_settings, resume, run_epochs, run_lbfgs
from fastml.neural_network._steps import Stepper

# A regressor's last weights start at this share of the usual size. The random function that it starts as
# would otherwise be as large as the standardised targets, and would stay wherever no row corrects it.
# Not for plain SGD, whose steps in the earlier layers would shrink by the same share.
OUTPUT_START = 0.2


class Problem(NamedTuple):
    """Checked targets, one row each, with the output layer that they need and any fitted attributes."""

    targets: Matrix
    n_outputs: int
    output: str
    fitted: dict[str, Any]


class Holdout(NamedTuple):
    """The user's own validation set, unchecked."""

    X: Data = None
    y: Data = None
    weights: Data = None


def learns_in_steps(model: Any) -> bool:
    """Tell `available_if` whether the model has `partial_fit`."""
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd'; lbfgs is not stochastic.")
    return True


class _MLP(_FittedNetwork):
    hidden_layer_sizes: Any
    activation: str
    solver: str
    random_state: Any
    early_stopping: bool
    validation_fraction: float
    standardize: bool
    warm_start: bool

    def _problem(self, y: Data, n_rows: int, known: dict[str, Any], argument: str = "y") -> Problem:
        """Check `y`, against the `known` fitted attributes of an earlier call if there are any."""
        raise NotImplementedError

    def _merit(self, targets: Matrix, outputs: Matrix, weights: Vector | None) -> float:
        """Return the score of a network's outputs."""
        raise NotImplementedError

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: Data = None,
    ) -> Self:
        """Train the network. With `early_stopping`, `X_val` and `y_val` replace the rows held back from X."""
        resumes = check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        holdout = Holdout(X_val, y_val, sample_weight_val)
        return self._train(X, y, sample_weight, holdout, self.__dict__ if resumes else {})

    def _train(
        self, X: Data, y: Data, sample_weight: Data, holdout: Holdout | None, earlier: dict[str, Any]
    ) -> Self:
        """Train a new network, from the `earlier` state if any. Without a `holdout`, for one epoch."""
        settings, once, resumes = check_settings(self), holdout is None, "coefs_" in earlier
        table = self._check_input(X) if resumes else self._check_table(X)
        X = table.values
        problem = self._problem(y, len(X), earlier)
        seed = check_seed(self.random_state)
        random = np.random.default_rng(seed)
        weights = check_weights(sample_weight, len(X))
        weights, validation = self._set_aside(table, problem, weights, holdout, random)
        order = np.arange(len(X)) if weights is None else np.flatnonzero(weights)

        network = self._empty_network(X, problem)
        scaling, bends = self._scaling(table, problem, weights, order, network, earlier)
        scaling.settled = not once
        if resumes:
            scaling.resume(earlier["_columns_"], *self._network(X.dtype), network, random)
        else:
            for matrix in weight_matrices(network):
                limit = glorot_limit(network, matrix)
                matrix[:] = random.uniform(-limit, limit, matrix.shape)
            if scaling.standardize and problem.output == "identity" and settings.solver != "sgd":
                matrix *= OUTPUT_START
        # The kernels see weights that average 1, which neither overflow nor vanish in float32.
        unit = 1.0 if weights is None else float(weights.sum()) / len(order)
        settings.optimiser = settings.optimiser._replace(alpha=settings.optimiser.alpha / unit)
        X = X if bends is None else bend(X, bends)
        rows = scaling.rows(X, problem.targets, np.empty(0) if weights is None else weights / unit)
        stepper = Stepper(network, rows, min(settings.batch_size, len(order)), self.n_jobs)
        position = resume(stepper, settings, earlier.get("_position_"), seed, once=once)

        def validate() -> float:
            rows, targets, row_weights = validation
            outputs = predict(*scaling.fold(copy_network(network)), bends, rows, self.n_jobs)
            return self._merit(targets, outputs, row_weights) if np.isfinite(outputs).all() else -math.inf

        scores: list[float] = []
        if settings.solver == "lbfgs":
            losses = run_lbfgs(stepper, order, settings)
        else:
            losses, scores = run_epochs(
                stepper, order, settings, position, validate if validation else None, once
            )
        fitted = publish(*scaling.fold(network))
        # With early stopping, the best epoch may have come before the loss blew up.
        usable = math.isfinite(losses[-1]) or any(map(math.isfinite, scores))
        if not (usable and np.isfinite(network.weights).all()):
            raise ValueError(
                "Solver produced non-finite parameter weights: training diverged. "
                "Lower learning_rate_init, and leave standardize=True."
            )
        loss_unit = scaling.loss_unit()
        losses = [loss * loss_unit for loss in losses]
        lowest = min(losses) if earlier.get("best_loss_") is None else min(earlier["best_loss_"], *losses)
        curve = earlier.get("loss_curve_", losses)
        self._set_fitted(
            Table(X, earlier.get("feature_names_in_"), "X") if resumes else table,
            **problem.fitted,
            **fitted,
            bends_=bends,
            n_layers_=len(network.layers) - 1,
            n_outputs_=problem.n_outputs,
            out_activation_=problem.output,
            n_iter_=len(losses),
            t_=position.rows_seen,
            loss_=losses[-1],
            loss_curve_=curve,
            best_loss_=None if scores else lowest,
            validation_scores_=(earlier.get("validation_scores_") or []) + scores if scores else None,
            best_validation_score_=max(scores, default=None),
            _activation_=self.activation,
            _columns_=scaling.stored(),
            _position_=vars(position),
        )
        if curve is not losses:
            curve += losses  # In place, or a long stream of `partial_fit` calls would take quadratic time.
        return self

    def _scaling(
        self,
        table: Table,
        problem: Problem,
        weights: Vector | None,
        order: Indices,
        network: Network,
        earlier: dict[str, Any],
    ) -> tuple[Scaling, Matrix | None]:
        """Return the scaling of the ordinary values, and the bends for any wild ones."""
        X, standardize = table.values, check_flag("standardize", self.standardize)
        moments, bends = column_moments(table, weights, self.n_jobs), None
        narrow = (moments.deviation > 0) & (moments.deviation < np.finfo(X.dtype).tiny)
        if standardize and narrow.any():
            raise ValueError(
                f"The values in {table.column(narrow.argmax())} of X are too small to standardise in "
                f"{X.dtype}. Multiply them by a large number."
            )
        if standardize and not is_linear(network):
            targets = problem.targets if problem.output in ("identity", "exp") else None
            bends = find_bends(X, targets, order, moments, earlier)
        if bends is not None:
            X = bend(X, bends, hide=True)
            moments = column_moments(Table(X, table.names, "X"), weights, self.n_jobs, skip_nan=True)
        return Scaling(X, moments, problem.targets, weights, problem.output, standardize, self.n_jobs), bends

    def _set_aside(
        self, table: Table, problem: Problem, weights: Vector | None, holdout: Holdout | None, random: Any
    ) -> tuple[Vector | None, Any]:
        """Return training weights, zero on rows held back, and any (table, targets, weights) to score."""
        fraction = check_number("validation_fraction", self.validation_fraction, at_least=0, below=1)
        given = holdout is not None and any(part is not None for part in holdout)
        if not check_flag("early_stopping", self.early_stopping):
            if given:
                raise ValueError("X_val and y_val are only used with early_stopping=True.")
            return weights, None
        if holdout is None:
            raise ValueError("partial_fit does not support early_stopping=True.")
        if self.solver == "lbfgs":
            raise ValueError("early_stopping=True needs solver='adam' or 'sgd'.")
        if given:
            rows = check_table(holdout.X, "X_val")
            names_differ = None not in (rows.names, table.names) and rows.names != table.names
            if names_differ or rows.values.shape[1] != table.values.shape[1]:
                raise ValueError("X_val must have the columns of X, in the same order.")
            scored = self._problem(holdout.y, len(rows.values), problem.fitted, "y_val")
            if scored.n_outputs != problem.n_outputs:
                raise ValueError("y_val must have the columns of y.")
            if len(rows.values) < 2:
                raise ValueError("The validation set is too small: X_val needs at least 2 rows.")
            row_weights = check_weights(holdout.weights, len(rows.values), "sample_weight_val")
            return weights, (rows, scored.targets, row_weights)

        training = np.ones(len(table.values)) if weights is None else weights.copy()
        candidates = random.permutation(np.flatnonzero(training))
        count = math.ceil(fraction * len(candidates))
        if not 2 <= count < len(candidates):
            raise ValueError(
                f"The validation set is too {'small' if count < 2 else 'large'}: {count} of "
                f"{len(candidates)} rows. Change validation_fraction, or pass X_val and y_val."
            )
        if is_classifier(self):  # Evenly spaced picks from rows sorted by class keep the classes' shares.
            candidates = candidates[np.argsort(problem.targets[candidates, 0], kind="stable")]
        held = np.sort(candidates[(2 * np.arange(count) + 1) * len(candidates) // (2 * count)])
        training[held] = 0
        rows = check_table(table.values[held])
        return training, (rows, problem.targets[held], None if weights is None else weights[held])

    def _empty_network(self, X: Matrix, problem: Problem) -> Network:
        sizes = self.hidden_layer_sizes if np.iterable(self.hidden_layer_sizes) else [self.hidden_layer_sizes]
        units = [
            X.shape[1],
            *(check_integer("hidden_layer_sizes", size) for size in sizes),
            problem.n_outputs,
        ]
        hidden = check_choice("activation", self.activation, ACTIVATIONS[:EXP])
        return empty_network(units, hidden, problem.output, X.dtype)
