"""The kinds of individual: how each is first drawn, and how it breeds."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_integer
from fastml._core.types import Array, Data
from fastml.genetic._operators import breed_numbers, breed_orders

# Beyond this, floats skip whole numbers.
LARGEST_WHOLE = 2**53


class Numbers:
    """Genes within bounds, some or all of them whole. They breed as floats and are shown in `dtype`."""

    def __init__(self, bounds: Data, genes: str | Sequence[str]) -> None:
        if hasattr(bounds, "lb"):
            bounds = np.column_stack([bounds.lb, bounds.ub])
        limits = np.array(bounds, dtype=np.float64)
        if limits.ndim != 2 or limits.shape[1] != 2 or not len(limits):
            raise ValueError(f"bounds must hold a (low, high) pair for each gene; got shape {limits.shape}.")
        kinds = [genes] * len(limits) if isinstance(genes, str) else list(genes)
        if len(kinds) != len(limits):
            raise ValueError(f"genes lists {len(kinds)} kinds, but bounds has {len(limits)} pairs.")
        for kind in set(kinds):
            check_choice("genes", kind, ("real", "integer", "binary"))
        self.n_genes, self.whole = len(limits), np.array(kinds) != "real"
        self.dtype = np.int64 if self.whole.all() else np.float64
        self.lower = np.where(self.whole, np.ceil(limits[:, 0]), limits[:, 0])
        self.upper = np.where(self.whole, np.floor(limits[:, 1]), limits[:, 1])
        with np.errstate(invalid="ignore", over="ignore"):
            usable = (self.lower <= self.upper) & np.isfinite(self.upper - self.lower)
        usable &= ~self.whole | (abs(limits).max(axis=1) <= LARGEST_WHOLE)
        usable &= (np.array(kinds) != "binary") | ((self.lower >= 0) & (self.upper <= 1))
        if not usable.all():
            gene = usable.argmin()
            raise ValueError(
                f"bounds[{gene}] is {limits[gene].tolist()}, which does not suit the kind {kinds[gene]!r}. "
                "Bounds are finite with low first; within 2**53 for an integer, and (0, 1) for a bit."
            )

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """Return `count` individuals, spread evenly."""
        offsets = random.random((count, self.n_genes)) * (self.upper - self.lower + self.whole)
        return np.minimum(self.lower + np.where(self.whole, np.floor(offsets), offsets), self.upper)

    def admits(self, rows: Array) -> bool:
        """Return whether all `rows` are valid individuals."""
        return bool(
            ((self.lower <= rows) & (rows <= self.upper) & (~self.whole | (rows == np.rint(rows)))).all()
        )

    def breed(self, parents: Array, children: Array, *settings: Any) -> None:
        """Fill `children`."""
        breed_numbers(parents, children, self.lower, self.upper, self.whole, *settings)


class Orders:
    """Permutations of 0 .. n_genes - 1."""

    dtype = np.int64

    def __init__(self, n_genes: int) -> None:
        self.n_genes = n_genes

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """Return `count` individuals, spread evenly."""
        return random.permuted(np.tile(np.arange(self.n_genes, dtype=np.int64), (count, 1)), axis=1)

    def admits(self, rows: Array) -> bool:
        """Return whether all `rows` are valid individuals."""
        return bool((np.sort(rows, axis=1) == np.arange(self.n_genes)).all())

    def breed(self, parents: Array, children: Array, *settings: Any) -> None:
        """Fill `children`."""
        breed_orders(parents, children, np.zeros(self.n_genes, np.bool_), *settings)


def check_genes(bounds: Data, genes: str | Sequence[str], population_size: int) -> Numbers | Orders:
    """Return the kind of individual that `minimize`'s arguments describe, if a population of it fits."""

    def require_room(n_genes: int) -> int:
        what = f"A population of {population_size} with {n_genes} genes"
        require_memory(48 * population_size * n_genes, what, "Lower population_size.")
        return n_genes

    if isinstance(genes, str):
        if check_choice("genes", genes, ("real", "integer", "binary", "permutation")) == "permutation":
            return Orders(require_room(check_integer("bounds, the number of items to put in order,", bounds)))
        if genes == "binary" and isinstance(bounds, Integral):
            bounds = np.tile([0, 1], (require_room(check_integer("bounds, the number of bits,", bounds)), 1))
    numbers = Numbers(bounds, genes)
    require_room(numbers.n_genes)
    return numbers
