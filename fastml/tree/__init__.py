"""Decision trees: exact CART, grown from columns that are sorted once."""

from fastml.tree._classifier import DecisionTreeClassifier
from fastml.tree._drawing import plot_tree
from fastml.tree._export import export_graphviz, export_text
from fastml.tree._regressor import DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "export_graphviz", "export_text", "plot_tree"]
