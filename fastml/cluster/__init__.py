"""Grouping rows that have no labels."""

from fastml.cluster._kmeans import KMeans

__all__ = ["KMeans"]
