"""A network checked and numbered: the form that planning and the kernel read."""

import reprlib
from collections.abc import Hashable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from fastml._core.types import Array

# The slack above 1e-6 admits 0.333333 three times, which rounding puts just outside.
SUM_TOLERANCE = 1e-6 + 1e-12


def parents_first(parents: Mapping[Any, Sequence[Any]]) -> list[Any]:
    """Return the nodes with each after its parents, or raise ValueError naming a cycle."""
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise ValueError(f"The edges form a cycle: {' -> '.join(map(repr, error.args[1]))}.") from error


def improper_rows(table: Array) -> Array:
    """Return where the last axis is not a probability distribution."""
    return ~((table >= 0).all(axis=-1) & (abs(table.sum(axis=-1) - 1) <= SUM_TOLERANCE))


class Model:
    """Nodes are numbered in their declared order. A family is a node's parents followed by the node."""

    def __init__(
        self,
        states: Mapping[Hashable, Sequence[Hashable]],
        parents: Mapping[Hashable, Sequence[Hashable]],
        tables: Mapping[Hashable, Array],
    ) -> None:
        self.nodes, self.states = list(states), [list(listed) for listed in states.values()]
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        self.codes = [{state: code for code, state in enumerate(listed)} for listed in self.states]
        self.order = [self.numbers[node] for node in parents_first(parents)]
        self.scopes = [[self.numbers[member] for member in (*parents[node], node)] for node in self.nodes]
        self.n_states = [len(listed) for listed in self.states]
        checked = [self._check_table(number, tables[node]) for number, node in enumerate(self.nodes)]

        self.sizes = np.array(self.n_states, np.intp)
        self.families = np.concatenate(self.scopes, dtype=np.intp)
        self.family_starts = np.cumsum([0, *map(len, self.scopes)], dtype=np.intp)
        self.tables = np.concatenate([table.ravel() for table in checked])
        self.table_starts = np.cumsum([0, *(table.size for table in checked)], dtype=np.intp)
        self.table_floors = np.minimum.reduceat(np.where(self.tables, self.tables, 1), self.table_starts[:-1])
        with np.errstate(divide="ignore"):
            self.log_tables = np.log(self.tables)
        self.plans: dict[Any, Any] = {}

    def _check_table(self, number: int, table: Array) -> Array:
        node, scope = self.nodes[number], self.scopes[number]
        if not 0 < len(self.codes[number]) == self.n_states[number]:
            raise ValueError(f"{node!r} needs states, all different; got {self.states[number]}.")
        shape = tuple(self.n_states[member] for member in scope)
        if table.shape != shape:
            axes = [self.nodes[member] for member in scope]
            raise ValueError(
                f"The table of {node!r} needs shape {shape}, for the axes {axes}; got {table.shape}."
            )
        improper = improper_rows(table)
        if improper.any():
            row = np.unravel_index(improper.argmax(), improper.shape)
            given = {
                self.nodes[parent]: self.states[parent][code]
                for parent, code in zip(scope, row, strict=False)
            }
            raise ValueError(
                f"The probabilities of {node!r}{f' given {given}' if given else ''} must be 0 or more and "
                f"sum to 1; got {table[row].tolist()}."
            )
        return table / table.sum(axis=-1, keepdims=True)

    def number(self, node: Hashable) -> int:
        """Return a node's number."""
        if node not in self.numbers:
            raise ValueError(f"Unknown node {node!r}; the network has {reprlib.repr(self.nodes)}.")
        return self.numbers[node]


def unknown_state(node: Hashable, state: Hashable, states: Sequence[Hashable]) -> ValueError:
    """Return the error for a state that a node does not have."""
    return ValueError(f"Unknown state {state!r} of {node!r}; its states are {list(states)}.")
