"""Growing a tree: the order of the nodes, and their share-out between threads.

Every column is sorted once. A node's rows then lie side by side in each sorted list, so its best cut
takes one scan a column, and a stable partition leaves both children's parts sorted. Large nodes are
shared out by column, and the rest as whole subtrees.
"""

import heapq
import math
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from fastml._core.blocks import SMALLEST_BLOCK, for_blocks, reduce_blocks
from fastml._core.memory import require_memory
from fastml._core.progress import Progress
from fastml._core.threads import run_tasks
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml.tree._grower import Grower
from fastml.tree._rules import Criterion, Rules

MOST_ROWS = 2**31 - 1
# What one entry of a list costs, in the units of `fastml._core.blocks`.
COPY_COST, SORT_COST, SCAN_COST, PARTITION_COST = 3, 24, 5, 3
# Logarithms and medians make a scan several times slower.
SLOW_SCAN_COST = {Criterion.ENTROPY: 16, Criterion.POISSON: 60, Criterion.ABSOLUTE_ERROR: 200}
# The most that one call does, some tens of milliseconds, so that Ctrl-C is seen.
CALL_COST = 80_000_000
# A node with a larger share of the rows is too large to leave to one thread.
LARGE_SHARE = 1 / 8
# Keeping a column's list through a split costs about this share of sorting it again.
PRESORT_SHARE = 1 / 6


def grow_tree(
    X: Matrix,
    targets: Array,
    weights: Vector | None,
    n_classes: list[int],
    rules: Rules,
    n_jobs: int | None,
    progress: Progress,
) -> dict[str, Array]:
    """Return a tree's arrays. `targets` has a column an output: numbers, or with `n_classes`, class codes."""
    rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    if len(rows) > MOST_ROWS:
        raise ValueError(f"X has {len(rows):,} rows; a tree takes at most {MOST_ROWS:,}.")
    # Scaling by powers of two changes no digit, and keeps squares from overflowing or vanishing.
    weight_unit = target_unit = 1.0
    if weights is not None:
        weight_unit = _unit(weights)
        weights = weights / weight_unit
    if not n_classes:
        target_unit = _unit(targets if len(rows) == len(X) else targets[rows])
        targets = targets / target_unit
    n_outputs = targets.shape[1]
    impurity_unit = {Criterion.SQUARED_ERROR: target_unit, Criterion.ENTROPY: 1 / math.log(2)}.get(
        rules.criterion, 1.0
    ) / n_outputs
    total = len(rows) if weights is None else float(weights.sum())
    min_gain = rules.min_gain / impurity_unit / target_unit * total
    rules = rules._replace(min_weight=rules.min_weight * total, min_gain=min_gain)

    tree = _Growth(X, targets, weights, rows, sum(n_classes) or n_outputs, rules, n_jobs, progress).run()

    weight, lowest, highest = tree.pop("weight"), tree.pop("lowest"), tree.pop("highest")
    loss, value = tree.pop("loss"), tree["value"]
    tree["loss_share"] = loss / (loss[0] or 1)
    if n_classes:
        value /= weight[:, None]
    if rules.directions is not None:
        value[:, -1] = value[:, -1].clip(lowest, highest)
        value[:, :-1] = 1 - value[:, -1:]
    with np.errstate(over="ignore"):
        tree["impurity"] = loss / weight * impurity_unit * target_unit
        tree["weighted_n_node_samples"] = weight * weight_unit
    tree["value"] = _by_output(value, n_classes) if n_classes else (value * target_unit)[:, :, None]
    return tree


def _unit(values: Array) -> float:
    return math.ldexp(0.5, math.frexp(np.abs(values).max())[1])


def _by_output(shares: Matrix, n_classes: list[int]) -> Array:
    """Return class shares shaped (nodes, outputs, most classes)."""
    if len(n_classes) == 1:
        return shares[:, None, :]
    value = np.zeros((len(shares), len(n_classes), max(n_classes)))
    value[:, np.arange(max(n_classes)) < np.array(n_classes)[:, None]] = shares
    return value


