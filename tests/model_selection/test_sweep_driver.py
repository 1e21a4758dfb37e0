"""The driver, fed by plain refitting, must score as scikit-learn's search does."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fastml.metrics import r2_score
from fastml.model_selection._sweep import run_sweep

VALUES = [1, 5, 20]
rng = np.random.default_rng(0)
X = rng.normal(size=(90, 3)) * [1, 100, 0.01]
y = X @ [1, 0.01, 100] + rng.normal(size=90)


def refitting(model):
    def predict_all(fold, method):
        X_train, y_train, weights, queries = fold[:4]
        options = {} if weights is None else {"sample_weight": weights}
        return (getattr(model(value).fit(X_train, y_train, **options), method)(queries) for value in VALUES)

    return predict_all


@pytest.mark.parametrize(
    ("target", "scoring"),
    [
        (y, None),
        (y, "neg_mean_absolute_error"),
        (y, "explained_variance"),
        (y, lambda model, X, y: -abs(model.predict(X) - y).max()),
        (np.where(y > 0, "up", "down"), None),
        (np.where(y > 0, "up", "down"), "roc_auc"),
        (np.where(y > 0, "up", "down"), make_scorer(fbeta_score, beta=2, pos_label="down")),
        (np.where(y > 0, 1, 2), "average_precision"),
        (np.where(y > 0, 1, 0), "neg_brier_score"),
        (np.digitize(y, [-1, 1]), "neg_log_loss"),
        (np.digitize(y, [-1, 1]), "f1_macro"),
        (np.digitize(y, [-1, 1]), "roc_auc_ovo_weighted"),
    ],
)
def test_scores_are_those_of_a_search_over_a_pipeline(target, scoring):
    classify = target is not y
    model, name = (KNeighborsClassifier, "n_neighbors") if classify else (Ridge, "alpha")
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model())])
    search = GridSearchCV(
        pipeline, {f"model__{name}": VALUES}, cv=2, scoring=scoring, return_train_score=True
    )
    search.fit(X, target)
    sweep = run_sweep(
        name, VALUES, refitting(model), X, target, classify=classify, cv=2, scoring=scoring, standardize=True
    )
    np.testing.assert_allclose(
        sweep.mean_train_scores, search.cv_results_["mean_train_score"], equal_nan=False
    )
    np.testing.assert_allclose(sweep.validation_scores[:, 1], search.cv_results_["split1_test_score"])
    assert sweep.best_value == search.best_params_[f"model__{name}"]
    assert len(str(sweep).splitlines()) == 4


def test_groups_weights_and_leaving_out_the_train_scores():
    groups, weights = np.arange(90) % 3, np.arange(90) % 4

    def sweep(rows, **options):
        return run_sweep(
            "alpha",
            VALUES,
            refitting(Ridge),
            X[rows],
            y[rows],
            cv=GroupKFold(3),
            groups=groups[rows],
            standardize=True,
            **options,
        )

    weighted = sweep(np.arange(90), sample_weight=weights, return_train_score=False)
    copied = sweep(np.arange(90).repeat(weights))
    np.testing.assert_allclose(weighted.mean_validation_scores, copied.mean_validation_scores)
    assert np.isnan(weighted.train_scores).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scoring": r2_score}, "make_scorer"),
        ({"scoring": "roc_auc"}, "classifier's probabilities"),
        ({"scoring": lambda model, X, y: model.predict(X + 1)}, "the X that it was given"),
        ({"cv": []}, "at least one fold"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        run_sweep("alpha", VALUES, refitting(Ridge), X, y, **options)
