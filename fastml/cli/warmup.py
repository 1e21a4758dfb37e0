"""`fastml warmup`: call everything public once in each form, so that its kernels are in the disk cache."""

import doctest
import inspect
import io
import pkgutil
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout, suppress
from importlib import import_module
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone, is_regressor
from sklearn.utils import get_tags
from tqdm import tqdm

import fastml
from fastml._core.estimator import Estimator
from fastml.bench.errors import one_line, require_choice
from fastml.cli.info import compile_cache

WITHOUT_KERNELS = ("bench", "cli", "ladders", "plot")
#: Rows, columns and classes. Solvers choose their kernels by shape: narrow, wide, and large enough to
#: be worth a tree or a filter.
SMALL_SHAPES = ((120, 3, 2), (120, 20, 3), (40, 300, 2))
LARGE_SHAPES = ((20_000, 3, 2), (8_000, 64, 3))
#: Settings that keep a fit short, for the estimators that have them.
BRIEF = {"max_iter": 3, "max_depth": 4, "n_init": 1}
#: Settings that lead to other kernels. Each is tried on the estimators that accept it.
VARIANTS: tuple[dict[str, Any], ...] = (
    *({"metric": metric} for metric in ("manhattan", "cosine")),
    *({"kernel": kernel} for kernel in ("linear", "poly", "sigmoid")),
    *({"activation": activation} for activation in ("tanh", "logistic")),
    {"weights": "distance"},
    {"l1_ratio": 0.5},
    {"average": True},
    {"shuffle": False},
    {"standardize": False},
    {"solver": "sgd"},
    {"max_iter": 200},
)
METHODS = ("predict", "predict_proba", "decision_function", "transform", "kneighbors")


def public_objects() -> dict[str, dict[str, Any]]:
    """Return each family's own public classes and functions, by name."""
    families = {}
    for found in pkgutil.iter_modules(fastml.__path__):
        if found.ispkg and not found.name.startswith("_") and found.name not in WITHOUT_KERNELS:
            package = import_module(f"fastml.{found.name}")
            exported = {name: getattr(package, name) for name in getattr(package, "__all__", ())}
            families[found.name] = {
                name: value
                for name, value in exported.items()
                if getattr(value, "__module__", "").startswith("fastml.")
            }
    return families


def samples(shapes: tuple[tuple[int, int, int], ...], *, sparse: bool = False) -> Iterator[tuple[Any, Any]]:
    """Yield a table and its class labels for each shape, in both dtypes and both layouts."""
    rng = np.random.default_rng(0)
    for (rows, columns, classes), dtype in product(shapes, (np.float64, np.float32)):
        labels = np.arange(rows) % classes
        X = (rng.standard_normal((rows, columns)) + labels[:, None]).astype(dtype)
        yield from ((form, labels) for form in (X, np.asfortranarray(X), *[csr_array(X)] * sparse))


def _use(model: Any, X: Any, labels: Any, weights: Any = None) -> None:
    y = labels.astype(X.dtype) if is_regressor(model) else labels
    model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    for method in (getattr(model, name) for name in METHODS if hasattr(model, name)):
        method(X)
        method(X[:1])
    if hasattr(model, "score"):
        with suppress(ValueError):  # PCA has no likelihood for a table wider than it is long.
            model.score(X, y)
    if hasattr(model, "partial_fit"):
        takes_classes = "classes" in inspect.signature(model.partial_fit).parameters
        clone(model).partial_fit(X, y, **({"classes": np.unique(y)} if takes_classes else {}))


def warm_estimator(model: Any) -> None:
    """Fit and use `model` on each kind of input, with weights and with each variant of its settings."""
    settings = model.get_params()
    model.set_params(**{name: value for name, value in BRIEF.items() if name in settings})
    weighted = "sample_weight" in inspect.signature(model.fit).parameters
    # A polynomial in many columns would take gigabytes, and no other kernel.
    expands = "degree" in settings and "kernel" not in settings
    small, large = (SMALL_SHAPES[:1], LARGE_SHAPES[:1]) if expands else (SMALL_SHAPES, LARGE_SHAPES)
    for X, labels in samples(small, sparse=get_tags(model).input_tags.sparse):
        _use(model, X, labels)
        if weighted:
            _use(model, X, labels, 1.0 + labels)
        for variant in (variant for variant in VARIANTS if variant.keys() <= settings.keys()):
            with suppress(ValueError):  # This estimator refuses that value.
                _use(clone(model).set_params(**variant), X, labels)
    for X, labels in samples(large):
        _use(model, X, labels)


def warm_function(function: Any) -> None:
    """Call a function that needs only tables and labels, on each kind of input."""
    needed = [
        name for name, each in inspect.signature(function).parameters.items() if each.default is each.empty
    ]
    for X, labels in samples(SMALL_SHAPES[:1]):
        known = {"X": X, "queries": X, "y": labels, "k": 3}
        if set(needed) <= known.keys():
            function(*(known[name] for name in needed))


def warm(value: Any) -> None:
    """Run the examples in a public object's docstrings, then use it on the other kinds of input."""
    for test in doctest.DocTestFinder().find(
        value, module=False, globs={"np": np, **vars(inspect.getmodule(value))}
    ):
        for example in test.examples:
            if example.exc_msg is None and not example.options.get(doctest.SKIP):
                exec(example.source, test.globs)
    if inspect.isfunction(value):
        warm_function(value)
    elif fits_tables(value):
        warm_estimator(value())


def fits_tables(value: Any) -> bool:
    """Return whether `value` is an estimator that can be fitted to any table of numbers."""
    if not (inspect.isclass(value) and issubclass(value, Estimator) and hasattr(value, "fit")):
        return False
    return list(inspect.signature(value.fit).parameters)[1:3] == ["X", "y"]


def run(options: Namespace) -> int:
    families = public_objects()
    for family in options.families:
        require_choice(family, families, "family")
    chosen = [pair for family in options.families or families for pair in families[family].items()]
    began, problems = time.perf_counter(), {}
    with (
        tqdm(chosen, leave=False, disable=None) as bar,
        TemporaryDirectory() as scratch,
        chdir(scratch),
        redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        for name, value in bar:
            bar.set_description(name)
            try:
                with suppress(ImportError):  # Its example needs an optional library.
                    warm(value)
            except Exception as error:
                problems[name] = f"{type(error).__name__}: {one_line(error)}"
    for name, problem in problems.items():
        print(f"{name} failed: {problem}")
    seconds = time.perf_counter() - began
    print(f"Ran {len(chosen) - len(problems)} of {len(chosen)} classes and functions in {seconds:.0f} s.")
    print(f"Compile cache: {compile_cache()}")
    return int(bool(problems))
