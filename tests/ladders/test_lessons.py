"""The lessons match their ladders, their code runs, and their exercises can be failed and solved."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from fastml.bench.cases import first_size
from fastml.bench.lessons import FOLDER, MARKER, OPENING, lesson_text, source, steps_of, written_lessons
from fastml.bench.measure import WrongAnswer, verify
from fastml.cli.main import build_parser
from fastml.ladders.registry import load_ladder

ROOT = Path(__file__).parents[2]
WITH_LADDERS = [name for name in written_lessons() if name != OPENING]
WITH_EXERCISES = sorted(path.parent.name for path in FOLDER.glob("*/exercise.py"))
PARTS = ["Bottleneck", "Evidence", "Predict", "What happened", "When it stops helping"]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def check_on_small_inputs(ladder, run):
    verify(ladder, run, ladder.make(**first_size(ladder, "quick").arguments))
    for make in ladder.awkward.values():
        verify(ladder, run, make())


@pytest.mark.parametrize("name", written_lessons())
def test_code_blocks_run(name):
    namespace = {}
    for number, block in enumerate(blocks(lesson_text(name), "python"), 1):
        exec(compile(block, f"{name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("name", WITH_LADDERS)
def test_lesson_has_every_part(name):
    ladder, steps = load_ladder(name), steps_of(name)
    assert {"hostile", "exercise", "solution"} <= set(steps)
    assert "failed" in {version.role for version in ladder.versions}
    for version in ladder.versions:
        text = steps[version.name]
        assert [part for part in re.findall(r"^\*\*([\w ]+)\.\*\*", text, re.M) if part in PARTS] == PARTS, (
            version
        )
        assert "figures" in {kind for kind, _ in MARKER.findall(text)}, version


@pytest.mark.parametrize("name", WITH_LADDERS)
def test_markers_name_what_is_measured(name):
    ladder, tiers = load_ladder(name), ["quick", "default", "full"]
    sizes = {size.name: size.tier for size in ladder.sizes}
    last_tiers = {peer.name: "full" for peer in ladder.peers}
    last_tiers |= {version.name: version.up_to for version in ladder.versions}
    for kind, words in MARKER.findall(lesson_text(name)):
        first, *rest = words.split()
        if kind != "figures":
            assert source(name, first)
            continue
        assert first in sizes
        assert [each for each in rest if tiers.index(last_tiers[each]) < tiers.index(sizes[first])] == []


def test_commands_in_the_course_are_understood():
    texts = [*map(lesson_text, written_lessons()), (ROOT / "docs" / "course.md").read_text("utf-8")]
    text = "\n".join(texts)
    commands = re.findall(r"`fastml ([^`]+)`", text)
    commands += re.findall(r"^fastml ([^>\n]+)", "".join(blocks(text, "console")), re.MULTILINE)
    assert len(commands) > 20
    for command in commands:
        options = build_parser().parse_args(shlex.split(command))
        for name in getattr(options, "ladders", []):
            load_ladder(name)
        if getattr(options, "step", None):
            assert options.step in steps_of(options.ladder), command


@pytest.mark.parametrize("name", WITH_EXERCISES)
def test_starter_is_wrong_and_solution_right(name):
    ladder = load_ladder(name)
    with pytest.raises(WrongAnswer):
        check_on_small_inputs(ladder, import_module(f"fastml.ladders.{name}.exercise").run)
    solution = import_module(f"fastml.ladders.{name}.solution").run
    check_on_small_inputs(ladder, solution)
    verify(ladder, solution, ladder.make(**next(s for s in ladder.sizes if s.name == "hostile").arguments))


@pytest.mark.parametrize(
    ("name", "right", "wrong", "shown_by"),
    [
        ("descent", "range(0, rows, BLOCK)", "range(0, rows - BLOCK + 1, BLOCK)", "a shape that no block"),
        ("descent_gram", "X @ X.T + 1", "X @ X.T", "more columns than rows"),
        (
            "perceptron",
            "if not learn(X, a, y[a], score_a, weights)",
            "if learn(X, a, y[a], score_a, weights) < 2",
            "an odd",
        ),
        ("knn", "2 * slack[place]", "0", "two tight clusters"),
    ],
)
def test_usual_mistakes_are_caught(name, right, wrong, shown_by):
    ladder, namespace = load_ladder(name), {}
    assert right in source(name, "solution")
    exec(source(name, "solution").replace(right, wrong), namespace)
    make = next(make for description, make in ladder.awkward.items() if description.startswith(shown_by))
    with pytest.raises(WrongAnswer):
        verify(ladder, getattr(namespace["run"], "py_func", namespace["run"]), make())


def test_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(ROOT / "examples" / "course.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = {kind: content for output in outputs for kind, content in output.get("data", {}).items()}
    assert any(output.get("text", "").startswith("Wrong: gradient[0]") for output in outputs)
    assert "image/png" in shown
    assert "Your version is right" in shown["text/markdown"]
