"""The options of every command, and what the user sees when one goes wrong."""

import argparse
import io
import math
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import fastml
from fastml.bench.errors import UsageError, require_extra

NEED_THE_EXTRA = ("bench", "demo", "lesson", "report")
MISUSED, INTERRUPTED = 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _number(kind: type, least: int) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        value = kind(text)
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"must be {least} or more; got {text}")
        return value

    return number


def _add_report_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--html", type=Path, metavar="PAGE", help="write the report as one self-contained page")
    add("--compare", type=Path, metavar="OLD.json", help="show changes beyond noise; exit 1 on a regression")
    add(
        "--tolerance",
        type=_number(float, 0),
        default=15,
        metavar="PERCENT",
        help="the least change that --compare reports (default: 15)",
    )


def _add_bench_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("ladders", nargs="*", metavar="LADDER", help="which loops (default: all)")
    add("--list", action="store_true", help="name the ladders, and time nothing")
    sizes = command.add_mutually_exclusive_group().add_argument
    sizes("--quick", dest="up_to", action="store_const", const="quick", help="the smallest size only")
    sizes("--full", dest="up_to", action="store_const", const="full", help="add the large, published sizes")
    command.set_defaults(up_to="default")
    add("--peers", action="store_true", help="time other libraries too")
    add("--threads", type=_number(int, 1), metavar="N", help="for every library (default: all cores)")
    add("--mine", type=Path, metavar="FILE", help="check and rank your own version: a .py or .pyx with `run`")
    saving = command.add_mutually_exclusive_group().add_argument
    saving("--json", type=Path, metavar="RUN.json", help="save the run")
    saving(
        "--update", type=Path, metavar="RUN.json", help="replace these timings in a saved run, keep the rest"
    )
    _add_report_options(command)
    add("--curves", action="store_true", help="also vary the input size and the threads, as --html does")
    add("--all-versions", action="store_true", help="at the full sizes, time every step too")
    add("--seconds", type=_number(float, 0), metavar="S", help="how long to time each case")
    add("--keep-blas", action="store_true", help="do not put OpenBLAS on the widest kernel that the CPU has")


def _add_lesson_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("ladder", nargs="?", metavar="LADDER", help="which lesson (default: list them)")
    add("step", nargs="?", metavar="STEP", help="a version's name, or hostile, exercise or solution")
    add("--run", type=Path, metavar="RUN.json", help="take the figures from your own saved run")
    view = command.add_mutually_exclusive_group().add_argument
    view("--code", action="store_true", help="print the step's source")
    view("--diff", action="store_true", help="show the step's change from its parent")
    view("--assembly", action="store_true", help="show the hot loop's machine code (Numba)")
    view("--annotate", nargs="?", const="", metavar="PAGE", help="write the annotated source (Cython)")
    view("--starter", nargs="?", const="", metavar="FILE", help="write a file to start the exercise from")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = _Parser(prog="fastml", description="Benchmarks of fastml's hot loops, and a course on them.")
    parser.add_argument("--version", action="version", version=f"fastml {fastml.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")

    command("demo", "fit three models on real data, then time their loops from plain Python up")
    _add_bench_options(command("bench", "check each version of a loop, then time it"))
    report = command("report", "show a saved run again")
    report.add_argument("run", nargs="?", type=Path, metavar="RUN.json", help="default: the published run")
    _add_report_options(report)
    _add_lesson_options(command("lesson", "read how a loop was made fast, one step at a time"))
    command("info", "show the CPU, vector width, threads and caches")
    command("warmup", "compile ahead of time, as for a container image").add_argument(
        "families", nargs="*", metavar="FAMILY", help="packages, such as linear_model (default: all)"
    )
    return parser


def _dispatch(arguments: list[str]) -> int:
    parser = build_parser()
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help()
        return 0
    if options.command in NEED_THE_EXTRA:
        require_extra()
    options.typed = shlex.join(["fastml", *arguments])
    return import_module(f"fastml.cli.{options.command}").run(options)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Return 0, or 1 for a wrong answer or a regression, or 2 for a mistake in its use."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # For a terminal that has no µ.
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except UsageError as error:
        message = str(error)
    except KeyboardInterrupt:
        return INTERRUPTED
    print("fastml:", message, file=sys.stderr)
    return MISUSED
