"""Classic machine learning with hot loops compiled by Numba and Cython.

Estimators live in modules named as scikit-learn's are, such as `fastml.linear_model`.
The three functions here take plain arrays.
"""

from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING

from fastml._core.lazy import on_first_use

if TYPE_CHECKING:
    from fastml.linear_model import gradient_descent, perceptron_train
    from fastml.neighbors import knn_search

__version__ = "0.2.1"
__all__ = ["gradient_descent", "knn_search", "perceptron_train"]

if PathFinder.find_spec("_counting", [str(Path(__file__).with_name("metrics"))]) is None:
    raise ImportError(
        f"fastml's Cython modules are not built for this Python. In {Path(__file__).parents[1]}, run "
        "`python -m pip install -e .`, or run `make test`, which builds them in .venv."
    )

__getattr__ = on_first_use(
    globals(),
    {"gradient_descent": "linear_model", "knn_search": "neighbors", "perceptron_train": "linear_model"},
)
