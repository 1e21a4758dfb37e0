"""From each query's neighbours to a prediction."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice
from fastml._core.types import Array, Indices, Matrix, Vector


class Ballots(NamedTuple):
    """What each query's neighbours bring to its vote, nearest first along the second axis."""

    #: Targets, or class codes.
    targets: Array
    distances: Matrix
    #: Their weights as training rows; None if all are equal.
    own_weights: Matrix | None

    def nearest(self, k: int) -> "Ballots":
        """Return the ballots of the nearest k alone."""
        own = self.own_weights
        return Ballots(self.targets[:, :k], self.distances[:, :k], None if own is None else own[:, :k])


def check_weighting(weights: Any) -> Any:
    """Require what the `weights` parameter may be."""
    return weights if callable(weights) else check_choice("weights", weights, ("uniform", "distance", None))


def row_weights(weights: Vector | None, by_class: Vector | None, codes: Indices) -> Vector | None:
    """Return each training row's weight, given its own and its class's."""
    if by_class is None:
        return weights
    return by_class[codes] if weights is None else by_class[codes] * weights


def vote_weights(ballots: Ballots, weighting: Any) -> Matrix | None:
    """Return each neighbour's weight, from its distance and its own; None if all count the same."""
    _, distances, own = ballots
    if callable(weighting):
        weights = np.asarray(weighting(distances.copy()), np.float64)
        if weights.shape != distances.shape or not np.isfinite(weights).all():
            raise ValueError(f"The weights function must return finite numbers of shape {distances.shape}.")
        if not weights.sum(axis=1).all():
            raise ValueError("All neighbors of some sample got zero weights from the weights function.")
    elif check_weighting(weighting) == "distance":
        # Relative to the nearest, so that nothing overflows. Rows at distance 0 take the whole vote.
        nearest = distances[:, :1]
        weights = np.divide(nearest, distances, out=np.ones(distances.shape), where=distances != nearest)
    else:
        return own
    return weights if own is None else weights * own


def _tally(codes: Indices, weights: Matrix | None, n_classes: int, start: int, stop: int) -> Matrix:
    size = (stop - start) * n_classes
    cells = codes[start:stop] + np.arange(0, size, n_classes)[:, None]
    votes = np.bincount(cells.ravel(), None if weights is None else weights[start:stop].ravel(), size)
    return votes.reshape(-1, n_classes)


def class_shares(codes: Indices, weights: Matrix | None, n_classes: int) -> Matrix:
    """Return each class's share of each query's vote, given its neighbours' class codes."""
    require_memory(16 * len(codes) * n_classes, "The table of probabilities", "Predict in batches.")
    votes = _tally(codes, weights, n_classes, 0, len(codes))
    return votes / (codes.shape[1] if weights is None else votes.sum(axis=1, keepdims=True))


def winners(codes: Indices, weights: Matrix | None, n_classes: int, n_jobs: int | None) -> Indices:
    """Return the code with the largest vote for each query; in a tie, the first."""
    if len(codes) == 1:  # A lone query would spend most of its time on the blocks.
        return np.bincount(codes[0], None if weights is None else weights[0]).argmax(0, keepdims=True)
    best = np.empty(len(codes), np.intp)

    def choose(codes: Indices, start: int, stop: int) -> None:
        best[start:stop] = _tally(codes, weights, n_classes, start, stop).argmax(axis=1)

    for_blocks(choose, (codes,), 4 * (codes.shape[1] + n_classes), n_jobs)
    return best


def weighted_mean(targets: Array, weights: Matrix | None) -> Array:
    """Return the mean of each query's neighbours' targets, which lie along the second axis."""
    if weights is None:
        return targets.sum(axis=1) / targets.shape[1]
    shares = weights / weights.sum(axis=1, keepdims=True)
    return (targets * (shares if targets.ndim == 2 else shares[:, :, None])).sum(axis=1)
