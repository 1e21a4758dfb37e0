"""Genetic search for the minimum of Rastrigin's function, which has a local one at every whole number.

`run(centre, size, generations)` returns the best individual. The true minimum is at `centre`.
"""

from typing import Any

import numpy as np

from fastml._core.types import Array, Vector
from fastml.ladders.checks import require_shape
from fastml.ladders.registry import Ladder, Peer, Size, Version

BOUND = 5.12
# The next best minimum is near 1.
HIGHEST_VALUE = 0.5


def rastrigin(offsets: Array) -> Any:
    """Return the function's value for each row of distances from the centre."""
    return (offsets * offsets - 10 * np.cos(2 * np.pi * offsets) + 10).sum(axis=-1)


def make(genes: int, size: int, generations: int) -> tuple[Vector, int, int]:
    """Return a centre away from zero, where a search that drifts to the middle would find it by accident."""
    return np.random.default_rng(0).uniform(-2, 2, genes), size, generations


def check(result: Any, centre: Vector) -> None:
    """Require the global minimum, not a local one."""
    value = rastrigin(require_shape(result, centre.shape, "best individual") - centre)
    if not value < HIGHEST_VALUE:
        raise AssertionError(f"the best value is {value:.3g}, but the minimum is 0")


def pymoo(centre: Vector, size: int, generations: int) -> Vector:
    """Its genetic algorithm, with the function vectorised."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    class Rastrigin(Problem):
        def _evaluate(self, rows: Array, out: dict[str, Any], *_: Any, **__: Any) -> None:
            out["F"] = rastrigin(rows - centre)

    problem = Rastrigin(n_var=len(centre), xl=-BOUND, xu=BOUND)
    return minimize(problem, GA(pop_size=size), ("n_gen", generations), seed=0).X


LADDER = Ladder(
    name="genetic",
    title="Genetic search: Rastrigin's function",
    make=make,
    expect=lambda centre, *_: centre,
    check=check,
    sizes=(
        Size("3x60x60", "quick", {"genes": 3, "size": 60, "generations": 60}),
        Size("5x100x60", "default", {"genes": 5, "size": 100, "generations": 60}),
        Size("30x200x300", "full", {"genes": 30, "size": 200, "generations": 300}, target=10),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_population", "numpy"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("pymoo", "pymoo", pymoo),),
)
