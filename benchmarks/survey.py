"""Time every estimator method and function that scikit-learn has too, on shapes drawn at random.

The shapes were not used for tuning, and another `--seed` draws others. The slowest cells are printed first.
"""

import argparse
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import survey_calls
from survey_calls import INTELEX, OURS, PARALLEL, REFERENCE, TRAINING_ROWS
from survey_data import real_tables

from fastml.bench import units
from fastml.bench.cases import Case
from fastml.bench.machine import avx2_environment, fair_environment
from fastml.bench.results import Run, save_run
from fastml.bench.runner import new_run, run_cases
from fastml.bench.tables import Contest, Table, contest
from fastml.cli.report import require_writable, show_faults
from fastml.cli.terminal import say, show_table
from fastml.cli.warmup import METHODS, public_objects
from fastml.ladders.registry import Size

MOST_ROWS, MOST_COLUMNS, MOST_CLASSES, MOST_BYTES = 5_000_000, 2_000, 100, 5e8
ON_ONE_THREAD, ON_REAL_DATA, IN_A_FRAME = 0.25, 0.2, 0.4
NOT_COMPUTING = ("export_graphviz", "export_text", "plot_tree")
#: Roughly scikit-learn's nanoseconds for n rows, d columns and c classes, by the first match in the call's
#: name. It only keeps a cell's size within the time allowed.
COSTS: dict[tuple[str, ...], Callable[[int, int, int], float]] = {
    ("PolynomialFeatures",): lambda n, d, c: 8 * n * d * (d + 10),
    ("_graph", "silhouette", "pairwise", "DBSCAN", "LocalOutlier"): lambda n, d, c: n * n * (12 + d / 10),
    ("SVC.fit", "SVR.fit"): lambda n, d, c: n * n * (20 + d),
    (".SVC.", ".SVR."): lambda n, d, c: n * TRAINING_ROWS * (40 + d + c),
    ("Neighbors.fit", "NeighborsClassifier.fit", "NeighborsRegressor.fit"): lambda n, d, c: (
        n * (1500 + 5 * d)
    ),
    ("Neighbors",): lambda n, d, c: n * TRAINING_ROWS * (8 + d / 20),
    ("TreeClassifier.fit", "TreeRegressor.fit"): lambda n, d, c: n * (3000 + d * (1200 + 60 * c)),
    ("MLP",): lambda n, d, c: n * (10_000 + 60 * (d + c)),
    ("LogisticRegression.fit",): lambda n, d, c: n * (30 + d) * (20 + 8 * c),
    ("Perceptron.fit", "SGD", "KMeans.fit"): lambda n, d, c: n * (300 + 8 * d) * c,
    ("Regression.fit", "Ridge.fit", "RidgeCV.fit", "PCA.fit"): lambda n, d, c: n * d * (40 + min(n, d) / 2),
    ("metrics.",): lambda n, d, c: 150 * n,
    ("",): lambda n, d, c: n * (30 + 6 * d + 10 * c),
}


def _counterpart(package: str, subject: str) -> Any:
    family, _, name = subject.partition(".")
    if find_spec(package) and find_spec(f"{package}.{family}"):
        return getattr(import_module(f"{package}.{family}"), name, None)
    return None


def shared_calls() -> Iterator[tuple[str, str]]:
    """Yield ("family.Name", method) for all that scikit-learn has too. A function's method is empty."""
    for family, objects in public_objects().items():
        for name, ours in objects.items():
            theirs = _counterpart("sklearn", f"{family}.{name}")
            if isinstance(theirs, type):
                both = [m for m in ("fit", *METHODS, "score") if hasattr(ours(), m) and hasattr(theirs(), m)]
                yield from ((f"{family}.{name}", method) for method in both)
            elif theirs is not None and name not in NOT_COMPUTING:
                yield f"{family}.{name}", ""


def peer_seconds(call: str, rows: int, columns: int, classes: int) -> float:
    """Return a guess at scikit-learn's time."""
    cost = next(cost for parts, cost in COSTS.items() if any(part in call for part in parts))
    return cost(rows, columns, classes) / 1e9


