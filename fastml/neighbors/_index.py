"""The training rows with whatever has been built to search them, and the choice of a method.

A structure is built once the queries seen so far would have repaid it. Every method gives the same
neighbours, so this history changes only the time.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.sparse import SparseRows
from fastml._core.types import Matrix
from fastml._primitives.distance import Cosine, Metric
from fastml._primitives.panels import SAMPLE_ROWS
from fastml._primitives.top_k import empty_heaps
from fastml.neighbors._blocks import Plan, Searchable, dense_block
from fastml.neighbors._brute import LONGEST_CALL, Brute
from fastml.neighbors._found import Found, Nearest
from fastml.neighbors._tree import Tree, build_tree, split_points
from fastml.neighbors._tree_search import search_tree

# Up to FEW_DIMENSIONS a tree nearly always wins, and it is built once that costs SURE_SHARE of brute force.
# Beyond, it may, and is tried for TRIAL_SHARE. Past MANY_COLUMNS even one box is dear to test.
FEW_DIMENSIONS, MANY_COLUMNS, SURE_SHARE, TRIAL_SHARE = 5, 100, 0.7, 0.17
TRIAL_QUERIES, TRIAL_OVERHEAD = 24, 100_000
# What a call costs in Python, beyond a direct scan's.
FILTER_OVERHEAD, TREE_OVERHEAD = 60_000, 3_000
# Less work than this, over all calls so far, goes straight to the kernel that is quickest to compile.
SMALL_JOB = 300_000
# From here on it pays to take the queries in spatial order: each finds its leaves in the cache.
SORTED_FROM_ROWS, SORTED_FROM_QUERIES = 10_000, 2_000
# A plan serves this many small calls at most, so that one that went badly is soon dropped.
MOST_REUSES = 100


class Index(Searchable):
    """Exact search among dense, finite, C-ordered rows.

    `method` is "auto", "tree", "brute", or the stage of brute force to start from: "codes", "float32",
    "float64" or "direct". One that cannot serve the metric or the CPU gives way to the next that can.
    """

    def __init__(self, X: Matrix, metric: Metric, method: str = "auto") -> None:
        self.X, self.metric, self.method = X, metric, method
        self.brute = Brute(X, metric)
        self.tree: Tree | None = None
        self._tree_costs: dict[int, float] = {}
        self._queries_seen = 0
        #: The last plan for a few queries, what it was made for, and the count of queries at which it lapses.
        self._recent: tuple[Any, object, int] = None, None, 0

    def plan(self, queries: Matrix | SparseRows, k: int, n_jobs: int | None) -> Plan:
        n_queries = queries.shape[0]
        self._queries_seen += n_queries
        plan, purpose, lapses = self._recent
        if purpose == (n_queries, k, n_jobs) and self._queries_seen < lapses:
            return plan
        self._recent = None, None, 0
        plan = self._new_plan(queries, k, n_jobs)
        if n_queries <= TRIAL_QUERIES and plan.order is None:  # Choosing can take longer than such a search.
            lapses = self._queries_seen + min(self._queries_seen, MOST_REUSES * n_queries)
            self._recent = plan, (n_queries, k, n_jobs), lapses
        return plan

    def _new_plan(self, queries: Matrix | SparseRows, k: int, n_jobs: int | None) -> Plan:
        n_queries, brute = queries.shape[0], self.brute
        stage, whole_cost = self._choose_stage(k, n_queries)
        if self.method in ("auto", "tree") and not isinstance(self.metric, Cosine):
            tree_cost = self._tree_cost(queries, k, whole_cost, n_jobs)
            lead = whole_cost - tree_cost - TREE_OVERHEAD / n_queries
            if self.method == "tree" or (
                lead > 0 and not brute.gains_from_cells(lead, n_queries, stage, n_jobs)
            ):
                return self._tree_plan(queries, tree_cost, n_jobs)
        return brute.plan(queries, k, stage, n_jobs)

    def _choose_stage(self, k: int, n_queries: int) -> tuple[str, float]:
        """Return the stage of brute force to start from, and one query's cost with its share of the rest."""
        brute = self.brute
        stages = brute.working_stages(self._queries_seen)
        if self.method not in ("auto", "brute", "tree"):
            return self.method if self.method in brute.stages else "float32", math.inf
        best, lowest = "direct", brute.costs.query("direct", k, n_queries)
        if lowest * n_queries > FILTER_OVERHEAD and lowest * self._queries_seen > SMALL_JOB:
            # Codes give up their place only to a call that repays it alone, so that none go to and fro.
            sharing = n_queries if brute.holds("codes") else self._queries_seen
            for stage in stages[:-1][:2]:
                cost = brute.costs.query(stage, k, n_queries) + FILTER_OVERHEAD / n_queries
                cost += (not brute.holds(stage)) * brute.costs.packing(stage) / sharing
                if cost < lowest:
                    best, lowest = stage, cost
        return best, lowest

    @cached_property
    def _dimensions(self) -> float:
        """The number of equal directions that would spread a sample as evenly: (Σλ)² / Σλ²."""
        X = self.X
        if X.shape[1] <= FEW_DIMENSIONS:
            return X.shape[1]
        frame = self.brute.frame
        with np.errstate(over="ignore"):
            placed = np.clip((X[:: -(-len(X) // SAMPLE_ROWS)] - frame.centre) * frame.scale, -10, 10)
        placed -= placed.mean(axis=0)
        scatter = np.einsum("ij,ik->jk", placed, placed)
        return float(scatter.trace() ** 2 / (np.square(scatter).sum() or 1))

    def _tree_may_repay(self, brute_cost: float) -> bool:
        n_rows, n_columns = self.X.shape
        building = n_rows * math.log2(2 + n_rows / 32) * (1.5 + 0.4 * n_columns)
        share = (TRIAL_OVERHEAD + 60 * n_columns**2 + building) / max(1, brute_cost)
        share += TRIAL_QUERIES / 4 / self._queries_seen
        if share >= SURE_SHARE or n_columns > MANY_COLUMNS:
            return False
        if n_columns > FEW_DIMENSIONS and brute_cost < 8 * TRIAL_OVERHEAD:  # Too small to look into.
            return False
        # A search visits about 2**dimensions leaves, so with more than this it visits most.
        most_dimensions = 0.7 * math.log2(n_rows)
        if share >= TRIAL_SHARE:
            most_dimensions = max(FEW_DIMENSIONS, most_dimensions * TRIAL_SHARE / share)
        return self._dimensions <= most_dimensions

    def _tree_cost(self, queries: Any, k: int, to_beat: float, n_jobs: int | None) -> float:
        """Return a tree's cost for one query, as counted on a few; infinity if none is worth building."""
        if self.tree is None:
            least = 200 + 20 * k + 60 * self.X.shape[1]
            worth_trying = least < to_beat and self._tree_may_repay(to_beat * self._queries_seen)
            if self.method != "tree" and not worth_trying:
                return math.inf
            self.tree = build_tree(self.X, n_jobs)
        enough = queries.shape[0] >= 16 * TRIAL_QUERIES and not isinstance(queries, SparseRows)
        if enough or k not in self._tree_costs:
            source = queries if enough else self.X
            sample = dense_block(source[:: -(-len(source) // TRIAL_QUERIES)])
            found = Nearest(*empty_heaps(len(sample), k))
            cost = next(search_tree(self.tree, sample, self.metric, found, to_beat * len(sample)))
            searched = int((found.distances[:, 0] < np.inf).sum()) or 1
            self._tree_costs[k] = cost / searched
        return self._tree_costs[k]

    def _tree_plan(self, queries: Any, cost: float, n_jobs: int | None) -> Plan:
        tree, metric, order = self.tree, self.metric, None
        assert tree is not None
        worth_sorting = len(self.X) >= SORTED_FROM_ROWS and queries.shape[0] >= SORTED_FROM_QUERIES
        if queries is self.X:
            order = tree.ids
        elif worth_sorting and not isinstance(queries, SparseRows):
            order = split_points(queries, 64, n_jobs)[1]

        def search(block: Any, found: Found, _part: int, _n_parts: int) -> Iterator[object]:
            return search_tree(tree, dense_block(block), metric, found, LONGEST_CALL)

        return Plan(search, cost, 1, order)
