from fastml._core.types import Array, Vector

def split_by_class(values: Vector, positive: Array, split: Vector) -> int: ...
def ordered_share(
    negatives: Vector, negatives_up_to: Vector | None, positives: Vector, positive_weights: Vector | None
) -> float: ...
def count_from_the_top(
    negatives: Vector,
    positives: Vector,
    thresholds: Vector,
    negatives_reaching: Vector,
    positives_reaching: Vector,
) -> int: ...
