"""Tables and Markdown in the terminal."""

import re
import sys

from rich.console import Console
from rich.markdown import Markdown
from rich.text import Text

from fastml.bench.tables import Table

# The most for prose: as wide as the source that it shows.
WIDTH = 114
GAP = "  "
#: A table of figures, as `Table.markdown` writes it.
FIGURES = re.compile(r"^(\| .*\n\| --- \| --: .*(?:\n\| .*)+)", re.M)
STYLES = {
    **{"shipped": "bold green", "mine": "bold yellow", "peer": "magenta", "ordinary": "cyan"},
    **dict.fromkeys(("missing", "skipped"), "dim"),
    **dict.fromkeys(("wrong", "broken", "slower"), "red"),
    **{"missed": "yellow", "faster": "green"},
}


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDTH)
    return console


def say(text: str = "", style: str = "") -> None:
    """Print one line as it is."""
    _console().print(Text(text, style), soft_wrap=True)


def column_blocks(widths: list[int], room: int) -> list[list[int]]:
    """Split columns into blocks that fit `room`. Each starts with the first, which names the rows."""
    blocks = [[0]]
    for column in range(1, len(widths)):
        if len(blocks[-1]) > 1 and sum(widths[i] + len(GAP) for i in blocks[-1]) + widths[column] > room:
            blocks.append([0])
        blocks[-1].append(column)
    return blocks


def show_table(table: Table) -> None:
    """Print a table between its title and its notes. No cell is ever cut or folded."""
    say(f"\n{table.title}" if table.title else "", "bold")
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    pads = [str.ljust if i < table.text_columns else str.rjust for i in range(len(widths))]
    room = _console().width if sys.stdout.isatty() else sys.maxsize
    for block in column_blocks(widths, room) if table.rows else ():
        header, *lines = (
            GAP.join(pads[i](row[i], widths[i]) for i in block) for row in (table.header, *table.rows)
        )
        say(header.rstrip(), "underline")
        for line, style in zip(lines, table.styles, strict=True):
            say(line.rstrip(), STYLES.get(style, ""))
    for note in table.notes:
        say(note, "dim")


def show_markdown(text: str) -> None:
    """Print Markdown: drawn for a terminal, and as it is for a file or a pipe."""
    if not sys.stdout.isatty():
        print(text.rstrip())
        return
    for part in FIGURES.split(text):
        if FIGURES.fullmatch(part):  # Rich would cut the versions' names to fit a narrow terminal.
            lines = re.sub(r"\\([^|])", r"\1", part).splitlines()
            header, _, *rows = (line[2:-2].split(" | ") for line in lines)
            show_table(Table(header, rows, [""] * len(rows)))
            say()
        else:
            _console().print(Markdown(part, code_theme="ansi_dark", hyperlinks=False))
