"""Checks of single parameters. Each returns the value as a plain Python type, ready for a kernel."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

LARGEST_INTEGER = 2**63 - 1


def check_number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
    infinite: bool = False,
) -> float:
    """Require a real number within the given limits, finite unless `infinite`."""
    if (
        isinstance(value, float | int | Real)
        and (math.isfinite(value) or (infinite and value == math.inf))
        and (above is None or float(value) > above)
        and (at_least is None or float(value) >= at_least)
        and (below is None or float(value) < below)
        and (at_most is None or float(value) <= at_most)
    ):
        return float(value)
    limits = {"above": above, "at least": at_least, "below": below, "at most": at_most}
    wanted = " and".join(f" {words} {limit:g}" for words, limit in limits.items() if limit is not None)
    raise ValueError(f"{name} must be a {'' if infinite else 'finite '}number{wanted}; got {value!r}.")


def check_integer(name: str, value: Any, *, at_least: int = 1, at_most: int = LARGEST_INTEGER) -> int:
    """Require a whole number within the given limits."""
    whole = isinstance(value, int | Integral) and not isinstance(value, bool)
    if whole and at_least <= int(value) <= at_most:
        return int(value)
    upper = f" and at most {at_most}" if at_most < LARGEST_INTEGER or (whole and value > at_most) else ""
    raise ValueError(f"{name} must be a whole number, at least {at_least}{upper}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Require one of `choices`, which are strings, numbers or None."""
    if (value is None or isinstance(value, str | Real)) and value in choices:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(name: str, value: Any) -> bool:
    """Require True or False."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_seed(random_state: Any) -> int:
    """Return a 63-bit seed from None (NumPy's global state), an integer, a RandomState or a Generator."""
    if isinstance(random_state, Integral):
        # Used as it is: seeding a RandomState takes longer than a small fit.
        return check_integer("random_state", random_state, at_least=0)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(LARGEST_INTEGER))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(LARGEST_INTEGER, dtype=np.int64))
    raise ValueError(
        f"random_state must be None, a whole number, a RandomState or a Generator; got {random_state!r}."
    )
