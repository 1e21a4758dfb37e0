"""Turn one neuron at a time to the sign of its field, summed afresh over all the others."""

import numpy as np

from fastml._core.types import Matrix

PARENT = None


def run(patterns: Matrix, probes: Matrix) -> Matrix:
    weights = (np.linalg.pinv(patterns) @ patterns).tolist()
    states = np.nan_to_num(probes).tolist()
    for state in states:
        moved = True
        while moved:
            moved = False
            for i, row in enumerate(weights):
                field = 0.0
                for j, weight in enumerate(row):
                    if j != i:
                        field += weight * state[j]
                if field * state[i] < 0 or state[i] == 0:
                    state[i], moved = -1.0 if field < 0 else 1.0, True
    return np.array(states)
