"""`fastml demo`: fit three models on real data, then time their loops from plain Python up."""

import warnings
from argparse import Namespace

from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from fastml.bench import units
from fastml.bench.cases import Part, find_ladder, first_size, table_cases
from fastml.bench.results import Group, Run
from fastml.bench.runner import new_run, run_cases
from fastml.bench.tables import NOTHING, Table
from fastml.cli.report import show_faults, show_noise
from fastml.cli.terminal import say, show_table
from fastml.linear_model import GradientDescentRegressor, Perceptron
from fastml.neighbors import KNeighborsClassifier

LADDERS = ("descent", "knn", "perceptron")
PLAIN_LOOPS = {"numba_loops": "plain Numba", "cython_loops": "plain Cython"}
ROLES: dict[Part, str] = {"naive": "naive Python", "numpy": "good NumPy", "shipped": "fastml"}
ROWS = ("naive Python", "good NumPy", "plain Numba", "plain Cython", "fastml")
SECONDS = 0.3


def run(options: Namespace) -> int:
    say("Fitting three models. The first time, this compiles their kernels.", "dim")
    show_table(scores())
    measured = new_run(options.typed)
    cases = [
        case
        for ladder in map(find_ladder, LADDERS)
        for case in table_cases(ladder, "default", peers=False)
        if (case.name in PLAIN_LOOPS or case.role in ROLES)
        and case.size.name == first_size(ladder, case.size.tier).name
    ]
    run_cases(measured, cases, seconds=SECONDS, ceilings=False)
    for name in LADDERS:
        show_table(_loop_table(measured, name))
    show_noise(measured)
    show_faults(measured)
    say(f"\nMedians on {measured.machine.cpu}, {units.count(measured.threads, 'thread')}.", "dim")
    say("Every step, beside other libraries: fastml bench knn --peers\nHow it is done: fastml lesson")
    return int(bool(measured.faults()))


def scores() -> Table:
    """Fit each model on three quarters of a data set that comes with scikit-learn; score it on the rest."""
    trials = (
        (GradientDescentRegressor(), "diabetes", "R²"),
        (KNeighborsClassifier(), "digits", "accuracy"),
        (Perceptron(random_state=0), "breast_cancer", "accuracy"),
    )
    rows = []
    for model, data, measure in trials:
        X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
        X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
        with warnings.catch_warnings():
            # Real classes overlap, so the perceptron stops at its best weights and says so.
            warnings.simplefilter("ignore", ConvergenceWarning)
            score = model.fit(X_train, y_train).score(X_test, y_test)
        rows.append([type(model).__name__, f"{data}, {len(X):,} x {X.shape[1]}", measure, f"{score:.3f}"])
    return Table(
        ["model", "data", "measure", "score"], rows, [""] * len(rows), "Scores on held-out rows", [], 3
    )


def _medians(group: Group) -> dict[str, float]:
    plain = {label: group.medians()[name] for name, label in PLAIN_LOOPS.items() if name in group.medians()}
    return plain | {
        label: min(group.medians(role).values()) for role, label in ROLES.items() if group.medians(role)
    }


def _loop_table(measured: Run, ladder: str) -> Table:
    header, rows = ["version"], [[label] for label in ROWS]
    for group in measured.select("size", ladder):
        medians = _medians(group)
        baseline = next((label for label in ROWS if label in medians), "")
        header += [group.size, f"vs {baseline.rpartition(' ')[2]}"]
        for row in rows:
            seconds = medians.get(row[0])
            row += (
                [units.duration(seconds), units.times(medians[baseline] / seconds)]
                if seconds
                else [NOTHING] * 2
            )
    return Table(header, rows, ["shipped" * (label == "fastml") for label in ROWS], measured.titles[ladder])
