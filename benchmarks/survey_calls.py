"""One cell of the survey as a ladder: the same call in scikit-learn, scikit-learn-intelex and fastml."""

from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_regressor
from sklearn.metrics import pairwise_distances_argmin_min, r2_score
from survey_data import in_form, make_data

from fastml.ladders.registry import Ladder, Peer

REFERENCE, PARALLEL, INTELEX, OURS = (
    "scikit-learn",
    "scikit-learn, n_jobs=-1",
    "scikit-learn-intelex",
    "fastml",
)
DASK_ML = "dask-ml"
PACKAGES = {
    REFERENCE: "sklearn",
    PARALLEL: "sklearn",
    INTELEX: "sklearnex",
    DASK_ML: "dask_ml",
    OURS: "fastml",
}
#: For a method other than `fit`, the model is fitted on at most this many rows, outside the timing.
TRAINING_ROWS = 2_000
JUDGED_ROWS = 500
#: A fit on Dask is held to scikit-learn's on every so many rows.
SAMPLE_STEP = 10
# Epochs from a random start differ by this much in score. The tests, not this check, hold answers exact.
SLACK = 0.1
_EPOCHS = {"max_iter": 5, "tol": None, "random_state": 0}
# After only a few steps a network's score tells how lucky its start was, so small tables get more epochs.
NETWORK_EPOCHS, NETWORK_STEPS, BATCH_ROWS = 3, 60, 200
_NETWORK = {"n_iter_no_change": NETWORK_STEPS, "random_state": 0}
#: Equal work where the two libraries stop by different rules, and what has no default.
SETTINGS: dict[str, dict[str, Any]] = {
    "Perceptron": _EPOCHS,
    "SGDRegressor": _EPOCHS,
    "SGDClassifier": _EPOCHS,
    "MLPClassifier": _NETWORK,
    "MLPRegressor": _NETWORK,
    "KMeans": {"max_iter": 10, "tol": 0, "n_init": 1},
    "fbeta_score": {"beta": 2},
    "kneighbors_graph": {"n_neighbors": 5},
    "radius_neighbors_graph": {"radius": 0.05},
}
OWN_SETTINGS: dict[tuple[str, str], dict[str, Any]] = {
    (PARALLEL, "neighbors"): {"n_jobs": -1},
    (DASK_ML, "linear_model"): {"solver": "lbfgs"},
}
#: An untimed fit that can take many minutes, and whose length does not change the time to predict.
CUT_SHORT = {(REFERENCE, "LinearSVC"): {"max_iter": 2}}


@dataclass
class Cell:
    """A call made ready. `reference` keeps what scikit-learn gave, for the others to be held to."""

    subject: str
    method: str
    arguments: tuple[Any, ...]
    settings: dict[str, Any]
    judged: tuple[Any, Any] = (None, None)
    fitted: dict[str, Any] = field(default_factory=dict)
    reference: list[Any] = field(default_factory=list)

    def find(self, library: str) -> Any:
        family, _, name = self.subject.partition(".")
        return getattr(import_module(f"{PACKAGES[library]}.{family}"), name)

    def model(self, library: str) -> Any:
        return self.find(library)(
            **self.settings | OWN_SETTINGS.get((library, self.subject.partition(".")[0]), {})
        )


def _metric_arguments(function: Any, X: Any, labels: Any, y: Any, frame: bool) -> tuple[tuple[Any, ...], Any]:
    """Return the arguments that a function's own names ask for, and the settings that they need."""
    parameters, name = list(signature(function).parameters), function.__name__
    if parameters[0] == "X":
        return (X, labels) if "labels" in parameters else (X,), {}
    noisy = (y + np.random.default_rng(0).standard_normal(len(y))).astype(y.dtype)
    if name == "auc":
        pair = np.sort(y), noisy
    elif "multioutput" in parameters:
        pair = y, noisy
    elif name == "log_loss" or parameters[1] == "y_score":
        pair = labels % 2, 1 / (2 + np.abs(noisy))
    else:
        pair = labels, np.where(noisy > y + 1, np.roll(labels, 1), labels)
    averaged = "average" in parameters and pair[0].max() > 1
    return tuple(map(import_module("pandas").Series, pair) if frame else pair), {
        "average": "macro"
    } if averaged else {}


