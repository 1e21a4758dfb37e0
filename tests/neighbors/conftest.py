import numpy as np
import pytest


def direct_distances(X, queries, power=2, cosine=False):
    """Every distance by a plain loop over queries, with each row of gaps scaled into range."""
    X, queries = np.asarray(X, np.float64), np.asarray(queries, np.float64)
    if cosine:
        X, queries = (np.ldexp(Z, -np.frexp(abs(Z).max(axis=1, keepdims=True))[1]) for Z in (X, queries))
        X, queries = (Z / np.sqrt((Z * Z).sum(axis=1, keepdims=True)).clip(1e-300) for Z in (X, queries))
        halved_squares = direct_distances(X, queries) ** 2 / 2
        return np.where(queries.any(axis=1)[:, None] & X.any(axis=1), halved_squares, 1)
    table = np.empty((len(queries), len(X)))
    for row, query in enumerate(queries):
        gaps = np.abs(np.ascontiguousarray(X) - query)
        exponents = np.frexp(gaps.max(axis=1))[1]
        table[row] = np.ldexp(np.linalg.norm(np.ldexp(gaps, -exponents[:, None]), power, axis=1), exponents)
    return table


def _with_outliers(rng, Z):
    Z[rng.integers(len(Z), size=4)] *= 10.0 ** rng.integers(3, 250, (4, 1))
    return Z


AWKWARD = {
    "normal": lambda rng, Z: Z,
    "offset": lambda rng, Z: Z + 1.7e9 * (np.arange(Z.shape[1]) == 0),
    "tiny": lambda rng, Z: Z * 1e-250,
    "subnormal": lambda rng, Z: Z * 1e-320,
    "huge": lambda rng, Z: Z * 1e250,
    "outliers": _with_outliers,
    "mixed sizes": lambda rng, Z: Z * 10.0 ** rng.integers(-40, 40, (len(Z), 1)),
    "skewed columns": lambda rng, Z: Z * 10.0 ** rng.integers(-4, 5, Z.shape[1]),
    "far clusters": lambda rng, Z: Z + 1e7 * rng.normal(size=(3, Z.shape[1]))[rng.integers(3, size=len(Z))],
    "grid": lambda rng, Z: Z.round(),
    "signs": lambda rng, Z: np.sign(Z[:, :1]) * np.sign(Z + 2),
    "mostly zero": lambda rng, Z: Z * (rng.random(Z.shape) < 0.1),
    "copies": lambda rng, Z: Z[rng.integers(min(5, len(Z)), size=len(Z))],
    "constant": lambda rng, Z: Z * 0 + 0.1,
    "sorted": lambda rng, Z: np.sort(Z, axis=0),
    "far queries": lambda rng, Z: Z * np.where(np.arange(len(Z)) < len(Z) - 5, 1, 1e4)[:, None],
}


@pytest.fixture(scope="session")
def direct():
    return direct_distances


@pytest.fixture(params=AWKWARD)
def awkward(request):
    """`awkward(seed, n_rows, n_columns, n_queries)` gives rows and queries of one troublesome kind."""

    def make(seed, n_rows, n_columns, n_queries):
        rng = np.random.default_rng(seed)
        Z = AWKWARD[request.param](rng, rng.normal(size=(n_rows + n_queries, n_columns)))
        return Z[:n_rows], Z[n_rows:]

    return make
