"""Time fits on data as users hold it: DataFrames, memory-mapped files, sparse text and Dask arrays."""

import argparse
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from survey import cell_cases, cell_table
from survey_calls import DASK_ML, INTELEX, OURS, REFERENCE
from survey_data import DASK_WORKERS, WORDS_PER_ROW

from fastml.bench.cases import Case
from fastml.bench.results import Run, save_run
from fastml.bench.runner import new_run, run_cases
from fastml.bench.tables import Table, contest
from fastml.cli.report import require_writable, show_faults
from fastml.cli.terminal import show_table

SCALER, PCA, KMEANS = "preprocessing.StandardScaler", "decomposition.PCA", "cluster.KMeans"
LEAST_SQUARES, LOGISTIC = "linear_model.LinearRegression", "linear_model.LogisticRegression"
TEXT_MODELS = ("linear_model.Ridge", "linear_model.SGDRegressor", "linear_model.Perceptron", "svm.LinearSVC")
DENSE = {"data": "generated", "rows": 400_000, "columns": 50}
TEXT = {"data": "text", "rows": 100_000, "columns": 100_000}
#: Each form's library, its table, and what is fitted to it. Dask is last, as its workers stay up.
FORMS = {
    "DataFrame": ("pandas", DENSE, (SCALER, PCA, LEAST_SQUARES, LOGISTIC, KMEANS)),
    "columns": ("pandas", DENSE, (SCALER, PCA, LEAST_SQUARES, LOGISTIC, KMEANS)),
    "memmap": ("numpy", DENSE, (SCALER, PCA, LEAST_SQUARES)),
    "sparse": ("scipy", TEXT, (SCALER, *TEXT_MODELS, LOGISTIC, KMEANS)),
    "Dask": ("distributed", DENSE, (SCALER, PCA, LEAST_SQUARES, LOGISTIC, KMEANS)),
}
CLUSTERS = 10
NOTE = (
    'Targets: 3x dask-ml, 2x otherwise. "columns" is a DataFrame with one array for each column, as '
    f"`read_csv` gives. Sparse rows have about {WORDS_PER_ROW} entries. The mapped file is "
    f"in the system's cache. Dask has {DASK_WORKERS} local worker processes of one thread each."
)


def form_cases(rows: int | None = None) -> list[Case]:
    """Return the cases of each form whose library is installed."""
    cases = []
    for form, (library, shape, subjects) in FORMS.items():
        for subject in subjects if find_spec(library) else ():
            dense_peers = (REFERENCE, INTELEX) if subject != SCALER else (REFERENCE,)
            peers = {"Dask": (DASK_ML,), "sparse": (REFERENCE,)}.get(form, dense_peers)
            own = {"form": form, "dtype": "float64", "classes": CLUSTERS if subject == KMEANS else 2}
            cases += cell_cases(
                subject, "fit", shape | own | ({"rows": rows} if rows else {}), (*peers, OURS)
            )
    return cases


def table(run: Run) -> Table:
    """Return a row for each fit that a peer was timed on too, and a note for each peer that was not right."""
    fits = cell_table(list(filter(None, map(contest, run.groups))), "Fits, by the form of the data")
    fits.notes = [NOTE] + [
        f"{group.ladder}, {group.size}, {result.name}: {result.status}: {result.note}"
        for group in run.groups
        for result in group.results
        if result.role == "peer" and result.status != "ok"
    ]
    return fits


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only rows with one of these, such as Dask or Ridge")
    parser.add_argument("--rows", type=int, help="in place of each table's own number")
    parser.add_argument("--json", type=Path, help="save the run")
    options = parser.parse_args(arguments)
    require_writable(options.json)
    words = options.words or [""]
    run = new_run(shlex.join(["python", "benchmarks/forms.py", *arguments]))
    cases = [
        case
        for case in form_cases(options.rows)
        if any(w in f"{case.ladder} {case.size.name}" for w in words)
    ]
    run_cases(run, cases, seconds=0.15)
    if options.json:
        save_run(run, options.json)
    show_table(table(run))
    show_faults(run)
    return int(bool(run.faults()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
