"""Write every figure in the docs from the saved run: `python benchmarks/publish.py`.

It writes docs/performance*.md, docs/lessons/ and docs/figures/ whole. In README.md and docs/*.md it fills
in what lies between `<!-- figures: KIND ARGUMENT... -->` and `<!-- /figures -->`. The kinds are in
`Figures.block`.
"""

import argparse
import os
import re
import sys
from pathlib import Path
from statistics import geometric_mean

import forms
import msgspec
import survey
from costs import Costs

from fastml.bench import charts, lessons, tables, units
from fastml.bench.cases import ordered_names
from fastml.bench.errors import UsageError
from fastml.bench.results import PUBLISHED, Group, Run, load_run
from fastml.bench.tables import Contest, escape_markdown

REGION = re.compile(r"^(<!-- figures: ([^>]+?) -->\n).*?^(?=<!-- /figures -->)", re.M | re.S)
NOTICE = "<!-- Written by benchmarks/publish.py from {source}. Change that, and run it again. -->\n\n"
FIGURES, LESSONS, PERFORMANCE = Path("docs/figures"), Path("docs/lessons"), Path("docs/performance.md")

WHOLE_API = Path("docs/performance-survey.md")
#: What survey.py, forms.py and costs.py saved.
RESULTS = Path("benchmarks/results")


class Figures:
    """Pieces of Markdown about one run. `files` gathers the charts that they show, by path."""

    def __init__(self, run: Run) -> None:
        self.run, self.contests = run, tables.largest_contests(run)
        self.files: dict[Path, str] = {}

    def picture(self, name: str, svg: str, description: str, page: Path) -> str:
        if not svg:
            return ""
        path = FIGURES / f"{name}.svg"
        self.files[path] = svg
        return f"![{escape_markdown(description)}]({Path(os.path.relpath(path, page.parent)).as_posix()})"

    def headline(self) -> list[Contest]:
        """Each ladder's least gain, among its sizes with a target if it has any; the greatest comes first."""
        ranked = sorted(self.contests, key=lambda each: (each.group.target is not None, -each.ratio))
        return sorted({each.group.ladder: each for each in ranked}.values(), key=lambda each: -each.ratio)

    def group(self, ladder: str, size: str = "default") -> Group:
        """Return a ladder's group by its size's name, or the first in a tier."""
        found = [group for group in self.run.select("size", ladder) if size in (group.size, group.tier)]
        if not found:
            raise UsageError(f"the saved run has no size {size!r} of the ladder {ladder!r}.")
        return found[0]

    def summary(self) -> str:
        ratios = [each.ratio for each in self.contests]
        every = filter(None, map(tables.contest, self.run.select("size")))
        smaller = [each for each in every if each not in self.contests]
        verdicts = [each.verdict for each in self.contests if each.group.target]
        return (
            f"At the loops' largest sizes ({units.count(len(ratios), 'input')}), "
            f"fastml runs at {units.times(min(ratios))} to "
            f"{units.times(max(ratios))} the speed of the fastest rival (geometric mean "
            f"{units.times(geometric_mean(ratios))}). It meets {verdicts.count('met')} of "
            f"{units.count(len(verdicts), 'target')}, and is slower on "
            f"{sum(ratio < 1 for ratio in ratios)} of these inputs and on "
            f"{sum(each.ratio < 1 for each in smaller)} of {len(smaller)} smaller ones. "
            f"Hardware: {tables.setup_facts(self.run)['CPU']}."
        )

    def block(self, request: str, page: Path) -> str:
        """Return the Markdown that a marker asks for."""
        run = self.run
        match request.split():
            case ["headline"]:
                chart = charts.contest_chart(self.headline())
                return self.picture("headline", chart, "Each loop's least gain over its fastest rival", page)
            case ["summary"]:
                return self.summary()
            case ["gains", *ladders]:
                chosen = [each for each in self.contests if not ladders or each.group.ladder in ladders]
                return tables.contest_table(chosen).markdown()
            case ["table", ladder, *size] if len(size) < 2:
                table = tables.group_table(run, self.group(ladder, *size))
                return f"**{escape_markdown(table.title)}**\n\n{table.markdown()}"
            case ["chart", ladder, *size] if len(size) < 2:
                group = self.group(ladder, *size)
                name = re.sub(r"\W+", "-", f"{ladder}-{group.size}")
                return self.picture(name, charts.ladder_chart(group), f"The versions of {ladder}", page)
            case ["sweep", ladder]:
                chart = charts.sweep_chart(run, ladder)
                return self.picture(f"{ladder}-sweep", chart, f"{ladder}: time against input size", page)
            case ["threads", ladder]:
                chart = charts.thread_chart(run, ladder)
                return self.picture(f"{ladder}-threads", chart, f"{ladder}: thread scaling", page)
            case ["roofline"]:
                return self.picture("roofline", charts.roofline_chart(run), "Roofline", page)
            case ["ceilings"]:
                return tables.facts_table(tables.ceiling_facts(run)).markdown()
            case ["machine"]:
                return tables.facts_table(tables.setup_facts(run)).markdown()
        raise UsageError(f"{page} asks for unknown figures: {request!r}.")

    def fill(self, text: str, page: Path) -> str:
        """Return `text` with fresh figures between each pair of markers."""
        return REGION.sub(lambda region: f"{region[1]}\n{self.block(region[2], page)}\n\n", text)

    def performance_page(self) -> str:
        run = self.run

        def block(request: str) -> str:
            return self.block(request, PERFORMANCE)

        parts = [
            "# Performance",
            block("summary"),
            "A gain is the median time of the fastest rival over fastml's, on the same input in the same "
            "process. The rivals are the other libraries and a good NumPy version. fastml's time includes "
            "checking and converting the input, and leaves out compiling. "
            "[Benchmarks](benchmarks.md) has the method.",
            block("headline"),
            "The chart has each loop's least gain among the sizes that have a target.",
            "## Gains and targets",
            block("gains"),
            "## Machine and commands",
            block("machine"),
            "```text\n" + "\n".join([*run.commands, "python benchmarks/publish.py"]) + "\n```",
        ]
        if roofline := block("roofline"):
            parts += ["## Roofline", roofline]
        parts += ["## Every loop", escape_markdown(f"{tables.LEGEND} {tables.MARK_LEGEND}")]
        for ladder in (name for name in ordered_names() if run.select("size", name)):
            parts.append(f"### {escape_markdown(run.titles[ladder])} (`{ladder}`)")
            if run.select("sweep", ladder):
                parts += [block(f"{kind} {ladder}") for kind in ("chart", "sweep", "threads")]
            for group in run.select("size", ladder):
                table = tables.group_table(run, group)
                parts += [f"**{escape_markdown(table.title)}**", table.markdown()]
        return "\n\n".join(filter(None, parts)) + "\n"


