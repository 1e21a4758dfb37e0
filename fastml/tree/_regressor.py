"""The regression tree."""

from typing import Any, Self

from fastml._core.parameters import check_choice
from fastml._core.row_wise import row_wise
from fastml._core.targets import check_targets, check_weights
from fastml._core.types import Array, Data
from fastml.metrics._scored import Regressor
from fastml.tree._base import BaseDecisionTree
from fastml.tree._rules import Criterion

CRITERIA = {
    "squared_error": Criterion.SQUARED_ERROR,
    "friedman_mse": Criterion.SQUARED_ERROR,  # It ranks splits the same way.
    "absolute_error": Criterion.ABSOLUTE_ERROR,
    "poisson": Criterion.POISSON,
}


class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    """A regression tree (exact CART).

    Each node takes the cut `X[:, feature] <= threshold` that minimises its two children's summed loss.
    X may hold NaN, and y several outputs.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The loss. Leaves predict their median for absolute error, and otherwise their mean.
    splitter : {"best", "random"}, default="best"
        Try every cut of a column, or one drawn between its extremes.
    max_depth : int, optional
        The most splits on a path from the root.
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        The fewest rows in a node that splits, and in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns, drawn at random, a node tries. It goes on if none of them can be split.
    random_state : int, RandomState or Generator, optional
        Seeds the random draws and the choice between equally good splits. If nothing is drawn, None gives
        the same tree every time.
    max_leaf_nodes : int, optional
        Make the best splits first, and stop at this many leaves.
    min_impurity_decrease : float, default=0.0
        The least that a split must take off the leaves' weighted mean impurity.
    ccp_alpha : float, default=0.0
        Prune to the smallest subtree that minimises weighted mean impurity + ccp_alpha * leaves.
    monotonic_cst : array of -1, 0 and 1, optional
        By column: whether the prediction must fall, is free, or must rise with it.
    verbose : bool, default=False
        Show progress.
    n_jobs : int, optional
        Threads; None uses all cores. The tree does not depend on it.

    Attributes
    ----------
    tree_ : Tree
        Arrays with one entry a node, such as `feature`, `threshold` and `value`.
    feature_importances_ : array of shape (n_features,)
        Each feature's share of the total fall in impurity.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 12, 30, 34])
    >>> model.predict([[0], [7]]).tolist()
    [11.0, 32.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Data = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Grow the tree. A row of weight 2 counts twice, and one of weight 0 not at all."""
        criterion = CRITERIA[check_choice("criterion", self.criterion, CRITERIA)]
        table = self._check_table(X)
        n_rows = len(table.values)
        targets = check_targets(y, n_rows, several=True).reshape(n_rows, -1)
        if criterion is Criterion.POISSON and (targets.min() < 0 or not targets.any()):
            raise ValueError("criterion='poisson' needs counts: no value of y negative, and a positive sum.")
        self._grow(table, targets, check_weights(sample_weight, n_rows), criterion, [])
        return self

    @row_wise
    def predict(self, X: Data, check_input: bool = True) -> Array:
        """Return the prediction of each row's leaf."""
        leaves = self._leaves(X)
        predictions = self.tree_.value.take(leaves, axis=0)
        return predictions[:, 0, 0] if self.n_outputs_ == 1 else predictions[:, :, 0]
