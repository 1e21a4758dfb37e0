"""fastml's tree: ranks in the lists, rows renumbered to stay in cache, no division, and threads."""

from fastml._core.types import Array, Indices, Matrix
from fastml.ladders.tree import arrays_of
from fastml.tree import DecisionTreeClassifier

PARENT = "numba_presorted"


def run(X: Matrix, y: Indices) -> tuple[Array, ...]:
    return arrays_of(DecisionTreeClassifier().fit(X, y))
