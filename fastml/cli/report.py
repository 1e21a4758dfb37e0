"""`fastml report`, and the output of `fastml bench`: a run's tables, its changes and its page."""

import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from fastml.bench import tables
from fastml.bench.cases import MINE
from fastml.bench.compare import change_table, compare_runs
from fastml.bench.errors import UsageError
from fastml.bench.ranking import Ranking
from fastml.bench.results import PUBLISHED, Run, load_run
from fastml.cli.terminal import say, show_table

# A run is called noisy when over this share of its timings have a spread wider than this.
NOISY_SHARE, WIDE_SPREAD = 0.15, 0.25


def run(options: Namespace) -> int:
    require_writable(options.html, keep=(options.run, options.compare))
    old = load_run(options.compare) if options.compare else None
    return present(load_run(options.run or PUBLISHED), old, options)


def require_writable(path: Path | None, keep: Iterable[Path | None] = ()) -> None:
    """Refuse a file that could not be written or is one to `keep`, before minutes go into its contents."""
    if path is None:
        return
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UsageError(f"cannot write {path}: there is no folder {path.parent} that you can write to.")
    if path.resolve() in [other.resolve() for other in keep if other]:
        raise UsageError(f"cannot write {path}: this command also uses it for something else.")
    if path.suffix in (".py", ".pyx") and path.exists():
        raise UsageError(f"cannot write {path}: it is source code, and may hold your work.")


def show_setup(measured: Run) -> None:
    """Print the machine, its limits and the BLAS kernels."""
    say()
    for name, fact in tables.setup_facts(measured).items():
        if name not in ("Versions", "Date", "System", "BLAS"):
            say(f"{name}: {fact}", "dim")
    for blas in measured.blas:
        say(f"BLAS: {blas}", "red" if blas.narrowed else "dim")


def show_noise(measured: Run) -> None:
    """Warn if the timings scatter as they do on a busy machine, where a ratio can be off a hundredfold."""
    timings = [
        result.timing for group in measured.select("size") for result in group.results if result.timing
    ]
    wide = sum((timing.q3 - timing.q1) / 2 > WIDE_SPREAD * timing.median for timing in timings)
    if wide > max(1, NOISY_SHARE * len(timings)):
        say(
            f"\n{wide} of {len(timings)} timings spread by more than ±{WIDE_SPREAD:.0%}. If other programs "
            "were running, close them and measure again: they distort the ratios and the ceilings.",
            "yellow",
        )


def show_faults(measured: Run) -> None:
    """Print each of fastml's own versions that went wrong, with the first place where it did."""
    first = {
        (group.ladder, result.name): (group.size, result.note) for group, result in measured.faults()[::-1]
    }
    for (ladder, name), (size, note) in reversed(first.items()):
        if name != MINE:
            say(f"{ladder}, {name}, at {size}: {note}", "red")


def show_run(measured: Run) -> None:
    """Print a table for each size, then what stands out."""
    shown = [group for group in measured.select("size") if [r.name for r in group.results] != [MINE]]
    for group in shown:
        show_table(tables.group_table(measured, group))
    if shown:
        say(f"\n{tables.LEGEND}", "dim")
        if any(result.role in tables.MARKS for group in shown for result in group.results):
            say(tables.MARK_LEGEND, "dim")
        show_setup(measured)
    if contests := tables.largest_contests(measured):
        show_table(tables.contest_table(contests))
    show_noise(measured)
    show_faults(measured)
    if any(result.name == MINE for group in measured.groups for result in group.results):
        ranking = Ranking(measured)
        if shown:
            say()
        for number, line in enumerate(ranking.verdict()):
            say(line, "red" if number < len(ranking.mistakes) else "bold")


def present(measured: Run, old: Run | None, options: Namespace) -> int:
    """Show a run in each way that `options` ask for, and return the exit status."""
    show_run(measured)
    changes = compare_runs(old, measured, options.tolerance / 100) if old else []
    table = change_table(old, measured, changes) if old and changes else None
    if table:
        show_table(table)
    if options.html:
        from fastml.bench.page import render_page  # Matplotlib is slow to import.

        options.html.write_text(render_page(measured, table), "utf-8")
        say(f"\nWrote the report: {options.html.resolve().as_uri()}")
    if old and not changes and not measured.faults():
        raise UsageError(f"{options.compare} has no timing in common with this run, so nothing was compared.")
    return int(bool(measured.faults()) or any(change.is_regression for change in changes))
