"""When the perceptron and SGD stop. Compiled, since on a small table Python would outlast the epoch."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import by_type
from fastml._core.types import Array
from fastml.linear_model._step_rules import Rosenblatt

# On separable data the mistakes can stay level for long while the weights keep growing. That counts as
# progress in an epoch with at most this many. With more, the accuracy hardly changes in thousands of epochs.
FEW_MISTAKES = 24
# SGD's progress is relative to the objective, until that is this small a part of the first epoch's.
NEGLIGIBLE = 1e-6
# "adaptive" divides the rate by the first of these until it has fallen by the second.
ADAPTIVE_DIVISOR, ADAPTIVE_RANGE = 5.0, 1e4

_STARTS = {
    "active": True,
    "converged": False,
    # Of the epoch under way: steps, the loss before each, and the loss of the weights being checked.
    "updates": 0,
    "running_loss": 0.0,
    "checked_loss": 0.0,
    # Of the weights at its end: the penalty and the squared length.
    "penalty": 0.0,
    "length": 0.0,
    # Of the fit so far.
    "least_checked_loss": np.inf,
    "least_level": np.inf,
    "greatest_length": 0.0,
    "floor": 0.0,
    "stalls": 0,
    "pace": 1.0,
}
#: What one output starts with. `pace` multiplies its learning rate.
NEW_RECORD = np.array(
    [tuple(_STARTS.values())], np.dtype([(name, type(start)) for name, start in _STARTS.items()], align=True)
)


class Stopping(NamedTuple):
    """An output stops after `patience` epochs in a row without progress; never, if that is 0."""

    tol: float
    patience: int
    #: The share of the rows that is held out to judge progress.
    held_out: float
    n_rows: int
    total_weight: float


@by_type(inline=False)
def judge(rule: Any, stopping: Any, records: Any) -> Any:
    """Close an epoch's records. Return its mistakes or its objective, and whether any output goes on."""
    return _judge_mistakes if rule.instance_class is Rosenblatt else _judge_objective


def _judge_mistakes(rule: Any, stopping: Stopping, records: Array) -> tuple[float, bool]:
    mistakes, going_on = 0.0, False
    for record in records:
        if not record.active:
            continue
        level, length = record.running_loss, record.length if record.updates <= FEW_MISTAKES else 0.0
        if stopping.held_out:
            level, length = record.checked_loss / stopping.held_out, 0.0
        fell = level < record.least_level - stopping.tol * stopping.total_weight
        record.stalls = (
            0 if fell or length > record.greatest_length * (1 + stopping.tol) else record.stalls + 1
        )
        record.least_level = min(level, record.least_level)
        record.greatest_length = max(length, record.greatest_length)
        record.converged = record.updates == 0
        record.active = not (record.converged or 0 < stopping.patience <= record.stalls)
        mistakes, going_on = mistakes + record.updates, going_on or record.active
        record.updates, record.running_loss, record.checked_loss = 0, 0.0, 0.0
    return mistakes, going_on


def _judge_objective(rule: Any, stopping: Stopping, records: Array) -> tuple[float, bool]:
    record = records[0]
    objective = record.running_loss / stopping.n_rows + record.penalty
    level = record.checked_loss if stopping.held_out else objective
    record.updates, record.running_loss, record.checked_loss = 0, 0.0, 0.0
    if stopping.patience:
        if record.least_level == np.inf:
            record.floor = NEGLIGIBLE * level
        fell = level + stopping.tol * (level + record.floor) < record.least_level
        record.stalls = 0 if fell else record.stalls + 1
        record.least_level = min(level, record.least_level)
        if record.stalls and rule.halving:
            record.pace /= 2
        if record.stalls == stopping.patience and rule.adaptive and record.pace > 1 / ADAPTIVE_RANGE:
            record.pace, record.stalls = record.pace / ADAPTIVE_DIVISOR, 0
        record.converged = record.stalls == stopping.patience
        record.active = not record.converged
    return objective, record.active
