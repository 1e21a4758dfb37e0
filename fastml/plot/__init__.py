"""Pictures of models and of how they learn. Each function takes `ax=` and returns it.

For confusion matrices and ROC curves, use scikit-learn's `ConfusionMatrixDisplay` and `RocCurveDisplay`.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        'fastml.plot needs matplotlib. In the fastml source folder, run: pip install ".[plot]"',
        name="matplotlib",
    )

from fastml.plot._classes import decision_regions, neighbors, perceptron_boundary
from fastml.plot._cost import cost_contours, cost_surface
from fastml.plot._curves import fitted_curve, learning_rates, loss_curves, train_validation

__all__ = [
    "cost_contours",
    "cost_surface",
    "decision_regions",
    "fitted_curve",
    "learning_rates",
    "loss_curves",
    "neighbors",
    "perceptron_boundary",
    "train_validation",
]
