"""fastml's search, which builds a k-d tree when there are few columns and enough queries."""

from fastml.ladders.knn.shipped import run

__all__ = ["run"]
PARENT = "python_loops"
