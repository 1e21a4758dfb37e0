"""What to time: each version and peer of each ladder, at each size that it can finish."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Literal, get_args

from fastml.bench.errors import require_choice
from fastml.ladders.registry import Ladder, Role, Size, Tier, ladder_names, load_ladder

#: "size" makes a table; "sweep" and "threads" make curves; "awkward" is only checked; a "cell" is one call
#: of the survey in benchmarks/.
Kind = Literal["size", "sweep", "threads", "awkward", "ceiling", "cell"]
Part = Literal[Role, "peer", "mine"]

MINE = "mine"
TIERS: tuple[Tier, ...] = get_args(Tier)
COURSE_ORDER = ("descent", "descent_gram", "perceptron", "knn")
# Shared out among the cases, within these bounds for each; larger sizes get several shares.
TOTAL_SECONDS, FEWEST_SECONDS, MOST_SECONDS = 25.0, 0.08, 0.3
# A sweep's next input is about four times larger; a learner's next size can be hundreds of times.
SWEEP_LIMIT = 0.15
MINE_LIMITS = {"quick": float("inf"), "default": 0.02, "full": 0.1}


@dataclass(frozen=True)
class Case:
    """One version or peer of one ladder on one input."""

    ladder: str
    size: Size
    name: str
    role: Part
    kind: Kind = "size"
    #: None for the run's own number.
    threads: int | None = None
    #: About how long to keep timing.
    seconds: float = 0.0
    #: Leave the case out if the same version took longer than this on the input before.
    skip_above: float = float("inf")
    #: The module that has the `LADDER`, if that is not in the registry.
    home: str | None = None

    def load_ladder(self) -> Ladder:
        """Return the ladder that the case belongs to."""
        return load_ladder(self.ladder) if self.home is None else import_module(self.home).LADDER

    def __str__(self) -> str:
        return f"{self.ladder}-{self.size.name}-{self.name}"


def ordered_names() -> list[str]:
    """Return every ladder's name, those of the course first."""
    names = ladder_names()
    return [name for name in COURSE_ORDER if name in names] + [n for n in names if n not in COURSE_ORDER]


def find_ladder(name: str) -> Ladder:
    """Return the ladder that a user named."""
    require_choice(name, ordered_names(), "ladder")
    return load_ladder(name)


def first_size(ladder: Ladder, tier: Tier) -> Size:
    """Return the ladder's first size in `tier`."""
    return next(size for size in ladder.sizes if size.tier == tier)


def describe(size: Size) -> str:
    """Return a size's arguments as text."""
    return ", ".join(
        f"{name}={value:,}" if type(value) is int else f"{name}={getattr(value, '__name__', value)}"
        for name, value in size.arguments.items()
    )


def table_cases(
    ladder: Ladder, up_to: Tier, *, peers: bool, all_versions: bool = False, mine: bool = False
) -> Iterator[Case]:
    """Yield the cases of a ladder's tables. Full sizes have only the shipped version and its rivals."""
    for level, tier in enumerate(TIERS[: TIERS.index(up_to) + 1]):
        for size in (size for size in ladder.sizes if size.tier == tier):
            if ladder.peers and not peers:
                size = replace(size, target=None)  # It could only be met by leaving out the competition.
            if mine:
                yield Case(ladder.name, size, MINE, "mine", skip_above=MINE_LIMITS[tier])
            for version in ladder.versions:
                wanted = all_versions or tier != "full" or version.role in ("numpy", "shipped")
                if wanted and TIERS.index(version.up_to) >= level:
                    yield Case(ladder.name, size, version.name, version.role)
            if peers:
                yield from (Case(ladder.name, size, peer.name, "peer") for peer in ladder.peers)


def awkward_cases(ladder: Ladder, name: str, role: Part) -> list[Case]:
    """Return the checks of one version on the ladder's awkward inputs."""
    return [Case(ladder.name, Size(what, "quick", {}), name, role, "awkward") for what in ladder.awkward]


def curve_cases(ladder: Ladder, threads: int) -> Iterator[Case]:
    """Yield the cases of time against input size, and against the number of threads up to `threads`."""
    versions = [
        version
        for version in ladder.versions
        if version.role in ("numpy", "ordinary", "shipped") and version.up_to != "quick"
    ]
    for arguments in ladder.sweep:
        size = Size(describe(Size("", "default", arguments)), "default", arguments)
        yield from (
            Case(ladder.name, size, v.name, v.role, "sweep", skip_above=SWEEP_LIMIT) for v in versions
        )
    counts = sorted({threads, *(2**power for power in range(threads.bit_length()))})
    for count in counts if threads > 1 else ():
        for version in versions:
            if ladder.sweep or version.role == "shipped":
                size = first_size(ladder, "default")
                yield Case(ladder.name, size, version.name, version.role, "threads", count)


def with_budget(cases: Sequence[Case], seconds: float | None = None) -> list[Case]:
    """Give each timed case `seconds`, or else a share of time that shrinks as the cases grow in number."""
    share = min(MOST_SECONDS, max(FEWEST_SECONDS, TOTAL_SECONDS / max(1, len(cases))))
    shares = {"quick": min(share, MOST_SECONDS / 2), "default": 1.5 * share, "full": 4 * share}
    return [
        case
        if case.kind == "awkward"
        else replace(case, seconds=shares[case.size.tier] if seconds is None else seconds)
        for case in cases
    ]
