"""What a timing depends on: the CPU, its caches, the libraries, and the kernels that BLAS chose."""

import platform
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy
from llvmlite import binding
from threadpoolctl import threadpool_info

import fastml
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.memory import machine_bytes

LIBRARIES = (
    *("numpy", "scipy", "numba", "Cython", "scikit-learn", "pytest-benchmark"),
    *("scikit-learn-intelex", "faiss-cpu", "pykdtree", "torch", "pyagrum", "pymoo", "dask", "dask-ml"),
)
#: OpenBLAS's x86 kernels, widest first: the CPU features that they need, and their names.
OPENBLAS_KERNELS = (
    ({"avx512f", "avx512bw", "avx512dq", "avx512vl"}, ("SkylakeX", "Cooperlake", "SapphireRapids")),
    ({"avx2", "fma"}, ("Haswell", "Zen")),
)
WIDER_THAN_AVX2 = ("avx512", "avx10", "avxvnni", "evex", "amx")
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "LOKY_MAX_CPU_COUNT"),
)


@dataclass(frozen=True)
class Machine:
    """The hardware and the system. `caches` gives one core's view in bytes, where the system tells."""

    cpu: str
    vector_bits: int
    caches: dict[str, int]
    memory_bytes: int
    system: str


@dataclass(frozen=True)
class Blas:
    """One loaded BLAS library. It is `narrowed` if its kernel leaves the CPU's widest vectors unused."""

    library: str
    kernel: str
    narrowed: bool

    def __str__(self) -> str:
        return (
            f"{self.library}, {self.kernel} kernel" + " (NARROWED: this CPU has a wider one)" * self.narrowed
        )


def this_machine() -> Machine:
    """Describe the machine that this process runs on."""
    listing = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", listing.read_text(), re.M) if listing.exists() else None
    caches = {
        f"L{(cache / 'level').read_text().strip()}": 1024 * int(size.read_text().strip().removesuffix("K"))
        for size in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"))
        if ((cache := size.parent) / "type").read_text().strip() != "Instruction"
    }
    return Machine(
        cpu=f"{model[1] if model else platform.machine()} ({binding.get_host_cpu_name()})",
        vector_bits=8 * REGISTER_BYTES,
        caches=caches,
        memory_bytes=machine_bytes(),
        system=f"{platform.system()} {platform.machine()}",
    )


def library_versions() -> dict[str, str]:
    """Return the versions of Python, fastml, and those of the libraries it is timed with that are here."""
    found = {name: own.version for name in LIBRARIES for own in metadata.distributions(name=name)}
    return {"Python": platform.python_version(), "fastml": fastml.__version__, **found}


def widest_kernels() -> tuple[str, ...]:
    """Return the names of the OpenBLAS kernels that use this CPU's widest vectors; none if not x86."""
    features = {name for name, present in binding.get_host_cpu_features().items() if present}
    return next((names for needed, names in OPENBLAS_KERNELS if needed <= features), ())


def loaded_blas() -> list[Blas]:
    """Return the BLAS libraries that this process has loaded. NumPy, SciPy and faiss each bring one."""
    widest = widest_kernels()
    found = []
    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            owner = Path(pool["filepath"]).parent.name.removesuffix(".libs")
            kernel = pool.get("architecture") or "default"
            narrowed = pool["internal_api"] == "openblas" and bool(widest) and kernel not in widest
            found.append(Blas(f"{pool['internal_api']} {pool['version']} in {owner}", kernel, narrowed))
    return sorted(found, key=str)


def fair_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` with every OpenBLAS on its widest kernel, and sized for the real caches."""
    fair = {name: value for name, value in environment.items() if name != "OPENBLAS_L2_SIZE"}
    if widest := widest_kernels():
        # Set, not unset: an old OpenBLAS, as in faiss, takes a CPU that it does not know for one without AVX.
        fair["OPENBLAS_CORETYPE"] = widest[0]
    return fair


def avx2_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` with Numba, NumPy, OpenBLAS and MKL kept to AVX2, if the CPU has more."""
    features = binding.get_host_cpu_features()
    wider = [name for name in features if features[name] and name.startswith(WIDER_THAN_AVX2)]
    if not wider:
        return dict(environment)
    features.update(dict.fromkeys(wider, False))
    numpy_targets = numpy.show_config("dicts")["SIMD Extensions"]["found"]
    return {
        **environment,
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": features.flatten(),
        "NPY_DISABLE_CPU_FEATURES": " ".join(
            name for name in numpy_targets if name.startswith(("AVX512", "X86_V4"))
        ),
        "OPENBLAS_CORETYPE": "Haswell",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    }
