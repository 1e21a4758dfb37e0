"""Labels and weights for the support vector classifiers."""

from typing import Any

import numpy as np

from fastml._core.targets import check_classes, check_weights, class_weights
from fastml._core.types import Array, Data, Indices, Vector


def weigh_classes(
    y: Data, sample_weight: Data, class_weight: Any, n_rows: int
) -> tuple[Array, Indices, Vector, Vector]:
    """Return the classes that have weight, each row's class and whole weight, and each class's factor."""
    classes, codes = check_classes(y, n_rows)
    given = check_weights(sample_weight, n_rows)
    by_class = class_weights(class_weight, classes, codes, given)
    weights = by_class[codes] if given is None else by_class[codes] * given
    present = np.bincount(codes, weights) > 0
    if present.sum() < 2:
        raise ValueError("The weights leave only one class; a classifier needs at least two.")
    if not present.all():
        classes, by_class, codes = (
            classes[present],
            by_class[present],
            (np.cumsum(present) - 1).clip(0)[codes],
        )
    return classes, codes.astype(np.min_scalar_type(len(classes))), weights, by_class
