"""The rules of timing, on a clock that only the timed function moves."""

import dataclasses
from contextlib import suppress

import numba
import numpy as np
import pytest

from fastml.bench import suite
from fastml.bench.cases import Case, table_cases
from fastml.bench.ceilings import LADDER as CEILINGS
from fastml.bench.measure import WrongAnswer, time_rounds, verify
from fastml.bench.memory import TracedPeak, peak_meter
from fastml.bench.results import Result, blank_group
from fastml.ladders.registry import Peer, load_ladder

NOW = [0.0]


def clock():
    return NOW[0]


pytestmark = pytest.mark.benchmark(timer=clock)


@pytest.fixture
def timer(benchmark, request):
    """pytest-benchmark's fixture, on under xdist too, and kept out of the session's tables."""
    benchmark.disabled = False
    yield benchmark
    benchmark.skipped = True  # Or it warns when a test had no need of it.
    request.config._benchmarksession.benchmarks.clear()


def measure(timer, durations, seconds, side_effect=lambda: None):
    """Time a function whose calls take `durations`, and the last of them from then on."""
    calls, checked, result = [], [], Result("toy", "step")

    def call():
        NOW[0] += durations[min(len(calls), len(durations) - 1)]
        calls.append(side_effect())
        return len(calls)

    time_rounds(timer, call, checked.append, seconds, result)
    assert checked == [1]
    return result, len(calls)


def test_a_quick_call_is_warmed_up_and_fills_its_time(timer):
    result, calls = measure(timer, [1 / 8, 1 / 16, 1 / 64], seconds=1)
    assert (result.timing.rounds, calls) == (64, 66)
    assert result.timing.q3 == pytest.approx(1 / 64, rel=1e-3)


@pytest.mark.skipif(peak_meter().slows_the_call, reason="the first call is traced here, so it cannot count")
def test_a_slow_call_runs_once(timer):
    result, calls = measure(timer, [9], seconds=1)
    assert (result.timing.median, result.timing.rounds, calls) == (9, 1, 1)


def test_a_round_that_compiles_never_counts(timer):
    result, calls = measure(timer, [100, 9], seconds=1, side_effect=numba.njit(lambda: 1))
    assert result.timing.median == 9
    assert result.compile_seconds > 0
    assert calls > 1


@pytest.mark.parametrize("make_meter", [peak_meter, TracedPeak])
def test_peak_memory_sees_a_temporary_each_time(make_meter):
    for megabytes in (24, 24, 0):
        meter = make_meter()
        meter.start()
        np.ones(megabytes * 10**6, np.uint8)
        assert meter.stop() / 1e6 == pytest.approx(megabytes, abs=4)


def test_changing_the_inputs_is_wrong():
    ladder = load_ladder("descent")

    def scribbles(X, y, weights):
        answer = ladder.expect(X, y, weights)
        y[0] = 0
        return answer

    with pytest.raises(WrongAnswer, match="changed its inputs"):
        verify(ladder, scribbles, ladder.make(5, 2))


@pytest.mark.parametrize(
    ("requires", "outcome", "status"),
    [("numpy", pytest.xfail, "wrong"), ("not_installed.x", pytest.skip, "missing")],
)
def test_a_wrong_peer_is_timed_and_a_missing_one_is_skipped(timer, monkeypatch, requires, outcome, status):
    def ones(X, y, weights):
        NOW[0] += 1
        return np.ones_like(weights)

    ladder = dataclasses.replace(load_ladder("descent"), peers=(Peer("rival", requires, ones),))
    monkeypatch.setattr(Case, "load_ladder", lambda _: ladder)
    case = Case("descent", ladder.sizes[0], "rival", "peer")
    group = blank_group(case, 1)
    with pytest.raises(outcome.Exception):
        suite.Suite().run(timer, case, group)
    assert (group.results[0].status, bool(group.results[0].timing)) == (status, status == "wrong")


def test_a_learners_slow_version_is_left_out_of_every_larger_size(timer):
    ladder = load_ladder("descent")

    def slow(*inputs):
        NOW[0] += 0.05
        return ladder.expect(*inputs)

    runner, statuses = suite.Suite(lambda: slow), []
    for case in table_cases(ladder, "full", peers=False, mine=True):
        if case.role == "mine":
            with suppress(pytest.skip.Exception):
                runner.run(timer, case, group := blank_group(case, 1))
            statuses.append(group.results[0].status)
    assert statuses == ["ok"] + ["skipped"] * (len(ladder.sizes) - 1)


@pytest.mark.parametrize("limit", ["cache", "float32", "float64"])
def test_a_probe_does_all_the_work_that_it_is_credited_with(limit):
    ones, repeats = CEILINGS.make(limit)
    work, done = CEILINGS.work(limit), CEILINGS.peers[0].run(ones, repeats)
    assert done == work.flops / 2 + work.bytes_moved / 8
