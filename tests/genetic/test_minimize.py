import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import Bounds

from fastml.genetic import minimize


def rastrigin(x):
    return (x * x - 10 * np.cos(2 * np.pi * x) + 10).sum(axis=-1)


def test_rastrigin_over_ten_seeds():
    for seed in range(10):
        result = minimize(
            rastrigin, [(-4, 6.24)] * 30, vectorized=True, population_size=200, random_state=seed
        )
        assert result.fun == rastrigin(result.x) == result.history[-1] < 0.002
        assert (result.nit, result.nfev, result.success) == (300, 60_000, True)
        assert (np.diff(result.history) <= 0).all()


def test_every_form_of_the_function_gives_the_same_search():
    def distance(x, centre):
        x[0] -= centre  # Changing the argument must not harm the population.
        return abs(x[0]) + abs(x[1])

    options = {"args": (0.3,), "max_generations": 20, "random_state": 1}
    plain = minimize(distance, [(-1, 1)] * 2, **options)
    compiled = numba.njit(distance)
    for other in (
        minimize(lambda rows, c: distance(rows.T, c), Bounds([-1, -1], [1, 1]), vectorized=True, **options),
        minimize(compiled, [(-1, 1)] * 2, n_jobs=1, **options),
        minimize(compiled, [(-1, 1)] * 2, n_jobs=3, **options),
    ):
        np.testing.assert_array_equal(other.population, plain.population)
    np.testing.assert_allclose(plain.x, [0.3, 0], atol=0.01)


def test_a_knapsack_reaches_the_optimum_found_by_enumeration():
    weights, worths = np.random.default_rng(0).integers(1, 50, (2, 16))

    def cost(rows):
        return np.where(rows @ weights <= 150, -rows @ worths, np.nan)

    best = np.nanmin(cost((np.arange(2**16)[:, None] >> np.arange(16)) & 1))
    result = minimize(cost, 16, genes="binary", vectorized=True, random_state=0)
    assert (result.fun, result.x.dtype) == (best, np.int64)
    assert not np.isnan(result.population_values).any()


def test_mixed_genes():
    bounds, kinds = [(0, 1), (-1000.5, 1000), (0, 1), (2, 2)], ["real", "integer", "binary", "real"]
    result = minimize(
        lambda x: abs(x - [0.25, 77.3, 0.8, 0]).sum(axis=1),
        bounds,
        genes=kinds,
        vectorized=True,
        random_state=0,
    )
    np.testing.assert_allclose(result.x, [0.25, 77, 1, 2], atol=1e-5)


def test_a_tour_of_points_on_a_circle_goes_round_it():
    points = np.exp(2j * np.pi * np.random.default_rng(0).permutation(30) / 30)

    def length(tours):
        return abs(points[tours] - points[np.roll(tours, 1, axis=1)]).sum(axis=1)

    result = minimize(length, 30, genes="permutation", vectorized=True, random_state=0)
    assert result.fun == pytest.approx(60 * np.sin(np.pi / 30))


@given(
    st.sampled_from(["real", "integer", "permutation"]),
    st.integers(1, 9),
    st.integers(2, 9),
    st.sampled_from([0, 1e-300, 0.5, 1]),
    st.sampled_from([0, 1]),
    st.sampled_from([0, 1, None]),
)
def test_every_individual_is_valid_and_the_best_is_kept(genes, n_genes, size, mutation, crossover, n_elite):
    seen = []

    def record(x):
        seen.append(x)
        return np.sin(x @ np.arange(1, n_genes + 1))

    result = minimize(
        record,
        n_genes if genes == "permutation" else [(-1.5, 2)] * n_genes,
        genes=genes,
        population_size=size,
        max_generations=8,
        mutation_rate=mutation,
        crossover_rate=crossover,
        n_elite=n_elite,
        random_state=size,
    )
    rows = np.array(seen)
    assert len(rows) == result.nfev
    assert result.fun == min(map(record, rows)) == record(result.x)
    if genes == "permutation":
        assert (np.sort(rows) == np.arange(n_genes)).all()
    else:
        assert -1.5 <= rows.min() <= rows.max() <= 2


@pytest.mark.parametrize(
    ("fun", "vectorized"),
    [
        (lambda x: 3 ** (50 + abs(int(x[0]) - 7)), False),
        (lambda rows: np.ma.masked_less(rows[:, 0], 7), True),
        (numba.jit(forceobj=True)(lambda x: abs(x[0] - 7)), False),
    ],
    ids=["huge integers", "a mask", "Numba's object mode"],
)
def test_other_forms_of_value(fun, vectorized):
    result = minimize(
        fun, [(0, 20)], genes="integer", vectorized=vectorized, max_generations=5, random_state=0
    )
    assert result.x.tolist() == [7]


def test_ways_to_stop(capsys):
    def search(fun=rastrigin, **options):
        return minimize(fun, [(-5, 5)] * 2, random_state=0, **options)

    assert search(x0=[0, 0], target=0).nit == 1
    assert not search(target=-1, max_generations=3).success
    assert search(lambda x: 1, n_iter_no_change=4).nit == 5
    assert search(callback=lambda result: result.nit == 7, verbose=True).nit == 7
    assert "7/300" in capsys.readouterr().err
    nothing = search(lambda x: np.nan, max_generations=3)
    assert not nothing.success
    assert "NaN" in nothing.message
    assert not search(lambda x: np.inf, max_generations=3).success


@pytest.mark.parametrize("genes", ["binary", "permutation"])
def test_too_many_genes_are_refused_before_any_is_made(genes):
    with pytest.raises(MemoryError, match="population_size"):
        minimize(np.sum, 10**12, genes=genes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(0, 1), (2, 1)]}, r"bounds\[1\]"),
        ({"bounds": [(0, np.inf)]}, r"bounds\[0\]"),
        ({"bounds": [(0.2, 0.8)], "genes": "integer"}, r"bounds\[0\]"),
        ({"bounds": 3}, "pair for each gene"),
        ({"genes": "permutation"}, "number of items"),
        ({"genes": "text"}, "genes"),
        ({"x0": [7]}, "x0"),
        ({"fun": lambda x: None}, "one real number"),
        ({"fun": np.sum, "vectorized": True}, "one real number"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"fun": rastrigin, "bounds": [(0, 1)]} | options)
