"""A run as tables of text, for the terminal, the page and the docs to draw each in their own way."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from fastml.bench import units
from fastml.bench.results import Group, Result, Run

NOTHING = "-"
# The system counts memory in batches of pages, and loading from Numba's cache takes a few milliseconds.
LEAST_BYTES, LEAST_COMPILE_SECONDS = 500_000, 0.005
COLUMNS = (
    "version",
    "median",
    "spread",
    "vs parent",
    "vs Python",
    "vs NumPy",
    "memory",
    "ceiling",
    "compile",
)
LEGEND = (
    "spread: half the interquartile range. vs: how many times faster. memory: extra at the peak. "
    "ceiling: share of the machine's limit. compile: compiling or loading compiled code, not in the median."
)
LIBRARY_NOTE = (
    "vs library: the gain over the fastest other library, where the ladder's own NumPy version beats that "
    "library. The target is set against the library."
)
MARKS = {"ordinary": "*", "failed": "†"}
MARK_LEGEND = "*: the best that ordinary Numba or Cython reach. †: an idea that did not pay."


@dataclass
class Table:
    """Rows of cells. The first `text_columns` hold words, the rest numbers. Each row has a style."""

    header: list[str]
    rows: list[list[str]]
    styles: list[str]
    title: str = ""
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1

    def without_empty_columns(self) -> "Table":
        """Drop the columns that say nothing, and return the table."""
        kept = [i for i in range(len(self.header)) if any(row[i] != NOTHING for row in self.rows)]
        self.header, *self.rows = ([row[i] for i in kept] for row in (self.header, *self.rows))
        return self

    def markdown(self) -> str:
        """Return the rows and the notes as Markdown."""
        rule = ["---" if i < self.text_columns else "--:" for i in range(len(self.header))]
        body = [[escape_markdown(cell) for cell in row] for row in self.rows]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in (self.header, rule, *body))
        return "\n\n".join([grid, *map(escape_markdown, self.notes)])


def escape_markdown(text: str) -> str:
    """Return `text` so that Markdown shows it as it is."""
    return re.sub(r"([\\`*\[\]<|]|\b_|_\b)", r"\\\1", " ".join(text.split()))


class Contest(NamedTuple):
    """The shipped version against the fastest of the peers and good NumPy, on one input."""

    group: Group
    seconds: float
    rival: str
    rival_seconds: float

    @property
    def ratio(self) -> float:
        return self.rival_seconds / self.seconds

    @property
    def library_ratio(self) -> float:
        """The gain that a target is about: over the fastest other library, or over NumPy if there is none."""
        library = self.group.fastest("peer")
        return library[1] / self.seconds if library else self.ratio

    @property
    def verdict(self) -> str:
        if self.ratio < 1:
            return "slower"
        if self.group.target is None:
            return NOTHING
        return "met" if self.library_ratio >= self.group.target else "missed"


def contest(group: Group) -> Contest | None:
    """Return the group's contest, if both sides were timed."""
    ours, rival = group.fastest("shipped"), group.fastest("peer", "numpy")
    if ours is None or rival is None:
        return None
    return Contest(group, ours[1], rival[0] if rival[0] in group.medians("peer") else "NumPy", rival[1])


def largest_contests(run: Run) -> list[Contest]:
    """Return each ladder's contests in the last tier that was timed, and every one that has a target."""
    found = [each for group in run.select("size") if (each := contest(group))]
    order = ("quick", "default", "full")
    last = {
        each.group.ladder: each.group.tier for each in sorted(found, key=lambda c: order.index(c.group.tier))
    }
    return [each for each in found if each.group.target or each.group.tier == last[each.group.ladder]]


def contest_table(contests: list[Contest]) -> Table:
    """Return one row for each contest, with its target."""
    rows = [
        [
            each.group.ladder,
            each.group.size,
            each.rival,
            units.duration(each.rival_seconds),
            units.duration(each.seconds),
            units.times(each.ratio),
            NOTHING if each.library_ratio == each.ratio else units.times(each.library_ratio),
            f"{each.group.target:g}x" if each.group.target else NOTHING,
            each.verdict,
        ]
        for each in contests
    ]
    header = [
        "ladder",
        "size",
        "fastest rival",
        "its time",
        "fastml",
        "gain",
        "vs library",
        "target",
        "result",
    ]
    styles = [each.verdict for each in contests]
    notes = [LIBRARY_NOTE] if any(each.library_ratio != each.ratio for each in contests) else []
    return Table(header, rows, styles, "fastml against the fastest rival", notes, 3).without_empty_columns()


