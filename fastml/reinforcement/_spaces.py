"""Numbering an environment's observations and actions."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from fastml._core.types import Array, Data

#: The values of a Discrete space, or of each part of a Tuple or MultiDiscrete one.
Space = range | list[range]


def read_space(env: Any, name: str) -> Space:
    """Return `env.observation_space` or `env.action_space`."""
    if hasattr(env, "num_envs"):
        raise TypeError("env is a vector of environments. Pass one, as `gymnasium.make` returns it.")
    space: Any = getattr(env, name, None)
    if np.ndim(getattr(space, "nvec", 0)) == 1:
        return [
            range(first, first + n)
            for first, n in zip(space.start.tolist(), space.nvec.tolist(), strict=True)
        ]
    several = isinstance(getattr(space, "spaces", None), tuple)
    ranges = []
    for part in space.spaces if several else [space]:
        if not isinstance(getattr(part, "n", None), Integral) or getattr(part, "shape", None) or part.n < 1:
            raise TypeError(
                f"env must be TransitionTables or have a Discrete {name}, a Tuple of those or a "
                f"MultiDiscrete one; got {space!r}. Wrap it so that its values are whole numbers."
            )
        first = int(getattr(part, "start", 0))
        ranges.append(range(first, first + int(part.n)))
    return ranges if several else ranges[0]


def to_limits(space: Space) -> Array:
    """Return the stored form of a space: a start and a stop, or a row of them for each part."""
    return np.array((space.start, space.stop) if isinstance(space, range) else list(map(to_limits, space)))


def from_limits(limits: Array) -> Space:
    """Undo `to_limits`."""
    return range(*limits) if limits.ndim == 1 else [range(*part) for part in limits]


def size(space: Space) -> int:
    """Return how many values a space has."""
    return len(space) if isinstance(space, range) else math.prod(map(len, space))


def number(space: Space, observation: Any) -> int:
    """Return one observation's place in its space. The last part changes fastest."""
    try:
        if isinstance(space, range):
            return space.index(int(observation) if isinstance(observation, np.integer) else observation)
        place = 0
        for part, value in zip(space, observation, strict=True):
            place = place * len(part) + number(part, value)
        return place
    except (TypeError, ValueError):
        raise ValueError(
            f"env gave the observation {observation!r}, which is not in its space, {space}."
        ) from None


def numbers(space: Space, observations: Data) -> Array:
    """Return the `number` of each of an array of observations, whose last axis holds any parts."""
    given = np.asarray(observations)
    parts, given = ([space], given[..., None]) if isinstance(space, range) else (space, given)
    firsts, lengths = [part.start for part in parts], [len(part) for part in parts]
    if given.dtype.kind in "biu" and given.shape[-1:] == (len(parts),):
        offsets = given.astype(np.intp) - firsts
        if ((offsets >= 0) & (offsets < lengths)).all():
            return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(offsets, -1, 0)), lengths))
    limits = ", then ".join(f"from {part.start} to {part.stop - 1}" for part in parts)
    raise ValueError(f"observations must be whole numbers {limits}; got {observations!r}.")


def values(space: Space, places: Any) -> Array:
    """Undo `numbers`."""
    if isinstance(space, range):
        return places + space.start
    offsets = np.unravel_index(places, [len(part) for part in space])
    return np.stack(offsets, axis=-1) + [part.start for part in space]
