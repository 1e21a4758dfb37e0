"""Watching a model in use."""

from fastml.monitoring._drift import DriftMonitor, DriftStatus

__all__ = ["DriftMonitor", "DriftStatus"]
