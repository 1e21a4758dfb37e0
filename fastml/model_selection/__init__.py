"""Splitting data, and choosing a model's one parameter on validation rows."""

from typing import TYPE_CHECKING

from sklearn.model_selection import KFold, cross_val_score, train_test_split

from fastml._core.lazy import on_first_use
from fastml.model_selection._split import train_val_test_split
from fastml.model_selection._sweep import Sweep

if TYPE_CHECKING:
    from fastml.model_selection._alpha import sweep_alpha
    from fastml.model_selection._degree import sweep_degree
    from fastml.model_selection._k import sweep_k

__getattr__ = on_first_use(globals(), {"sweep_alpha": "_alpha", "sweep_degree": "_degree", "sweep_k": "_k"})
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
