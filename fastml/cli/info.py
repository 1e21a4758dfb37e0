"""`fastml info`: what the speed depends on here."""

from argparse import Namespace
from pathlib import Path

import scipy.linalg  # noqa: F401  Loads both NumPy's BLAS and SciPy's.

import fastml
from fastml._core.cache import KernelCache
from fastml._core.cpu import FEATURES, REGISTER_COUNT
from fastml._core.threads import thread_count
from fastml._primitives.random import shuffle
from fastml.bench import units
from fastml.bench.machine import library_versions, loaded_blas, this_machine

NOTABLE_FEATURES = (
    "sse4.2",
    "avx",
    "avx2",
    "fma",
    "avx512f",
    "avx512vnni",
    "avxvnni",
    "neon",
    "dotprod",
    "sve",
)


def compile_cache() -> str:
    """Return where compiled kernels are kept, and how many there are."""
    if not isinstance(shuffle._cache, KernelCache):
        return "none, as no folder is writable; set NUMBA_CACHE_DIR, or each process compiles again"
    folder, package = Path(shuffle._cache.cache_path), Path(fastml.__file__).parent
    if folder.is_relative_to(package):
        root, files = package, list(package.rglob("*.nbc"))
    else:  # Numba makes one folder there for each of our packages.
        root, files = folder.parent, list(folder.parent.rglob("*.nbc"))
    size = units.amount(sum(file.stat().st_size for file in files))
    return f"{units.count(len(files), 'kernel')}, {size}, under {root}"


def run(_options: Namespace) -> int:
    machine = this_machine()
    features = " ".join(feature for feature in NOTABLE_FEATURES if feature in FEATURES)
    caches = ", ".join(f"{level} {units.capacity(size)}" for level, size in machine.caches.items())
    facts = [
        ("CPU", machine.cpu),
        ("Vectors", f"{machine.vector_bits} bits, {REGISTER_COUNT} registers ({features or 'generic'})"),
        ("Threads", str(thread_count(None))),
        ("CPU caches", caches or "not reported by this system"),
        ("System", f"{machine.system}, {units.capacity(machine.memory_bytes)}"),
        ("Compile cache", compile_cache()),
        *(("BLAS", str(blas)) for blas in loaded_blas()),
        *library_versions().items(),
    ]
    width = max(len(name) for name, _ in facts)
    print("\n".join(f"{name:{width}}  {fact}" for name, fact in facts))
    return 0
