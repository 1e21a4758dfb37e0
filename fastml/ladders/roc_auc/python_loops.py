"""Sort the rows by score and walk up them, in plain Python."""

from itertools import groupby

from fastml._core.types import Indices, Vector

PARENT = None


def run(truth: Indices, scores: Vector) -> float:
    pairs = negatives_below = 0.0
    for _, group in groupby(sorted(zip(scores, truth, strict=True)), key=lambda row: row[0]):
        labels = [label for _, label in group]
        positives = sum(labels)
        negatives = len(labels) - positives
        pairs += positives * (negatives_below + negatives / 2)  # A tie counts half.
        negatives_below += negatives
    return pairs / (negatives_below * (len(truth) - negatives_below))