def survey_section(run: Run) -> list[str]:
    """Return one survey's summary, its losing cells, and the range of gains for each call."""
    contests, facts = survey.contests(run), tables.setup_facts(run)
    losing = survey.cell_table([each for each in contests if each.ratio < 1], "")
    rows = []
    for call in sorted({each.group.ladder for each in contests}):
        ratios = [each.ratio for each in contests if each.group.ladder == call]
        rows.append(
            [call, str(len(ratios)), *map(units.times, (ratios[0], geometric_mean(ratios), ratios[-1]))]
        )
    by_call = tables.Table(["call", "cells", "least gain", "geometric mean", "greatest"], rows, [])
    return [
        f"## The survey with {run.machine.vector_bits}-bit vectors",
        survey.summary(run),
        f"`{run.commands[0]}` on {facts['CPU']}, {run.date}. {facts['Versions']}.",
        *(["Cells that lose:", losing.markdown()] if losing.rows else []),
        by_call.markdown(),
    ]


def whole_api_page(folder: Path) -> str:
    """Return the page on the saved surveys and costs."""
    parts = [
        "# Performance across the whole API",
        "Every estimator method and function that scikit-learn has too, on shapes drawn at random, against "
        "the faster of scikit-learn and scikit-learn-intelex. [Benchmarks](benchmarks.md#the-survey) has the "
        "method, and [Performance](performance.md) the hot loops.",
    ]
    for path in sorted(folder.glob("survey*.json"), reverse=True):
        parts += survey_section(load_run(path))
    for run in map(load_run, folder.glob("forms.json")):
        where = f"`{run.commands[0]}` on {tables.setup_facts(run)['CPU']}, {run.date}."
        parts += ["## DataFrames, sparse text, mapped files and Dask", where, forms.table(run).markdown()]
    for path in folder.glob("costs.json"):
        costs = msgspec.json.decode(path.read_bytes(), type=Costs)
        parts += [
            "## Other costs",
            f"`python benchmarks/costs.py` on {costs.facts['CPU']}, {costs.facts['Date']}.",
        ]
        parts += [f"### {table.title}\n\n{table.markdown()}" for table in costs.tables]
    return "\n\n".join(parts) + "\n"


def generate(run: Run, root: Path) -> dict[Path, str]:
    """Return the text of every file that depends on `run`, by its path from `root`."""
    figures = Figures(run)
    files = {PERFORMANCE: NOTICE.format(source="the saved run") + figures.performance_page()}
    if any((root / RESULTS).glob("*.json")):
        files[WHOLE_API] = NOTICE.format(source=RESULTS.as_posix()) + whole_api_page(root / RESULTS)
    for name in lessons.written_lessons():
        page, source = (
            LESSONS / f"{name}.md",
            lessons.lesson_path(name).relative_to(lessons.FOLDER.parents[1]),
        )
        text = figures.fill(lessons.expand(lessons.lesson_text(name), name, run), page)
        files[page] = NOTICE.format(source=source.as_posix()) + text
    for path in [*root.glob("README.md"), *sorted(root.glob("docs/*.md"))]:
        page, text = path.relative_to(root), path.read_text("utf-8")
        if page not in files and REGION.search(text):
            files[page] = figures.fill(text, page)
    return files | figures.files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", type=Path, default=PUBLISHED, help="default: the published run")
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[1], help="default: this checkout")
    options = parser.parse_args()
    try:
        files = generate(load_run(options.run), options.root)
    except (UsageError, OSError) as error:
        sys.exit(f"publish: {error}")
    for page, text in files.items():
        (options.root / page).parent.mkdir(parents=True, exist_ok=True)
        (options.root / page).write_text(text, "utf-8")
    print(f"Wrote {units.count(len(files), 'file')}.")


if __name__ == "__main__":
    main()
