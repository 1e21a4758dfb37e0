"""What changed between two runs, beyond the noise of either."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from fastml.bench import units
from fastml.bench.cases import Case
from fastml.bench.results import Group, Result, Run, Timing
from fastml.bench.tables import Table


class Change(NamedTuple):
    """One result in both runs. `verdict` is "same", "faster", "slower" or "broken"."""

    group: Group
    result: Result
    old: Timing
    verdict: str

    @property
    def is_regression(self) -> bool:
        """A peer's loss is shown, as a sign of a busy machine, but it is not ours."""
        return self.verdict in ("slower", "broken") and self.result.role != "peer"


def is_slower(one: Timing, other: Timing, tolerance: float) -> bool:
    """Return whether both the median and the best are worse by `tolerance`, with no overlap in the middle."""
    return min(one.median / other.median, one.best / other.best) > 1 + tolerance and one.q1 > other.q3


def compare_runs(old: Run, new: Run, tolerance: float) -> list[Change]:
    """Return a change for each result that `old` timed, and `new` tried on the same input."""
    before = {
        (group.ladder, group.size, group.shape, result.name): result.timing
        for group in old.select("size")
        for result in group.results
    }
    changes = []
    for group in new.select("size"):
        for result in group.results:
            timing = before.get((group.ladder, group.size, group.shape, result.name))
            if timing is None or result.status in ("missing", "skipped"):
                continue
            if result.timing is None:
                verdict = "broken"
            elif is_slower(result.timing, timing, tolerance):
                verdict = "slower"
            else:
                verdict = "faster" if is_slower(timing, result.timing, tolerance) else "same"
            changes.append(Change(group, result, timing, verdict))
    return changes


def retime_suspects(
    run: Run, changes: Sequence[Change], cases: Sequence[Case], time: Callable[[Run, list[Case]], None]
) -> None:
    """Time what looks slower once more, and keep the better result: a slow process is not slow code."""
    suspects = {
        (change.group.ladder, change.group.size, change.result.name): change.result
        for change in changes
        if change.is_regression and change.result.timing
    }
    again = replace(run, groups=[])
    time(again, [c for c in cases if c.kind == "size" and (c.ladder, c.size.name, c.name) in suspects])
    for group in again.select("size"):
        for result in group.results:
            first = suspects[group.ladder, group.size, result.name]
            if result.timing and first.timing and result.timing.median < first.timing.median:
                first.timing = result.timing


def change_table(old: Run, new: Run, changes: Sequence[Change]) -> Table:
    """Return a row for each change beyond noise, and notes on what else differs between the runs."""
    shown = [change for change in changes if change.verdict != "same"]
    rows = []
    for group, result, before, verdict in shown:
        now, change = str(result.status), verdict
        if result.timing:
            ratio = result.timing.median / before.median
            now, change = (
                units.duration(result.timing.median),
                f"{units.times(max(ratio, 1 / ratio))} {verdict}",
            )
        rows.append([group.ladder, group.size, result.name, units.duration(before.median), now, change])
    regressions = sum(change.is_regression for change in changes)
    unchanged = f"{len(changes) - len(shown)} of {len(changes)} within noise"
    notes = [f"{unchanged}; {units.count(regressions, 'regression')}."]
    setups = [{"CPU": run.machine.cpu, "threads": run.threads, **run.versions} for run in (old, new)]
    notes += [
        f"Also changed: {name}, from {value} to {setups[1][name]}."
        for name, value in setups[0].items()
        if setups[1].get(name, value) != value
    ]
    header = ["ladder", "size", "version", "before", "now", "change"]
    return Table(header, rows, [change.verdict for change in shown], f"Changes since {old.date}", notes, 3)
