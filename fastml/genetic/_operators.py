"""Selection, crossover and mutation. A population is sorted, best first, so a row's number is its rank."""

import math

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.random import below, random_bits, uniform

# This share of mutations is shrunk by up to e ** FINE_RANGE, evenly in the logarithm. The others leave
# a local minimum; these polish one, at whatever scale the search has reached.
FINE_SHARE, FINE_RANGE = 0.5, 8.0
# One over the distribution index plus one: the lower, the shorter a typical step.
POWER = 1 / 16
# Quantiles of how far crossover moves a gene towards the other parent's; half the time it is just copied.
# A table, since a power for each gene would cost more than all the rest.
N_SPREADS = 2048
_factors = np.linspace(1, 0, N_SPREADS // 4, endpoint=False) ** POWER
SPREADS = (1 - np.concatenate([_factors, 1 / _factors, np.ones(N_SPREADS // 2)])) / 2


@helper
def _tournament(n_individuals: int, size: int, stream: Array) -> int:
    """Return the best of `size` random individuals."""
    best = n_individuals
    for _ in range(size):
        rival = below(stream, n_individuals)
        best = rival if rival < best else best
    return best


@helper
def _gap(rate: float, stream: Array) -> float:
    """Return how many trials of chance `rate` fail before one succeeds: one draw, not one each."""
    return np.floor(math.log(1 - uniform(stream)) / math.log1p(-rate)) if rate > 0 else np.inf


@helper
def _confine(value: float, lower: float, upper: float, whole: bool) -> float:
    value = np.rint(value) + 0.0 if whole else value  # Adding zero turns -0.0 into 0.0.
    return lower if value < lower else upper if value > upper else value


@kernel
def breed_numbers(
    parents: Matrix,
    children: Matrix,
    lower: Vector,
    upper: Vector,
    whole: Array,
    tournament: int,
    crossover_rate: float,
    mutation_rate: float,
    stream: Array,
) -> None:
    """Fill `children` by simulated binary crossover and polynomial mutation, rounding the `whole` genes."""
    gap = _gap(mutation_rate, stream)
    for child in children:
        mother = parents[_tournament(len(parents), tournament, stream)]
        father = parents[_tournament(len(parents), tournament, stream)]
        father = father if uniform(stream) < crossover_rate else mother
        for gene in range(len(child)):
            # Near one parent's gene or the other's, at a distance in proportion to theirs.
            bits = np.int64(random_bits(stream) >> np.uint64(1))
            near, far = (mother[gene], father[gene]) if bits & N_SPREADS else (father[gene], mother[gene])
            value = near + SPREADS[bits & (N_SPREADS - 1)] * (far - near)
            value = _confine(value, lower[gene], upper[gene], whole[gene])
            gap -= 1
            if gap < 0:
                gap = _gap(mutation_rate, stream)
                step = (1 - uniform(stream) ** POWER) * (upper[gene] - lower[gene])
                if uniform(stream) < FINE_SHARE:
                    step *= math.exp(-FINE_RANGE * uniform(stream))
                step = np.floor(step) + 1 if whole[gene] else step
                # At a bound only one way leads anywhere, so a mutated bit always flips.
                down = value == upper[gene] or (value != lower[gene] and uniform(stream) < 0.5)
                value = _confine(
                    value - step if down else value + step, lower[gene], upper[gene], whole[gene]
                )
            child[gene] = value


@helper
def _stretch(length: int, stream: Array) -> tuple[int, int]:
    a, b = below(stream, length), below(stream, length)
    return (a, b) if a < b else (b, a)


@kernel
def breed_orders(
    parents: Indices,
    children: Indices,
    taken: Array,
    tournament: int,
    crossover_rate: float,
    mutation_rate: float,
    stream: Array,
) -> None:
    """Fill `children` by order crossover, and mutate by reversing a stretch. `taken` is a False per gene."""
    n_genes, gap = len(taken), _gap(mutation_rate, stream)
    for child in children:
        mother = parents[_tournament(len(parents), tournament, stream)]
        father = parents[_tournament(len(parents), tournament, stream)]
        first, last = _stretch(n_genes, stream) if uniform(stream) < crossover_rate else (0, n_genes - 1)
        for place in range(first, last + 1):
            child[place], taken[mother[place]] = mother[place], True
        place = 0
        for item in father:  # The other items fill the other places, in the father's order.
            if not taken[item]:
                place = last + 1 if place == first else place
                child[place] = item
                place += 1
            taken[item] = False
        gap -= n_genes
        while gap < 0:
            gap += 1 + _gap(mutation_rate, stream)
            first, last = _stretch(n_genes, stream)
            while first < last:
                child[first], child[last] = child[last], child[first]
                first, last = first + 1, last - 1


@kernel
def fingerprint(words: Array, salt: int, prints: Array) -> None:
    """Hash each row of a uint64 matrix. Equal rows get equal prints, and `salt` reshuffles their order."""
    for row in range(len(words)):
        mixed = np.uint64(salt)
        for word in words[row]:
            mixed = (mixed ^ word) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        prints[row] = mixed
