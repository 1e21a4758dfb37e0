"""A run as one HTML page that needs no other file, no script and no network."""

import math
import re
from itertools import count
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from fastml.bench import charts, tables, units
from fastml.bench.cases import MINE
from fastml.bench.ranking import Ranking
from fastml.bench.results import Group, Run

ROLE_NAMES = {
    "naive": "plain Python",
    "numpy": "good NumPy",
    "step": "a step",
    "ordinary": "best ordinary Numba or Cython (*)",
    "failed": "did not pay (†)",
    "shipped": "shipped",
    "peer": "another library",
    "mine": "yours",
}
#: The style sheet gives these their values for a light and a dark screen.
THEMED = {charts.INK: "ink", charts.FAINT: "faint", charts.RULE: "rule", charts.PAPER: "paper"}
# The widths of the bars for the least and the greatest value, in percent.
SHORTEST_BAR, LONGEST_BAR = 4, 100


def bar_widths(values: list[float | None]) -> list[float]:
    """Return a width in percent for each value, on a log scale that starts just under the least."""
    logs = [math.log(value) for value in values if value]
    low, span = min(logs, default=0), max(math.log(4), max(logs, default=0) - min(logs, default=0))
    scale = (LONGEST_BAR - SHORTEST_BAR) / span
    return [round(SHORTEST_BAR + scale * (math.log(value) - low), 1) if value else 0 for value in values]


def _rungs(run: Run, group: Group) -> dict[str, Any]:
    table = tables.group_table(run, group)
    results = sorted(group.results, key=lambda result: result.role == "mine")
    ideas = {r.name: r.idea for each in run.select("size", group.ladder) for r in each.results if r.idea}
    return {
        "group": group,
        "table": table,
        "contest": tables.contest(group),
        "widths": bar_widths([result.timing.median if result.timing else None for result in results]),
        "ideas": [ideas.get(result.name, "") for result in results],
    }


def render_page(run: Run, changes: tables.Table | None = None) -> str:
    """Return the report."""
    serial = count()

    def inline(svg: str) -> Markup:
        # Matplotlib escapes the text in a chart. Its ids must differ from those of the other charts.
        svg = re.sub(r'( id="|="url\(#|xlink:href="#)', rf"\g<1>c{next(serial)}-", svg)
        for colour, name in THEMED.items():
            svg = svg.replace(f": {colour}", f": var(--{name})")
        return Markup(svg)

    contests = tables.largest_contests(run)
    ladders = [
        {
            "name": name,
            "title": run.titles.get(name, name),
            "sizes": [_rungs(run, group) for group in run.select("size", name)],
            "sweep": inline(charts.sweep_chart(run, name)),
            "threads": inline(charts.thread_chart(run, name)),
        }
        for name in dict.fromkeys(group.ladder for group in run.select("size"))
    ]
    roles = {result.role for group in run.groups for result in group.results}
    has_mine = any(result.name == MINE for group in run.groups for result in group.results)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        run=run,
        ladders=ladders,
        contests=contests,
        summary=tables.contest_table(contests),
        summary_widths=bar_widths([1.0, *(each.ratio for each in contests)])[1:],
        changes=changes,
        ranking=Ranking(run) if has_mine else None,
        roofline=inline(charts.roofline_chart(run)),
        facts=tables.setup_facts(run),
        colours=charts.COLOURS,
        roles={role: name for role, name in ROLE_NAMES.items() if role in roles},
        legend=tables.LEGEND,
        times=units.times,
    )
