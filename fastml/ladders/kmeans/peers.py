"""Other libraries' k-means, from the same start, on every row, for the same number of steps."""

from typing import Any

from fastml._core.types import Matrix


def _fit(estimator: Any, X: Matrix, start: Matrix, steps: int) -> Matrix:
    return estimator(len(start), init=start.copy(), n_init=1, max_iter=steps, tol=0).fit(X).cluster_centers_


def scikit_learn(X: Matrix, start: Matrix, steps: int) -> Matrix:
    from sklearn.cluster import KMeans

    return _fit(KMeans, X, start, steps)


def intelex(X: Matrix, start: Matrix, steps: int) -> Matrix:
    from sklearnex.cluster import KMeans

    return _fit(KMeans, X, start, steps)


def faiss(X: Matrix, start: Matrix, steps: int) -> Matrix:
    from faiss import Kmeans

    model: Any = Kmeans(
        X.shape[1], len(start), niter=steps, min_points_per_centroid=1, max_points_per_centroid=len(X)
    )
    model.train(X, init_centroids=start)
    return model.centroids
