"""A learner's own version: prepared in the calling process, and loaded in the one that times it."""

import re
import subprocess
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import cloudpickle

from fastml.bench.errors import UsageError, one_line

Submission: TypeAlias = Callable[..., Any] | str | PathLike[str]

MODULE = "fastml_mine"
BUILT = (".so", ".pyd")
BUILD = f"""
import os, numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
flags = ["/O2" if os.name == "nt" else "-O3"]
mine = Extension("{MODULE}", ["{MODULE}.pyx"], include_dirs=[numpy.get_include()], extra_compile_args=flags)
setup(ext_modules=cythonize(mine, language_level=3), script_args=["-q", "build_ext", "--inplace"])
"""


@dataclass
class Mine:
    """A module to import from `path`, or else a pickled function. `folder` holds what it may import."""

    label: str
    folder: Path | None
    path: Path | None = None
    pickled: bytes = b""

    @cached_property
    def function(self) -> Callable[..., Any]:
        """The learner's `run`."""
        if self.folder is not None:
            sys.path.append(str(self.folder))
        try:
            found = cloudpickle.loads(self.pickled) if self.path is None else self._import_run()
        except (Exception, SystemExit) as error:
            raise UsageError(f"{self.label} cannot be loaded: {self.explain(error)}") from error
        if not callable(found):
            raise UsageError(f"{self.label} defines no function `run`, which is the one that gets timed.")
        return found

    def _import_run(self) -> Any:
        path = str(self.path)
        loader = None if path.endswith(BUILT) else SourceFileLoader(MODULE, path)
        spec: Any = spec_from_file_location(MODULE, path, loader=loader)
        module = sys.modules[MODULE] = module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, "run", None)

    def explain(self, error: BaseException) -> str:
        """Return an error on one line, with the last line of the learner's file that it passed."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename in (str(self.path), f"{MODULE}.pyx")]
        # Numba names the line that it could not compile only in its message, and far into it.
        lines += re.findall(rf'{MODULE}\.py", line (\d+)', str(error))
        return f"{type(error).__name__}: {one_line(error)}" + (f" (line {lines[-1]})" if lines else "")


def prepare(version: Submission, scratch: Path) -> Mine:
    """Return a function or a file ready to send to another process. A file goes into `scratch`."""
    if callable(version):
        return _pickle(version)
    path = Path(version)
    if path.suffix.lower() not in (".py", ".pyx"):
        raise UsageError(
            f"{path} is not a .py or .pyx file. In a notebook, call fastml.bench.rank(ladder, function)."
        )
    if not path.is_file():
        raise UsageError(
            f"there is no file {path}. `fastml lesson LADDER --starter` writes one to start from."
        )
    # Always a copy: Numba's cache beside the original would name our module, and break a later import of it.
    copy = scratch / f"{MODULE}{path.suffix.lower()}"
    copy.write_bytes(path.read_bytes())
    return Mine(str(path), path.resolve().parent, _build(path, scratch) if copy.suffix == ".pyx" else copy)


def _pickle(function: Callable[..., Any]) -> Mine:
    label = getattr(function, "__name__", "the function")
    # A function from a %%cython cell is pickled by name, and its module is not on the path.
    home = getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", None)
    try:
        return Mine(label, Path(home).parent if home else None, pickled=cloudpickle.dumps(function))
    except Exception as error:
        raise UsageError(f"{label} cannot be sent to the timing process: {one_line(error)}") from error


def _build(source: Path, scratch: Path) -> Path:
    built = subprocess.run(
        [sys.executable, "-c", BUILD], cwd=scratch, capture_output=True, text=True, errors="replace"
    )
    if built.returncode:
        located = re.search(rf"^{MODULE}\.pyx:(\d+):\d+: (.*)", built.stderr, re.M)
        cause = f"{located[2]} (line {located[1]})" if located else built.stderr.strip().splitlines()[-1]
        raise UsageError(f"{source} does not compile: {cause}")
    return next(path for path in scratch.glob(f"{MODULE}.*") if path.suffix in BUILT)
