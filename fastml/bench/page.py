"""A run as one HTML page that needs no other file, no script and no network."""

import math
import re
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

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
# Past this ratio of the greatest value to the least, short bars could not be told apart on a linear scale.
WIDEST_LINEAR_RANGE = 40


class Bars(NamedTuple):
    """A column of bars: its heading, the column that it follows, and each row's width in percent."""

    heading: str
    after: str
    widths: list[float]


def bars(what: str, after: str, values: list[float | None]) -> Bars:
    """Return bars from zero, or on a log scale from half the least value if the range is wide."""
    known = [value for value in values if value] or [1.0]
    if max(known) > WIDEST_LINEAR_RANGE * min(known):
        what += ", log scale"
        values = [value and math.log(2 * value / min(known)) for value in values]
    longest = max((value for value in values if value), default=1.0)
    return Bars(what, after, [round(100 * (value or 0) / longest, 1) for value in values])


def _rungs(run: Run, group: Group) -> dict[str, Any]:
    table = tables.group_table(run, group)
    results = sorted(group.results, key=lambda result: result.role == "mine")
    ideas = {r.name: r.idea for each in run.select("size", group.ladder) for r in each.results if r.idea}
    return {
        "group": group,
        "table": table,
        "contest": tables.contest(group),
        "bars": bars("time", "median", [group.medians().get(result.name) for result in results]),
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
        summary_bars=bars("relative speed", "gain", [each.ratio for each in contests]),
        changes=changes,
        ranking=Ranking(run) if has_mine else None,
        roofline=inline(charts.roofline_chart(run)),
        facts=tables.setup_facts(run),
        colours=charts.COLOURS,
        roles={role: name for role, name in ROLE_NAMES.items() if role in roles},
        legend=tables.LEGEND,
        times=units.times,
    )
