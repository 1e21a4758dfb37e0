"""One child and one gene at a time: pick parents by tournament, cross, mutate, and keep the best."""

import math
import random

import numpy as np

from fastml._core.types import Vector
from fastml.ladders.genetic import BOUND

PARENT = None


def run(centre: Vector, size: int, generations: int) -> Vector:
    chance, middle = random.Random(0), centre.tolist()

    def scored(genes: list[float]) -> tuple[float, list[float]]:
        offsets = [gene - c for gene, c in zip(genes, middle, strict=True)]
        return sum(x * x - 10 * math.cos(2 * math.pi * x) + 10 for x in offsets), genes

    def inherit(near: float, far: float) -> float:
        if chance.random() < 0.5:
            near, far = far, near
        spread = (1 - chance.random()) ** (chance.choice((-1, 0, 0, 1)) / 16)
        gene = near + (1 - spread) * (far - near) / 2
        if chance.random() < 1 / len(middle):
            gene += chance.choice((-2, 2)) * BOUND * (1 - chance.random() ** (1 / 16))
        return min(max(gene, -BOUND), BOUND)

    population = sorted(scored([chance.uniform(-BOUND, BOUND) for _ in middle]) for _ in range(size))
    for _ in range(generations - 1):
        children = []
        for _ in range(size):
            mother, father = (min(chance.sample(population, 2))[1] for _ in range(2))
            children.append(scored([inherit(a, b) for a, b in zip(mother, father, strict=True)]))
        population = sorted(population + children)[:size]
    return np.array(population[0][1])