class _Growth:
    def __init__(
        self,
        X: Matrix,
        targets: Array,
        weights: Vector | None,
        rows: Indices,
        n_values: int,
        rules: Rules,
        n_jobs: int | None,
        progress: Progress,
    ) -> None:
        self.progress = progress
        self.rules, self.n_jobs, self.rows, self.n_values = rules, n_jobs, rows, n_values
        self.columns = np.arange(X.shape[1])
        self.tried = self.columns[: rules.max_features]
        self.presort = not rules.random_cuts and len(self.tried) >= PRESORT_SHARE * len(self.columns)
        if self.presort:
            require_memory(8 * len(rows) * X.shape[1], "Sorting the columns", "Use fewer rows or columns.")
        self.scan_cost = SLOW_SCAN_COST.get(rules.criterion, SCAN_COST) * targets.shape[1]
        self.scan_cost += 0 if self.presort else SORT_COST
        self.row_cost = self.scan_cost * len(self.tried) + PARTITION_COST * len(self.columns) * self.presort
        self.grower = Grower(X, np.ascontiguousarray(targets), weights, rows, n_values, rules, self.presort)

    def run(self) -> dict[str, Array]:
        grower = self.grower
        self.progress.advance()
        if grower.may_split(0):
            if self.presort:
                for_blocks(
                    _on_range, (self.rows, grower.copy_columns), COPY_COST * len(self.columns), self.n_jobs
                )
                for_blocks(
                    _on_range, (self.columns, grower.sort_columns), SORT_COST * len(self.rows), self.n_jobs
                )
            if self.rules.max_leaves < len(self.rows):
                self._grow_best_first()
            else:
                self._grow_subtrees(self._split_large_nodes())
        require_memory(
            8 * grower.node_count() * self.n_values,
            "Keeping every class's share in every node",
            "If y holds measurements, use DecisionTreeRegressor; otherwise limit max_depth.",
        )
        return grower.finish()

    def _search(self, node: int) -> float | None:
        """Find a node's split, with threads across columns. Return its gain if it is worth making."""
        grower = self.grower
        better = partial(_better, grower.margin(node))
        cost = self.scan_cost * grower.size(node)
        split = reduce_blocks(
            _on_range, better, (self.tried, partial(grower.search, node)), cost, self.n_jobs
        )
        if split["column"] < 0:
            split = grower.search(node, len(self.tried), len(self.columns))
        return split["gain"] if grower.propose(node, split) else None

    def _divide(self, node: int) -> list[int]:
        """Split a node; return the children that may split again."""
        children = self.grower.divide(node)
        self.progress.advance(2)
        if children and self.presort:
            work = (self.columns, partial(self.grower.divide_lists, node))
            for_blocks(_on_range, work, PARTITION_COST * self.grower.size(node), self.n_jobs)
        return children

    def _split_large_nodes(self) -> list[int]:
        """Split nodes one at a time while they are large; return the tops of the remaining subtrees."""
        n_rows = len(self.rows)
        if n_rows * self.row_cost < SMALLEST_BLOCK:
            return [0]
        # A node that is too cheap to share out is split by one thread alone, so make few such splits.
        worth_sharing = min(n_rows / 2, 4 * SMALLEST_BLOCK / self.row_cost)
        large = min(max(LARGE_SHARE * n_rows, worth_sharing), CALL_COST / self.row_cost)
        waiting, small = [0], []
        while waiting:
            node = waiting.pop()
            if self.grower.size(node) < large:
                small.append(node)
            elif self._search(node) is not None:
                waiting += self._divide(node)
        return small

    def _grow_subtrees(self, tops: list[int]) -> None:
        while tops:
            before = self.grower.node_count()
            tops = self._grow_round(sorted(tops, key=self.grower.size, reverse=True))
            self.progress.advance(self.grower.node_count() - before)

    def _grow_round(self, tops: list[int]) -> list[int]:
        left_over: list[int] = []
        budget = max(1, CALL_COST // self.row_cost)
        run_tasks(lambda task: left_over.extend(self.grower.grow(tops[task], budget)), len(tops), self.n_jobs)
        return left_over

    def _grow_best_first(self) -> None:
        """Always make the split that gains most, until the tree has `max_leaves` leaves."""
        queue: list[tuple[float, int, int]] = []
        fresh, ages = [0], count()  # Node numbers depend on the threads, so they cannot settle ties.
        for _ in range(self.rules.max_leaves - 1):
            for node in fresh:
                if (gain := self._search(node)) is not None:
                    # Rounded, so that equal gains go to the older node however their sums were ordered.
                    heapq.heappush(queue, (-float(f"{gain:.10e}"), next(ages), node))
            if not queue:
                break
            fresh = self._divide(heapq.heappop(queue)[-1])


def _on_range(_items: Indices, work: Any, start: int, stop: int) -> Any:
    return work(start, stop)


def _better(margin: float, earlier: Any, later: Any) -> Any:
    return later if later["gain"] > earlier["gain"] + margin else earlier
