"""What SVC and SVR share: the kernel's parameters, solving duals, and the decision function."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.blocks import SMALLEST_BLOCK
from fastml._core.estimator import Estimator
from fastml._core.parameters import LARGEST_INTEGER, check_choice, check_flag, check_integer, check_number
from fastml._core.progress import Progress
from fastml._core.table import Table, check_table, read_only
from fastml._core.threads import thread_count
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.conjugate import inner
from fastml._primitives.panels import pieces, place_rows
from fastml.linear_model._linear import linear_scores
from fastml.svm._dual import DualSolver, Report, solve_each
from fastml.svm._expansion import Expansion, add_sums, prepare_sums
from fastml.svm._kernels import KINDS, RBF, Formula, frame_for, value_cost
from fastml.svm._matrices import ComputedMatrix, GivenMatrix
from fastml.svm._one_against_one import Pairs

# A kernel matrix that costs less takes too little time to repay compiling the single-precision kernels.
LEAST_SINGLE_COST = 2_500_000
# Up to here, pairs of classes read their values from one matrix of all rows. Twice as many rows if
# the pairs are many, since each is then small enough to need all its values.
MOST_SHARED_ROWS, MANY_PAIRS = 2048, 28
# Fewer pairs take too little time in Python to repay compiling a loop over them.
FEWEST_BATCHED = 6
# The solver's own work for each kernel value, in the units of `fastml._core.blocks`.
SOLVING_COST = 4


class KernelMachine(Estimator):
    """`kernel_` holds the kernel as it was fitted: its name or function, gamma, degree and coef0."""

    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    verbose: Any
    max_iter: int
    n_jobs: int | None
    kernel_: tuple[Any, float, int, float]
    support_: Indices
    support_vectors_: Matrix
    n_support_: Indices
    dual_coef_: Matrix
    intercept_: Vector
    linear_coef_: Matrix

    def _check_kernel(self, X: Matrix) -> tuple[Any, float, int, float]:
        name = (
            self.kernel
            if callable(self.kernel)
            else check_choice("kernel", self.kernel, (*KINDS, "precomputed"))
        )
        if not isinstance(self.gamma, str):
            gamma = check_number("gamma", self.gamma, at_least=0)
        elif check_choice("gamma, if not a number,", self.gamma, ("scale", "auto")) == "auto":
            gamma = 1 / X.shape[1]
        else:
            gamma = _scale_gamma(X) if name in ("rbf", "poly", "sigmoid") else 1.0
        return (
            name,
            gamma,
            check_integer("degree", self.degree, at_least=0),
            check_number("coef0", self.coef0),
        )

    def _solve(
        self,
        table: Table,
        rows: Indices,
        pairs: Pairs,
        largest_bound: float,
        epsilon: float = 0.0,
        unit: float = 1.0,
    ) -> dict[str, Any]:
        """Solve the `pairs` among `rows`; return the fitted attributes that do not depend on the task."""
        count = len(pairs.intercepts)
        tol = check_number("tol", self.tol, above=0) * unit
        limit = check_integer("max_iter", self.max_iter, at_least=-1)
        shrinking, n_jobs = check_flag("shrinking", self.shrinking), self.n_jobs if count == 1 else 1
        cache_bytes = check_number("cache_size", self.cache_size, above=0) * 2**20
        table.require_finite(self.n_jobs)
        X = read_only(table.values[rows]) if self.kernel != "precomputed" else table.values
        kernel = self._check_kernel(X)
        K, centre = _kernel_matrix(X, rows, kernel, cache_bytes, tol / largest_bound, self.n_jobs)
        most_steps, share = LARGEST_INTEGER if limit < 0 else limit, 1 / min(count, thread_count(self.n_jobs))
        shared, cost = K, SOLVING_COST + X.shape[1] / 8
        if (
            isinstance(K, ComputedMatrix)
            and count > 1
            and len(rows) <= MOST_SHARED_ROWS * (1 + (count >= MANY_PAIRS))
        ):
            every = np.arange(len(rows))
            shared, cost = GivenMatrix(K.block(every), every, True), SOLVING_COST
        batches = pairs.batches() if count >= FEWEST_BATCHED else []

        def solve_batch(index: int, report: Report) -> None:
            pairs.solve_batch(shared, batches[index], tol, most_steps, report)

        def solve_pair(index: int, report: Report) -> bool:
            members, state = pairs.problem(*left[index])
            own = shared.subset(members, n_jobs, share) if count > 1 else shared
            machine = DualSolver(epsilon, tol, most_steps, shrinking, n_jobs, report).solve(own, state)
            pairs.keep(*left[index], machine)
            return machine.converged

        def threads(n_tasks: int) -> int | None:
            # Small tasks are mostly Python, and threads would only wait for each other.
            return self.n_jobs if 2 * len(rows) ** 2 * cost > n_tasks * SMALLEST_BLOCK else 1

        with Progress(self.verbose, type(self).__name__, None, "step") as progress:
            if batches:
                solve_each(solve_batch, len(batches), threads(len(batches)), progress)
            left = pairs.unsolved()
            failed = not all(solve_each(solve_pair, len(left), threads(len(left)), progress))
        if failed:
            message = f"The solver did not reach tol (max_iter={limit}). Raise either, or scale X."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        weights, intercepts = np.zeros((count, 0)), pairs.intercepts
        if kernel[0] == "linear" and isinstance(K, ComputedMatrix):
            weights = pairs.weights(K.rows)
            intercepts = intercepts - np.einsum("kj,j", weights, centre)
        fitted = {"kernel_": kernel, "fit_status_": int(failed), "shape_fit_": table.values.shape}
        return fitted | {"linear_coef_": weights, "intercept_": intercepts}

    def _keep(self, table: Table, support: Indices, **fitted: Any) -> None:
        given = fitted["kernel_"][0] == "precomputed"
        vectors = np.empty((0, 0)) if given else np.ascontiguousarray(table.values[support], np.float64)
        fitted |= {"support_": support.astype(np.int32), "support_vectors_": vectors}
        self._set_fitted(table, _expansion=_expansion_of(vectors, *fitted["kernel_"]), **fitted)

    @cached_property
    def _expansion(self) -> Expansion | None:
        return _expansion_of(self.support_vectors_, *self.kernel_)

    @property
    def coef_(self) -> Matrix:
        """With the linear kernel, the weights of the features: one row for each machine."""
        self._require_fitted()
        if self.kernel_[0] != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return read_only(self.linear_coef_)

    def _decide(self, table: Table) -> Matrix:
        """Return each machine's decision function, one column each."""
        name = self.kernel_[0]
        if name == "linear":
            return linear_scores(table, self.linear_coef_, self.intercept_, self.n_jobs)
        if self._expansion is not None:
            out = self._expansion.sums(table, self.dual_coef_, self.n_support_, self.n_jobs)
        else:
            table.require_finite(self.n_jobs)
            X = table.values
            coef, ends, out = prepare_sums(self.dual_coef_, self.n_support_, len(self.support_), len(X))
            if len(self.support_):
                values = (
                    X.take(self.support_, 1)
                    if name == "precomputed"
                    else _call(name, X, self.support_vectors_)
                )
                add_sums(np.require(values, np.float64, ["C", "W"]), 0, coef, ends, out)
        out += self.intercept_
        return out

    def _check_state(self) -> None:
        self._require_state(self.dual_coef_.shape[1] == len(self.support_), "its coefficients are miscounted")
        columns = 0 if self.kernel_[0] == "precomputed" else self.n_features_in_
        self._require_state(
            self.support_vectors_.shape[1] == columns, "its support vectors have the wrong width"
        )
        self._require_state(self.kernel_[2] >= 0, "its degree is negative")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


