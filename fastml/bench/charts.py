"""A run's charts, each as the text of an SVG file."""

import io
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from fastml.bench import units
from fastml.bench.cases import Part
from fastml.bench.results import Group, Run
from fastml.bench.tables import MARKS, Contest, group_title

INK, FAINT, RULE, PAPER = "#1f2933", "#6b7785", "#dde2e8", "#ffffff"
#: By role. Told apart with the common kinds of colour blindness too.
COLOURS = {
    "naive": "#9aa5b1",
    "numpy": "#e69f00",
    "step": "#8fc1e3",
    "ordinary": "#2b7bba",
    "failed": "#cbb8ad",
    "shipped": "#009e73",
    "peer": "#8d7bc4",
    "mine": "#d55e00",
}
STYLE: Any = {
    "font.size": 10,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fastml",
    **dict.fromkeys(("text.color", "axes.labelcolor", "ytick.labelcolor", "xtick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "grid.color", "xtick.color", "ytick.color"), RULE),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "legend.fontsize": 9,
}
CURVE_INCHES, BAR_WIDTH_INCHES, BAR_INCHES = (4.8, 3.9), 7.6, 0.27
NOTE = {"ha": "center", "va": "bottom", "fontsize": 8.5, "color": FAINT}
ROOFLINE_POINTS: dict[Part, str] = {
    "numpy": "NumPy",
    "peer": "fastest peer",
    "shipped": "fastml",
    "mine": "mine",
}
LABEL_PLACES = [(side, x, y) for y in (0, 8, -8) for side, x in (("left", 5), ("right", -5))]

Arguments = ParamSpec("Arguments")


def _svg(draw: Callable[Arguments, Figure | None]) -> Callable[Arguments, str]:
    """Draw in the shared style, and return SVG that is the same every time; empty if there is no data."""

    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        text = io.StringIO()
        with matplotlib.rc_context(STYLE):
            if figure := draw(*arguments, **options):
                blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
                figure.savefig(text, format="svg", metadata=blank, facecolor=PAPER)
        return "".join(text.getvalue().partition("<svg")[1:])

    return drawn


def _axes(inches: tuple[float, float]) -> Any:
    return Figure(inches, layout="constrained").add_subplot()


def _ticks(axis: Any, label: Callable[[float], str], subs: tuple[float, ...] = (1,)) -> None:
    axis.set_major_locator(LogLocator(subs=subs, numticks=12 if len(subs) > 1 else 7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: label(value).replace(".00", "").replace(".0 ", " "))
    )


def _bars(
    names: Sequence[str], values: Sequence[float], labels: Sequence[str], colours: Sequence[str]
) -> Any:
    axes = _axes((BAR_WIDTH_INCHES, 0.95 + BAR_INCHES * len(names)))
    bars = axes.barh(range(len(names)), values, 0.68, color=colours, log=True)
    axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(axis="x")
    return axes


@_svg
def ladder_chart(group: Group) -> Figure | None:
    """Each version's and peer's median time."""
    medians = group.medians()
    timed = [result for result in group.results if result.timing]
    if not timed:
        return None
    seconds = [medians[result.name] for result in timed]
    names = [result.name + MARKS.get(result.role, "") for result in timed]
    axes = _bars(names, seconds, list(map(units.duration, seconds)), [COLOURS[each.role] for each in timed])
    low = min(seconds) / 2
    axes.set(
        xlim=(low, low * (max(seconds) / low) ** 1.13), xlabel="median time (log scale; shorter is faster)"
    )
    axes.figure.suptitle(group_title(group), fontsize=10)
    _ticks(axes.xaxis, units.duration)
    return axes.figure


@_svg
def contest_chart(contests: Sequence[Contest]) -> Figure | None:
    """How many times faster fastml is than its fastest rival, on each input."""
    if not contests:
        return None
    ratios = [each.ratio for each in contests]
    axes = _bars(
        [f"{each.group.ladder}, {each.group.size}" for each in contests],
        ratios,
        [f"{units.times(each.ratio)} {each.rival}" for each in contests],
        [COLOURS["shipped" if ratio >= 1 else "mine"] for ratio in ratios],
    )
    for bar, ratio in zip(axes.patches, ratios, strict=True):  # Gains grow right from 1x, and losses left.
        bar.set(x=min(1, ratio), width=abs(ratio - 1))
    for label, ratio in zip(axes.texts, ratios, strict=True):
        label.xy = max(1, ratio), label.xy[1]
    axes.axvline(1, color=FAINT, linewidth=1)
    low = min(1, *ratios) / 1.05
    axes.set(xlim=(low, low * (max(2, *ratios) / low) ** 1.4), xlabel="speed, relative to the fastest rival")
    _ticks(axes.xaxis, lambda ratio: f"{ratio:g}x", (1, 2, 5))
    return axes.figure


def _curves(groups: Sequence[Group], point: Callable[[Group, str, float], tuple[float, float]]) -> Any:
    """Draw one line for each version, through `point(group, name, median)` of each group that timed it."""
    axes = _axes(CURVE_INCHES)
    roles = {result.name: result.role for group in groups for result in group.results if result.timing}
    for position, (name, role) in enumerate(roles.items()):
        points = [point(group, name, group.medians()[name]) for group in groups if name in group.medians()]
        repeated = role in list(roles.values())[:position]
        axes.plot(
            *np.transpose(points), "s--" if repeated else "o-", color=COLOURS[role], markersize=4, label=name
        )
    axes.grid()
    axes.figure.legend(loc="outside lower center", ncols=2)
    return axes


@_svg
def sweep_chart(run: Run, ladder: str) -> Figure | None:
    """Time for each megabyte of input against the input's size: flat if time grows in proportion."""
    groups = [group for group in run.select("sweep", ladder) if group.input_bytes and group.medians()]
    if len(groups) < 2:
        return None
    axes = _curves(groups, lambda group, _, seconds: (group.input_bytes, seconds / group.input_bytes * 1e6))
    axes.set(xscale="log", yscale="log", xlabel="input size", ylabel="time per MB of input")
    for level, size in run.machine.caches.items():
        axes.axvline(size, color=FAINT, linestyle=":", linewidth=1)
        axes.text(size, 1.01, f"{level} {units.capacity(size)}", transform=axes.get_xaxis_transform(), **NOTE)
    _ticks(axes.xaxis, units.amount)
    _ticks(axes.yaxis, units.duration, (1, 3))
    axes.grid(False, axis="x")
    return axes.figure


@_svg
def thread_chart(run: Run, ladder: str) -> Figure | None:
    """Each version's gain over its own time on one thread."""
    groups = sorted(run.select("threads", ladder), key=lambda group: group.threads)
    if len(groups) < 2 or not groups[0].medians():
        return None
    alone, counts = groups[0].medians(), [group.threads for group in groups]
    axes = _curves(groups, lambda group, name, seconds: (group.threads, alone.get(name, np.nan) / seconds))
    axes.plot(counts, counts, color=FAINT, linestyle=":", linewidth=1)
    axes.set(xticks=counts, xlabel="threads (dotted: perfect scaling)", ylabel="gain over one thread")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:g}x")
    return axes.figure


def _keep_apart(figure: Figure, labels: list[Any], fixed: int) -> None:
    """Put each label after the first `fixed` on the side of its point where it covers the fewest others."""
    figure.draw_without_rendering()
    for position, label in enumerate(labels[fixed:], fixed):
        taken = [other.get_window_extent() for other in labels[:position]]
        overlaps = {}
        for place in LABEL_PLACES:
            label.set(position=place[1:], ha=place[0])
            overlaps[place] = label.get_window_extent().count_overlaps(taken)
        side, *offset = min(overlaps, key=overlaps.__getitem__)
        label.set(position=offset, ha=side)


@_svg
def roofline_chart(run: Run, ladder: str | None = None) -> Figure | None:
    """Useful arithmetic each second against arithmetic per byte, under the machine's limits."""
    groups = [
        group
        for group in run.select("size", ladder)
        if group.work and min(group.work.flops, group.work.bytes_moved) > 0 and group.medians("shipped")
    ]
    # The largest input of each ladder: the one least likely to sit in a cache.
    largest = {group.ladder: group for group in sorted(groups, key=lambda group: group.input_bytes)}
    if not largest or not {"memory", "float32", "float64"} <= run.ceilings.keys():
        return None
    axes = _axes((6.4, 4.8))
    places = {name: g.work.flops / g.work.bytes_moved for name, g in largest.items() if g.work}
    span = np.geomspace(min(0.5, *places.values()) / 2, max(50, *places.values()) * 4, 200)
    labels = []
    for dtype, dashes in (("float32", "-"), ("float64", "--")):
        peak = run.ceilings[dtype] / 1e9
        axes.plot(
            span, np.minimum(peak, span * run.ceilings["memory"] / 1e9), dashes, color=FAINT, linewidth=1.2
        )
        knee = (peak * 1e9 / run.ceilings["memory"], peak)
        labels.append(
            axes.annotate(dtype, knee, (-6, 0), textcoords="offset points", **NOTE | {"ha": "right"})
        )
    for name, group in largest.items():
        flops = group.work.flops if group.work else 0
        rates = {role: flops / best[1] / 1e9 for role in ROOFLINE_POINTS if (best := group.fastest(role))}
        for role, rate in rates.items():
            axes.plot(places[name], rate, "o", color=COLOURS[role], label=ROOFLINE_POINTS[role], markersize=5)
        axes.vlines(places[name], min(rates.values()), max(rates.values()), color=RULE, zorder=1)
        spot = (places[name], rates["shipped"])
        labels.append(
            axes.annotate(name, spot, (0, 0), textcoords="offset points", va="center", fontsize=8.5)
        )
    axes.set(xscale="log", yscale="log", xlabel="operations per byte of input", ylabel="useful GFLOP/s")
    for axis in (axes.xaxis, axes.yaxis):
        _ticks(axis, lambda value: f"{value:,g}")
    axes.grid()
    handles = {line.get_label(): line for line in axes.lines if not line.get_label().startswith("_")}
    axes.figure.legend(handles.values(), handles, loc="outside lower center", ncols=4)
    _keep_apart(axes.figure, labels, fixed=2)
    return axes.figure
