import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml.neighbors import LocalOutlierFactor


def test_factors_worked_out_by_hand():
    # With k = 2 the radii are 3, 2, 3, 6, so the mean reaches are 5/2, 3, 5/2, 5.
    model = LocalOutlierFactor(2, novelty=True).fit([[0], [1], [3], [7]])
    assert_allclose(-model.negative_outlier_factor_, [11 / 12, 6 / 5, 11 / 12, 11 / 6])
    assert_allclose(-model.score_samples([[13]]), (8 / 5 + 8 / 2.5) / 2)
    assert model.predict([[2], [13]]).tolist() == [1, -1]


@pytest.mark.parametrize("scale", [1e-200, 1e-12, 1e200])
def test_factors_do_not_depend_on_the_units(scale):
    X = np.random.default_rng(0).normal(size=(200, 3))
    factors = [LocalOutlierFactor().fit(rows).negative_outlier_factor_ for rows in (X, X * scale)]
    assert_allclose(*factors, rtol=1e-12)


def test_contamination_is_the_share_flagged():
    X = np.random.default_rng(0).normal(size=(200, 3))
    assert (LocalOutlierFactor(contamination=0.1).fit_predict(X) == -1).sum() == 20


def test_copies_are_normal_and_their_effect_on_others_is_reported():
    with pytest.warns(UserWarning, match="Duplicate"):
        model = LocalOutlierFactor(2).fit([[0], [0], [0], [1]])
    assert model.negative_outlier_factor_[:3].tolist() == [-1, -1, -1]
    assert np.isfinite(model.negative_outlier_factor_[3])


def test_novelty_decides_which_methods_exist():
    assert not hasattr(LocalOutlierFactor(), "predict")
    assert not hasattr(LocalOutlierFactor(novelty=True), "fit_predict")


def test_distances_that_overflow_are_refused():
    with pytest.raises(ValueError, match="too large"):
        LocalOutlierFactor(2).fit([[-1.7e308], [0], [1.7e308]])
