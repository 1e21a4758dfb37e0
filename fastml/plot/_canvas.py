"""What all the pictures share: axes, colours, and labels that are shown as they were given."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31")
INK = "#222222"
# A column or class named "$x$" must not be read as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def color(index: int) -> str:
    """Return the colour of the series at `index`."""
    return COLORS[index % len(COLORS)]


def axes_or_new(ax: Axes | None, projection: str | None = None) -> Any:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    ax = plt.figure(layout="constrained").add_subplot(projection=projection)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label_axes(ax: Axes, horizontal: str, vertical: str) -> None:
    """Name both axes."""
    ax.set_xlabel(horizontal, **LITERAL)
    ax.set_ylabel(vertical, **LITERAL)


def add_legend(ax: Axes, entries: list[tuple[Any, Any]]) -> None:
    """Show a legend of (artist, label) pairs, leaving out those whose label is None."""
    entries = [(artist, label) for artist, label in entries if label is not None]
    if not entries:
        return
    # The text is set afterwards, since matplotlib hides a label that starts with an underscore.
    legend = ax.legend(
        [artist for artist, _ in entries],
        ["label"] * len(entries),
        fontsize="small",
        ncols=1 + len(entries) // 13,
    )
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=str(label), **LITERAL)


def by_label(given: Any, argument: str) -> Mapping[Any, Any]:
    """Return a mapping of labels to things as it is, and a single thing under the label None."""
    if isinstance(given, Mapping) and not given:
        raise ValueError(f"{argument} is empty: there is nothing to draw.")
    return given if isinstance(given, Mapping) else {None: given}
