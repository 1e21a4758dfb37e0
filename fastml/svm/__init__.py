"""Support vector machines: kernel machines solved in the dual, and a linear one by Newton's method."""

from fastml.svm._linear_svc import LinearSVC
from fastml.svm._svc import SVC
from fastml.svm._svr import SVR

__all__ = ["SVC", "SVR", "LinearSVC"]