def group_title(group: Group) -> str:
    """Return the ladder, the size and what it stands for."""
    return f"{group.ladder}, {group.size}" + (f" ({group.shape})" if group.shape else "")


def group_table(run: Run, group: Group, names: Collection[str] = ()) -> Table:
    """Return a row for each of `names` in the group, or for each result, with notes on any that are off."""
    results = [result for result in group.results if not names or result.name in names]
    results.sort(key=lambda result: result.role == "mine")
    rows = [_row(run, group, result) for result in results]
    notes = [f"{result.name}: {_excuse(result)}" for result in results if result.status != "ok"]
    if share := run.share_of_ceiling(group, 1.0):
        limit = {"memory": "memory bandwidth", "cache": "cache bandwidth"}.get(share[1], share[1])
        notes.insert(0, f"Ceiling: {units.duration(share[0])}, set by {limit}.")
    styles: list[str] = [result.role if result.status == "ok" else result.status for result in results]
    return Table(list(COLUMNS), rows, styles, group_title(group), notes).without_empty_columns()


def _excuse(result: Result) -> str:
    if result.status == "wrong":
        return f"{'timed, though its answer is off' if result.timing else 'wrong'}: {result.note}"
    return result.note


def _row(run: Run, group: Group, result: Result) -> list[str]:
    name = result.name + MARKS.get(result.role, "")
    if result.timing is None:
        return [name, result.status, *[NOTHING] * (len(COLUMNS) - 2)]
    timing, peak, compiling = result.timing, result.peak_bytes, result.compile_seconds
    baselines = (
        group.medians().get(result.parent or ""),
        *(min(group.medians(role).values(), default=None) for role in ("naive", "numpy")),
    )
    share = run.share_of_ceiling(group, timing.median)
    return [
        name,
        units.duration(timing.median),
        f"±{(timing.q3 - timing.q1) / 2 / timing.median:.0%}" if timing.rounds > 1 else "once",
        *(units.times(baseline / timing.median) if baseline else NOTHING for baseline in baselines),
        NOTHING
        if peak is None
        else units.amount(peak)
        if peak >= LEAST_BYTES
        else f"<{LEAST_BYTES / 1e6} MB",
        NOTHING if share is None else f"{share[0]:.0%}" if share[0] >= 0.01 else "<1%",
        units.duration(compiling) if compiling >= LEAST_COMPILE_SECONDS else NOTHING,
    ]


def ceiling_facts(run: Run) -> dict[str, str]:
    """Return the measured limits, for all threads together."""
    return {
        f"Reading from {name}" if name in ("memory", "cache") else f"Arithmetic, {name}": (
            f"{units.digits(rate / 1e9)} {'GB/s' if name in ('memory', 'cache') else 'GFLOP/s'}"
        )
        for name, rate in run.ceilings.items()
    }


def setup_facts(run: Run) -> dict[str, str]:
    """Return all that the timings depend on, by name."""
    machine = run.machine
    facts = {
        "CPU": f"{machine.cpu}, {machine.vector_bits}-bit vectors, {units.count(run.threads, 'thread')}",
        "Caches": ", ".join(f"{level} {units.capacity(size)}" for level, size in machine.caches.items()),
        "System": f"{machine.system}, {units.capacity(machine.memory_bytes)}",
        **ceiling_facts(run),
        "BLAS": "; ".join(map(str, run.blas)),
        "Versions": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
        "Date": run.date,
    }
    return {name: fact for name, fact in facts.items() if fact}


def facts_table(facts: dict[str, str]) -> Table:
    """Return names and values as two columns."""
    return Table(["", ""], [list(pair) for pair in facts.items()], [""] * len(facts), text_columns=2)
