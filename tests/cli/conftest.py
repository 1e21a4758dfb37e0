import re
from pathlib import Path
from typing import NamedTuple

import pytest

from fastml.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def fastml(capsys, monkeypatch, tmp_path):
    """Run the command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Outcome(main(arguments), *capsys.readouterr())


def _journey(fastml):
    def succeeds(command):
        status, out, err = fastml(*command.split())
        assert status == 0, out + err
        return out

    assert "descent" in succeeds("lesson")
    lesson = succeeds("lesson descent")
    assert "```diff" in lesson
    assert "<!--" not in lesson
    assert "cdef" in succeeds("lesson descent cython_loops --code")

    succeeds("lesson descent --starter")
    status, out, _ = fastml("bench", "descent", "--quick", "--mine", "my_descent.py")
    assert status == 1
    assert re.fullmatch(r"Your version is wrong on an ordinary input .*gradient.*\n", out)

    Path("my_descent.py").write_text(succeeds("lesson descent solution --code"))
    out = succeeds("bench descent --quick --seconds 0 --threads 1 --mine my_descent.py --json run.json")
    assert re.search(
        r"version +median +spread +vs parent +vs Python +vs NumPy +memory +ceiling +compile", out
    )
    assert re.search(r"Your version is right .* 4 awkward inputs.\nAt \w+ it ranks \d+ of \d+", out)
    assert "1 thread\n" in out

    assert "0 regressions" in succeeds("report run.json --compare run.json --html report.html")
    page = Path("report.html").read_text("utf-8")
    assert all(text in page for text in ("Your version is right", "numba_loops", "Roofline", "<svg"))
    assert "1 thread" in succeeds("lesson descent numba_loops --run run.json")


@pytest.fixture
def journey():
    """A newcomer's first hour, given a `fastml(*arguments)` that returns the exit status and both outputs."""
    return _journey
