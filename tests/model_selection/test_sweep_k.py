import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, ShuffleSplit, cross_validate
from sklearn.pipeline import make_pipeline

from fastml.model_selection import sweep_k
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor
from fastml.preprocessing import StandardScaler

RNG = np.random.default_rng(0)
X = RNG.integers(0, 5, (90, 3)) * [1.0, 10, 100]  # A grid, so that many neighbours tie.
TARGETS = X[:, 0] + RNG.normal(size=90)
LABELS = np.array(["low", "middle", "high"])[np.digitize(TARGETS, [1, 3])]
KS = [7, 1, 2, 20]


@pytest.mark.parametrize(
    ("estimator", "y", "scoring", "weights"),
    [
        (KNeighborsClassifier, LABELS, None, "uniform"),
        (KNeighborsClassifier, LABELS, "neg_log_loss", "distance"),
        (KNeighborsRegressor, TARGETS, None, "distance"),
        (KNeighborsRegressor, TARGETS, "neg_mean_absolute_error", "uniform"),
    ],
)
def test_scores_are_those_of_refitting(estimator, y, scoring, weights):
    sweep = sweep_k(X, y, KS, cv=3, scoring=scoring, weights=weights, standardize=True)
    for row, k in enumerate(KS):
        model = make_pipeline(StandardScaler(), estimator(k, weights=weights))
        refitted = cross_validate(model, X, y, cv=3, scoring=scoring, return_train_score=True)
        assert_allclose(sweep.validation_scores[row], refitted["test_score"], rtol=1e-12)
        assert_allclose(sweep.train_scores[row], refitted["train_score"], rtol=1e-12)


def test_sample_weights_apply_to_the_vote_and_the_score():
    weights = np.arange(90) % 3
    train, test = next(KFold(3).split(X))
    sweep = sweep_k(X, TARGETS, KS, cv=[(train, test)], sample_weight=weights)
    for row, k in enumerate(KS):
        model = KNeighborsRegressor(k).fit(X[train], TARGETS[train], weights[train])
        assert_allclose(sweep.validation_scores[row], model.score(X[test], TARGETS[test], weights[test]))


@pytest.mark.parametrize(
    ("y", "ks", "words"),
    [
        (LABELS, [0], "each k"),
        (LABELS, [], "at least one"),
        (LABELS, [80], "n_neighbors = 80"),
        (np.arange(90), [1], "classify=True"),
        (np.arange(90.0) % 2, [1], "classify=True"),
    ],
)
def test_bad_input_is_named(y, ks, words):
    with pytest.raises(ValueError, match=words):
        sweep_k(X, y, ks)


@pytest.mark.parametrize(
    "cv", [KFold(5), KFold(4, shuffle=True, random_state=0), ShuffleSplit(3, random_state=0)]
)
@pytest.mark.parametrize("weights", [None, 1 + np.arange(90) % 3, np.arange(90) % 3])
@pytest.mark.parametrize("rows", [np.arange(90), X[:, 2].argsort()], ids=["mixed", "sorted"])
def test_one_search_for_all_folds_finds_each_folds_own_neighbours(cv, weights, rows):
    inputs, y = X[rows], TARGETS[rows]
    sweep = sweep_k(inputs, y, KS, cv=cv, weights="distance", sample_weight=weights)
    for fold, parts in enumerate(cv.split(X)):
        train, test = ((inputs[part], y[part], None if weights is None else weights[part]) for part in parts)
        models = [KNeighborsRegressor(k, weights="distance").fit(*train) for k in KS]
        assert_allclose(sweep.train_scores[:, fold], [model.score(*train) for model in models])
        assert_allclose(sweep.validation_scores[:, fold], [model.score(*test) for model in models])
