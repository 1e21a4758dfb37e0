"""A whole generation at a time, with masks in place of each gene's branches."""

import numpy as np

from fastml._core.types import Vector
from fastml.ladders.genetic import BOUND, rastrigin

PARENT = "python_loops"


def run(centre: Vector, size: int, generations: int) -> Vector:
    random, shape = np.random.default_rng(0), (size, len(centre))
    population = random.uniform(-BOUND, BOUND, shape)
    values = rastrigin(population - centre)
    for _ in range(generations - 1):
        mothers, fathers = population[random.integers(size, size=(2, 2, size)).min(axis=0)]
        spread = (1 - random.random(shape)) ** (random.choice([-1, 0, 0, 1], shape) / 16)
        children = (mothers + fathers + random.choice([-1, 1], shape) * spread * (mothers - fathers)) / 2
        mutated = random.random(shape) < 1 / len(centre)
        steps = 1 - random.random(mutated.sum()) ** (1 / 16)
        children[mutated] += random.choice([-2, 2], len(steps)) * BOUND * steps
        children.clip(-BOUND, BOUND, out=children)
        values = np.concatenate([values, rastrigin(children - centre)])
        best = values.argsort()[:size]
        population, values = np.concatenate([population, children])[best], values[best]
    return population[0]
