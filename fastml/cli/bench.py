"""`fastml bench`: choose the cases, run them, and save and show the run."""

import os
import shlex
from argparse import Namespace
from functools import partial

import joblib

from fastml.bench.cases import Case, curve_cases, describe, find_ladder, ordered_names, table_cases
from fastml.bench.compare import compare_runs, retime_suspects
from fastml.bench.errors import UsageError
from fastml.bench.results import Run, load_run, merge_runs, require_same_setup, save_run
from fastml.bench.runner import new_run, run_cases
from fastml.bench.tables import Table
from fastml.bench.units import count
from fastml.cli.report import present, require_writable
from fastml.cli.terminal import say, show_table
from fastml.ladders.registry import Ladder


def run(options: Namespace) -> int:
    ladders = [find_ladder(name) for name in dict.fromkeys(options.ladders or ordered_names())]
    if options.list:
        rows = [[ladder.name, ladder.title] for ladder in ladders]
        show_table(Table(["ladder", "loop"], rows, [""] * len(rows), "Ladders", text_columns=2))
        return 0
    if options.mine and len(ladders) != 1:
        example = shlex.join(["fastml", "bench", "knn", "--mine", str(options.mine)])
        raise UsageError(f"--mine needs exactly one ladder, as in: {example}")
    if options.mine and options.update:
        raise UsageError("--update is for fastml's own versions. Save a run that has --mine with --json.")
    if options.threads and options.threads > (cores := joblib.cpu_count()):
        raise UsageError(f"--threads is {options.threads}, but this process may use {count(cores, 'core')}.")
    require_writable(options.json or options.update)
    require_writable(options.html, keep=(options.json, options.update, options.compare))
    measured = new_run(options.typed, options.threads)
    old = load_run(options.compare) if options.compare else None
    saved = load_run(options.update) if options.update and options.update.exists() else None
    if saved:
        require_same_setup(saved, measured.machine, measured.threads)
        _drop_retired_sizes(saved)

    cases = _choose_cases(ladders, measured.threads, options)
    if old and not {group.ladder for group in old.select("size")} & {ladder.name for ladder in ladders}:
        raise UsageError(f"{options.compare} holds none of these ladders, so there is nothing to compare.")
    environment = os.environ if options.keep_blas else None
    time = partial(run_cases, mine=options.mine, seconds=options.seconds, environment=environment)
    try:
        time(measured, cases)
    except KeyboardInterrupt:
        if options.update:  # Keep the groups that were finished.
            del measured.groups[-1:]
            _save(measured, saved, options)
        raise
    if old:
        changes = compare_runs(old, measured, options.tolerance / 100)
        if any(change.is_regression for change in changes):
            retime_suspects(measured, changes, cases, time)
    _save(measured, saved, options)
    return present(measured, old, options)


def _choose_cases(ladders: list[Ladder], threads: int, options: Namespace) -> list[Case]:
    cases: list[Case] = []
    for ladder in ladders:
        cases += table_cases(
            ladder,
            options.up_to,
            peers=options.peers,
            all_versions=options.all_versions,
            mine=bool(options.mine),
        )
        if options.curves or options.html:
            cases += curve_cases(ladder, threads)
    return cases


def _drop_retired_sizes(saved: Run) -> None:
    current = set()
    for ladder in map(find_ladder, ordered_names()):
        sizes = [*ladder.sizes, *(case.size for case in curve_cases(ladder, 1))]
        current |= {(ladder.name, size.name, describe(size)) for size in sizes}
    saved.groups = [group for group in saved.groups if (group.ladder, group.size, group.shape) in current]


def _save(measured: Run, saved: Run | None, options: Namespace) -> None:
    if path := options.json or options.update:
        save_run(merge_runs(saved, measured) if saved else measured, path)
        say(f"Saved the run: {path}")
