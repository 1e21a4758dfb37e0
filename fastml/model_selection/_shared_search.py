"""One search of all rows among themselves, from which each fold strikes out those it does not train on."""

import math
from typing import Any

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import kernel
from fastml._core.types import Indices
from fastml.model_selection._sweep import Fold
from fastml.neighbors import Neighbors, knn_search
from fastml.neighbors._ballots import Ballots

# The one search looks further than a fold's, so it must replace this many times its own pairs of rows.
WORTH_SHARING = 1.5
# Neighbours beyond the expected need, in standard deviations. A query that runs short is searched again.
SPARE_DEVIATIONS = 2.5


@kernel
def _strike_out(
    asked: Indices, places: Indices, found: Neighbors, kept: Neighbors, start: int, stop: int
) -> None:
    """Keep the first neighbours that have a place in the fold. Too few leave -1 as the last index."""
    k = kept.indices.shape[1]
    for query in range(start, stop):
        row, count = asked[query], 0
        for rank in range(found.indices.shape[1]):
            place = places[found.indices[row, rank]]
            kept.distances[query, count], kept.indices[query, count] = found.distances[row, rank], place
            count += place >= 0
            if count == k:
                break
        if count < k:
            kept.indices[query, k - 1] = -1


class SharedSearch:
    """Gives each fold the neighbours that its own search would, ties included."""

    def __init__(self) -> None:
        self.found: Neighbors | None = None

    def ballots(self, model: Any, fold: Fold) -> Ballots:
        """Return the ballots of the fold's queries, for a k-NN `model` that was fitted on the fold."""
        X, k, own = fold.whole, model.n_neighbors, model._row_weights_
        if (
            X is None
            or k > len(fold.X)
            or fold.n_folds * len(fold.X) * len(fold.asked) < WORTH_SHARING * len(X) ** 2
            or (own is not None and not own.all())
            or (np.diff(fold.trained) <= 0).any()  # Ties go to the earlier row, so the orders must agree.
        ):
            return model._ballots(fold.queries)
        if self.found is None:
            share = len(fold.X) / len(X)
            reach = min(len(X), math.ceil((k + SPARE_DEVIATIONS * math.sqrt(k * (1 - share))) / share))
            self.found = knn_search(X, X, reach, metric=model.metric, p=model.p, n_jobs=model.n_jobs)
        places, shape = np.full(len(X), -1), (len(fold.asked), k)
        places[fold.trained] = np.arange(len(fold.X))
        distances, indices = kept = Neighbors(np.empty(shape), np.empty(shape, np.intp))
        for_blocks(_strike_out, (fold.asked, places, self.found, kept), 4 * k, model.n_jobs)
        if len(short := np.flatnonzero(indices[:, -1] < 0)):
            distances[short], indices[short] = model.kneighbors(fold.queries[short])
        return Ballots(
            model._targets_.take(indices, axis=0), distances, None if own is None else own[indices]
        )
