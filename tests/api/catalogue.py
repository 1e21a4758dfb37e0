"""Every public estimator that learns from rows, found from the packages, with data that suits them all."""

import inspect
from importlib import import_module

import numpy as np
import pytest
from sklearn.base import BaseEstimator, is_classifier

FAMILIES = [
    "cluster",
    "decomposition",
    "linear_model",
    "neighbors",
    "neural_network",
    "preprocessing",
    "svm",
    "tree",
]
CLASSES = {
    name: thing
    for module in (import_module(f"fastml.{family}") for family in FAMILIES)
    for name in module.__all__
    if inspect.isclass(thing := getattr(module, name)) and issubclass(thing, BaseEstimator)
}
SETTINGS = {
    "KMeans": {"n_clusters": 3},
    "LocalOutlierFactor": {"novelty": True},
    "MLPClassifier": {"hidden_layer_sizes": (8,), "max_iter": 5},
    "MLPRegressor": {"hidden_layer_sizes": (8,), "max_iter": 5},
    "PCA": {"n_components": 2},
    "PolynomialRegression": {"degree": 2},
    "StandardScaler": {"with_mean": False},
}
every_estimator = pytest.mark.parametrize("name", sorted(CLASSES))


def make(name, **changes):
    model = CLASSES[name](**SETTINGS.get(name, {}))
    wanted = {"random_state": 0} | changes
    return model.set_params(**{key: value for key, value in wanted.items() if key in model.get_params()})


def make_data(name, n_rows=90, n_columns=4):
    """Return three clusters of small whole numbers, which every dtype holds exactly, and a target."""
    rng = np.random.default_rng(0)
    groups = np.arange(n_rows) % 3
    X = (rng.integers(0, 20, (n_rows, n_columns)) + 30 * (groups[:, None] == np.arange(n_columns) % 3)) * 1.0
    X[X < 5] = 0
    y = groups if is_classifier(make(name)) else X @ rng.normal(size=n_columns) + rng.normal(size=n_rows)
    return X, y


def output_method(model):
    """Return the method whose result shows most of what the model has learnt."""
    methods = ("decision_function", "predict_proba", "transform", "predict", "kneighbors")
    return next(getattr(model, name) for name in methods if hasattr(model, name))


def output(model, X):
    result = output_method(model)(X)
    result = result[0] if isinstance(result, tuple) else result
    return result.toarray() if hasattr(result, "toarray") else np.asarray(result)
