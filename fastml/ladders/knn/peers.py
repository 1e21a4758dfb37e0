"""Other libraries' exact searches, each building its index inside the timed call, on all cores."""

from fastml._core.threads import thread_count
from fastml._core.types import Indices, Matrix


def scikit_learn(X: Matrix, queries: Matrix, k: int) -> Indices:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k, n_jobs=thread_count(None)).fit(X).kneighbors(queries)[1]


def intelex(X: Matrix, queries: Matrix, k: int) -> Indices:
    from sklearnex.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k, n_jobs=thread_count(None)).fit(X).kneighbors(queries)[1]


def faiss(X: Matrix, queries: Matrix, k: int) -> Indices:
    from faiss import knn

    return knn(queries, X, k)[1]


def pykdtree(X: Matrix, queries: Matrix, k: int) -> Indices:
    from pykdtree.kdtree import KDTree

    return KDTree(X).query(queries, k)[1].reshape(len(queries), k)


def scipy(X: Matrix, queries: Matrix, k: int) -> Indices:
    from scipy.spatial import KDTree

    tree = KDTree(X, balanced_tree=False)
    return tree.query(queries, k, workers=thread_count(None))[1].reshape(len(queries), k)
