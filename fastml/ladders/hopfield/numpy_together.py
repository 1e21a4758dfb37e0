"""Turn all neurons of all unsettled probes at once, with thin matrix products. The energy may then rise."""

import numpy as np

from fastml._core.types import Matrix

PARENT = "python_loops"
# Simultaneous updates can swing between two states for ever.
MOST_SWEEPS = 20


def run(patterns: Matrix, probes: Matrix) -> Matrix:
    basis = np.linalg.qr(patterns.T)[0]
    own = (basis * basis).sum(axis=1)
    states = np.subtract(probes > 0, probes < 0, dtype=np.float32)
    unsettled, current = np.arange(len(states)), states
    for _ in range(MOST_SWEEPS):
        turned = (current @ basis) @ basis.T
        turned -= current * own
        np.copysign(1, turned, out=turned)
        moved = (turned != current).any(axis=1)
        unsettled, current = unsettled[moved], turned[moved]
        states[unsettled] = current
        if not len(unsettled):
            break
    return states
