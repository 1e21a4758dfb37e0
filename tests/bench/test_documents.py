"""The report, the lessons and the generated docs."""

import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fastml.bench import lessons
from fastml.bench.cases import ordered_names
from fastml.bench.errors import UsageError
from fastml.bench.listings import inner_loops
from fastml.bench.page import render_page
from fastml.bench.results import PUBLISHED, load_run
from fastml.ladders.registry import load_ladder


@pytest.fixture
def generate(script):
    return script("publish").generate


def test_the_page_has_every_chart_and_needs_nothing_else(run):
    page = render_page(run)
    assert page.count("<svg") == 3
    for text in (
        "One step",
        "L3 32 MiB",
        "gain over one thread",
        "useful GFLOP/s",
        "80.0x",
        "Haswell",
        "missed",
    ):
        assert text in page
    assert not re.search(r"<script|<link|<img|src=|@import", page)
    identifiers = Counter(re.findall(r' id="([^"]+)"', page))
    assert max(identifiers.values()) == 1
    assert {link.removeprefix("#") for link in re.findall(r'(?:href="|url\()([^")]+)', page)} <= set(
        identifiers
    )


def test_text_from_a_saved_run_stays_text(run):
    hostile = '<script>$\\frac{$ id="x"'
    for group in run.groups:
        group.ladder = group.shape = hostile
        for result in group.results:
            result.name = result.note = result.idea = hostile
    run.commands, run.titles = [hostile], {hostile: hostile}
    page = render_page(run)
    assert "<script" not in page
    assert "&lt;script&gt;$\\frac{$" in page


def test_docs_are_written_from_the_run_and_only_between_markers(run, tmp_path, generate):
    regions = "".join(
        f"<!-- figures: {request} -->\nstale\n<!-- /figures -->\n"
        for request in ("headline", "summary", "table descent")
    )
    (tmp_path / "README.md").write_text(f"Before\n{regions}After\n")
    files = generate(run, tmp_path)
    readme, performance = files[Path("README.md")], files[Path("docs/performance.md")]
    assert re.fullmatch(
        r"Before\n.*\(docs/figures/headline.svg\).*meets 0 of 1 target.*80.0x.*After\n", readme, re.S
    )
    assert "stale" not in readme
    assert "| descent | large | rival | 300 ms | 100 ms | 3.00x | 4x | missed |" in performance
    assert "Test CPU" in performance
    assert "fastml bench descent" in performance
    for picture in re.findall(r"\]\((figures/[^)]+)\)", performance):
        ElementTree.fromstring(files[Path("docs", picture)])
    (tmp_path / "README.md").write_text(readme, "utf-8")
    assert generate(run, tmp_path) == files


@pytest.mark.skipif(not PUBLISHED.exists(), reason="no run has been published")
def test_the_docs_have_the_published_figures(script, monkeypatch):
    publish, root = script("publish"), Path(__file__).parents[2]
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, text, **options: text.write("<svg/>"))
    for page, text in publish.generate(load_run(PUBLISHED), root).items():
        written = (root / page).read_text("utf-8")
        assert page.suffix == ".svg" or written == text, f"{page} is stale: run python benchmarks/publish.py"


@pytest.mark.parametrize("asked", ["table nothing", "no such kind"])
def test_figures_that_the_run_lacks_are_refused(run, tmp_path, asked, generate):
    (tmp_path / "README.md").write_text(f"<!-- figures: {asked} -->\n<!-- /figures -->\n")
    with pytest.raises(UsageError):
        generate(run, tmp_path)


@pytest.mark.parametrize("name", [lessons.OPENING, *ordered_names()])
def test_every_marker_of_a_lesson_names_something_real(name):
    text = lessons.lesson_text(name)
    assert not lessons.MARKER.search(lessons.expand(text, name, None))
    for kind, arguments in lessons.MARKER.findall(text):
        if kind == "figures":
            ladder = load_ladder(name)
            size, *rows = arguments.split()
            assert size in {each.name for each in ladder.sizes}
            assert set(rows) <= {each.name for each in (*ladder.versions, *ladder.peers)}


def test_a_lesson_shows_the_diff_and_the_rows_that_it_asks_for(run):
    text = lessons.expand("<!-- diff cython_loops -->\n<!-- figures large numba_loops -->", "descent", run)
    assert re.search(r"^```diff\n--- \w+\.py\n\+\+\+ cython_loops\.pyx$", text, re.M)
    assert "| numba_loops\\* | 200 ms |" in text
    assert "| shipped |" not in text
    assert "`fastml bench descent`" in lessons.expand("<!-- figures large -->", "descent", None)


def test_only_innermost_loops_are_listed():
    assembly = """
    .LBB0_1:
        vaddsd %xmm0, %xmm1, %xmm1
        .p2align 4
    .LBB0_2:
        vfmadd231pd (%rax), %ymm0, %ymm1
        vmulsd %xmm0, %xmm1, %xmm1
        jne .LBB0_2
        jne .LBB0_1
        jmp .LBB0_9
    """
    (loop,) = inner_loops("f", assembly)
    assert (loop.lines[0], len(loop.arithmetic), loop.on_vectors) == (".LBB0_2:", 2, 1)
