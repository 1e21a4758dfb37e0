"""Fewer columns that keep most of the variation."""

from fastml.decomposition._pca import PCA

__all__ = ["PCA"]
