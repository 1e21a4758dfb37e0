"""Scores of predictions, with scikit-learn's names and signatures."""

from fastml.metrics._classification import accuracy_score, confusion_matrix
from fastml.metrics._regression import (
    mean_absolute_error,
    mean_squared_error,
    r2_score,
    root_mean_squared_error,
)

__all__ = [
    "accuracy_score",
    "confusion_matrix",
    "mean_absolute_error",
    "mean_squared_error",
    "r2_score",
    "root_mean_squared_error",
]
