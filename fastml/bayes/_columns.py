"""Tables of cases: reading their columns as state numbers, counting them, and drawing new ones."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fastml._core.memory import require_memory
from fastml._core.types import Array, Data, Indices
from fastml.bayes._model import Model, unknown_state

MISSING = -1


def column_names(data: Data) -> list[Hashable]:
    """Return the names of a frame's or a mapping's columns, which must be of one length."""
    if not (hasattr(data, "columns") or hasattr(data, "keys")):
        raise TypeError(f"data must be a DataFrame or a dict of columns; got {type(data).__name__}.")
    listed: Any = getattr(data, "column_names", None) or getattr(data, "columns", data)
    names = list(listed)
    if len(set(names)) < len(names):
        raise ValueError(f"data has two columns with one name: {names}.")
    if single := [name for name in names if data[name] is None or np.isscalar(data[name])]:
        raise TypeError(f"data must hold a column for each name, but has a single value for {single}.")
    lengths = {len(data[name]) for name in names}
    if len(lengths) != 1:
        raise ValueError(f"data needs columns, all of one length; got lengths {sorted(lengths)}.")
    return names


def is_missing(value: Any) -> bool:
    """Return whether a cell is None, NaN, or pandas' NaT or NA."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def encode(column: Any, node: Hashable, states: Sequence[Hashable] | None) -> tuple[list[Hashable], Indices]:
    """Return the states, by default the categories or sorted values, and each cell's number or MISSING."""
    if hasattr(column, "factorize"):
        codes, values = column.factorize()
        values = values.tolist()
        if states is None and hasattr(column.dtype, "categories"):
            states = column.dtype.categories.tolist()
    elif hasattr(column, "replace_strict") and not column.dtype.is_object():  # Of polars.
        distinct = column.drop_nulls().unique()
        values = distinct.to_list()
        codes = column.replace_strict(distinct, np.arange(len(values)), default=MISSING).to_numpy()
        if states is None and type(column.dtype).__name__ == "Enum":
            states = column.dtype.categories.to_list()
    else:
        convert = next((name for name in ("tolist", "to_list", "to_pylist") if hasattr(column, name)), None)
        cells = list(column) if convert is None else getattr(column, convert)()
        position = {value: index for index, value in enumerate(dict.fromkeys(cells))}
        codes, values = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells)), list(position)
    present = [value for value in values if not is_missing(value)]
    if states is None:
        states = sorted(present, key=lambda value: (isinstance(value, str), value))
    numbers = {state: number for number, state in enumerate(states)}
    for value in present:
        if value not in numbers:
            raise unknown_state(node, value, states)
    # A frame's missing cell is -1, which picks the extra entry.
    renumbered = np.array([*(numbers.get(value, MISSING) for value in values), MISSING], np.intp)
    return list(states), renumbered[codes]


def estimate_table(node: Hashable, family: list[Indices], shape: tuple[int, ...], smoothing: float) -> Array:
    """Return a node's smoothed frequencies, from the rows where it and its parents are all known."""
    require_memory(24 * math.prod(shape), f"The table of {node!r}", "Give it fewer parents or states.")
    # A missing cell wraps round to some state, and its row is then given no weight.
    cells = np.ravel_multi_index(family, shape, mode="wrap")
    complete = np.logical_and.reduce([codes != MISSING for codes in family])
    counts = np.bincount(cells[complete], minlength=math.prod(shape)).reshape(shape) + smoothing
    counts[counts.sum(axis=-1) == 0] = 1
    return counts / counts.sum(axis=-1, keepdims=True)


def draw(model: Model, n_rows: int, seed: int) -> dict[Hashable, Array]:
    """Return a column of states for each node, drawn given its parents' columns."""
    require_memory(16 * n_rows * len(model.nodes), f"A sample of {n_rows} rows", "Draw it in parts.")
    random = np.random.default_rng(seed)
    codes: dict[int, Indices] = {}
    for node in model.order:
        row: Any = 0
        for parent in model.scopes[node][:-1]:
            row = row * model.n_states[parent] + codes[parent]
        table = model.tables[model.table_starts[node] : model.table_starts[node + 1]]
        limits = table.reshape(-1, model.n_states[node]).cumsum(axis=1)
        chance, codes[node] = random.random(n_rows), np.zeros(n_rows, np.intp)
        for limit in (limits / limits[:, -1:]).T[:-1]:
            codes[node] += chance >= limit[row]
    labels = [np.fromiter(states, object, len(states)) for states in model.states]
    return {name: labels[node][codes[node]] for node, name in enumerate(model.nodes)}