def draw_shape(call: str, limit: float, rng: np.random.Generator) -> dict[str, Any]:
    """Draw sizes evenly on a log scale, until the cell fits the memory and `limit` seconds."""

    def draw(least: int, most: int) -> int:
        return int(float(f"{least * (most / least) ** rng.random():.2g}"))

    is_metric = call.startswith("metrics.") and not any(word in call for word in ("pairwise", "silhouette"))
    data = str(rng.choice(list(real_tables()))) if rng.random() < ON_REAL_DATA else "generated"
    for attempt in range(10_000):
        rows, columns = draw(100, MOST_ROWS), 1 if is_metric else draw(1, MOST_COLUMNS)
        classes = 2 if rng.random() < 0.5 else min(draw(3, MOST_CLASSES), rows // 10)
        if attempt == 50:  # This table is too wide for this call.
            data = "generated"
        if data != "generated":
            X, y = real_tables()[data]
            rows, columns, distinct = min(rows, len(X)), X.shape[1], len(np.unique(y))
            classes = distinct if distinct <= MOST_CLASSES else 2
        if 8 * rows * (columns + classes) < MOST_BYTES and peer_seconds(call, rows, columns, classes) < limit:
            dtype = str(rng.choice(["float32", "float64"]))
            return {"data": data, "rows": rows, "columns": columns, "classes": classes, "dtype": dtype}
    raise ValueError(f"no shape of {call} takes under {limit} s")


def cell_cases(
    subject: str, method: str, shape: dict[str, Any], libraries: tuple[str, ...], threads: int | None = None
) -> list[Case]:
    """Return one cell's cases. `shape` has `form` and the arguments of `make_data`."""
    name = f"{shape['rows']:,} x {shape['columns']} {shape['dtype']} {shape['form']}"
    arguments = {"subject": subject, "method": method, "libraries": libraries, **shape}
    size = Size(f"{name}, {shape['classes']} classes, {shape['data']}", "default", arguments)
    call = f"{subject.partition('.')[2]}.{method}".rstrip(".")
    return [
        Case(
            call,
            size,
            each,
            "shipped" if each == OURS else "peer",
            "cell",
            threads,
            home=survey_calls.__name__,
        )
        for each in libraries
    ]


def draw_cases(words: list[str], cells: int, limit: float, seed: int) -> list[Case]:
    """Return `cells` cells, going round the calls that have one of `words`, with each fit twice."""
    rng = np.random.default_rng(seed)
    calls = [call for call in shared_calls() if not words or any(word in ".".join(call) for word in words)]
    cases: list[Case] = []
    for subject, method in islice(cycle(calls + [call for call in calls if call[1] == "fit"]), cells):
        shape = draw_shape(f"{subject}.{method}", limit, rng)
        shape["form"] = "DataFrame" if rng.random() < IN_A_FRAME and find_spec("pandas") else "array"
        threads = 1 if rng.random() < ON_ONE_THREAD else None
        present = {
            REFERENCE: True,
            PARALLEL: subject.startswith("neighbors.") and method not in ("", "fit") and threads is None,
            INTELEX: _counterpart("sklearnex", subject) is not None,
            OURS: True,
        }
        cases += cell_cases(subject, method, shape, tuple(filter(present.get, present)), threads)
    return list({(str(case), case.threads): case for case in cases}.values())


def contests(run: Run) -> list[Contest]:
    """Return each cell's contest, the worst first."""
    return sorted(filter(None, map(contest, run.select("cell"))), key=lambda each: each.ratio)


def summary(run: Run) -> str:
    """Return the survey's figures beside its targets."""
    ratios = [each.ratio for each in contests(run)]
    calls = {group.ladder for group in run.groups}
    return (
        f"{units.count(len(ratios), 'cell')} of {units.count(len(calls), 'call')}: "
        f"{sum(ratio < 1 for ratio in ratios)} slower than the fastest peer (target: none), "
        f"{np.mean([ratio >= 2 for ratio in ratios]):.0%} at 2x or more (target: 90%), "
        f"geometric mean {units.times(geometric_mean(ratios))} (target: 5x). "
        f"Wrong or unfinished: {len(run.faults())}."
    )


def cell_table(chosen: list[Contest], title: str) -> Table:
    """Return a row for each cell."""
    rows = [
        [
            *(each.group.ladder, each.group.size, each.rival, str(each.group.threads)),
            *(units.duration(each.rival_seconds), units.duration(each.seconds), units.times(each.ratio)),
        ]
        for each in chosen
    ]
    header = ["call", "input", "fastest peer", "threads", "its time", "fastml", "gain"]
    return Table(header, rows, [each.verdict for each in chosen], title, text_columns=3)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", help="only calls with one of these in their name, such as Ridge.fit or metrics")
    add("--cells", type=int, default=300, help="how many (default: 300)")
    add("--seed", type=int, default=0)
    add("--peer-seconds", type=float, default=0.4, help="about the most for one call (default: 0.4)")
    add("--below", type=float, default=2, help="print the cells with a gain under this (default: 2)")
    add("--avx2", action="store_true", help="keep Numba, NumPy, OpenBLAS and MKL to AVX2")
    add("--json", type=Path, help="save the run")
    options = parser.parse_args(arguments)
    require_writable(options.json)
    cases = draw_cases(options.words, options.cells, options.peer_seconds, options.seed)
    if not cases:
        parser.error(f"no call has any of {options.words} in its name")
    run = new_run(shlex.join(["python", "benchmarks/survey.py", *arguments]))
    environment = fair_environment(os.environ)
    if options.avx2:
        environment, run.machine = avx2_environment(environment), replace(run.machine, vector_bits=256)
    run_cases(run, cases, seconds=0.02, environment=environment)
    if options.json:
        save_run(run, options.json)
    show_table(
        cell_table(
            [each for each in contests(run) if each.ratio < options.below], f"Under {options.below:g}x"
        )
    )
    show_faults(run)
    say(summary(run))
    return int(bool(run.faults()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
