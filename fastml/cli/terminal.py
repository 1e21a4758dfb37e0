"""Tables and Markdown in the terminal."""

import sys

from rich import box
from rich.console import Console
from rich.markdown import Markdown
from rich.table import Table as Grid
from rich.text import Text

from fastml.bench.tables import Table

# For a file or a pipe, and the most for prose: as wide as the source that it shows.
WIDTH = 114
STYLES = {
    **{"shipped": "bold green", "mine": "bold yellow", "peer": "magenta", "ordinary": "cyan"},
    **dict.fromkeys(("missing", "skipped"), "dim"),
    **dict.fromkeys(("wrong", "broken", "slower"), "red"),
    **{"missed": "yellow", "faster": "green"},
}


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDTH) if sys.stdout.isatty() else WIDTH
    return console


def say(text: str = "", style: str = "") -> None:
    """Print one line as it is."""
    _console().print(Text(text, style), soft_wrap=True)


def show_table(table: Table) -> None:
    """Print a table between its title and its notes."""
    say(f"\n{table.title}", "bold")
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, name in enumerate(table.header):
        is_text = position < table.text_columns
        # In a narrow terminal the names and the headings fold, and no number is cut.
        least = None if is_text else max((len(row[position]) for row in table.rows), default=0)
        grid.add_column(name, justify="left" if is_text else "right", overflow="fold", min_width=least)
    for row, style in zip(table.rows, table.styles, strict=True):
        grid.add_row(*map(Text, row), style=STYLES.get(style))
    if table.rows:
        _console().print(grid, crop=False)
    for note in table.notes:
        say(note, "dim")


def show_markdown(text: str) -> None:
    """Print Markdown: drawn for a terminal, and as it is for a file or a pipe."""
    if sys.stdout.isatty():
        _console().print(Markdown(text, code_theme="ansi_dark", hyperlinks=False))
    else:
        print(text.rstrip())
