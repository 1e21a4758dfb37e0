"""The CPU that Numba compiles for: this one, unless `NUMBA_CPU_FEATURES` names another."""

import platform

import numba
from numba.core.codegen import get_host_cpu_features

_listed = numba.config.CPU_FEATURES
FEATURES = frozenset(
    feature[1:]
    for feature in (get_host_cpu_features() if _listed is None else _listed).split(",")
    if feature.startswith("+")
)
REGISTER_BYTES = 64 if "avx512f" in FEATURES else 32 if "avx" in FEATURES else 16
# Every 64-bit Arm has 32 vector registers, also where LLVM lists no features for it.
REGISTER_COUNT = 32 if "avx512f" in FEATURES or platform.machine().lower() in ("arm64", "aarch64") else 16
CACHE_LINE_BYTES = 64
#: The float64 values in the widest register of any CPU: room for a last, partial vector.
MOST_LANES = 8
