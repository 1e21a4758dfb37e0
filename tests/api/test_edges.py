"""Every estimator on shapes around the edges of vectors and tiles, with extreme and degenerate values.

`make test-cpus` runs these with bounds checks too.
"""

import re

import numpy as np
import pytest
from sklearn.base import is_classifier

from tests.api.catalogue import every_estimator, make, output

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = [edge + step for edge in (24, 32, 48, 64, 96, 128, 256, 384) for step in (-1, 0, 1)]
COLUMNS = [2, 3, *(edge + step for edge in (4, 6, 8, 12, 16, 24, 32, 64) for step in (-1, 0, 1))]
# Each turns ordinary data into awkward data that still has an answer.
DEGENERATE = {
    "ordinary": lambda X: X,
    "a constant column": lambda X: np.where(np.arange(X.shape[1]) == 0, 0.1, X),
    "equal columns": lambda X: X[:, np.arange(X.shape[1]) // 2],
    "few distinct rows": lambda X: X[np.arange(len(X)) % 6],
    "one distinct row": lambda X: X[np.zeros(len(X), int)],
    "zeros": np.zeros_like,
    "a grid": np.round,
    "far from the origin": lambda X: X + 1e5,
    "mixed units": lambda X: X * 10.0 ** (np.arange(X.shape[1]) % 13 - 6),
    "one wild value": lambda X: np.where(np.arange(X.size).reshape(X.shape) == 7, 1e9, X),
}
# These may be refused as out of range.
EXTREME = {
    "the largest numbers": lambda X: X / abs(X).max() * np.finfo(X.dtype).max,
    "squares that overflow": lambda X: X * np.finfo(X.dtype).max ** 0.6,
    "squares that underflow": lambda X: X * np.finfo(X.dtype).tiny ** 0.6,
    "subnormal numbers": lambda X: X * np.finfo(X.dtype).tiny / 64,
}


def check(name, kind, rng, dtype=np.float64, order="C"):
    rows, columns = rng.choice(ROWS), rng.choice(COLUMNS[:8] if name.startswith("Poly") else COLUMNS)
    case = f"{kind}, {rows} x {columns} {np.dtype(dtype)} {order}"
    model, groups = make(name, max_iter=200), np.arange(rows) % rng.choice([2, 3, 7])
    X = (rng.normal(size=(rows, columns)) + groups[:, None]).astype(dtype)
    X = np.array((DEGENERATE | EXTREME)[kind](X), dtype, order=order)
    y = groups if is_classifier(model) else groups + rng.normal(size=rows)
    try:
        result = output(model.fit(X, y), X)
    except ValueError as error:
        if kind in EXTREME and re.search("overflow|too (large|small)|[Ss]cale", str(error)):
            return
        raise AssertionError(case) from error
    assert len(result) == rows, case
    assert not np.isnan(result).any(), case
    if kind in DEGENERATE:
        assert np.isfinite(result).all(), case
        # A row's result does not depend on the rows beside it, nor on its place in a tile.
        chosen = rng.permutation(rows)[: rng.choice([1, 5, 7, 17])]
        eps = np.finfo(dtype).eps
        # Far from the origin, the data itself holds fewer digits.
        slack = (eps**0.5 + 100 * eps * abs(X).min()) * max(abs(result).max(), 1)
        np.testing.assert_allclose(output(model, X[chosen]), result[chosen], rtol=0, atol=slack, err_msg=case)


@every_estimator
def test_awkward_shapes_and_values(name):
    rng = np.random.default_rng(list(name.encode()))
    for kind in DEGENERATE | EXTREME:
        check(name, kind, rng)


@pytest.mark.slow
@pytest.mark.parametrize("kind", DEGENERATE | EXTREME)
@every_estimator
def test_many_more_in_both_dtypes_and_layouts(name, kind):
    rng = np.random.default_rng(list(f"{name} {kind}".encode()))
    for dtype in (np.float64, np.float32):
        for order in "CFCF":
            check(name, kind, rng, dtype, order)
