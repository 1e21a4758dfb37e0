"""What the classifier and the regressor share: one fit, and the fitted network."""

import math
from functools import cached_property
from itertools import pairwise
from operator import is_
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier

from fastml._core.estimator import Estimator
from fastml._core.parameters import check_choice, check_flag, check_integer, check_number, check_seed
from fastml._core.table import Table, check_table
from fastml._core.targets import check_weights
from fastml._core.types import Array, Data, Matrix, Vector
from fastml.neural_network._forward import predict
from fastml.neural_network._network import ACTIVATIONS, EXP, UNITS, Network, empty_network, weight_matrices
from fastml.neural_network._scaling import Scaling
from fastml.neural_network._solvers import check_settings, resume, run_epochs, run_lbfgs
from fastml.neural_network._steps import Stepper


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


class _MLP(Estimator):
    hidden_layer_sizes: Any
    activation: str
    solver: str
    random_state: Any
    early_stopping: bool
    validation_fraction: float
    standardize: bool
    warm_start: bool
    n_jobs: int | None
    coefs_: list[Matrix]
    intercepts_: list[Vector]
    n_outputs_: int
    out_activation_: str
    _activation_: str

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

        network = self._first_network(X, problem, random)
        scaling = Scaling(table, problem.targets, weights, problem.output, self.standardize, self.n_jobs)
        if resumes:
            scaling.resume(earlier["_columns_"], self._network(X.dtype), network)
        # The kernels see weights that average 1, which neither overflow nor vanish in float32.
        unit = 1.0 if weights is None else float(weights.sum()) / len(order)
        settings.optimiser = settings.optimiser._replace(alpha=settings.optimiser.alpha / unit)
        rows = scaling.rows(X, problem.targets, np.empty(0) if weights is None else weights / unit)
        stepper = Stepper(network, rows, min(settings.batch_size, len(order)), self.n_jobs)
        position = resume(stepper, settings, earlier.get("_position_"), seed, once=once)

        def validate() -> float:
            outputs = predict(scaling.fold(network), validation[0], self.n_jobs)
            return (
                self._merit(validation[1], outputs, validation[2])
                if np.isfinite(outputs).all()
                else -math.inf
            )

        scores: list[float] = []
        if settings.solver == "lbfgs":
            losses = run_lbfgs(stepper, order, settings)
        else:
            losses, scores = run_epochs(
                stepper, order, settings, position, validate if validation else None, once
            )
        fitted = scaling.fold(network)
        if not (math.isfinite(losses[-1]) and np.isfinite(fitted.weights).all()):
            raise ValueError(
                "Solver produced non-finite parameter weights: training diverged. "
                "Lower learning_rate_init, and leave standardize=True."
            )
        curve = earlier.get("loss_curve_", []) + (np.array(losses) * scaling.loss_unit()).tolist()
        self._set_fitted(
            Table(X, earlier.get("feature_names_in_"), "X") if resumes else table,
            **problem.fitted,
            **_linked(fitted),
            n_layers_=len(fitted.layers) - 1,
            n_outputs_=problem.n_outputs,
            out_activation_=problem.output,
            n_iter_=len(losses),
            t_=position.rows_seen,
            loss_=curve[-1],
            loss_curve_=curve,
            best_loss_=None if scores else min(curve),
            validation_scores_=(earlier.get("validation_scores_") or []) + scores if scores else None,
            best_validation_score_=max(scores, default=None),
            _activation_=self.activation,
            _columns_=scaling.stored(),
            _position_=vars(position),
        )
        return self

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
            return weights, (
                rows,
                scored.targets,
                check_weights(holdout.weights, len(rows.values), "sample_weight_val"),
            )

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

    def _first_network(self, X: Matrix, problem: Problem, random: np.random.Generator) -> Network:
        """Return a network with Glorot's uniform random weights."""
        sizes = self.hidden_layer_sizes if np.iterable(self.hidden_layer_sizes) else [self.hidden_layer_sizes]
        units = [
            X.shape[1],
            *(check_integer("hidden_layer_sizes", size) for size in sizes),
            problem.n_outputs,
        ]
        hidden = check_choice("activation", self.activation, ACTIVATIONS[:EXP])
        network = empty_network(units, hidden, problem.output, X.dtype)
        for matrix in weight_matrices(network):
            bound = math.sqrt((2 if hidden == "logistic" else 6) / (sum(matrix.shape) - 1))
            matrix[:] = random.uniform(-bound, bound, matrix.shape)
        return network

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

    def _network(self, dtype: Any) -> Network:
        """Return the fitted network, for input of `dtype`, with whatever the user has made of its weights."""
        network, views = self._packed
        current = [*self.coefs_, *self.intercepts_]
        dtype = np.promote_types(dtype, network.weights.dtype)
        intact = len(views) == len(current) and all(map(is_, views, current))
        intact &= network.layers[0, UNITS] == self.n_features_in_
        return network if intact and dtype == network.weights.dtype else self._pack(dtype)

    def _outputs(self, X: Data) -> Matrix:
        table = self._check_input(X)
        return predict(self._network(table.values.dtype), table, self.n_jobs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            single = np.asarray(self.coefs_[0]).dtype == np.float32
            self.__dict__.update(_linked(self._pack(np.float32 if single else np.float64)))


def _linked(network: Network) -> dict[str, Any]:
    """Return the public weights as views of `network`, so that an edit in place reaches the kernels."""
    matrices = weight_matrices(network)
    coefs, intercepts = [matrix[:-1] for matrix in matrices], [matrix[-1] for matrix in matrices]
    return {"coefs_": coefs, "intercepts_": intercepts, "_packed": (network, coefs + intercepts)}
