from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from sklearn import metrics as peer
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from fastml import metrics

NAMES = np.array(["ant", "bee", "caterpillar", "wasp"])
FORMS = {
    "list": lambda y: y.tolist(),
    "int8, negative": lambda y: (y * 80 - 125).astype(np.int8),
    "far apart": lambda y: y * 2**61 - 2**62,
    "uint64": lambda y: y.astype(np.uint64) + np.uint64(2**63),
    "float32": lambda y: y.astype(np.float32),
    "floats far apart": lambda y: y * 1e6,
    "byte-swapped": lambda y: y.astype(">i4"),
    "strided": lambda y: np.repeat(y, 2)[::2],
    "column": lambda y: y[:, None],
    "text": lambda y: NAMES[y],
    "bytes": lambda y: NAMES.astype("S")[y],
    "StringDType": lambda y: NAMES.astype("T")[y],
    "objects": lambda y: NAMES.astype(object)[y],
    "pandas text": lambda y: pd.Series(NAMES[y], index=np.arange(len(y))[::-1]),
    "pandas category": lambda y: pd.Series(pd.Categorical(NAMES[y], categories=["zebra", *NAMES[::-1]])),
    "pandas nullable": lambda y: pd.Series(y, dtype="Int64"),
    "polars text": lambda y: pl.Series(NAMES[y]),
}
rows = st.lists(st.tuples(st.integers(-2, 3), st.integers(-2, 3), st.integers(0, 3)), min_size=1, max_size=60)


def counted(truth, predicted):
    pairs = Counter(zip(truth.tolist(), predicted.tolist(), strict=True))
    classes = sorted({label for pair in pairs for label in pair})
    return [[pairs[a, b] for b in classes] for a in classes]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_label_gives_the_same_counts(form):
    truth, predicted = np.random.default_rng(0).integers(4, size=(2, 300))
    given = FORMS[form](truth), FORMS[form](predicted)
    assert metrics.confusion_matrix(*given).tolist() == counted(truth, predicted)
    assert metrics.accuracy_score(*given) == (truth == predicted).mean()
    assert metrics.f1_score(*given, average="macro") == metrics.f1_score(truth, predicted, average="macro")


@pytest.mark.parametrize("n_classes", [3, 400])
def test_blocks_that_hold_different_classes_merge(n_classes):
    rng = np.random.default_rng(1)
    truth, predicted = np.sort(rng.integers(n_classes, size=200_000)), rng.integers(n_classes, size=200_000)
    assert metrics.confusion_matrix(truth, predicted).tolist() == counted(truth, predicted)


@pytest.mark.filterwarnings("ignore:A single label")
@given(rows.filter(lambda drawn: any(weight for *_, weight in drawn)))
def test_a_weight_is_a_number_of_copies_and_f1_matches_fractions(drawn):
    truth, predicted, weights = np.array(drawn).T
    table = counted(truth.repeat(weights), predicted.repeat(weights))
    assert metrics.confusion_matrix(truth, predicted, sample_weight=weights).tolist() == table
    f1 = [Fraction(2 * row[i], sum(row) + sum(other[i] for other in table)) for i, row in enumerate(table)]
    score = metrics.f1_score(truth, predicted, average="macro", sample_weight=weights)
    assert score == pytest.approx(float(sum(f1) / len(f1)), rel=1e-14)
    assert metrics.accuracy_score(truth, predicted, sample_weight=weights, normalize=False) == np.trace(table)


def test_many_classes_need_no_square_table():
    labels = np.arange(300_000)
    assert metrics.f1_score(labels, labels, average="macro") == 1
    with pytest.raises(MemoryError, match="300,000 classes"):
        metrics.confusion_matrix(labels, labels)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("labels", [None, [3, 0], [4, 1, 2]])
