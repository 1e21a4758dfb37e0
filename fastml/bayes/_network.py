"""The Bayesian network that users hold."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.estimator import Estimator
from fastml._core.memory import require_memory
from fastml._core.parameters import check_integer, check_number, check_seed
from fastml._core.table import read_only
from fastml._core.types import Array, Data, Indices, Matrix
from fastml.bayes._bif import parse_bif
from fastml.bayes._columns import MISSING, column_names, draw, encode, estimate_table, is_missing
from fastml.bayes._eliminate import Elimination
from fastml.bayes._model import Model, parents_first, unknown_state
from fastml.bayes._plan import plan_for

MEMORY_LIMIT = 2**30
# One entry of a message or of a plan, in the units of `fastml._core.blocks`.
ENTRY_COST = 20
MOST_SHARED_ENTRIES = 2**18

Evidence = Mapping[Any, Hashable] | None


class BayesianNetwork(Estimator):
    """A joint distribution of discrete variables: the product of each node's table given its parents.

    Parameters
    ----------
    edges : iterable of (parent, child)
        The arcs. A node without any is named in `tables` or `states`.
    tables : mapping of node to array, optional
        One axis for each parent, in the order of `edges`, then one for the node, along which the
        probabilities sum to 1. Without tables, call `fit`.
    states : mapping of node to sequence, optional
        The names of a node's states. By default they are 0, 1, ..., or those that `fit` finds.
    memory_limit : int
        The most bytes that one query's tables may take.
    n_jobs : int or None
        Threads for `query_batch`; None is every core.

    Attributes
    ----------
    states_, parents_, tables_ : dict
        Each node's states, parents and read-only table.

    Examples
    --------
    >>> from fastml.bayes import BayesianNetwork
    >>> network = BayesianNetwork(
    ...     [("flu", "fever")],
    ...     tables={"flu": [0.1, 0.9], "fever": [[0.9, 0.1], [0.1, 0.9]]},
    ...     states={"flu": ["yes", "no"], "fever": ["yes", "no"]},
    ... )
    >>> network.query("flu", evidence={"fever": "yes"})
    {'yes': 0.5, 'no': 0.5}
    """

    states_: dict[Any, list[Hashable]]
    parents_: dict[Any, list[Hashable]]
    tables_: dict[Any, Array]

    def __init__(
        self,
        edges: Iterable[tuple[Hashable, Hashable]] = (),
        tables: Mapping[Any, Data] | None = None,
        states: Mapping[Any, Sequence[Hashable]] | None = None,
        *,
        memory_limit: float = MEMORY_LIMIT,
        n_jobs: int | None = None,
    ) -> None:
        self.edges = edges if isinstance(edges, list | tuple) else list(edges)
        self.tables, self.states, self.memory_limit, self.n_jobs = tables, states, memory_limit, n_jobs
        parents = self._parents()
        if tables is not None:
            if absent := [node for node in parents if node not in tables]:
                raise ValueError(f"tables has none for {absent}.")
            arrays = {node: _read_table(node, tables[node]) for node in parents}
            named = {node: list((states or {}).get(node, range(arrays[node].shape[-1]))) for node in parents}
            self._adopt(named, parents, arrays)

    @classmethod
    def from_bif(
        cls, path: str | PathLike[str], *, memory_limit: float = MEMORY_LIMIT, n_jobs: int | None = None
    ) -> Self:
        """Read a network from a UTF-8 file in the Bayesian Interchange Format."""
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8."
            ) from None
        return cls(*parse_bif(text, str(path), memory_limit), memory_limit=memory_limit, n_jobs=n_jobs)

    def set_params(self, **params: Any) -> Self:
        """Change parameters. New edges, tables or states replace the network, fitted or not."""
        if params.keys() & {"edges", "tables", "states"}:
            self.__dict__ = type(self)(**self.get_params() | params).__dict__
        return super().set_params(**{name: params[name] for name in params if name != "edges"})

    def _parents(self) -> dict[Any, list[Hashable]]:
        parents: dict[Any, list[Hashable]] = {
            node: [] for node in (*(self.states or ()), *(self.tables or ()))
        }
        for edge in self.edges:
            if isinstance(edge, str) or len(edge) != 2:
                raise ValueError(f"Each edge must be a pair (parent, child); got {edge!r}.")
            parents.setdefault(edge[0], [])
            if edge[0] in parents.setdefault(edge[1], []):
                raise ValueError(f"The edge {edge!r} is listed twice.")
            parents[edge[1]].append(edge[0])
        parents_first(parents)
        return parents

    def _adopt(self, states: dict[Any, Any], parents: dict[Any, Any], tables: dict[Any, Array]) -> None:
        if not parents:
            raise ValueError("The network has no nodes. Pass edges or states.")
        self._update_fitted(
            _model=Model(states, parents, tables),
            states_=states,
            parents_=parents,
            tables_={node: read_only(table) for node, table in tables.items()},
            n_features_in_=len(states),
        )

    @cached_property
    def _model(self) -> Model:
        self._require_fitted()
        return Model(self.states_, self.parents_, self.tables_)

    def _check_state(self) -> None:
        self._adopt(self.states_, self.parents_, self.tables_)

    def fit(self, data: Data, *, smoothing: float = 1.0) -> Self:
        """Learn the tables from a DataFrame, or dict, with a column for each node.

        `smoothing` is added to every count. A row with a missing cell counts for the tables that do not
        involve that cell.
        """
        smoothing = check_number("smoothing", smoothing, at_least=0)
        parents, names, declared = self._parents(), set(column_names(data)), self.states or {}
        if absent := [node for node in parents if node not in names]:
            raise ValueError(f"data has no column for {absent}.")
        states, codes, tables = {}, {}, {}
        for node in parents:
            known = self.states_[node] if self.tables is not None else declared.get(node)
            states[node], codes[node] = encode(data[node], node, known)
            if not states[node]:
                raise ValueError(f"The column {node!r} has no values. Name its states in `states`.")
        for node in parents:
            family = [*parents[node], node]
            shape = tuple(len(states[member]) for member in family)
            tables[node] = estimate_table(node, [codes[member] for member in family], shape, smoothing)
        self._adopt(states, parents, tables)
        return self

    def query(self, target: Any, evidence: Evidence = None) -> dict[Any, float]:
        """Return `{state: probability}` for `target` given `{node: state}`, in the declared order.

        A state of None or NaN is not observed. For a list of targets, return their joint distribution,
        keyed by tuples of states.
        """
        model, targets = self._model, self._targets(target)
        row, observed = self._evidence(evidence)
        posterior = self._posteriors(targets, row[None], observed)[0].tolist()
        keys = (
            product(*(model.states[node] for node in targets))
            if isinstance(target, list)
            else model.states[targets[0]]
        )
        return dict(zip(keys, posterior, strict=True))

    def query_batch(self, target: Any, data: Data) -> Matrix:
        """Return the posterior of `target` for each row of a DataFrame or dict of columns.

        A missing cell (None or NaN) is not observed. The result has a column for each key of `query`.
        """
        model, targets, names = self._model, self._targets(target), column_names(data)
        shape = (len(data[names[0]]), prod(model.n_states[node] for node in targets))
        n_bytes = 16 * shape[0] * (shape[1] + len(model.nodes))
        require_memory(n_bytes, "This batch of queries", "Ask for fewer rows or targets.")
        rows = np.full((shape[0], len(model.nodes)), MISSING, np.intp)
        for name in names:
            rows[:, model.number(name)] = encode(data[name], name, model.states[model.number(name)])[1]
        # Rows that observe the same nodes share a plan.
        patterns = np.packbits(rows != MISSING, axis=1)
        order = np.lexsort(patterns.T)
        changes = np.flatnonzero((patterns[order[1:]] != patterns[order[:-1]]).any(axis=1)) + 1
        posteriors = np.empty(shape)
        for group in np.split(order, changes) if len(rows) else ():
            observed = frozenset(np.flatnonzero(rows[group[0]] != MISSING).tolist())
            posteriors[group] = self._posteriors(targets, rows[group], observed, group)
        return posteriors

    def most_probable(self, evidence: Evidence = None) -> dict[Any, Hashable]:
        """Return the likeliest joint states of all the nodes that are not in `evidence`."""
        model, (row, observed) = self._model, self._evidence(evidence)
        if not Elimination(model, plan_for(model, None, observed, self.memory_limit)).explain(row):
            raise self._impossible(row)
        return {
            name: model.states[node][row[node]]
            for node, name in enumerate(model.nodes)
            if node not in observed
        }

    def sample(self, n_samples: int = 1, random_state: Any = None) -> dict[Hashable, Array]:
        """Draw cases from the joint distribution, as a dict of columns that `pandas.DataFrame` takes."""
        return draw(self._model, check_integer("n_samples", n_samples), check_seed(random_state))

    def _targets(self, target: Any) -> tuple[int, ...]:
        if not isinstance(target, list):
            return (self._model.number(target),)
        if not 0 < len(target) == len(set(target)):
            raise ValueError(f"target must list different nodes, at least one; got {target}.")
        return tuple(map(self._model.number, target))

    def _evidence(self, evidence: Evidence) -> tuple[Indices, frozenset[int]]:
        model, observed = self._model, []
        row = np.full(len(model.nodes), MISSING, np.intp)
        if not (evidence is None or hasattr(evidence, "items")):
            raise TypeError(f"evidence must be a dict of node to state; got {evidence!r}.")
        for name, state in () if evidence is None else evidence.items():
            node = model.number(name)
            if isinstance(state, Hashable) and state in model.codes[node]:
                row[node] = model.codes[node][state]
                observed.append(node)
            elif not (isinstance(state, Hashable) and is_missing(state)):
                raise unknown_state(name, state, model.states[node])
        return row, frozenset(observed)

    def _posteriors(
        self,
        targets: tuple[int, ...],
        rows: Indices,
        observed: frozenset[int],
        numbers: Indices | None = None,
    ) -> Matrix:
        model, hidden = self._model, tuple([node for node in targets if node not in observed])
        plan = plan_for(model, hidden, observed, self.memory_limit)
        out = np.empty((len(rows), prod([model.n_states[node] for node in hidden])))

        def block(rows: Indices, start: int, stop: int) -> None:
            failed = Elimination(model, plan).posteriors(rows[start:stop], out[start:stop])
            if failed >= 0:
                where = "" if numbers is None else f" in row {numbers[start + failed]}"
                raise self._impossible(rows[start + failed], where)

        # Each thread has tables of its own, so large ones get one thread.
        n_jobs = self.n_jobs if plan.n_entries < MOST_SHARED_ENTRIES else 1
        for_blocks(block, (rows,), ENTRY_COST * (plan.n_entries + len(plan.steps)), n_jobs)
        if hidden == targets:
            return out
        # An observed target is certain to be in its state.
        joint = out.reshape(len(rows), *(1 if node in observed else model.n_states[node] for node in targets))
        for axis, node in enumerate(targets, 1):
            if node in observed:
                certain = rows[:, node, None] == np.arange(model.n_states[node])
                joint = joint * np.expand_dims(certain, [a for a in range(1, joint.ndim) if a != axis])
        return joint.reshape(len(rows), -1)

    def _impossible(self, row: Indices, where: str = "") -> ValueError:
        model = self._model
        evidence = {
            model.nodes[node]: model.states[node][row[node]] for node in np.flatnonzero(row != MISSING)
        }
        return ValueError(f"The evidence{where} is impossible: {evidence} has probability zero.")


def _read_table(node: Hashable, table: Data) -> Array:
    try:
        return np.array(table, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The table of {node!r} must be an array of numbers: {error}") from None
