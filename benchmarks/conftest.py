"""Options and output of `pytest benchmarks/`."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

from fastml.bench.cases import ordered_names, table_cases, with_budget
from fastml.bench.machine import loaded_blas, this_machine
from fastml.ladders.registry import load_ladder


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fastml")
    group.addoption("--full", action="store_true", help="add the large sizes, and the forms of data")
    group.addoption("--all-versions", action="store_true", help="at those sizes, time every step too")
    group.addoption("--seconds", type=float, help="how long to time each case (default: by their number)")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.option.benchmark_columns = config.option.benchmark_columns or ["median", "iqr", "min", "rounds"]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    option = metafunc.config.option
    cases = [
        case
        for name in ordered_names()
        for case in table_cases(
            load_ladder(name),
            "full" if option.full else "default",
            peers=True,
            all_versions=option.all_versions,
        )
    ]
    if option.full:
        sys.path.append(str(Path(__file__).parent))
        cases += import_module("forms").form_cases()
    metafunc.parametrize("case", cases, ids=str)


def pytest_collection_finish(session: pytest.Session) -> None:
    # Only now is it known how many cases `-k` has left to share the time.
    chosen = [item.callspec.params for item in session.items if item.name.startswith("test_loop[")]
    budgeted = with_budget([params["case"] for params in chosen], session.config.option.seconds)
    for params, case in zip(chosen, budgeted, strict=True):
        params["case"] = case


def pytest_report_header() -> str:
    machine = this_machine()
    return f"fastml: {machine.cpu}, {machine.vector_bits}-bit vectors"


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    libraries = loaded_blas()
    terminalreporter.section("BLAS kernels")
    for blas in libraries:
        terminalreporter.write_line(str(blas), red=blas.narrowed)
    if any(blas.narrowed for blas in libraries):
        terminalreporter.write_line("These times are unfair to the peers. Run `python benchmarks/fair.py`.")
