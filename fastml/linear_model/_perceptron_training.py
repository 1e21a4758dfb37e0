"""When the perceptron stops, and which weights it keeps.

On data that no line separates, the weights wander within a bounded region for ever, and the last are
no better than any others. So each epoch also counts the errors of the weights that it started from.
On separable data the mistakes can stay level for long, but the weights keep growing.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml._core.progress import Progress
from fastml._core.types import Array, Matrix
from fastml.linear_model._epochs import CHECKED_LOSS, CURRENT, RUNNING_LOSS, UPDATES, Learner
from fastml.linear_model._step_rules import Rosenblatt

# Growing weights count as progress in an epoch with at most this many mistakes. With more, the growth
# can go on for thousands of epochs in which the accuracy hardly changes.
FEW_MISTAKES = 24


class Training(NamedTuple):
    weights: Matrix
    #: Shape (epochs, outputs).
    mistakes: Array
    converged: bool
    #: The weights after each epoch, if they were asked for.
    path: list[Matrix]


@dataclass
class _Record:
    """The best that one output has done."""

    errors: float = math.inf
    level: float = math.inf
    length: float = 0.0
    stalls: int = 0


def train(
    learner: Learner,
    rule: Rosenblatt,
    max_iter: int,
    tol: float | None,
    patience: int,
    keep_path: bool,
    bar: Progress,
) -> Training:
    """Run epochs until each output has had a clean one, or `patience` in a row without progress."""
    kept = latest = learner.result()
    kept = kept.copy()
    records = [_Record() for _ in kept]
    validating = len(learner.held_out) > 0
    # An average needs no pocket: it is already steadier than any one step.
    pocket = tol is not None and not (learner.settings.average_from or validating)
    mistakes, path, converged = [], [], True
    for epoch in range(max_iter):
        checked = latest if pocket and epoch else None
        tallies = learner.epoch(rule, checked)
        latest = learner.result()
        held_errors = learner.measure(rule, latest) if validating else []
        mistakes.append([tally[UPDATES] for tally in tallies])
        active = []
        for k in learner.active.tolist():
            tally, record = tallies[k], records[k]
            if checked is not None and tally[CHECKED_LOSS] < record.errors:
                record.errors, kept[k] = tally[CHECKED_LOSS], checked[k]
            if validating and held_errors[k] <= record.errors:
                record.errors, kept[k] = held_errors[k], latest[k]
            if not tally[UPDATES] or not (pocket or validating):
                kept[k] = latest[k]
            if not tally[UPDATES]:
                continue
            if tol is not None:
                level = held_errors[k] / learner.settings.held_out if validating else tally[RUNNING_LOSS]
                few = tally[UPDATES] <= FEW_MISTAKES and not validating
                length = float(np.vdot(learner.state[CURRENT, k], learner.state[CURRENT, k])) if few else 0.0
                progress = level < record.level - tol * learner.total_weight or length > record.length * (
                    1 + tol
                )
                record.level, record.length = min(level, record.level), max(length, record.length)
                record.stalls = 0 if progress else record.stalls + 1
            if record.stalls < patience:
                active.append(k)
            else:
                converged = False
        if keep_path:
            path.append(path[-1].copy() if path else latest.copy())
            path[-1][learner.active] = latest[learner.active]
        bar.advance(mistakes=int(sum(mistakes[-1])))
        if len(active) < len(learner.active):
            learner.active = np.array(active, np.intp)
        if not active:
            break
    else:
        converged = False
        if pocket:
            errors = learner.measure(rule, latest)
            better = [k for k in active if errors[k] <= records[k].errors]
            kept[better] = latest[better]
    return Training(kept, np.array(mistakes, np.int64), converged, path)
