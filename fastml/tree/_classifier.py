"""The classification tree."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils import metadata_routing

from fastml._core.parameters import check_choice
from fastml._core.row_wise import row_wise
from fastml._core.targets import check_rows, check_weights, class_weights, encode_labels
from fastml._core.types import Array, Data, Indices, Vector
from fastml.metrics._scored import Classifier
from fastml.tree._base import BaseDecisionTree
from fastml.tree._rules import Criterion

CRITERIA = {"gini": Criterion.GINI, "entropy": Criterion.ENTROPY, "log_loss": Criterion.ENTROPY}


class DecisionTreeClassifier(Classifier, BaseDecisionTree):
    """A classification tree (exact CART).

    Each node takes the cut `X[:, feature] <= threshold` that minimises its two children's impurity,
    weighted by their size. X may hold NaN, and y several outputs.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity of class shares p: 1 - sum(p**2), or for the other two -sum(p * log2(p)).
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
    class_weight : dict, list of dicts or "balanced", optional
        Multiplies each row's weight. With several outputs, give one dict for each.
    ccp_alpha : float, default=0.0
        Prune to the smallest subtree that minimises weighted mean impurity + ccp_alpha * leaves.
    monotonic_cst : array of -1, 0 and 1, optional
        By column: whether the second class's probability must fall, is free, or must rise with it.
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
    classes_ : array, or a list with one for each output
        The sorted labels.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[2.1], [3.5], [6.5], [7.5]], ["sound", "sound", "worn", "worn"])
    >>> model.predict([[3.0], [5.5]]).tolist()
    ['sound', 'worn']
    >>> float(model.tree_.threshold[0])
    5.0
    """

    __metadata_request__predict_proba = {"check_input": metadata_routing.UNUSED}  # noqa: RUF012

    classes_: Any
    n_classes_: Any

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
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
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Grow the tree. A row of weight 2 counts twice, and one of weight 0 not at all."""
        criterion = CRITERIA[check_choice("criterion", self.criterion, CRITERIA)]
        table = self._check_table(X)
        n_rows = len(table.values)
        outputs = check_rows(y, n_rows, several=True).reshape(n_rows, -1).T
        classes, codes = zip(*map(encode_labels, outputs), strict=True)
        weights = self._weigh(classes, codes, check_weights(sample_weight, n_rows))
        counts = [len(labels) for labels in classes]
        if len(outputs) == 1:
            targets, fitted = codes[0][:, None], {"classes_": classes[0], "n_classes_": np.intp(counts[0])}
        else:
            targets = np.column_stack(codes) + np.cumsum([0, *counts[:-1]])
            fitted = {"classes_": list(classes), "n_classes_": np.array(counts)}
        self._grow(table, targets, weights, criterion, counts, **fitted)
        return self

    def _weigh(
        self, classes: Sequence[Array], codes: Sequence[Indices], weights: Vector | None
    ) -> Vector | None:
        given = self.class_weight
        if given is None:
            return weights
        each = [given] * len(classes) if isinstance(given, str) or len(classes) == 1 else given
        if not isinstance(each, list | tuple) or len(each) != len(classes):
            raise ValueError(f"y has {len(classes)} outputs: class_weight must be a list of as many dicts.")
        product = np.ones(len(codes[0])) if weights is None else weights.copy()
        for wanted, labels, positions in zip(each, classes, codes, strict=True):
            product *= class_weights(wanted, labels, positions, weights)[positions]
        return check_weights(product, len(product), "sample_weight times class_weight")

    @row_wise
    def predict(self, X: Data, check_input: bool = True) -> Array:
        """Return the class with the most weight in each row's leaf."""
        leaves, likeliest = self._leaves(X), self.tree_.likeliest
        if self.n_outputs_ == 1:
            return self.classes_.take(likeliest[0].take(leaves))
        return np.column_stack(
            [labels[best[leaves]] for labels, best in zip(self.classes_, likeliest, strict=True)]
        )

    @row_wise
    def predict_proba(self, X: Data, check_input: bool = True) -> Any:
        """Return each class's share of each row's leaf; with several outputs, a list of such arrays."""
        leaves = self._leaves(X)
        shares = self.tree_.value.take(leaves, axis=0)
        if self.n_outputs_ == 1:
            return shares[:, 0]
        return [shares[:, output, :count] for output, count in enumerate(self.n_classes_)]

    @row_wise
    def predict_log_proba(self, X: Data) -> Any:
        """Return the logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(shares) if self.n_outputs_ == 1 else [np.log(output) for output in shares]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