@np.errstate(all="ignore")
def _scale_gamma(X: Matrix) -> float:
    """Return 1 / (n_features * X.var()), or 1 for a constant, without a temporary of X's size."""
    total = squares = np.float64(0)
    for first, last in pieces(0, len(X), X.shape[1], 1):
        gaps = np.subtract(X[first:last], X[0, 0], dtype=np.float64).ravel()
        total, squares = total + gaps.sum(), squares + inner(gaps, gaps)
    gamma = float(len(X) / (squares - total * (total / X.size)))
    if 0 < gamma < np.inf:
        return gamma
    if X.min() < X.max():
        raise ValueError("X is too large or small for gamma='scale'. Scale it with StandardScaler.")
    return 1.0


def _expansion_of(vectors: Matrix, name: Any, gamma: float, degree: int, coef0: float) -> Expansion | None:
    return (
        Expansion(vectors, Formula(KINDS[name], degree, coef0), gamma)
        if name in ("rbf", "poly", "sigmoid")
        else None
    )


def _call(function: Callable[..., Any], X: Matrix, Y: Matrix) -> Array:
    table = check_table(function(X, Y), "the kernel's result")
    if table.values.shape != (len(X), len(Y)):
        raise ValueError(f"kernel returned shape {table.values.shape}, where {len(X), len(Y)} is needed.")
    table.require_finite()
    return table.values


def _kernel_matrix(
    X: Matrix,
    rows: Indices,
    kernel: tuple[Any, float, int, float],
    cache_bytes: float,
    tolerance: float,
    n_jobs: int | None,
) -> tuple[ComputedMatrix | GivenMatrix, Vector]:
    """Return the training rows' matrix and their centre. Rounding in a row's sum stays below `tolerance`."""
    name, gamma, degree, coef0 = kernel
    if callable(name):
        return GivenMatrix(_call(name, X, X), np.arange(len(X))), np.empty(0)
    if name == "precomputed":
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {len(X)}x{X.shape[1]} matrix."
            )
        return GivenMatrix(X, rows), np.empty(0)
    frame = frame_for(X, KINDS[name], gamma)
    placed, norms = place_rows(X, frame, np.float64, 0, len(X), 1)
    formula = Formula(KINDS[name], degree, coef0).for_norms(norms)
    # Single precision is twice as fast. Its errors add up like a random walk over the rows.
    error = np.finfo(np.float32).eps * (1 + norms.max()) * len(X) ** 0.5
    if (
        formula.kind == RBF
        and error < tolerance
        and len(X) ** 2 * value_cost(X.shape[1], np.float64) >= LEAST_SINGLE_COST
    ):
        placed, norms = placed.astype(np.float32), norms.astype(np.float32)
    return ComputedMatrix(formula, placed, norms, cache_bytes, n_jobs), frame.centre
