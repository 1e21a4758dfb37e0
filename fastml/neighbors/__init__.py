"""Exact nearest neighbours, and the models built on them.

Every method is a filter in front of one exact float64 distance and one heap ordered by (distance,
index): 8-bit codes, a float tile, a k-d tree's boxes, an inverted index. A filter may only rule out
rows that provably cannot be kept, so the methods differ in time and in nothing else.
"""

from fastml.neighbors._outliers import LocalOutlierFactor
from fastml.neighbors._search import Neighbors, knn_search
from fastml.neighbors._supervised import KNeighborsClassifier, KNeighborsRegressor
from fastml.neighbors._unsupervised import NearestNeighbors, kneighbors_graph, radius_neighbors_graph

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "Neighbors",
    "kneighbors_graph",
    "knn_search",
    "radius_neighbors_graph",
]
