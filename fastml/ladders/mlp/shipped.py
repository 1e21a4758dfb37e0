"""fastml's fit: register tiles with the activation and Adam fused in, and no Python between batches."""

import warnings

from fastml._core.types import Indices, Matrix
from fastml.neural_network import MLPClassifier

PARENT = "numpy_batches"


def run(
    X: Matrix, y: Indices, queries: Matrix, hidden: int, epochs: int, batch_size: int, rate: float
) -> Indices:
    model = MLPClassifier(
        hidden, batch_size=batch_size, learning_rate_init=rate, max_iter=epochs, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # A fixed number of epochs is the point.
        return model.fit(X, y).predict(queries)
