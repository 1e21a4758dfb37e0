"""The registry of ladders, which feeds the tests, the benchmarks and the lessons.

A ladder is a folder whose `__init__.py` defines `LADDER`. Each version is one module in that folder,
with `PARENT` (the version that it changes, or None) and `run(*inputs)`, which leaves its inputs alone.
"""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal

from fastml import ladders

#: "quick": naive Python takes under half a second. "default": NumPy and the peers take under a third
#: of a second. "full": the sizes of the published figures.
Tier = Literal["quick", "default", "full"]
#: "ordinary" marks the best that Numba or Cython reach without fastml's primitives; "failed" an idea
#: that did not pay.
Role = Literal["naive", "numpy", "step", "ordinary", "failed", "shipped"]


@dataclass(frozen=True)
class Size:
    """Arguments for a ladder's `make`, and the ratio to the fastest peer that is aimed for there."""

    name: str
    tier: Tier
    arguments: Mapping[str, Any]
    target: float | None = None


@dataclass(frozen=True)
class Version:
    """A module in the ladder's folder, and the last tier that it can finish."""

    name: str
    role: Role
    up_to: Tier = "full"


@dataclass(frozen=True)
class Peer:
    """Another library's way to do the job. `run` imports it; `requires` is the module to look for."""

    name: str
    requires: str
    run: Callable[..., Any]


@dataclass(frozen=True)
class Work:
    """The least that a job needs, to set against the machine's ceilings."""

    flops: float
    bytes_moved: float
    dtype: Literal["float32", "float64"] = "float64"


@dataclass(frozen=True)
class Ladder:
    """One hot loop: its inputs, its right answer, and the versions that compute it."""

    name: str
    title: str
    #: `make(**size.arguments)` returns the inputs as a tuple, the same every time.
    make: Callable[..., tuple[Any, ...]]
    #: `expect(*inputs)` returns what `check` compares with, worked out independently of the versions.
    expect: Callable[..., Any]
    #: `check(result, expected)` raises AssertionError, saying where the result is wrong.
    check: Callable[[Any, Any], None]
    sizes: tuple[Size, ...]
    versions: tuple[Version, ...]
    peers: tuple[Peer, ...] = ()
    #: `work(**size.arguments)`; None where neither arithmetic nor memory is the limit.
    work: Callable[..., Work] | None = None
    #: Small inputs that catch common mistakes, by description.
    awkward: Mapping[str, Callable[[], tuple[Any, ...]]] = field(default_factory=dict)
    #: Arguments for `make` with inputs from a few kilobytes to past the last cache, smallest first.
    sweep: tuple[Mapping[str, Any], ...] = ()

    def module(self, version: Version) -> Any:
        """Import a version."""
        return import_module(f"{ladders.__name__}.{self.name}.{version.name}")


def ladder_names() -> list[str]:
    """Return the name of every ladder, importing none."""
    return sorted(found.name for found in pkgutil.iter_modules(ladders.__path__) if found.ispkg)


def load_ladder(name: str) -> Ladder:
    """Return the ladder in the folder `name`."""
    return import_module(f"{ladders.__name__}.{name}").LADDER
