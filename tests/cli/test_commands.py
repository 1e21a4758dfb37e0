import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from fastml.bench import rank
from fastml.bench.cases import MINE, Case, first_size
from fastml.bench.errors import EXTRA_MODULES
from fastml.bench.ranking import Ranking
from fastml.bench.results import Group, Result, Timing, load_run, save_run
from fastml.bench.runner import new_run, run_cases
from fastml.bench.tables import Table
from fastml.cli.terminal import column_blocks, show_markdown
from fastml.ladders.registry import load_ladder

QUICKLY = ("bench", "descent", "--quick", "--seconds", "0")


def test_a_newcomer_gets_from_a_lesson_to_a_report(fastml, journey):
    journey(fastml)


def check_only(version):
    """Return the ranking of a version of descent, with no other version timed."""
    run = new_run("test")
    case = Case("descent", first_size(load_ladder("descent"), "quick"), MINE, "mine")
    run_cases(run, [case], mine=version, seconds=0, ceilings=False)
    return Ranking(run)


def test_a_function_is_told_each_way_that_it_fails_and_a_crash_is_survived():
    def careless(X, y, weights):
        if X.shape[0] == 1:
            os._exit(3)
        if X.shape[1] == 1:
            raise IndexError("no second column")
        return (X.T @ (X @ weights - y)) * (2 / max(X.shape))

    ranking = check_only(careless)
    assert not ranking.correct
    assert list(ranking.mistakes) == ["one row", "one column", "more columns than rows"]
    assert "crashed the interpreter (exit code 3)" in ranking.mistakes["one row"]
    assert ranking.mistakes["one column"] == "IndexError: no second column"
    assert "wrong on one row" in ranking._repr_markdown_()


@pytest.mark.slow
def test_a_numba_file_leaves_no_cache_behind_and_is_told_its_line(tmp_path):
    path = tmp_path / "cached.py"
    path.write_text("import numba\n@numba.njit(cache=True)\ndef run(X, y, weights):\n    return X[0]\n")
    assert "gradient[0] is" in repr(check_only(path))
    assert list(tmp_path.iterdir()) == [path]
    path.write_text(path.read_text().replace("X[0]", "X.mean(axis=0)"))
    assert repr(check_only(path)).endswith("(line 4)")


def test_a_lesson_names_the_command_for_figures_that_it_lacks(fastml):
    save_timings(1.1)
    out = fastml("lesson", "knn", "shipped", "--run", "run.json").out
    assert "20kx32, run `fastml bench knn`" in out
    assert "100kx32, run `fastml bench knn --full --peers`" in out


def test_the_opening_lesson_has_a_step_called_exercise(fastml):
    assert fastml("lesson", "measure", "exercise").out.startswith("## Exercise")


@pytest.mark.slow
def test_a_pyx_file_is_built_and_checked(tmp_path):
    path = tmp_path / "my gradient-2.pyx"
    path.write_text(
        "cimport numpy\n\ndef run(X, y, weights):\n"
        "    cdef double scale = 2.0 / len(X)\n    return X.T @ (X @ weights - y) * scale\n"
    )
    assert check_only(path).correct
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_a_function_is_ranked():
    ranking = rank("descent", lambda X, y, weights: np.dot(X @ weights - y, X) * (2 / len(X)))
    assert ranking.correct
    assert re.search(r"ranks \d+ of \d+.*\| mine \|", ranking._repr_markdown_(), re.S)


@pytest.mark.slow
def test_a_regression_sets_the_exit_status_and_update_keeps_other_ladders(fastml):
    assert fastml(*QUICKLY, "--update", "run.json").status == 0
    run = load_run(Path("run.json"))
    for result in run.groups[0].results:
        result.timing = Timing(*[1e-9 if result.role == "shipped" else 1e3] * 4, 9)
    save_run(run, Path("run.json"))
    status, out, _ = fastml(*QUICKLY, "--compare", "run.json")
    assert status == 1
    assert re.search(r"shipped +1.00 ns .* slower", out)
    assert "; 1 regression." in out

    run.groups.append(replace(run.groups[0], size="since renamed"))
    save_run(run, Path("run.json"))
    assert fastml("bench", "descent_gram", "--quick", "--seconds", "0", "--update", "run.json").status == 0
    updated = load_run(Path("run.json"))
    assert [group.ladder for group in updated.groups] == ["descent", "descent_gram"]
    assert updated.groups[0] == run.groups[0]


