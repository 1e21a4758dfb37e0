import pickle

import numpy as np
import pytest
from scipy.stats import binom

from fastml.monitoring import DriftMonitor
from fastml.monitoring._evidence import choose_bets

ERRORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "log-normal": lambda rng, n: rng.lognormal(sigma=2, size=n),
    "no mean": lambda rng, n: rng.standard_cauchy(n),
    "mostly zero": lambda rng, n: rng.poisson(0.1, n),
    "wrong labels": lambda rng, n: rng.random(n) < 0.1,
}


def start(kind, rng, n_rows, **options):
    error = "zero_one" if kind == "wrong labels" else "absolute"
    return DriftMonitor(ERRORS[kind](rng, n_rows), np.zeros(n_rows), error=error, **options)


def feed(monitor, errors):
    return monitor.update(errors, np.zeros(len(errors)))


@pytest.mark.parametrize("n_reference", [30, 3000])
@pytest.mark.parametrize("kind", ERRORS)
def test_false_alarms_stay_under_the_stated_rate_when_every_row_is_a_look(kind, n_reference):
    rng = np.random.default_rng(0)
    monitors = (start(kind, rng, n_reference, false_alarm_rate=0.1) for _ in range(300))
    alarms = sum(feed(monitor, ERRORS[kind](rng, 5000)).drifted for monitor in monitors)
    assert alarms <= 0.1 * 300


def test_the_bets_are_fair_at_the_ceiling_which_is_clopper_and_pearsons():
    bets = choose_bets(np.arange(200) < 20, 0.01, binary=True)
    ceiling = (1 - bets.if_not) / (bets.if_above - bets.if_not)
    np.testing.assert_allclose(binom.cdf(20, 200, ceiling), 0.01)


def test_at_the_worst_error_rate_that_the_reference_allows_the_bound_is_used_but_not_passed():
    rng, reference = np.random.default_rng(1), np.arange(200) < 20
    bets = choose_bets(reference, 0.1, binary=True)
    ceiling = ((1 - bets.if_not) / (bets.if_above - bets.if_not))[0, 0]
    monitors = (
        DriftMonitor(reference, np.zeros(200), error="zero_one", false_alarm_rate=0.2) for _ in range(1000)
    )
    alarms = sum(feed(monitor, rng.random(5000) < ceiling).drifted for monitor in monitors)
    assert 40 < alarms < binom.ppf(0.99, 1000, 0.1)


@pytest.mark.parametrize(
    ("kind", "worse"),
    [
        ("normal", lambda rng: rng.normal(scale=1.5, size=2000)),
        ("normal", lambda rng: rng.normal(size=2000) + 20 * (rng.random(2000) < 0.06)),
        ("log-normal", lambda rng: 3 * rng.lognormal(sigma=2, size=2000)),
        ("wrong labels", lambda rng: rng.random(2000) < 0.22),
    ],
)
def test_a_rise_is_found_after_a_long_quiet_time(kind, worse):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        monitor = start(kind, rng, 2000)
        assert not feed(monitor, ERRORS[kind](rng, 50_000))
        assert 50_000 < feed(monitor, worse(rng)).alarm_after <= 52_000


def test_a_fall_and_a_return_to_the_reference_are_no_rise():
    rng = np.random.default_rng(2)
    monitor = start("normal", rng, 500)
    assert not feed(monitor, rng.normal(scale=0.1, size=20_000))
    assert not feed(monitor, rng.normal(size=20_000))


def test_batches_and_pickling_change_nothing_and_the_alarm_stays_until_reset():
    rng = np.random.default_rng(3)
    whole = start("normal", rng, 500)
    pieces = pickle.loads(pickle.dumps(whole))
    errors = rng.normal(size=30_000) * np.repeat([1, 3, 1], 10_000)
    for batch in np.split(errors, [0, 1, 10_005, 10_006, 25_000]):
        feed(pieces, batch)
        pieces = pickle.loads(pickle.dumps(pieces))
    assert feed(whole, errors)[:4] == pieces.status[:4]
    assert whole.status.drifted
    whole.reset()
    assert not feed(whole, errors[:1000])


def test_bad_input_is_named_and_leaves_the_monitor_as_it_was():
    labels = ["a", "b"] * 20
    monitor = DriftMonitor(labels, labels, error="zero_one")
    for truth, predicted, message in [
        (["a"], [1], "strings"),
        (["a"], [], "inconsistent"),
        ([0.5], [1], "continuous"),
    ]:
        with pytest.raises(ValueError, match=message):
            monitor.update(truth, predicted)
    assert monitor.update(["a"], ["b"]).n_seen == 1
    with pytest.raises(ValueError, match="20 rows"):
        DriftMonitor([1], [1])
    with pytest.raises(ValueError, match="y_pred contains NaN"):
        DriftMonitor([1] * 20, [np.nan] * 20)


@pytest.mark.parametrize(("before", "after"), [(0.25, 0.4), (0.6, 0.8), (0.06, 0.15)])
def test_a_rise_is_found_in_errors_that_take_few_values(before, after):
    rng = np.random.default_rng(4)
    monitor = DriftMonitor(rng.random(3000) < before, np.zeros(3000))
    assert not feed(monitor, rng.random(20_000) < before)
    assert feed(monitor, rng.random(2000) < after)
