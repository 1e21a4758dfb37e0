"""fastml's search: one compiled pass breeds a generation, with a table in place of powers."""

from fastml._core.types import Vector
from fastml.genetic import minimize
from fastml.ladders.genetic import BOUND, rastrigin

PARENT = "numpy_population"


def run(centre: Vector, size: int, generations: int) -> Vector:
    return minimize(
        lambda rows: rastrigin(rows - centre),
        [(-BOUND, BOUND)] * len(centre),
        vectorized=True,
        population_size=size,
        max_generations=generations,
        random_state=0,
    ).x
