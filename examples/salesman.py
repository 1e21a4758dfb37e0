"""A travelling salesman: evolve the order in which to visit 60 towns."""

import matplotlib.pyplot as plt
import numba
import numpy as np

from fastml.genetic import minimize

towns = np.random.default_rng(0).random((60, 2))
distances = np.linalg.norm(towns[:, None] - towns, axis=2)


@numba.njit  # With a Numba function, no Python runs for each individual.
def length(tour: np.ndarray, distances: np.ndarray) -> float:
    total = 0.0
    for stop in range(len(tour)):
        total += distances[tour[stop - 1], tour[stop]]
    return total


result = minimize(
    length,
    len(towns),
    genes="permutation",
    args=(distances,),
    max_generations=5000,
    n_iter_no_change=500,
    random_state=0,
)
print(f"Length {result.history[0]:.2f} at first, and {result.fun:.2f} after {result.nit} generations")

figure, (route, curve) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
route.plot(*towns[np.append(result.x, result.x[0])].T, "o-")
route.set(title="The best tour", aspect="equal", xticks=[], yticks=[])
curve.plot(result.history)
curve.set(title="Its length", xlabel="generation", ylim=(0, None))
figure.savefig("salesman.png")
