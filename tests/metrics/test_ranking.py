import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer
from sklearn.exceptions import UndefinedMetricWarning

from fastml import metrics

# Ties, both zeros, and neighbours that differ in the last bit alone.
SCORES = [-1e300, -1 - 2**-52, -1.0, -0.0, 0.0, 5e-324, 0.5, 1.0, 1 + 2**-52, 1 + 2**-51, 1e300]
rows = st.lists(st.tuples(st.booleans(), st.sampled_from(SCORES), st.integers(0, 3)), max_size=40).map(
    lambda drawn: [np.array(column) for column in zip(*drawn, (True, 0.5, 1), (False, 1.0, 2), strict=True)]
)


def errors_at(threshold, truth, scores, weights):
    called = scores >= threshold
    return int(weights[called & ~truth].sum()), int(weights[called & truth].sum())


@given(rows)
def test_areas_and_curves_match_their_definitions(drawn):
    truth, scores, weights = drawn
    copies = truth.repeat(weights), scores.repeat(weights)
    positives, negatives = copies[1][copies[0]].tolist(), copies[1][~copies[0]].tolist()
    area = Fraction(
        sum((p > n) + (p >= n) for p in positives for n in negatives), 2 * len(positives) * len(negatives)
    )
    at_positives = [errors_at(score, *drawn) for score in positives]
    precision = sum(Fraction(true, true + false) for false, true in at_positives) / len(positives)
    for data, options in [(copies, {}), ((truth, scores), {"sample_weight": weights})]:
        assert metrics.roc_auc_score(*data, **options) == pytest.approx(float(area), rel=1e-14)
        assert metrics.average_precision_score(*data, **options) == pytest.approx(float(precision), rel=1e-14)
        false_rate, true_rate, thresholds = metrics.roc_curve(*data, drop_intermediate=False, **options)
        assert thresholds.tolist() == [np.inf, *sorted(set(positives + negatives), reverse=True)]
        false, true = np.array([errors_at(threshold, *drawn) for threshold in thresholds]).T
        assert false_rate.tolist() == (false / len(negatives)).tolist()
        assert true_rate.tolist() == (true / len(positives)).tolist()
        assert metrics.auc(*metrics.roc_curve(*data, **options)[:2]) == pytest.approx(float(area))


@given(rows, st.sampled_from([0.2, 0.5, 1.0]), st.integers(0, 5))
def test_the_chosen_threshold_is_the_best_of_all(drawn, level, cost):
    truth, scores, weights = drawn
    total = weights[truth].sum()
    counts = [errors_at(threshold, *drawn) for threshold in set(scores[weights > 0])]
    points = [(true / (true + false), true / total) for false, true in counts]

    def choose(**goal):
        chosen = metrics.choose_threshold(truth, scores, sample_weight=weights, **goal)
        assert errors_at(chosen.threshold, *drawn) == (chosen.false_positives, total - chosen.false_negatives)
        return chosen

    assert choose(min_recall=level)[1:3] == max(point for point in points if point[1] >= level)
    if reaching := [point[::-1] for point in points if point[0] >= level]:
        assert choose(min_precision=level)[2:0:-1] == max(reaching)
    else:
        with pytest.raises(ValueError, match="No threshold reaches"):
            choose(min_precision=level)
    cheapest = choose(false_positive_cost=cost, false_negative_cost=2)
    least = min(cost * false + 2 * (total - true) for false, true in [*counts, (0, 0)])
    assert cost * cheapest.false_positives + 2 * cheapest.false_negatives == least


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_rows", [200, 40_000])
def test_curves_are_laid_out_as_scikit_learns(n_rows, weighted):
    rng = np.random.default_rng(0)
    truth, scores = rng.choice(["no", "yes"], n_rows), rng.normal(size=n_rows).round(2).astype(np.float32)
    weights = rng.integers(1, 4, n_rows) if weighted else None
    for name in ("roc_curve", "precision_recall_curve"):
        for drop in (False, True):
            options = {"pos_label": "no", "sample_weight": weights, "drop_intermediate": drop}
            ours, theirs = (getattr(library, name)(truth, scores, **options) for library in (metrics, peer))
            for found, expected in zip(ours, theirs, strict=True):
                np.testing.assert_allclose(found, expected, strict=True)
    ours, theirs = (
        lib.roc_auc_score(truth, scores, max_fpr=0.3, sample_weight=weights) for lib in (metrics, peer)
    )
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("average", ["macro", "weighted", "micro", "samples", None])
def test_several_classes_average_as_in_scikit_learn(average):
    rng = np.random.default_rng(1)
    labels, scores, weights = rng.integers(4, size=60), rng.dirichlet(np.ones(4), 60), rng.integers(1, 4, 60)
    indicators = np.eye(4)[labels] + np.eye(4)[rng.integers(4, size=60)] > 0
    cases = [("average_precision_score", labels, {}), ("average_precision_score", indicators, {})]
    cases += [("roc_auc_score", indicators, {})]
    cases += [("roc_auc_score", labels, {"multi_class": "ovr"})] * (average != "samples")
    for name, truth, options in cases:
        ours, theirs = (
            getattr(library, name)(truth, scores, average=average, sample_weight=weights, **options)
            for library in (metrics, peer)
        )
        np.testing.assert_allclose(ours, theirs, equal_nan=False)
    if average in ("macro", "weighted"):
        options = {"multi_class": "ovo", "average": average}
        copied = peer.roc_auc_score(labels.repeat(weights), scores.repeat(weights, axis=0), **options)
        assert metrics.roc_auc_score(labels, scores, sample_weight=weights, **options) == pytest.approx(
            copied
        )


