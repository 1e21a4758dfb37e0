"""The loop over generations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from fastml._core.blocks import block_starts
from fastml._core.parameters import check_flag, check_integer, check_number, check_seed
from fastml._core.progress import Progress
from fastml._core.threads import check_n_jobs
from fastml._core.types import Array, Data, Vector
from fastml._primitives.random import new_stream
from fastml.genetic._fitness import Fitness
from fastml.genetic._genes import check_genes
from fastml.genetic._operators import fingerprint

# Breeding one gene, in the units of `fastml._core.blocks`.
GENE_COST = 20


def minimize(
    fun: Callable[..., Any],
    bounds: Data,
    *,
    genes: str | Sequence[str] = "real",
    vectorized: bool = False,
    args: tuple[Any, ...] = (),
    x0: Data = None,
    population_size: int = 100,
    max_generations: int = 300,
    tournament_size: int = 2,
    crossover_rate: float = 0.9,
    mutation_rate: float | None = None,
    n_elite: int | None = None,
    target: float | None = None,
    n_iter_no_change: int | None = None,
    callback: Callable[[OptimizeResult], Any] | None = None,
    random_state: Any = None,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> OptimizeResult:
    """Search for the x that minimises `fun(x, *args)` with a genetic algorithm.

    Parameters
    ----------
    fun : callable
        Returns a number for one individual; NaN ranks last. A Numba function is called from compiled code,
        on several threads.
    bounds : sequence of (low, high), scipy.optimize.Bounds, or int
        Each gene's limits, both included; for bits and permutations, the number of genes.
    genes : {"real", "integer", "binary", "permutation"}, or a sequence of the first three
        x is int64 if every gene is whole, else float64.
    vectorized : bool
        `fun` takes a matrix with a row for each individual, and returns a number for each.
    args : tuple
        Further arguments of `fun`.
    x0 : array, optional
        One individual, or several rows, to put in the first population.
    population_size, max_generations : int
        The random first population counts as a generation.
    tournament_size : int
        A parent is the best of this many random individuals.
    crossover_rate : float
        The chance that a child has two parents.
    mutation_rate : float, optional
        The chance for each gene. The default is one mutation for each child, on average.
    n_elite : int, optional
        How many of the best parents compete with the children for survival; by default, all.
    target : float, optional
        Stop at a value this low.
    n_iter_no_change : int, optional
        Stop after this many generations with no better value.
    callback : callable, optional
        Gets an OptimizeResult with `x`, `fun` and `nit` after each generation; returns True to stop.
    random_state : int, RandomState, Generator or None
        The same seed gives the same search for each form of `fun` and any `n_jobs`.
    verbose : bool
        Show a progress bar.
    n_jobs : int or None
        Threads for a Numba function; None is every core.

    Returns
    -------
    scipy.optimize.OptimizeResult
        `x` and `fun`, the best found; `history`, the best value so far in each generation; the last
        `population` and its `population_values`, best first; `nit`, `nfev`, `message`; and `success`,
        which is False if every value was NaN or infinity, or `target` was missed.

    Examples
    --------
    >>> from fastml.genetic import minimize
    >>> result = minimize(lambda x: ((x - [3, -2]) ** 2).sum(), [(-9, 9)] * 2, genes="integer", target=0)
    >>> result.x
    array([ 3, -2])
    """
    size = check_integer("population_size", population_size, at_least=2)
    kind = check_genes(bounds, genes, size)
    max_generations = check_integer("max_generations", max_generations)
    n_elite = size if n_elite is None else check_integer("n_elite", n_elite, at_least=0, at_most=size)
    patience = np.inf if n_iter_no_change is None else check_integer("n_iter_no_change", n_iter_no_change)
    target = None if target is None else check_number("target", target)
    rate = 1 / kind.n_genes if mutation_rate is None else mutation_rate
    seed = check_seed(random_state)
    settings = (
        check_integer("tournament_size", tournament_size, at_most=size),
        check_number("crossover_rate", crossover_rate, at_least=0, at_most=1),
        check_number("mutation_rate", rate, at_least=0, at_most=1),
        new_stream(seed),
    )
    check_n_jobs(n_jobs)
    fitness = Fitness(
        fun, args if isinstance(args, tuple) else (args,), check_flag("vectorized", vectorized), n_jobs
    )

    children = kind.draw(size, np.random.default_rng(seed))
    if x0 is not None:
        given = np.array(x0, dtype=np.float64, ndmin=2)
        if given.shape[1:] != (kind.n_genes,) or len(given) > size or not kind.admits(given):
            raise ValueError(
                f"x0 must be at most {size} rows of {kind.n_genes} genes that suit bounds and genes."
            )
        children[: len(given)] = given
    population, values = children[:0], np.empty(0)
    best, lowest, improved_at, history, message = children[0], np.nan, 0, [], ""
    blocks = block_starts(size, GENE_COST * kind.n_genes)
    with Progress(verbose, "Evolving", max_generations, "generation") as progress:
        for generation in range(1, max_generations + 1):
            rivals = np.concatenate([population[:n_elite], children])
            scores = np.concatenate([values[:n_elite], fitness(children.astype(kind.dtype))])
            population, values = _survivors(rivals, scores, size, generation)
            if values[0] < lowest or (np.isnan(lowest) and not np.isnan(values[0])) or generation == 1:
                best, lowest, improved_at = population[0].astype(kind.dtype), float(values[0]), generation
            history.append(lowest)
            progress.advance(best=lowest)
            if callback is not None and callback(OptimizeResult(x=best.copy(), fun=lowest, nit=generation)):
                message = "The callback stopped the search."
            elif target is not None and lowest <= target:
                message = "The target was reached."
            elif generation - improved_at >= patience:
                message = f"No better value in {patience} generations."
            elif generation == max_generations:
                message = "max_generations was reached."
            if message:
                break
            for start in blocks:
                kind.breed(population, children[start : start + blocks.step], *settings)
    return OptimizeResult(
        x=best,
        fun=lowest,
        success=lowest < np.inf if target is None else lowest <= target,
        message="fun returned NaN for every individual." if np.isnan(lowest) else message,
        nit=len(history),
        nfev=len(history) * size,
        history=np.array(history),
        population=population.astype(kind.dtype),
        population_values=values,
    )


def _survivors(rivals: Array, values: Vector, count: int, salt: int) -> tuple[Array, Vector]:
    """Return the best `count` rivals in order. Copies are kept last, or the best would take over."""
    prints = np.empty(len(rivals), np.uint64)
    fingerprint(rivals.view(np.uint64), salt, prints)
    order = np.lexsort((prints, values))
    prints = prints[order]
    spare = np.isnan(values[order])
    spare[1:] |= prints[1:] == prints[:-1]
    kept = order[np.sort(np.argsort(spare, kind="stable")[:count])]
    return rivals[kept], values[kept]
