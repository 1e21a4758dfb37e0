import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastml.bench import units
from fastml.bench.compare import change_table, compare_runs, retime_suspects
from fastml.bench.errors import UsageError
from fastml.bench.results import Timing, load_run, merge_runs, require_same_setup, save_run
from fastml.bench.tables import contest_table, group_table, largest_contests


def test_a_saved_run_reads_back_the_same(run, tmp_path):
    path = tmp_path / "run.json"
    save_run(run, path)
    assert load_run(path) == run
    path.write_text(json.dumps(json.loads(path.read_text()), indent=3), "utf-16")
    assert load_run(path) == run
    run.groups.clear()
    save_run(run, path)
    assert load_run(path) == run


@pytest.mark.parametrize(
    ("damage", "explanation"),
    [
        (lambda text: text[:400], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[1, 2]", "not a run"),
        (lambda text: '{"benchmarks": []}', "not a run"),
        (lambda text: text.replace("[8.0,", '["8",'), r"groups\[0\].results\[0\].timing"),
        (lambda text: text.replace("[8.0,", "[0,"), "timing"),
        (lambda text: text.replace("[8.0,", "[NaN,"), "timing"),
        (lambda text: text.replace('"timing"', '"timings"'), "timings"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "newer fastml"),
    ],
)
def test_a_damaged_file_is_explained(run, tmp_path, damage, explanation):
    path = tmp_path / "run.json"
    save_run(run, path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(UsageError, match=explanation) as raised:
        load_run(path)
    assert "\n" not in str(raised.value)


def test_merging_replaces_whole_groups_and_keeps_the_rest(run):
    again = copy.deepcopy(run)
    again.commands, again.ceilings = ["again"], {"memory": 5e9, "cache": 3e11}
    del again.groups[1:], again.groups[0].results[-2:]
    merged = merge_runs(run, again)
    assert merged.groups == [again.groups[0], *run.groups[1:]]
    assert merged.commands == ["fastml bench descent", "again"]
    assert merged.ceilings == run.ceilings | {"cache": 3e11}
    with pytest.raises(UsageError, match="2 threads"):
        require_same_setup(run, run.machine, 4)


def test_the_table_has_each_ratio(run):
    table = group_table(run, run.groups[0])
    assert table.rows[1:4] == [
        ["numpy_matmul", "400 ms", "±5%", "20.0x", "20.0x", "1.00x", "80.0 MB", "12%", "-"],
        ["numba_loops*", "200 ms", "±5%", "2.00x", "40.0x", "2.00x", "<0.5 MB", "25%", "1.50 s"],
        ["shipped", "100 ms", "±5%", "2.00x", "80.0x", "4.00x", "<0.5 MB", "50%", "-"],
    ]
    assert table.rows[-1][:2] == ["absent", "missing"]
    assert table.notes == ["Ceiling: 50.0 ms, set by memory bandwidth.", "absent: absent is not installed"]


def test_an_input_that_fits_the_cache_is_not_held_to_the_memory(run):
    run.groups[0].input_bytes = 1000
    assert run.share_of_ceiling(run.groups[0], 0.1) == (pytest.approx(0.1), "arithmetic")


@pytest.mark.parametrize(
    ("rival", "cells"),
    [
        (0.3, ["rival", "300 ms", "100 ms", "3.00x", "4x", "missed"]),
        (0.9, ["NumPy", "400 ms", "100 ms", "4.00x", "9.00x", "4x", "met"]),
        (0.05, ["rival", "50.0 ms", "100 ms", "0.50x", "4x", "slower"]),
    ],
)
def test_the_gain_is_over_the_fastest_rival(run, rival, cells):
    run.groups[0].results[4].timing.median = rival
    assert contest_table(largest_contests(run)).rows == [["descent", "large", *cells]]


@given(st.floats(1e-8, 1e4))
def test_a_duration_keeps_three_digits(seconds):
    number, unit = units.duration(seconds).replace(",", "").split()
    assert float(number) * {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}[unit] == pytest.approx(
        seconds, rel=0.006
    )


@pytest.mark.parametrize(
    ("position", "timing", "verdict", "regression"),
    [
        (3, Timing(0.2, 0.18, 0.19, 0.21, 9), "slower", True),
        (3, Timing(0.05, 0.04, 0.045, 0.055, 9), "faster", False),
        (3, Timing(0.11, 0.1, 0.109, 0.111, 9), "same", False),  # Within the tolerance.
        (3, Timing(0.2, 0.09, 0.19, 0.21, 9), "same", False),  # Its best round is as good as before.
        (3, Timing(0.2, 0.104, 0.104, 0.3, 9), "same", False),  # The quartiles overlap.
        (3, None, "broken", True),
        (4, Timing(0.9, 0.9, 0.9, 0.9, 9), "slower", False),  # A peer.
    ],
)
def test_only_changes_beyond_noise_count(run, position, timing, verdict, regression):
    new = copy.deepcopy(run)
    new.groups[0].results[position].timing = timing
    changes = compare_runs(run, new, 0.15)
    assert [change.verdict for change in changes] == [verdict if i == position else "same" for i in range(5)]
    assert any(change.is_regression for change in changes) == regression
    assert len(change_table(run, new, changes).rows) == (verdict != "same")


def test_a_size_whose_shape_changed_is_not_compared(run):
    new = copy.deepcopy(run)
    new.groups[0].shape = "rows=10"
    assert compare_runs(run, new, 0.15) == []


def test_a_regression_that_does_not_repeat_is_dropped(run):
    new = copy.deepcopy(run)
    new.groups[0].results[3].timing = Timing(1, 1, 1, 1, 9)
    second_try = copy.deepcopy(run.groups[0])
    second_try.results = [second_try.results[3]]
    retime_suspects(new, compare_runs(run, new, 0.15), [], lambda again, _: again.groups.append(second_try))
    assert new == run
