"""Splitting data, and choosing a model's one parameter on validation rows."""

from sklearn.model_selection import KFold, cross_val_score, train_test_split

from fastml.model_selection._alpha import sweep_alpha
from fastml.model_selection._degree import sweep_degree
from fastml.model_selection._k import sweep_k
from fastml.model_selection._split import train_val_test_split
from fastml.model_selection._sweep import Sweep

__all__ = [
    "KFold",
    "Sweep",
    "cross_val_score",
    "sweep_alpha",
    "sweep_degree",
    "sweep_k",
    "train_test_split",
    "train_val_test_split",
]