@pytest.mark.parametrize("kind", ["labels", "indicators", "sparse"])
def test_options_mean_what_they_do_in_scikit_learn(kind, labels):
    rng = np.random.default_rng(2)
    data = rng.integers(4, size=(2, 40)) if kind == "labels" else rng.random((2, 40, 5)) < 0.3
    data = [csr_matrix(side) for side in data] if kind == "sparse" else data
    weights = rng.random(40)
    for average in [None, "micro", "macro", "weighted", *["samples"] * (kind != "labels")]:
        for beta, zero in [(0, 1), (0.5, np.nan), (2, "warn"), (np.inf, 0)]:
            options = {"beta": beta, "labels": labels, "average": average, "zero_division": zero}
            ours, theirs = (
                library.precision_recall_fscore_support(*data, sample_weight=weights, **options)
                for library in (metrics, peer)
            )
            np.testing.assert_allclose(ours[: 4 - bool(average)], theirs[: 4 - bool(average)])
    assert metrics.accuracy_score(*data) == peer.accuracy_score(*data)
    for options in ({"digits": 3}, {"output_dict": True}):
        ours, theirs = (
            library.classification_report(*data, labels=labels, **options) for library in (metrics, peer)
        )
        if "digits" in options:
            assert ours == theirs
        else:
            assert list(ours) == list(theirs)
            assert all(ours[name] == pytest.approx(theirs[name]) for name in ours)
    for normalize in [None, "true", "pred", "all"] * (kind == "labels"):
        options = {"labels": labels, "normalize": normalize}
        ours, theirs = metrics.confusion_matrix(*data, **options), peer.confusion_matrix(*data, **options)
        np.testing.assert_allclose(ours, theirs, strict=True)


def test_an_undefined_precision_warns():
    with pytest.warns(UndefinedMetricWarning, match="Precision is ill-defined"):
        assert metrics.precision_score([0, 1], [0, 0]) == 0
    assert metrics.precision_score(["a"], ["a"], zero_division=1) == 1


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [
        ([], [], "y_true is empty"),
        ([0, 1], [0], "inconsistent numbers"),
        ([0, 1], [0.5, 1], "continuous. y_pred"),
        ([0, np.nan], [0, 1], "y_true contains NaN"),
        ([0, 1], ["a", "b"], "Mix of label"),
        (pd.Series(["a", None]), ["a", "b"], "y_true .* row 1"),
        ([0, 1], [[0, 1], [1, 0]], "mix of targets"),
        ([[0, 2], [1, 0]], [[0, 1], [1, 0]], "indicator matrix"),
        (np.ma.array([0, 1], mask=[0, 1]), [0, 1], "masked"),
    ],
)
@pytest.mark.parametrize("metric", [metrics.accuracy_score, metrics.confusion_matrix, metrics.f1_score])
def test_bad_labels_are_named(metric, truth, predicted, message):
    with pytest.raises(ValueError, match=message):
        metric(truth, predicted)


def test_binary_scores_refuse_other_targets():
    with pytest.raises(ValueError, match="multiclass but average='binary'"):
        metrics.f1_score([0, 1, 2], [0, 1, 2])
    with pytest.raises(ValueError, match="pos_label=1 is not a valid label"):
        metrics.recall_score(["a", "b"], ["a", "b"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("accuracy_score", {}),
        ("fbeta_score", {"beta": 2, "pos_label": "ant"}),
        ("roc_auc_score", {"response_method": "predict_proba"}),
        ("average_precision_score", {"response_method": "predict_proba", "pos_label": "ant"}),
        ("log_loss", {"response_method": "predict_proba", "greater_is_better": False}),
    ],
)
def test_metrics_work_in_make_scorer(name, options):
    X = np.random.default_rng(3).normal(size=(90, 3))
    y = NAMES[(X[:, 0] + X[:, 2] > 0).astype(int)]
    ours, theirs = (
        cross_val_score(
            GaussianNB(), X[:, :2], y, scoring=peer.make_scorer(getattr(library, name), **options)
        )
        for library in (metrics, peer)
    )
    np.testing.assert_allclose(ours, theirs, equal_nan=False)


def test_labels_of_mixed_kinds_are_kept_apart_or_refused():
    ids = 2**60 + np.arange(2)
    assert metrics.confusion_matrix(ids.astype(np.uint64), ids[::-1]).tolist() == [[0, 1], [1, 0]]
    assert metrics.f1_score([1, 2], [1, 2], labels=np.array([1, 2], object), average="macro") == 1
    with pytest.raises(ValueError, match="string and number"):
        metrics.f1_score(["1", "2"], ["1", "2"], labels=[1, 2], average="macro")
    with pytest.raises(ValueError, match="nan in row 1"):
        metrics.accuracy_score(["a", np.nan], ["a", "a"])
