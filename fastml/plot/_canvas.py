"""What all the pictures share: axes, colours, and labels that are shown as they were given."""

from collections.abc import Mapping
from colorsys import hsv_to_rgb
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31")
# Further series step round the colour wheel by this share of it, which never comes back to the same hue.
GOLDEN_TURN = 0.618034
INK = "#222222"
# A column or class named "$x$" must not be read as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_INSIDE = 6
OUTSIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


def color(index: int) -> str:
    """Return the colour of the series at `index`."""
    if index < len(COLORS):
        return COLORS[index]
    return to_hex(hsv_to_rgb((index * GOLDEN_TURN + 0.45) % 1, 0.9, (0.45, 0.75)[index % 2]))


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
    """Show a legend of (artist, label) pairs, except where the label is None. A long one goes outside."""
    entries = [(artist, label) for artist, label in entries if label is not None]
    if not entries:
        return
    # The text is set afterwards, since matplotlib hides a label that starts with an underscore.
    legend = ax.legend(
        [artist for artist, _ in entries],
        ["label"] * len(entries),
        fontsize="small",
        ncols=1 + len(entries) // 13,
        **(OUTSIDE if len(entries) > MOST_INSIDE else {}),
    )
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=str(label), **LITERAL)


def by_label(given: Any, argument: str) -> Mapping[Any, Any]:
    """Return a mapping of labels to things as it is, and a single thing under the label None."""
    if isinstance(given, Mapping) and not given:
        raise ValueError(f"{argument} is empty: there is nothing to draw.")
    return given if isinstance(given, Mapping) else {None: given}
