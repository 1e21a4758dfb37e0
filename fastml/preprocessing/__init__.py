"""Scaling columns and expanding them into polynomial terms."""

from fastml.preprocessing._polynomial import PolynomialFeatures
from fastml.preprocessing._scalers import MinMaxScaler, StandardScaler

__all__ = ["MinMaxScaler", "PolynomialFeatures", "StandardScaler"]
