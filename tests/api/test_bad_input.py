"""Every estimator names what is wrong with its input, and comes through unharmed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from tests.api.catalogue import every_estimator, make, make_data, output

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def frame(X, cell=None):
    table = pd.DataFrame(X, columns=["a", "b", "c", "d"], dtype=object if isinstance(cell, str) else float)
    if cell is not None:
        table.loc[7, "c"] = cell
    return table


@every_estimator
def test_a_refused_fit_leaves_the_model_as_it_was(name):
    X, y = make_data(name)
    fitted, fresh = make(name).fit(X, y), make(name)
    before = output(fitted, X)
    faults = [
        (frame(X, np.inf), y, "infinity in column 'c', row 7"),
        (frame(X, "tall"), y, "column 'c', holds text"),
        (np.ma.masked_equal(X, 0), y, "masked"),
        (X[:0], y[:0], "empty"),
    ]
    if not get_tags(fresh).input_tags.allow_nan:
        faults.append((frame(X, np.nan), y, "NaN .* column 'c', row 7"))
    if is_classifier(fresh) or is_regressor(fresh):
        faults += [(X, y[1:], "y has 89 rows"), (X, np.where(X[:, 0], y, np.nan), "y contains NaN")]
    for data, target, message in faults:
        for model in (fitted, fresh):
            with pytest.raises(ValueError, match=message):
                model.fit(data, target)
    np.testing.assert_array_equal(output(fitted, X), before)
    with pytest.raises(NotFittedError, match=name):
        output(fresh, X)


@every_estimator
def test_bad_rows_are_refused_after_the_fit(name):
    X, y = make_data(name)
    model = make(name).fit(frame(X), y)
    faults = [(frame(X, -np.inf), "infinity in column 'c'"), (frame(X)[["b", "a", "c", "d"]], "same order")]
    if not get_tags(model).input_tags.allow_nan:
        faults.append((frame(X, np.nan), "NaN .* column 'c'"))
    for data, message in faults:
        with pytest.raises(ValueError, match=message):
            output(model, data)


@every_estimator
def test_the_callers_arrays_are_neither_changed_nor_kept(name):
    X, y = make_data(name)
    given, target = X.copy(), y.copy()
    model = make(name).fit(given, target)
    before = output(model, given)
    np.testing.assert_array_equal(given, X)
    np.testing.assert_array_equal(target, y)
    given[:], target[:] = 0, 0
    np.testing.assert_array_equal(output(model, X), before)
