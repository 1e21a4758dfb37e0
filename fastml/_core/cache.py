"""A disk cache for compiled kernels that notices a change in anything they call.

Numba's own cache watches one source file, and numbers its entries through an index that two
processes can update at once. Here an entry is one file, named for everything that shaped its code.
"""

import hashlib
import os
import pickle
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_ROOT = str(Path(__file__).parents[2])
_IMPORT = re.compile(rb"^from (fastml[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _files(module: bytes, names: bytes) -> list[str]:
    """Return the source files that `from module import names` reads."""
    path = os.path.join(_ROOT, *module.decode().split("."))
    modules = [os.path.join(path, name) for name in re.findall(r"\w+", names.decode())]
    return [
        f"{each}.py" for each in (modules if os.path.isdir(path) else [path]) if os.path.exists(f"{each}.py")
    ]


@cache
def _read(source: str) -> tuple[bytes, list[str]]:
    """Return a source file's digest and the fastml modules that it imports."""
    with open(source, "rb") as file:
        text = file.read()
    return hashlib.sha256(text).digest(), [path for line in _IMPORT.findall(text) for path in _files(*line)]


@cache
def source_stamp(source: str) -> str:
    """Return a digest of `source` and of every fastml module that it reaches by imports.

    This runs at import for every file of kernels, where `Path` objects would double its time.
    """
    sources = [source]
    for path in sources:
        sources += [found for found in dict.fromkeys(_read(path)[1]) if found not in sources]
    return hashlib.sha256(b"".join(_read(path)[0] for path in sources)).hexdigest()[:16]


class _Entries:
    """The files of one kernel, with the interface of Numba's `IndexDataCacheFile`."""

    def __init__(self, folder: Path, name: str, stamp: str) -> None:
        self.folder, self.name, self.stamp = folder, name, stamp

    def _path(self, key: Any) -> Path:
        signature, machine, _ = key
        settings = (signature, machine, numba.__version__, numba.config.BOUNDSCHECK, numba.config.OPT)
        digest = hashlib.sha256(repr(settings).encode()).hexdigest()[:16]
        return self.folder / f"{self.name}.{self.stamp}.{digest}.nbc"

    def load(self, key: Any) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, key: Any, entry: Any) -> None:
        for old in self.folder.glob(f"{self.name}.*.nbc"):
            if self.stamp not in old.name:
                old.unlink(missing_ok=True)
        draft = self.folder / f"{uuid.uuid4().hex}.tmp"
        draft.write_bytes(serialize.dumps(entry))
        draft.replace(self._path(key))


class KernelCache(FunctionCache):
    """Numba's cache of one function, keyed on all its sources and on the bounds-check setting."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Without the line number, so that entries left by an edit or an upgrade are found and removed.
        name = re.sub(r"-\d+\.py", ".py", self._impl.filename_base)
        self._cache_file = _Entries(Path(self.cache_path), name, source_stamp(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, which loading does not need.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the next process a compilation, nothing more.
            super().save_overload(signature, compiled)
