"""The CPU that Numba compiles for: this one, unless `NUMBA_CPU_FEATURES` names another."""

import numba
from numba.core.codegen import get_host_cpu_features

_listed = numba.config.CPU_FEATURES
FEATURES = frozenset(
    feature[1:]
    for feature in (get_host_cpu_features() if _listed is None else _listed).split(",")
    if feature.startswith("+")
)
REGISTER_BYTES = 64 if "avx512f" in FEATURES else 32 if "avx" in FEATURES else 16
REGISTER_COUNT = 32 if FEATURES & {"avx512f", "neon"} else 16
CACHE_LINE_BYTES = 64
#: The float64 values in the widest register of any CPU: room for a last, partial vector.
MOST_LANES = 8
