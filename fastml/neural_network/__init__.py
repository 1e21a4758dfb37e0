"""Multilayer perceptrons.

Every matrix product, forwards and backwards, is the dot-product tile, with the activation, its slope or
the optimiser's update applied while the tile is still in registers. Threads share each batch without
returning to Python: see `_steps`.
"""

from fastml.neural_network._classifier import MLPClassifier
from fastml.neural_network._regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
