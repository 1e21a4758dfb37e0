"""A benchmark run, as it is shown and as it is saved. Times are in seconds."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Final, Literal

import msgspec

from fastml.bench.cases import Case, Kind, Part, describe
from fastml.bench.errors import UsageError, one_line
from fastml.bench.machine import Blas, Machine
from fastml.ladders.registry import Tier, Work

FORMAT: Final = 1
#: The run behind the figures in the docs and the lessons.
PUBLISHED = Path(__file__).with_name("published.json")

Positive = Annotated[float, msgspec.Meta(gt=1e-30, lt=1e30)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
#: "broken": a learner's file could not be loaded. "skipped": it would have taken too long.
Status = Literal["ok", "wrong", "failed", "broken", "missing", "skipped"]


class Record(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A part of a saved run."""


class Timing(Record, array_like=True):
    """What pytest-benchmark found. `q1` and `q3` are the quartiles."""

    median: Positive
    best: Positive
    q1: Positive
    q3: Positive
    rounds: Count


class Result(Record):
    """One version or peer at one size. A peer with a wrong answer is still timed; nothing else is."""

    name: str
    role: Part
    status: Status = "ok"
    note: str = ""
    parent: str | None = None
    #: The first line of a version's docstring, kept at the quick size only.
    idea: str = ""
    timing: Timing | None = None
    compile_seconds: float = 0.0
    peak_bytes: Count | None = None


class Group(Record):
    """Everything that was timed side by side on one input."""

    ladder: str
    size: str
    kind: Kind
    tier: Tier
    threads: Count
    results: list[Result]
    shape: str = ""
    target: Positive | None = None
    input_bytes: Count = 0
    work: Work | None = None

    @property
    def key(self) -> tuple[str, str, str, int]:
        """What identifies the group from one run to the next."""
        return self.ladder, self.size, self.kind, self.threads

    def medians(self, *roles: Part) -> dict[str, float]:
        """Return the median of each timed result with one of `roles`, or with any role."""
        chosen = [result for result in self.results if not roles or result.role in roles]
        return {result.name: result.timing.median for result in chosen if result.timing}

    def fastest(self, *roles: Part) -> tuple[str, float] | None:
        """Return the name and median of the fastest result with one of `roles`."""
        return min(self.medians(*roles).items(), key=lambda pair: pair[1], default=None)


def blank_group(case: Case, threads: int) -> Group:
    """Return a group that holds only `case`, not yet measured."""
    size, results = case.size, [Result(case.name, case.role)]
    shape = "" if case.kind == "cell" else describe(size)  # A cell's name says it all.
    return Group(case.ladder, size.name, case.kind, size.tier, threads, results, shape, size.target)


@dataclass
class Run:
    """One or more ladders, timed on one machine."""

    format: Literal[1]
    commands: list[str]
    date: str
    machine: Machine
    threads: Count
    versions: dict[str, str]
    blas: list[Blas] = field(default_factory=list)
    #: Bytes a second for "memory" and "cache"; operations a second for "float32" and "float64".
    ceilings: dict[str, Positive] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)

    def select(self, kind: Kind, ladder: str | None = None) -> list[Group]:
        """Return the groups of one kind, of one ladder or of all."""
        return [group for group in self.groups if group.kind == kind and ladder in (None, group.ladder)]

    def faults(self) -> list[tuple[Group, Result]]:
        """Return the results, peers aside, that were wrong or did not finish."""
        return [
            (group, result)
            for group in self.groups
            for result in group.results
            if result.status in ("wrong", "failed") and result.role != "peer"
        ]

    def share_of_ceiling(self, group: Group, seconds: float) -> tuple[float, str] | None:
        """Return the least time that the hardware allows as a share of `seconds`, and which limit sets it."""
        source = "cache" if group.input_bytes <= max(self.machine.caches.values(), default=0) else "memory"
        if group.work is None or not {source, group.work.dtype} <= self.ceilings.keys():
            return None
        floor, limit = max(
            (group.work.bytes_moved / self.ceilings[source], source),
            (group.work.flops / self.ceilings[group.work.dtype], "arithmetic"),
        )
        return floor / seconds, limit


def save_run(run: Run, path: Path) -> None:
    """Write `run` as JSON with one group on each line, which keeps it small and its diffs readable."""
    head = msgspec.json.format(msgspec.json.encode(replace(run, groups=[])), indent=1)
    groups = b",\n".join(b"  " + msgspec.json.encode(group) for group in run.groups)
    draft = path.with_name(f"{path.name}.tmp")
    draft.write_bytes(head.removesuffix(b"]\n}") + b"\n" + groups + b"\n ]\n}\n")
    draft.replace(path)


def load_run(path: Path) -> Run:
    """Read what `save_run` wrote."""
    try:
        saved = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged, or is not JSON: {one_line(error)}") from None
    if isinstance(saved, dict) and isinstance(saved.get("format"), int) and saved["format"] > FORMAT:
        raise UsageError(f"{path} is in format {saved['format']}, from a newer fastml; this reads {FORMAT}.")
    try:
        return msgspec.convert(saved, Run)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a run saved by `fastml bench --json`: {one_line(error)}") from None


def require_same_setup(old: Run, machine: Machine, threads: int) -> None:
    """Refuse to mix timings from different machines or thread counts in one run."""
    if (old.machine.cpu, old.machine.vector_bits, old.threads) != (machine.cpu, machine.vector_bits, threads):
        raise UsageError(
            f"the saved run is from {old.machine.cpu} with {old.threads} threads, and this is {machine.cpu} "
            f"with {threads}. Save a new run with --json."
        )


def merge_runs(old: Run, new: Run) -> Run:
    """Return `old` with each group that `new` timed again replaced whole: ratios stay side by side."""
    groups = {group.key: group for group in old.groups + new.groups}
    return replace(
        new,
        commands=list(dict.fromkeys(old.commands + new.commands)),
        blas=sorted({*old.blas, *new.blas}, key=str),
        ceilings={
            name: max(old.ceilings.get(name, 0), new.ceilings.get(name, 0))
            for name in old.ceilings | new.ceilings
        },
        titles=old.titles | new.titles,
        groups=list(groups.values()),
    )