def test_a_perfect_ranking_scores_exactly_one_and_inputs_stay_as_they_were():
    scores, weights = np.random.default_rng(2).random((2, 1000))
    before = scores.copy(), weights.copy()
    assert metrics.roc_auc_score(scores > 0.3, scores, sample_weight=weights) == 1
    np.testing.assert_array_equal((scores, weights), before)


def test_one_class_has_no_area():
    with pytest.warns(UndefinedMetricWarning, match="Only one class"):
        assert math.isnan(metrics.roc_auc_score([1, 1], [0.1, 0.2]))
    with pytest.warns(UserWarning, match="No positive class"):
        assert metrics.average_precision_score([0, 0], [0.1, 0.2]) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.roc_auc_score([0, 1], [0.1, np.nan]), "y_score contains NaN"),
        (lambda: metrics.roc_auc_score([0, 1], [[0.1, 0.9], [0.2, 0.8]]), "positive class's column"),
        (lambda: metrics.roc_auc_score([0, 1, 2], np.eye(3)), "multi_class"),
        (lambda: metrics.roc_auc_score([0, 1, 2], 2 * np.eye(3), multi_class="ovr"), "probabilities"),
        (lambda: metrics.roc_curve(["a", "b"], [0.1, 0.2]), "pos_label is not specified"),
        (lambda: metrics.roc_curve(["a", "b"], [0.1, 0.2], pos_label="c"), "not a valid label"),
        (lambda: metrics.auc([0, 2, 1], [0, 1, 2]), "neither increasing"),
        (lambda: metrics.choose_threshold([0, 1], [0.1, 0.2]), "Give min_recall"),
        (lambda: metrics.choose_threshold([0, 1], [0.1, 0.2], false_positive_cost=1), "false_negative_cost"),
        (lambda: metrics.choose_threshold([0, 0], [0.1, 0.2], min_recall=0.5), "no positive row"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_scores_in_nanoseconds_keep_their_order():
    truth, scores = [0, 1, 0, 1], 1_700_000_000_000_000_001 + np.arange(4)
    assert metrics.roc_auc_score(truth, scores) == 0.75
    assert metrics.average_precision_score(truth, scores) == pytest.approx(5 / 6)
    assert metrics.precision_recall_curve(truth, scores)[2].tolist() == scores.tolist()
    assert metrics.choose_threshold(truth, scores, min_recall=1).threshold == int(scores[1])


@pytest.mark.parametrize("name", ["roc_curve", "roc_auc_score", "average_precision_score", "log_loss"])
def test_a_third_label_of_no_weight_is_absent(name):
    truth, scores, metric = [0, 1, 0, 1, 9], [0.2, 0.4, 0.6, 0.8, 0.5], getattr(metrics, name)
    weighted = metric(truth, scores, sample_weight=[1, 1, 1, 1, 0])
    np.testing.assert_allclose(weighted, metric(truth[:4], scores[:4]))
