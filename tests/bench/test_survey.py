import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace

from fastml.bench.results import load_run, save_run

SHAPE = {
    "data": "generated",
    "rows": 200,
    "columns": 4,
    "classes": 3,
    "dtype": "float64",
    "form": "DataFrame",
}


def test_cells_cover_every_shared_call_within_the_limits(script):
    survey = script("survey")
    cases = survey.draw_cases([], 300, 0.4, seed=5)
    cells = [case.size.arguments for case in cases if case.role == "shipped"]
    assert {(cell["subject"], cell["method"]) for cell in cells} == set(survey.shared_calls())
    assert ("tree.DecisionTreeRegressor", "predict") in set(survey.shared_calls())
    assert max(cell["rows"] * cell["columns"] * 8 for cell in cells) < 5e8
    assert {case.threads for case in cases} == {1, None}
    assert cases == survey.draw_cases([], 300, 0.4, seed=5) != survey.draw_cases([], 300, 0.4, seed=6)


def test_a_function_is_held_to_scikit_learns_numbers(script):
    calls = script("survey_calls")
    inputs = calls.make("metrics.f1_score", "", (), **SHAPE)
    for library in (calls.REFERENCE, calls.OURS):
        calls.check(answer := calls.call(library, *inputs), inputs[0])
    with pytest.raises(AssertionError):
        calls.check((None, answer[1] + 0.01), inputs[0])


def test_a_model_is_held_to_scikit_learns_quality(script):
    calls = script("survey_calls")
    inputs = calls.make("tree.DecisionTreeClassifier", "fit", (), **SHAPE)
    for library in (calls.REFERENCE, calls.OURS):
        calls.check(answer := calls.call(library, *inputs), inputs[0])
    X, labels = inputs[0].arguments
    with pytest.raises(AssertionError, match="quality"):
        calls.check((answer[0].fit(X, np.roll(labels, 1)), None), inputs[0])


def test_the_losing_cells_are_published(script, run, tmp_path):
    winning = replace(run.groups[0], kind="cell", ladder="Ridge.fit")
    rival = replace(winning.results[3], name="quick", role="peer")
    ours = replace(winning.results[4], name="fastml", role="shipped")
    losing = replace(winning, size="small", results=[rival, ours])
    save_run(dataclasses.replace(run, groups=[winning, losing]), tmp_path / "survey.json")
    page = script("publish").whole_api_page(tmp_path)
    assert "2 cells of 1 call: 1 slower than the fastest peer (target: none), 50% at 2x" in page
    assert "| Ridge.fit | small | quick | 2 | 100 ms | 300 ms | 0.33x |" in page
    assert "| Ridge.fit | 2 | 0.33x | 1.00x | 3.00x |" in page


@pytest.mark.slow
def test_a_small_survey_runs(script, tmp_path):
    arguments = ["DecisionTreeClassifier", "r2_score", "--cells=6", "--peer-seconds=0.01"]
    assert script("survey").main([*arguments, f"--json={tmp_path / 'run.json'}"]) == 0
    assert len(script("survey").contests(load_run(tmp_path / "run.json"))) == 6


@pytest.mark.parametrize("form", ["DataFrame", "memmap"])
def test_a_form_holds_the_same_numbers(script, form):
    values = np.arange(12.0).reshape(4, 3)
    held = script("survey_data").in_form(values, form)
    assert type(held).__name__ == form
    np.testing.assert_array_equal(held, values)


@pytest.mark.slow
def test_every_form_is_timed(script, tmp_path):
    assert script("forms").main(["StandardScaler", "--rows=2000", f"--json={tmp_path / 'forms.json'}"]) == 0
    timed = [group.size for group in load_run(tmp_path / "forms.json").groups if group.medians("shipped")]
    assert [size.split()[4] for size in timed] == ["DataFrame,", "columns,", "memmap,", "sparse,", "Dask,"]
    assert "| StandardScaler.fit |" in script("publish").whole_api_page(tmp_path)
