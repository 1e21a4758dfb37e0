"""What classification and regression trees share."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import Bunch, metadata_routing

from fastml._core.estimator import Estimator
from fastml._core.parameters import check_number
from fastml._core.progress import Progress
from fastml._core.row_wise import row_wise
from fastml._core.table import Table
from fastml._core.threads import check_n_jobs
from fastml._core.types import Array, Data, Indices, Vector
from fastml.tree._growth import grow_tree
from fastml.tree._rules import Criterion, check_rules
from fastml.tree._tree import Tree


class BaseDecisionTree(MultiOutputMixin, Estimator):
    """A tree's stored state is `nodes_`, a dict of arrays; `tree_` is a view of it."""

    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}  # noqa: RUF012
    __metadata_request__predict = {"check_input": metadata_routing.UNUSED}  # noqa: RUF012

    ccp_alpha: float
    verbose: bool
    n_jobs: int | None
    nodes_: dict[str, Array]
    n_outputs_: int

    def _grow(
        self,
        table: Table,
        targets: Array,
        weights: Vector | None,
        criterion: Criterion,
        n_classes: list[int],
        **fitted: Any,
    ) -> None:
        X = table.values
        rules = check_rules(
            self, criterion, len(X) if weights is None else int(np.count_nonzero(weights)), X.shape[1]
        )
        alpha = check_number("ccp_alpha", self.ccp_alpha, at_least=0)
        check_n_jobs(self.n_jobs)
        if rules.directions is not None and (targets.shape[1] > 1 or sum(n_classes) > 2):
            raise ValueError("monotonic_cst needs one output, and for a classifier two classes.")
        table.require_finite(self.n_jobs, allow_nan=True)
        with Progress(self.verbose, type(self).__name__, None, "node") as progress:
            nodes = grow_tree(X, targets, weights, n_classes, rules, self.n_jobs, progress)
        if alpha:
            nodes = Tree(nodes, X.shape[1]).pruned(alpha)
        fitted |= {"n_outputs_": targets.shape[1], "max_features_": rules.max_features}
        self._set_fitted(table, nodes_=nodes, tree_=Tree(nodes, X.shape[1], n_classes or 1), **fitted)

    @cached_property
    def tree_(self) -> Tree:
        """The nodes, as read-only arrays."""
        self._require_fitted()
        return Tree(self.nodes_, self.n_features_in_, getattr(self, "n_classes_", 1))

    @property
    def feature_importances_(self) -> Vector:
        """Each feature's share of the total fall in impurity."""
        return self.tree_.compute_feature_importances()

    def get_depth(self) -> int:
        """Return the number of splits on the longest path from the root to a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    @row_wise
    def apply(self, X: Data, check_input: bool = True) -> Indices:
        """Return the node number of the leaf that each row reaches. Input is always checked."""
        return self._leaves(X)

    def _leaves(self, X: Data) -> Indices:
        table = self._check_input(X)
        return self.tree_.leaves(table, self.n_jobs)

    def decision_path(self, X: Data, check_input: bool = True) -> csr_matrix:
        """Return a sparse (rows, nodes) matrix with a 1 for each node that a row passes."""
        return self.tree_.paths(self._leaves(X))

    def cost_complexity_pruning_path(self, X: Data, y: Data, sample_weight: Data = None) -> Bunch:
        """Return the `ccp_alphas` at which pruning changes the tree, and its leaves' `impurities` there."""
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = unpruned.tree_.pruning_path()
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _check_state(self) -> None:
        lengths = {len(array) for array in self.nodes_.values()}
        self._require_state(len(lengths) == 1, "its arrays of nodes differ in length")
        try:
            self.tree_  # noqa: B018  Building it checks every child and column.
        except ValueError as error:
            self._require_state(False, str(error).rstrip("."))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
