import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer
from sklearn.exceptions import UndefinedMetricWarning

from fastml import metrics

REGRESSION = ["mean_squared_error", "root_mean_squared_error", "mean_absolute_error", "r2_score"]


@given(
    st.integers(0, 999), st.integers(2, 600), st.sampled_from([0, 1.7e9, -1e13]), st.sampled_from([1e-30, 1])
)
def test_errors_match_fractions(seed, n_rows, origin, scale):
    rng = np.random.default_rng(seed)
    truth, predicted = (origin + rng.normal(size=(2, n_rows))) * scale
    weights = np.append(rng.integers(4, size=n_rows - 2), [1, 2])
    a, b = ([Fraction(value) for value in values.repeat(weights)] for values in (truth, predicted))
    errors, mean = [x - y for x, y in zip(a, b, strict=True)], sum(a) / len(a)
    squared = sum(error**2 for error in errors)
    expected = [
        squared / len(a),
        math.sqrt(squared / len(a)),
        sum(map(abs, errors)) / len(a),
        1 - squared / sum((x - mean) ** 2 for x in a),
    ]
    for name, right in zip(REGRESSION, expected, strict=True):
        found = getattr(metrics, name)(truth, predicted, sample_weight=weights)
        assert found == pytest.approx(float(right), rel=1e-11, abs=0)


def test_r2_of_a_constant_truth():
    assert metrics.r2_score([0.1] * 3, [0.1, 0.2, 0.3]) == 0
    assert metrics.r2_score([0.1] * 3, [0.1] * 3) == 1
    assert metrics.r2_score([0.1] * 3, [0.2] * 3, force_finite=False) == -np.inf
    truth, weights = np.full(400_000, 0.1), np.random.default_rng(0).random(400_000)
    truth[:150_000], weights[:150_000] = 7, 0
    assert metrics.r2_score(truth, truth + 1, sample_weight=weights) == 0
    with pytest.warns(UndefinedMetricWarning):
        assert math.isnan(metrics.r2_score([1], [1]))


def test_blocks_merge_to_the_same_bits_on_any_threads(monkeypatch):
    rng = np.random.default_rng(1)
    small = np.sort(rng.integers(1000, size=500_000))
    predicted = small + rng.integers(-300, 300, size=len(small))
    score = metrics.r2_score(small + 1e15, predicted + 1e15)
    assert score == pytest.approx(1 - ((small - predicted) ** 2).mean() / small.var(), rel=1e-13)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert metrics.r2_score(small + 1e15, predicted + 1e15) == score


@pytest.mark.parametrize("name", REGRESSION)
def test_several_outputs(name):
    truth, predicted = np.random.default_rng(2).integers(200, size=(2, 300, 3))
    for multioutput in [
        "raw_values",
        "uniform_average",
        [1, 0, 3],
        *["variance_weighted"] * (name == "r2_score"),
    ]:
        found = getattr(metrics, name)(
            np.asfortranarray(truth, np.uint8), predicted.astype(np.uint8), multioutput=multioutput
        )
        np.testing.assert_allclose(found, getattr(peer, name)(truth, predicted, multioutput=multioutput))


@pytest.mark.parametrize("name", REGRESSION)
@pytest.mark.parametrize(
    ("predicted", "options", "message"),
    [
        ([1, np.nan], {}, "y_pred contains NaN .* row 1"),
        ([np.inf, 1], {}, "y_pred contains infinity"),
        (["a", "b"], {}, "y_pred holds text"),
        ([[1, 2], [3, 4]], {}, "different number of output"),
        ([1, 2], {"sample_weight": [1, -1]}, "negative"),
        ([1, 2], {"multioutput": "median"}, "multioutput"),
    ],
)
def test_bad_numbers_are_named(name, predicted, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)([1, 2], predicted, **options)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(50, 2), (50, 4), (60_000, 3)])
def test_log_loss_matches_a_direct_loop(n_rows, n_classes):
    rng = np.random.default_rng(3)
    codes, weights = rng.integers(n_classes, size=n_rows), rng.random(n_rows)
    chances = rng.dirichlet(np.ones(n_classes), n_rows)
    right = -math.fsum(w * math.log(p[c]) for w, p, c in zip(weights, chances, codes, strict=True))
    for truth in (codes, np.array(list("abcd"))[codes], np.eye(n_classes)[codes]):
        for given_chances in [chances, *[chances[:, 1]] * (n_classes == 2)]:
            found = metrics.log_loss(truth, given_chances, sample_weight=weights, normalize=False)
            assert found == pytest.approx(right, rel=1e-12)


def test_log_loss_edges():
    assert metrics.log_loss([1], [0.0], labels=[0, 1]) == pytest.approx(52 * math.log(2))
    assert metrics.log_loss([1], np.float32([0]), labels=[0, 1]) == pytest.approx(23 * math.log(2))
    with pytest.warns(UserWarning, match="do not sum to one"):
        metrics.log_loss([0, 1], [[0.5, 0.6], [0.5, 0.5]])
    for truth, chances, labels, message in [
        ([0, 0], [0.5, 0.5], None, "Pass all the classes"),
        ([0, 2], [0.5, 0.5], [0, 1], "label 2"),
        ([0, 1], [0.5, 1.5], None, "greater than 1"),
        ([0, 1], [0.5, np.nan], None, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            metrics.log_loss(truth, chances, labels=labels)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_r2_and_rmse_hold_where_squares_are_out_of_range(unit):
    truth, predicted = unit * np.array([[0, 0, 2, 2], [0, 0, 2, 1]])
    assert metrics.r2_score(truth, predicted) == pytest.approx(0.75)
    assert metrics.root_mean_squared_error(truth, predicted) / unit == pytest.approx(0.5)
    both = np.c_[truth, [0, 0, 2, 2]], np.c_[predicted, [0, 0, 2, 2]]
    assert metrics.r2_score(*both, multioutput="variance_weighted") == pytest.approx(0.75 if unit > 1 else 1)
