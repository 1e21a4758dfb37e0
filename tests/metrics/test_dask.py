import numpy as np
import pandas as pd
import pytest

from fastml import metrics

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

rng = np.random.default_rng(0)
LABELS, NUMBERS = np.sort(rng.integers(3, size=(2, 100))), rng.normal(size=(2, 100)) + 1e6
WEIGHTS = rng.integers(3, size=100)
CASES = {
    "accuracy_score": (*LABELS, {}),
    "confusion_matrix": (*np.array(["a", "b", "c"])[LABELS], {}),
    "f1_score": (*LABELS, {"average": "macro"}),
    "log_loss": (LABELS[0], rng.dirichlet([1, 1, 1], 100), {}),
    "mean_absolute_error": (*NUMBERS, {}),
    "r2_score": (*NUMBERS, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_sums_over_chunks_match_those_in_memory(name):
    truth, predicted, options = CASES[name]
    metric, lazy = getattr(metrics, name), da.from_array(predicted, ((7, 0, 93), *predicted.shape[1:]))
    expected = metric(truth, predicted, sample_weight=WEIGHTS, **options)
    for given, weights in [
        (truth, WEIGHTS),
        (dd.from_pandas(pd.Series(truth), 3), da.from_array(WEIGHTS, 40)),
    ]:
        np.testing.assert_allclose(
            metric(given, lazy, sample_weight=weights, **options), expected, strict=True
        )


def test_bad_values_are_named_and_nothing_is_gathered():
    with pytest.raises(ValueError, match="y_pred contains NaN"):
        metrics.r2_score([1, 2, 3], da.from_array(np.array([1, 2, np.nan]), 2))
    with pytest.raises(TypeError, match="Dask"):
        metrics.roc_auc_score(da.from_array(LABELS[0] > 0), NUMBERS[0])
