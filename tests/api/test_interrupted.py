"""Ctrl-C at many points of a second fit leaves the first model or the second, never a mixture."""

import contextlib
import copy
import itertools
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

import fastml
from tests.api.catalogue import CLASSES, make, make_data, output

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PACKAGE = str(Path(fastml.__file__).parent)
POINTS = 12
CALLS = [
    (name, call) for name in sorted(CLASSES) for call in ("fit", "partial_fit") if hasattr(make(name), call)
]


def run_until(last, function, *arguments):
    """Call `function`, interrupting fastml's call number `last`. Return how many calls it made."""
    calls = itertools.count()

    def count(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(PACKAGE) and next(calls) == last:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        sys.setprofile(count)
        try:
            function(*arguments)
        finally:
            sys.setprofile(None)
    return next(calls)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("name", "call"), CALLS)
def test_an_interrupted_fit_leaves_a_whole_model(name, call):
    X, y = make_data(name)
    first, more = make(name, warm_start=True).fit(X, y), (X[:60] + 1, y[1:61])
    getattr(copy.deepcopy(first), call)(*more)  # Compiles, which makes calls of its own.
    second = copy.deepcopy(first)
    n_calls = run_until(-1, getattr(second, call), *more)
    whole = [output(model, X) for model in (first, second)]
    states = {joblib.hash(copy.deepcopy(model).__getstate__()) for model in (first, second)}
    for last in np.linspace(1, n_calls - 1, POINTS).astype(int):
        model = copy.deepcopy(first)
        run_until(last, getattr(model, call), *more)
        assert joblib.hash(copy.deepcopy(model).__getstate__()) in states
        assert any(np.array_equal(output(model, X), result) for result in whole)
