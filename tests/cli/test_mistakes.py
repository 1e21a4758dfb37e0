"""Each mistake gets one line on standard error, and exit status 2."""

import sys
from pathlib import Path

import pytest

FILES = {
    "damaged.json": '{"format": 1, "gro',
    "LOUD.PY": "run = 1",
    "syntax.py": "import numpy\n\ndef run(X, y, weights:\n",
    "nameless.py": "def gradient(X, y, weights): ...\n",
    "imports.py": "\nimport not_installed\n",
    "broken.pyx": "def run(X, y, weights):\n    cdef dubble total = 0\n",
    "work.ipynb": "{}",
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("command", "explanation"),
    [
        ("bench knm", "Did you mean 'knn'?"),
        ("lesson decent", "Did you mean 'descent'?"),
        ("lesson knn numba_loop", "Did you mean 'numba_loops'?"),
        ("lesson knn --diff", "name a step"),
        ("lesson --starter", "name a ladder"),
        ("lesson knn --starter syntax.py", "syntax.py already exists"),
        ("lesson knn --starter numba_loops", "such as my_knn.py"),
        ("lesson measure --starter", "has no ladder"),
        ("lesson knn cython_loops --annotate broken.pyx", "may hold your work"),
        ("bench descent --mine syntax.py --json syntax.py", "may hold your work"),
        ("bench knn --json run --html ./run", "also uses it"),
        ("report damaged.json --html damaged.json", "also uses it"),
        ("lesson knn numba_loops --annotate", "not Cython"),
        ("lesson knn cython_loops --assembly", "--annotate"),
        ("lesson knn --run damaged.json", "damaged.json is damaged"),
        ("warmup linear", "there is no family 'linear'"),
        ("bnech", "invalid choice"),
        ("bench knn --threads 0", "must be 1 or more"),
        ("bench knn --threads 9999", "this process may use"),
        ("bench knn --seconds nan", "must be 0 or more"),
        ("bench knn --quick --full", "not allowed with"),
        ("bench knn --compare damaged.json", "damaged.json is damaged"),
        ("bench knn --update damaged.json", "damaged.json is damaged"),
        ("bench knn --compare absent.json", "absent.json: No such file"),
        ("report damaged.json", "damaged.json is damaged"),
        ("bench knn --html no/page.html", "there is no folder no"),
        ("bench knn --json .", "it is a folder"),
        ("bench --mine syntax.py", "exactly one ladder"),
        ("bench descent --mine syntax.py --update run.json", "with --json"),
        ("bench descent --mine absent.py", "there is no file absent.py"),
        ("bench descent --mine work.ipynb", "fastml.bench.rank"),
        ("bench descent --mine syntax.py", "line 3"),
        slow("bench descent --mine nameless.py", "defines no function `run`"),
        slow("bench descent --mine LOUD.PY", "defines no function `run`"),
        slow("bench descent --mine imports.py", "No module named 'not_installed' (line 2)"),
        slow("bench descent --mine broken.pyx", "'dubble' is not a type identifier (line 2)"),
    ],
)
def test_one_line_explains(fastml, command, explanation):
    for name, text in FILES.items():
        Path(name).write_text(text)
    status, out, err = fastml(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert explanation in err
    assert {path.name: path.read_text() for path in Path().iterdir() if path.is_file()} == FILES


@pytest.mark.parametrize("command", ["bench", "demo", "lesson", "report"])
def test_a_missing_extra_is_named(fastml, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "pytest_benchmark", None)
    status, _, err = fastml(command)
    assert (status, err.count("\n")) == (2, 1)
    assert 'pip install ".[bench]"' in err
