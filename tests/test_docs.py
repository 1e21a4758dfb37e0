"""Everything that a reader is shown runs: code blocks in the manual, docstring examples and `examples/`."""

import doctest
import os
import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastml

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PACKAGES = [found.name for found in pkgutil.iter_modules(fastml.__path__) if not found.name.startswith("_")]


def code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def public_objects(package):
    module = import_module(f"fastml.{package}")
    found = [getattr(module, name) for name in getattr(module, "__all__", [])]
    return [thing for thing in found if getattr(thing, "__module__", "").startswith("fastml")]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if code_blocks(page)], ids=lambda page: page.name)
def test_code_blocks_run(page):
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(code_blocks(page), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("docs/*/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("package", PACKAGES)
def test_docstring_examples_hold(package):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for thing in public_objects(package):
        assert thing.__doc__, f"{thing.__name__} has no docstring"
        for test in doctest.DocTestFinder().find(thing, module=False, globs={thing.__name__: thing}):
            assert runner.run(test).failed == 0, test.name


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_shows_something(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or os.listdir()


def test_the_api_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "docs/make_api.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run python docs/make_api.py"


def test_each_expected_upstream_failure_names_a_listed_difference():
    listed = (ROOT / "docs/differences.md").read_text(encoding="utf-8").replace("`", "")
    known = "".join(path.read_text() for path in ROOT.glob("tests/upstream/known/*.toml"))
    reasons = set(re.findall(r'"difference: ([^"]*)"', known))
    names = {name for reason in reasons for name in re.findall(r"`([^`]*)`", reason) or [reason]}
    assert names
    assert [name for name in names if name not in listed] == []
