"""How a per-row learner answers one row: the perceptron's rule, and gradient steps on regression losses."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import by_type, helper


class Rosenblatt(NamedTuple):
    """The output is 1 above a score of zero, and the weights move by rate * (target - output) * row."""

    rate: float
    #: The class that the first weight vector stands for: 1 if there are two classes, else 0.
    first_class: int


class Regression(NamedTuple):
    """Steps of size rate / (t + delay)**power on a loss of e = max(0, |error| - tube).

    The loss is curvature * e² / 2 until its slope reaches `steepest`, and linear from there.
    """

    rate: float
    delay: float
    power: float
    tube: float
    curvature: float
    steepest: float
    #: Take the slope where the step ends, not where it starts.
    implicit: bool
    #: Halve the rate after each epoch without progress.
    halving: bool
    #: Lower the rate, instead of stopping, when patience runs out.
    adaptive: bool


@by_type
def loss(rule: Any, score: Any, target: Any, output: Any) -> Any:
    """Return the loss of one row for weight vector `output`. It is NaN if the score is not finite."""

    def mistake(rule: Rosenblatt, score: float, target: int, output: int) -> float:
        return ((score > 0) != (target == output + rule.first_class)) + 0.0 * score

    def regression(rule: Regression, score: float, target: float, output: int) -> float:
        excess, slope = _excess_and_slope(rule, target - score)
        return slope * (excess - 0.5 * slope / rule.curvature) + 0.0 * score

    return mistake if rule.instance_class is Rosenblatt else regression


@helper
def _excess_and_slope(rule: Regression, error: float) -> tuple[float, float]:
    excess = abs(error) - rule.tube
    return (excess, min(rule.curvature * excess, rule.steepest)) if excess > 0 else (0.0, 0.0)


@by_type
def respond(rule: Any, score: Any, target: Any, rate: Any, length: Any) -> Any:
    """Return the multiple of a row with a loss above zero to add, and the share of the rate used."""

    def mistake(
        rule: Rosenblatt, score: float, target: int, rate: float, length: float
    ) -> tuple[float, float]:
        return -rate if score > 0 else rate, 1.0

    def regression(
        rule: Regression, score: float, target: float, rate: float, length: float
    ) -> tuple[float, float]:
        error = target - score
        # Each step waits for the last, so the usual case gets there in one multiplication.
        if rule.tube == 0 and rule.curvature == 1 and rule.steepest == np.inf and rate * length <= 1:
            return rate * error, 1.0
        excess, slope = _excess_and_slope(rule, error)
        wanted = rate * slope
        if rule.implicit:
            share = excess / (excess + wanted * length)
        elif wanted * length > excess:
            # A step stops where the row's loss reaches zero, so no rate makes the weights diverge.
            share = excess / (wanted * length)
        else:
            return np.copysign(wanted, error), 1.0
        return np.copysign(share * wanted, error), share

    return mistake if rule.instance_class is Rosenblatt else regression


@by_type
def rate_at(rule: Any, t: Any) -> Any:
    """Return the learning rate for step `t`, counted from 1."""

    def decaying(rule: Regression, t: int) -> float:
        time = t + rule.delay
        # A general power takes as long as the rest of a step.
        if rule.power == 0.5:
            return rule.rate / np.sqrt(time)
        if rule.power == 0.25:
            return rule.rate / np.sqrt(np.sqrt(time))
        return rule.rate / time**rule.power if rule.power else rule.rate

    return (lambda rule, t: rule.rate) if rule.instance_class is Rosenblatt else decaying
