"""An alarm for a rise in a model's error."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.estimator import FORMAT
from fastml._core.parameters import check_choice, check_number
from fastml._core.targets import check_rows, check_targets, encode_labels
from fastml._core.types import Data, Vector
from fastml.monitoring._evidence import Bets, choose_bets, play

# With fewer, the bounds on the reference's errors are too wide for most rises to show.
FEWEST_REFERENCE_ROWS = 20


class DriftStatus(NamedTuple):
    """What a monitor knows after a batch. It is true when the alarm has been raised."""

    drifted: bool
    #: How many rows had been seen when the alarm was raised, or None.
    alarm_after: int | None
    n_seen: int
    #: How near the evidence now is to an alarm: 0 for none, and 1 or more at the alarm.
    level: float
    #: The mean error of this batch, and that of the reference rows.
    batch_error: float
    reference_error: float

    def __bool__(self) -> bool:
        return self.drifted


class DriftMonitor:
    """Raise an alarm when a model's errors become larger than they were on reference rows.

    If rows are independent and their errors are distributed as the reference's, or are smaller, the chance
    of ever raising an alarm is at most `false_alarm_rate`: for errors of any distribution, however long the
    monitor runs, and however the rows are cut into batches.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The reference: truth and predictions for rows that the model was not trained on.
    error : {"absolute", "zero_one"}, default="absolute"
        |y_true - y_pred| for a regressor (averaged over several outputs), or a wrong label for a classifier.
    false_alarm_rate : float in (0, 1), default=0.01
        The bound on the chance of a false alarm in the monitor's whole life.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.monitoring import DriftMonitor
    >>> rng, predicted = np.random.default_rng(0), np.zeros(500)
    >>> monitor = DriftMonitor(rng.normal(size=500), predicted)
    >>> monitor.update(rng.normal(size=500), predicted).drifted
    False
    >>> monitor.update(rng.normal(scale=2, size=500), predicted).drifted
    True
    """

    __module__ = "fastml.monitoring"  # The path that a pickle names.

    def __init__(
        self, y_true: Data, y_pred: Data, *, error: str = "absolute", false_alarm_rate: float = 0.01
    ) -> None:
        self._error = check_choice("error", error, ("absolute", "zero_one"))
        # Half for a reference that flatters the model, half for a run of bad luck afterwards.
        self._risk = check_number("false_alarm_rate", false_alarm_rate, at_least=1e-50, below=1) / 2
        reference = self._errors(y_true, y_pred)
        if len(reference) < FEWEST_REFERENCE_ROWS:
            raise ValueError(
                f"The reference needs {FEWEST_REFERENCE_ROWS} rows or more; got {len(reference)}."
            )
        if error == "zero_one" and reference.all():
            raise ValueError("Every reference prediction is wrong, so the error cannot rise.")
        self._reference_error = float(reference.mean())
        self._bets = tuple(choose_bets(reference, self._risk, binary=error == "zero_one"))
        self.reset()

    def _errors(self, y_true: Data, y_pred: Data) -> Vector:
        if self._error == "absolute":
            truth = check_targets(y_true, None, "y_true", several=True)
            predicted = check_targets(y_pred, len(truth), "y_pred", several=True)
            truth, predicted = (side if side.ndim == 2 else side[:, None] for side in (truth, predicted))
            if truth.shape != predicted.shape:
                raise ValueError(f"y_true has shape {truth.shape}, but y_pred has shape {predicted.shape}.")
            return np.abs(truth - predicted).mean(axis=1)
        truth = check_rows(y_true, None, "y_true")
        predicted = check_rows(y_pred, len(truth), "y_pred")
        classes = encode_labels(truth, "y_true")[0], encode_labels(predicted, "y_pred")[0]
        if len({side.dtype.kind in "OUST" for side in classes}) > 1:
            raise ValueError("One of y_true and y_pred holds strings and the other numbers.")
        return (truth != predicted).astype(np.float64)

    def reset(self) -> None:
        """Forget every batch and the alarm, and keep the reference. Each reset allows a new false alarm."""
        self._stakes = np.zeros_like(self._bets[1])
        self.status = DriftStatus(False, None, 0, 0.0, np.nan, self._reference_error)

    def update(self, y_true: Data, y_pred: Data) -> DriftStatus:
        """Take the next rows, and return the new `status`. An alarm stays raised until `reset`."""
        errors = self._errors(y_true, y_pred)
        if not len(errors):
            return self.status
        seen, alarm_after = self.status.n_seen, self.status.alarm_after
        stakes, fortunes = self._stakes.copy(), np.empty(len(errors))
        for_blocks(play, (errors, Bets(*self._bets), stakes, seen, fortunes), 4 * stakes.size, n_jobs=1)
        alarms = fortunes >= 1 / self._risk
        if alarm_after is None and alarms.any():
            alarm_after = seen + int(alarms.argmax()) + 1
        level = max(0.0, float(np.log(fortunes[-1]) / -np.log(self._risk)))
        status = DriftStatus(
            alarm_after is not None,
            alarm_after,
            seen + len(errors),
            level,
            float(errors.mean()),
            self._reference_error,
        )
        self._stakes, self.status = stakes, status
        return status

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"status": tuple(self.status), "format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        limits, tables = state["_bets"][0], [*state["_bets"][1:], state["_stakes"]]
        if state["format"] > FORMAT or {table.shape for table in tables} != {
            (len(limits), tables[0].shape[1])
        }:
            raise ValueError(f"This stored DriftMonitor is damaged, or in a format newer than {FORMAT}.")
        self.__dict__.update(state, status=DriftStatus(*state["status"]))
