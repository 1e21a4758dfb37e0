"""`fastml lesson`: the course's text, and the code behind each step."""

import shlex
from argparse import Namespace
from pathlib import Path

from fastml.bench import lessons, units
from fastml.bench.cases import find_ladder, ordered_names
from fastml.bench.errors import UsageError, require_choice
from fastml.bench.listings import annotation, hot_loops
from fastml.bench.results import PUBLISHED, load_run
from fastml.bench.tables import Table
from fastml.cli.report import require_writable
from fastml.cli.terminal import say, show_markdown, show_table


def run(options: Namespace) -> int:
    name, step = options.ladder, options.step
    wants_source = options.code or options.diff or options.assembly or options.annotate is not None
    if name is None:
        if wants_source or options.starter is not None:
            raise UsageError("name a ladder first, as in: fastml lesson knn --starter")
        _list_lessons()
    elif name == lessons.OPENING and (wants_source or options.starter is not None):
        raise UsageError(
            f"the lesson {name} has no ladder. All its code is in its text: fastml lesson {name}"
        )
    elif options.starter is not None:
        _write_starter(find_ladder(name).name, Path(options.starter or f"my_{name}.py"))
    elif wants_source:
        _show_source(name, step, options)
    else:
        _show_text(name, step, options.run)
    return 0


def _list_lessons() -> None:
    written = lessons.written_lessons()
    rows = [[name, lessons.lesson_text(name).partition("\n")[0].removeprefix("# ")] for name in written]
    show_table(Table(["lesson", "subject"], rows, [""] * len(rows), "The course, in order", text_columns=2))
    say(f"\nCode and figures only: {', '.join(name for name in ordered_names() if name not in written)}")
    say(f"Start with: fastml lesson {lessons.OPENING}")


def _show_text(name: str, step: str | None, own_run: Path | None) -> None:
    steps = lessons.steps_of(name)
    if step is not None:
        require_choice(step, steps, "step")
    figures = load_run(own_run or PUBLISHED) if own_run or PUBLISHED.exists() else None
    show_markdown(lessons.expand(lessons.lesson_text(name) if step is None else steps[step], name, figures))
    if step is None:
        say(f"\nOne step at a time: fastml lesson {name} STEP, with one of: {', '.join(steps)}", "dim")
    elif following := list(steps)[list(steps).index(step) + 1 :]:
        say(f"\nNext: fastml lesson {name} {following[0]}", "dim")


def _show_source(name: str, step: str | None, options: Namespace) -> None:
    versions = [version.name for version in find_ladder(name).versions]
    if step is None:
        raise UsageError(f"name a step too. Choose from: {', '.join(versions)}.")
    require_choice(step, versions + ["exercise", "solution"] * (options.code or options.diff), "version")
    if options.code:
        print(lessons.source(name, step), end="")
    elif options.diff:
        show_markdown(lessons.diff_block(name, step))
    elif options.assembly:
        loops = hot_loops(name, step)
        for loop in [loop for loop in loops if loop.arithmetic] or loops:
            listing = "\n".join(line if line.endswith(":") else f"    {line}" for line in loop.lines)
            arithmetic = units.count(len(loop.arithmetic), "arithmetic instruction")
            heading = f"An inner loop of `{loop.function}`: {arithmetic}, {loop.on_vectors} on vectors."
            show_markdown(f"{heading}\n\n```gas\n{listing}\n```")
        say(
            "A scalar loop may be the hot one, or only what is left after a vector loop with the same work.",
            "dim",
        )
    else:
        page = Path(options.annotate or f"{name}-{step}.html")
        require_writable(page)
        page.write_bytes(annotation(name, step))
        say(f"Yellow lines still call into Python: {page.resolve().as_uri()}")


def _write_starter(name: str, path: Path) -> None:
    if path.exists():
        raise UsageError(f"{path} already exists, and may hold your work. Name another file after --starter.")
    if path.suffix not in (".py", ".pyx"):
        raise UsageError(f"--starter takes the name of a file to write, such as my_{name}.py; got {path}.")
    path.write_text(lessons.starter(name), "utf-8")
    say(f"Wrote {path}. Edit it, then run: fastml bench {name} --quick --mine {shlex.quote(str(path))}")
