"""What the compilers made of a version: Numba's machine code, and Cython's annotated source."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numba
from numba.extending import is_jitted

from fastml.bench.cases import first_size
from fastml.bench.errors import UsageError
from fastml.bench.lessons import source_path
from fastml.ladders.registry import load_ladder

LABEL = re.compile(r"(\.?LBB\w+):")
#: Floating-point arithmetic on x86 and on Arm, and x86's on packed integers.
ARITHMETIC = re.compile(
    r"v?(f?n?m(add|sub)\d*|add|sub|mul|div)[ps][sd]\b|f(ml[as]|madd|add|sub|mul|div)\b|vp(madd|dp)"
)
VECTOR = re.compile(r"\w+p[sd]\s|vp|.*\bv\d+\.")


class Loop(NamedTuple):
    """An innermost loop of a compiled function."""

    function: str
    lines: list[str]

    @property
    def arithmetic(self) -> list[str]:
        return [line for line in self.lines if ARITHMETIC.match(line)]

    @property
    def on_vectors(self) -> int:
        """How many of the arithmetic instructions work on several numbers at once."""
        return sum(bool(VECTOR.match(line)) for line in self.arithmetic)


def inner_loops(function: str, assembly: str) -> Iterator[Loop]:
    """Yield each stretch from a label to a jump back to it that has no such stretch inside it."""
    lines = [" ".join(line.split()) for line in assembly.splitlines()]
    lines = [line for line in lines if line and (LABEL.match(line) or not line.startswith((".", "#", ";")))]
    labels: dict[str, int] = {}
    for end, line in enumerate(lines):
        if label := LABEL.match(line):
            labels[label[1]] = end
        elif (start := labels.get(line.rpartition(" ")[2])) is not None:
            yield Loop(function, lines[start : end + 1])
            labels.clear()


def _compiled_functions() -> dict[int, Any]:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("fastml.")]
    values = (value for module in modules for value in vars(module).values())
    return {id(value): value for value in values if is_jitted(value) and value.signatures}


def hot_loops(ladder_name: str, version_name: str) -> list[Loop]:
    """Run a version, and return the two largest vector loops and the largest scalar one compiled for it."""
    if source_path(ladder_name, version_name).suffix == ".pyx":
        raise UsageError(f"{version_name} is Cython: ask for --annotate.")
    ladder = load_ladder(ladder_name)
    module = ladder.module(next(version for version in ladder.versions if version.name == version_name))
    inputs = ladder.make(**first_size(ladder, "quick").arguments)
    earlier = _compiled_functions()
    module.run(*inputs)
    own = {id(value) for value in vars(module).values()}
    loops: list[Loop] = []
    for key, function in _compiled_functions().items():
        if key in own or key not in earlier:
            # Code from the disk cache has no listing, so compile it again.
            fresh = numba.jit(**function.targetoptions)(function.py_func)
            fresh.compile(function.signatures[0])
            loops += inner_loops(function.__name__, fresh.inspect_asm(fresh.signatures[0]))
    if not loops:
        raise UsageError(f"{version_name} runs no loop that Numba compiled, so it has no assembly to show.")
    distinct = {tuple(loop.arithmetic): loop for loop in sorted(loops, key=lambda loop: -len(loop.lines))}
    ranked = sorted(distinct.values(), key=lambda loop: (-loop.on_vectors, -len(loop.arithmetic)))
    return [loop for loop in ranked[:2] if loop.on_vectors] + [
        loop for loop in ranked if not loop.on_vectors
    ][:1]


def annotation(ladder: str, version: str) -> bytes:
    """Return Cython's page for a version, on which each line that still calls into Python is yellow."""
    source = source_path(ladder, version)
    if source.suffix != ".pyx":
        raise UsageError(f"{version} is not Cython. For a Numba version, ask for --assembly.")
    with TemporaryDirectory() as scratch:
        target = Path(scratch, f"{version}.c")
        subprocess.run([sys.executable, "-m", "cython", "-3", "--annotate", source, "-o", target], check=True)
        return target.with_suffix(".html").read_bytes()