def save_timings(*upper_quartiles):
    run = new_run("test")
    results = [Result(f"v{i}", "step", timing=Timing(1, 1, 1, q3, 9)) for i, q3 in enumerate(upper_quartiles)]
    run.groups.append(Group("knn", "1kx32", "size", "quick", run.threads, results))
    save_run(run, Path("run.json"))


def test_scattered_timings_get_a_warning(fastml):
    save_timings(1.1, 1.4, 1.1, 3)
    assert "measure again" not in fastml("report", "run.json").out
    save_timings(1.1, 1.6, 1.1, 3)
    assert "2 of 4 timings spread" in fastml("report", "run.json").out


def test_a_comparison_with_another_ladder_is_refused_before_any_timing(fastml):
    save_timings(1.1)
    status, out, err = fastml(*QUICKLY, "--compare", "run.json")
    assert (status, out) == (2, "")
    assert "none of these ladders" in err


def test_a_file_name_is_quoted_in_the_command_to_copy(fastml):
    assert fastml("lesson", "knn", "--starter", "my $try.py").out.endswith("--mine 'my $try.py'\n")


def test_a_narrow_terminal_cuts_no_figure_of_a_lesson(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    row = ["cython_four_rows*", "1.25 ms", "<0.5 MB", "12,345x"]
    table = Table(["version", "median", "memory", "vs Python"], [row], [""], notes=["A note."])
    show_markdown(f"**Before.**\n\n{table.markdown()}\n\nAfter.")
    out = capsys.readouterr().out
    assert all(text in out for text in (*row, "Before.", "A note.", "After."))
    assert "\\" not in out


def test_a_table_too_wide_for_the_terminal_goes_on_below():
    assert column_blocks([10, 5, 5, 5], 31) == [[0, 1, 2, 3]]
    assert column_blocks([10, 5, 5, 5], 30) == [[0, 1, 2], [0, 3]]
    assert column_blocks([10, 50, 5], 30) == [[0, 1], [0, 2]]


def test_assembly_shows_the_hot_loop(fastml):
    status, out, _ = fastml("lesson", "descent", "numba_fastmath", "--assembly")
    assert status == 0
    assert re.search(r"inner loop of `run`: \d+ arithmetic instructions, [1-9]\d* on vectors", out)


def test_annotation_is_written(fastml):
    assert fastml("lesson", "perceptron", "cython_untyped", "--annotate").status == 0
    assert "Generated by Cython" in Path("perceptron-cython_untyped.html").read_text("utf-8")


def test_info_and_warmup_need_no_extra():
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({EXTRA_MODULES}))\n"
        "import fastml.cli.warmup; from fastml.cli.main import main; sys.exit(main(['info']))"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    out = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert re.search(r"CPU +\S.*\nVectors +\d+ bits.*\nThreads +1\n.*Compile cache", out, re.S)


@pytest.mark.slow
def test_nothing_is_left_to_compile_after_warmup(fastml):
    status, out, _ = fastml("warmup")
    assert status == 0, out
    program = """
import numpy as np
from numba.core import event
from fastml import cluster, decomposition, linear_model, neighbors, preprocessing
X = np.asfortranarray(np.random.default_rng(1).normal(size=(700, 11)), np.float32)
y = (X[:, 0] > 0).astype(int)
with event.install_recorder("numba:compile") as compiled:
    for model in (linear_model.Ridge(), linear_model.Perceptron(), neighbors.KNeighborsClassifier()):
        model.fit(X, y).predict(X)
    for model in (cluster.KMeans(), decomposition.PCA(2), preprocessing.StandardScaler()):
        model.fit(X).transform(X)
print([each.data["dispatcher"].__name__ for _, each in compiled.buffer])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.slow
def test_the_demo_scores_three_models_and_times_three_loops(fastml):
    status, out, _ = fastml("demo")
    assert status == 0
    scores = [float(score) for score in re.findall(r"(?:R²|accuracy) +(\d\.\d+)", out)]
    assert np.greater(scores, [0.3, 0.95, 0.9]).all()
    for row in ("naive Python", "good NumPy", "plain Numba", "plain Cython", "fastml"):
        assert len(re.findall(rf"^{row} +[\d.]+ .?s ", out, re.M)) == 3
