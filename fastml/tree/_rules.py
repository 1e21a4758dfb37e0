"""From an estimator's parameters to the numbers that growth obeys."""

import math
from enum import IntEnum
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastml._core.parameters import LARGEST_INTEGER, check_choice, check_integer, check_number, check_seed
from fastml._core.types import Array


class Criterion(IntEnum):
    """Numbered as in nodes.pxd."""

    GINI = 0
    ENTROPY = 1
    SQUARED_ERROR = 2
    POISSON = 3
    ABSOLUTE_ERROR = 4


class Rules(NamedTuple):
    """Limits on growth. `min_weight` and `min_gain` start per unit of the total weight."""

    criterion: Criterion
    random_cuts: bool
    max_depth: int
    max_leaves: int
    max_features: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight: float
    min_gain: float
    directions: Array | None
    seed: int


def check_rules(model: Any, criterion: Criterion, n_rows: int, n_columns: int) -> Rules:
    """Check the parameters that both kinds of tree share."""
    random_cuts = check_choice("splitter", model.splitter, ("best", "random")) == "random"
    max_features = _feature_count(model.max_features, n_columns)
    min_leaf = _row_count("min_samples_leaf", model.min_samples_leaf, n_rows, 1, below=1)
    min_split = _row_count("min_samples_split", model.min_samples_split, n_rows, 2, at_most=1)
    # Where the seed only settles ties, the default gives the same tree every time.
    repeatable = model.random_state is None and not random_cuts and max_features >= n_columns
    return Rules(
        criterion,
        random_cuts,
        _limit("max_depth", model.max_depth, 1),
        _limit("max_leaf_nodes", model.max_leaf_nodes, 2),
        max_features,
        max(min_split, 2 * min_leaf),
        min_leaf,
        check_number("min_weight_fraction_leaf", model.min_weight_fraction_leaf, at_least=0, at_most=0.5),
        check_number("min_impurity_decrease", model.min_impurity_decrease, at_least=0),
        _directions(model.monotonic_cst, criterion, n_columns),
        0 if repeatable else check_seed(model.random_state),
    )


def _limit(name: str, value: Any, at_least: int) -> int:
    return LARGEST_INTEGER if value is None else check_integer(name, value, at_least=at_least)


def _row_count(name: str, value: Any, n_rows: int, at_least: int, **share_limit: Any) -> int:
    if isinstance(value, Integral):
        return min(check_integer(name, value, at_least=at_least), n_rows + 1)
    share = check_number(f"{name}, if not a whole number,", value, above=0, **share_limit)
    return max(at_least, math.ceil(share * n_rows))


def _feature_count(value: Any, n_columns: int) -> int:
    if value is None:
        return n_columns
    if isinstance(value, str):
        root = check_choice("max_features, if not a number,", value, ("sqrt", "log2")) == "sqrt"
        return max(1, int(math.sqrt(n_columns) if root else math.log2(n_columns)))
    if isinstance(value, Integral):
        return check_integer("max_features", value)
    return max(
        1, int(n_columns * check_number("max_features, if not a whole number,", value, above=0, at_most=1))
    )


def _directions(constraints: Any, criterion: Criterion, n_columns: int) -> Array | None:
    if constraints is None:
        return None
    directions = np.asarray(constraints)
    if directions.shape != (n_columns,):
        raise ValueError(f"monotonic_cst has shape {directions.shape}, but X has {n_columns} features.")
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or hold only -1, 0 and 1; got {constraints!r}.")
    if criterion is Criterion.ABSOLUTE_ERROR and directions.any():
        raise ValueError(
            "monotonic_cst cannot be used with criterion='absolute_error'. Use another criterion."
        )
    return directions.astype(np.int8)