def make(subject: str, method: str, libraries: tuple[str, ...], form: str, **shape: Any) -> tuple[Any, ...]:
    """Return a cell, then its table, which tells the runner the input's size."""
    values, labels, y = make_data(**shape)
    X = in_form(values, form)
    name = subject.partition(".")[2]
    cell = Cell(subject, method, (), dict(SETTINGS.get(name, {})))
    if not method:
        cell.arguments, needed = _metric_arguments(cell.find(REFERENCE), X, labels, y, form == "DataFrame")
        cell.settings |= needed
        return cell, values
    if name == "KMeans":
        start = values[: shape["classes"]]
        cell.settings |= {
            "n_clusters": shape["classes"],
            "init": start.toarray() if issparse(start) else start,
        }
    if name == "StandardScaler" and form == "sparse":
        cell.settings |= {"with_mean": False}
    if name.startswith("MLP"):
        batches = -(-len(labels if method == "fit" else labels[:TRAINING_ROWS]) // BATCH_ROWS)
        cell.settings |= {"max_iter": max(NETWORK_EPOCHS, NETWORK_STEPS // batches)}
    if name == "PCA":
        cell.settings |= {"n_components": min(10, values.shape[1])}
    model = cell.model(REFERENCE)
    target = y if is_regressor(model) else labels
    cell.judged = X[:JUDGED_ROWS], target[:JUDGED_ROWS]
    if form == "Dask":
        cell.judged = values[:JUDGED_ROWS], target[:JUDGED_ROWS]
        cell.reference = [_quality(model.fit(values[::SAMPLE_STEP], target[::SAMPLE_STEP]), *cell.judged), []]
        target = in_form(target, form)
        for library in filter(lambda library: find_spec(PACKAGES[library]), libraries):
            # What the workers import and compile cannot be seen from here, so have it done beforehand.
            cell.model(library).fit(X[::SAMPLE_STEP], target[::SAMPLE_STEP])
    cell.arguments = (X, target) if method in ("fit", "score") else (X,)
    if method != "fit":
        training = X[:TRAINING_ROWS], target[:TRAINING_ROWS]
        cell.fitted = {library: cell.model(library) for library in libraries}
        for library, each in cell.fitted.items():
            each.set_params(**CUT_SHORT.get((library, name), {})).fit(*training)
    return cell, values


def call(library: str, cell: Cell, _values: Any) -> tuple[Any, Any]:
    """Make the cell's call. Return the model, if there is one, and what the call returned."""
    if not cell.method:
        return None, cell.find(library)(*cell.arguments, **cell.settings)
    if cell.method == "fit":
        return cell.model(library).fit(*cell.arguments), None
    return cell.fitted[library], getattr(cell.fitted[library], cell.method)(*cell.arguments)


def _quality(model: Any, X: Any, y: Any) -> float:
    """Return a figure that a model which skipped its work would get far wrong."""
    if hasattr(model, "cluster_centers_"):
        return -float(np.mean(pairwise_distances_argmin_min(X, np.asarray(model.cluster_centers_))[1] ** 2))
    if hasattr(model, "predict"):
        predicted = np.asarray(model.predict(X))
        return float(r2_score(y, predicted) if y.dtype.kind == "f" else np.mean(predicted == y))
    if hasattr(model, "transform"):
        output = model.transform(X)
        return float(np.std(output.data if issparse(output) else np.asarray(output, np.float64)))
    if hasattr(model, "kneighbors"):
        return float(-model.kneighbors(X)[0].mean())
    return float(np.mean(model.labels_ >= 0))


def _parts(output: Any) -> list[Any]:
    parts = output if isinstance(output, tuple) else (output,)
    return [part.sum(axis=1) if issparse(part) else part for part in parts if part is not None]


def check(answer: tuple[Any, Any], cell: Cell) -> None:
    """Hold a function to scikit-learn's numbers, and a model to its quality and its output's shape."""
    model, output = answer
    quality = None if model is None else _quality(model, *cell.judged)
    cell.reference = cell.reference or [quality, _parts(output)]
    wanted, parts = cell.reference
    for part, right in zip(_parts(output), parts, strict=True):
        np.testing.assert_equal(np.shape(part), np.shape(right), "the output's shape differs")
        if model is None and not isinstance(right, str):
            np.testing.assert_allclose(
                part, right, rtol=1e-3, atol=1e-3 * np.abs(right)[np.isfinite(right)].max()
            )
    if quality is not None and not quality >= wanted - SLACK * max(1, abs(wanted)):
        raise AssertionError(f"its quality is {quality:.3g}, where scikit-learn's is {wanted:.3g}")


LADDER = Ladder(
    name="survey",
    title="Every call that scikit-learn has too",
    make=make,
    expect=lambda cell, _values: cell,
    check=check,
    sizes=(),
    versions=(),
    peers=tuple(Peer(library, package, partial(call, library)) for library, package in PACKAGES.items()),
)
