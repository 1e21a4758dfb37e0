"""Measure what using fastml costs besides a warm call: importing, the first call, memory, and growth."""

import argparse
import compileall
import multiprocessing
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import msgspec
import numpy as np
from survey import cell_cases, peer_seconds, shared_calls
from survey_calls import OURS

import fastml
from fastml.bench import units
from fastml.bench.runner import new_run, run_cases
from fastml.bench.tables import NOTHING, Table, setup_facts
from fastml.cli.report import require_writable, show_faults
from fastml.cli.terminal import show_table
from fastml.cli.warmup import METHODS, fits_tables, public_objects

IMPORT_EXCESS, EMPTY_CACHE, FILLED_CACHE, GROWTH = 0.3, 4.0, 0.5, 12
IMPORT_TRIES = 3
COLUMNS = 32
#: The smaller input is the largest of these that scikit-learn would fit in about a second.
ROW_COUNTS = (100_000, 10_000, 1_000)
IMPORT = "import time; began = time.perf_counter(); import {}; print(time.perf_counter() - began)"


class Costs(msgspec.Struct):
    """The tables, and what they were measured on."""

    facts: dict[str, str]
    tables: list[Table]


def _table(title: str, header: list[str], rows: list[list[str]], note: str) -> Table:
    return Table([*header, "result"], rows, [row[-1] for row in rows], title, [note])


def _verdict(met: bool) -> str:
    return "met" if met else "missed"


def import_table() -> Table:
    """Time each family's import in a new process, beside scikit-learn's module of the same name."""

    def seconds(module: str) -> float:
        command = [sys.executable, "-c", IMPORT.format(module)]
        return min(float(subprocess.check_output(command)) for _ in range(IMPORT_TRIES))

    compileall.compile_dir(fastml.__path__[0], quiet=1)  # As pip does for an installed package.
    rows = []
    for family in public_objects():
        ours = seconds(f"fastml.{family}")
        theirs = seconds(f"sklearn.{family}") if find_spec(f"sklearn.{family}") else None
        judged = (
            [units.duration(theirs), _verdict(ours - theirs <= IMPORT_EXCESS)] if theirs else [NOTHING] * 2
        )
        rows.append([family, units.duration(ours), *judged])
    note = f"Target: within {IMPORT_EXCESS} s of scikit-learn."
    return _table("Import", ["module", "fastml", "scikit-learn"], rows, note)


def _first_call(family: str, name: str) -> float:
    model = getattr(import_module(f"fastml.{family}"), name)()
    labels = np.arange(150) % 3
    X = np.random.default_rng(0).standard_normal((150, 4)) + labels[:, None]
    method = next((method for method in METHODS if hasattr(model, method)), None)
    warnings.simplefilter("ignore")
    began = time.perf_counter()
    model.fit(X, labels)
    if method:
        getattr(model, method)(X)
    return time.perf_counter() - began


def _first_calls(cache: Path) -> Iterator[list[str]]:
    # Each call is in a fork of a process that has imported everything and compiled nothing.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([f"fastml.{family}" for family in public_objects()])
    with context.Pool(1, maxtasksperchild=1) as pool:
        for family, objects in public_objects().items():
            for name in (name for name, value in objects.items() if fits_tables(value)):
                for entry in cache.rglob("*.nbc"):
                    entry.unlink()
                empty, filled = (pool.apply(_first_call, (family, name)) for _ in range(2))
                met = empty <= EMPTY_CACHE and filled <= FILLED_CACHE
                yield [name, units.duration(empty), units.duration(filled), _verdict(met)]


def first_call_table() -> Table:
    """Time each estimator's first fit and prediction, with an empty compile cache and then a filled one."""
    with TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        rows = list(_first_calls(Path(cache)))
    note = f"A fit and one prediction on 150 x 4. Targets: {EMPTY_CACHE:g} s and {FILLED_CACHE} s."
    return _table("First call", ["estimator", "empty cache", "filled cache"], rows, note)


def growth_table() -> Table:
    """Fit each estimator on some rows and on ten times as many, as an array and as a DataFrame."""
    cases = []
    for subject, method in (call for call in shared_calls() if call[1] == "fit"):
        rows = next(
            (n for n in ROW_COUNTS if peer_seconds(f"{subject}.fit", n, COLUMNS, 2) < 1), ROW_COUNTS[-1]
        )
        for count, form in ((rows, "array"), (10 * rows, "array"), (10 * rows, "DataFrame")):
            shape = {"data": "generated", "rows": count, "columns": COLUMNS, "classes": 2, "dtype": "float64"}
            cases += cell_cases(subject, method, shape | {"form": form}, (OURS,))
    run = new_run("")
    run_cases(run, cases, seconds=0.05)
    show_faults(run)
    table = []
    for start in range(0, len(cases), 3):
        groups = run.groups[start : start + 3]
        if all(group.medians() for group in groups):
            small, large, framed = (group.medians()[OURS] for group in groups)
            memory = [f"{(group.results[0].peak_bytes or 0) / group.input_bytes:.0%}" for group in groups]
            name, count = groups[0].ladder.removesuffix(".fit"), cases[start + 1].size.arguments["rows"]
            times = [units.duration(large), units.times(large / small), units.times(framed / large)]
            table.append([name, f"{count:,}", *times, *memory])
    header = [
        "estimator",
        "rows",
        "fit",
        "vs a tenth",
        "DataFrame vs array",
        "memory, a tenth",
        "array",
        "DataFrame",
    ]
    note = (
        f"{COLUMNS} float64 columns. Memory is the extra at the peak, as a share of the input. Target for "
        f"single-pass work: at most {GROWTH}x the time for ten times the rows; trees, SVMs and searches of a "
        "table against itself do more than one pass. A tenth of the rows can fit in the last cache."
    )
    return Table(header, table, [""] * len(table), "Growth and memory", [note])


PARTS = {"import": import_table, "first-call": first_call_table, "growth": growth_table}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="one table")
    parser.add_argument("--json", type=Path, help="save the tables")
    options = parser.parse_args()
    require_writable(options.json)
    costs = Costs(setup_facts(new_run("")), [])
    for name in [options.only] if options.only else PARTS:
        costs.tables.append(PARTS[name]())
        show_table(costs.tables[-1])
    if options.json:
        options.json.write_bytes(msgspec.json.encode(costs) + b"\n")


if __name__ == "__main__":
    main()
