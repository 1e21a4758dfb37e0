"""Every method against a direct float64 search."""

import os
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest
from numba.core.caching import NullCache
from numpy.testing import assert_allclose, assert_array_equal

from fastml._core.compile import kernel
from fastml._core.cpu import FEATURES, REGISTER_COUNT
from fastml._core.table import read_only
from fastml._primitives.distance import Chebyshev, Cosine, Euclidean, Manhattan, Minkowski
from fastml._primitives.integer import HAS_BYTE_PRODUCTS
from fastml.neighbors import _blocks, _brute, _costs, _packed
from fastml.neighbors._index import Index

METHODS = ("codes", "float32", "float64", "direct", "tree")
slow = pytest.mark.slow


@pytest.fixture
def no_fallback(monkeypatch):
    """Keep a filter going however little it rules out, so that it is the one under test."""
    monkeypatch.setattr(_brute, "PATIENCE", 1e12)


def search(X, queries, k, method, metric=Euclidean(), n_jobs=None):  # noqa: B008
    return Index(read_only(X), metric, method).nearest(read_only(queries), k, n_jobs)


def shapes(count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        n_rows = int(rng.choice([1, 15, 17, 64, 65, 300, 700]))
        n_columns = int(rng.choice([1, 2, 3, 5, 8, 17, 33, 64, 65, 128]))
        k = min(n_rows, int(rng.choice([1, 3, 10, 60, 1000], p=[0.25, 0.25, 0.25, 0.15, 0.1])))
        yield seed, n_rows, n_columns, int(rng.choice([1, 6, 13])), k


@pytest.mark.usefixtures("no_fallback")
@pytest.mark.parametrize("count", [15, pytest.param(300, marks=slow)])
def test_every_method_matches_a_direct_search_bit_for_bit(awkward, direct, count):
    for *shape, k in shapes(count):
        X, queries = awkward(*shape)
        table = direct(X, queries)
        expected = np.argsort(table, axis=1, kind="stable")[:, :k]
        for method in METHODS:
            distances, indices = search(X, queries, k, method)
            assert_array_equal(indices, expected, f"{method} {shape}")
            assert_array_equal(distances, np.take_along_axis(table, expected, 1), f"{method} {shape}")


@pytest.mark.usefixtures("no_fallback")
@pytest.mark.parametrize(
    ("metric", "methods"),
    [
        (Manhattan(), ["float32"]),
        (Cosine(), ["codes"]),
        pytest.param(Manhattan(), ["float64", "tree"], marks=slow),
        pytest.param(Cosine(), ["float32", "float64"], marks=slow),
        pytest.param(Chebyshev(), ["float32", "tree"], marks=slow),
        pytest.param(Minkowski(3.0), ["float32", "tree"], marks=slow),
        pytest.param(Minkowski(0.5), ["float32", "tree"], marks=slow),
    ],
    ids=str,
)
def test_other_metrics(awkward, direct, metric, methods):
    cosine = isinstance(metric, Cosine)
    for *shape, k in shapes(10):
        shape[-1] += 1  # A lone query has a kernel of its own, which the Euclidean tests cover.
        X, queries = awkward(*shape)
        table = direct(X, queries, metric.power, cosine)
        distances, indices = search(X, queries, k, "direct", metric)
        rounding = {"rtol": 1e-11, "atol": 1e-22 if cosine else 1e-322}
        assert_allclose(distances, np.sort(table, axis=1)[:, :k], **rounding)
        assert_allclose(distances, np.take_along_axis(table, indices, 1), **rounding)
        for method in methods:
            assert_array_equal(
                search(X, queries, k, method, metric), (distances, indices), f"{method} {shape}"
            )


@pytest.mark.parametrize("metric", [Euclidean(), pytest.param(Manhattan(), marks=slow)], ids=str)
@pytest.mark.parametrize(
    ("offset", "scale", "query_scale"),
    [(0, 1, 1), (3e6, 1, 1), (0, 1e-22, 1), (0, 1e-44, 1), (0, 5e18, 1), (0, 5e37, 1), (0, 1e37, 1e3)],
)
def test_float32_rows_with_queries_that_float32_cannot_hold(metric, offset, scale, query_scale, direct):
    rng = np.random.default_rng(0)
    for n_columns in (1, 3, 8, 21):
        X = (offset + scale * rng.normal(size=(403, n_columns))).astype(np.float32)
        queries = offset + scale * query_scale * rng.normal(size=(60, n_columns))
        table = direct(X, queries, metric.power)
        for method in ("direct", "tree"):
            indices = search(X, queries, 7, method, metric)[1]
            assert_allclose(np.take_along_axis(table, indices, 1), np.sort(table)[:, :7], rtol=1e-14)


@pytest.mark.usefixtures("no_fallback")
@pytest.mark.parametrize("n_columns", [4, 63, 64, 300, 2000])
def test_codes_at_their_largest_do_not_overflow(n_columns):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (40, n_columns))
    pairs = np.arange(n_columns) % 4 < 2
    spikes = np.arange(n_columns) % 64 < 2
    rows = np.vstack([signs, signs * pairs, signs * spikes, np.ones((1, n_columns))])
    # The zeros hold the centre at the origin; the copies come when the bar is already at distance 0.
    X = np.vstack([rows, -rows, np.zeros((500, n_columns)), rows, -rows])
    queries = np.vstack([rows, -rows])
    assert_array_equal(search(X, queries, 2, "codes"), search(X, queries, 2, "direct"))


@pytest.mark.parametrize(
    ("kind", "last_packed"), [("plain", "codes"), ("one wide column", "float32"), ("far clusters", "float64")]
)
def test_a_filter_gives_way_only_when_it_rules_out_too_little(kind, last_packed):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(20_048, 64))
    if kind == "one wide column":
        Z[:, 0] = 300 * rng.choice([-1, 0, 1], len(Z))
    if kind == "far clusters":
        Z[:, 0] += 1e5 * rng.choice([-1, 0, 1], len(Z))
    X, queries = read_only(Z[:-48]), read_only(Z[-48:])
    index = Index(X, Euclidean(), "codes")
    assert_array_equal(index.nearest(queries, 5, 1), search(X, queries, 5, "direct"))
    assert index.brute.packed.stage == (last_packed if HAS_BYTE_PRODUCTS or kind != "plain" else "float32")


@pytest.mark.skipif(not HAS_BYTE_PRODUCTS, reason="needs 8-bit products")
@pytest.mark.parametrize(("spread", "stage"), [(1, "codes"), (300, "float32")])
def test_a_sample_shows_whether_codes_are_worth_packing(spread, stage, monkeypatch):
    monkeypatch.setattr(_brute, "TRIED_FROM_COST", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 64))
    X[:, 0] = spread * rng.choice([-1, 0, 1], len(X))
    index = Index(read_only(X), Euclidean(), "codes")
    index.plan(index.X[:50], 5, 1)
    assert index.brute.holds(stage)


def test_rows_of_zeros_do_not_defeat_the_filters_under_the_cosine():
    Z = np.random.default_rng(0).normal(size=(20_048, 32))
    Z[:-48:300] = 0
    X, queries = read_only(Z[:-48]), read_only(Z[-48:])
    index = Index(X, Cosine(), "codes")
    assert_array_equal(index.nearest(queries, 5, 1), search(X, queries, 5, "direct", Cosine()))
    assert not index.brute.failed


@slow
@pytest.mark.skipif("avx2" not in FEATURES or REGISTER_COUNT > 16, reason="for AVX2")
def test_the_float_tile_keeps_its_sums_in_registers(monkeypatch):
    fresh = kernel(_packed.filtered_scan.py_func)
    fresh._cache = NullCache()  # Cached code cannot be inspected.
    monkeypatch.setattr(_packed, "filtered_scan", fresh)
    search(np.eye(50), np.eye(50), 3, "float32")
    (code,) = fresh.inspect_asm().values()
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1$", code, re.MULTILINE)
    tiles = [body for _, body in loops if body.count("vfmadd") >= 12]
    assert tiles
    assert not any("%rsp" in body for body in tiles)


def test_parts_that_give_way_still_cover_each_row_once(direct, monkeypatch):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(60_012, 16))
    Z[:, 0] = 1000 * rng.choice([-1, 0, 1], len(Z))
    X, queries = read_only(Z[:-12]), read_only(Z[-12:])
    index = Index(X, Euclidean(), "codes")
    monkeypatch.setattr(_blocks, "THREADED_WORK", 0)
    assert_array_equal(index.nearest(queries, 5, 3)[1], np.argsort(direct(X, queries))[:, :5])
    assert index.brute.packed.stage != "codes"


def test_a_filter_that_gave_way_to_odd_queries_is_tried_again():
    X = read_only(np.random.default_rng(0).normal(size=(20_000, 64)))
    index = Index(X, Euclidean())
    index.nearest(X[:600], 3)
    first = index.brute.packed.stage
    index.nearest(read_only(X[:60] * 1e12), 3)
    assert first in index.brute.failed
    for _ in range(4):
        index.nearest(X[:2000], 3)
    assert index.brute.packed.stage == first


@pytest.mark.usefixtures("no_fallback")
@pytest.mark.parametrize("metric", [Euclidean(), Cosine()], ids=str)
@pytest.mark.parametrize("count", [2, pytest.param(30, marks=slow)])
def test_cells_lose_no_neighbour(awkward, metric, count, monkeypatch):
    monkeypatch.setattr(_costs, "ROUTING", 0)
    monkeypatch.setattr(_brute, "CELLS_REPAID", 0)
    monkeypatch.setattr(_brute, "MOST_SCATTER", np.inf)
    for seed in range(count):
        X, queries = awkward(seed, 1100 + seed, (2, 5, 3, 17)[seed % 4], 400)
        k = (3, 1, 40)[seed % 3]
        for method in ("codes", "float32") if metric == Euclidean() and count > 2 else ("codes",):
            index = Index(read_only(X), metric, method)
            assert_array_equal(index.nearest(read_only(queries), k), search(X, queries, k, "direct", metric))
            assert index.brute.cells is not None


def test_cells_are_kept_only_for_clusters_and_then_skip_most_panels(monkeypatch):
    monkeypatch.setattr(_costs, "ROUTING", 0)
    monkeypatch.setattr(_brute, "CELLS_REPAID", 0)
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(8000, 40))
    X = read_only(noise + 3 * rng.normal(size=(10, 40))[rng.integers(10, size=len(noise))])
    plain, index = Index(read_only(noise), Euclidean(), "codes"), Index(X, Euclidean(), "codes")
    plain.nearest(read_only(noise[:1000]), 2)
    assert plain.brute.cells is None
    reaches = index.nearest(X[:1000], 2)[0][:, 1] * index.brute.frame.scale
    cells = index.brute.cells
    (route,) = cells.routes(X[:1], index.brute.packed.chunks)
    ceilings = route.heights[0] + reaches[0] * route.spans
    assert np.mean(route.floors <= ceilings[cells.of_panel]) < 0.2
    assert_array_equal(index.nearest(X[:7], 4), search(X, X[:7], 4, "direct"))


@slow
def test_a_radius_search_through_cells(direct):
    rng = np.random.default_rng(0)
    X = read_only(rng.normal(size=(20_000, 16)) + 2 * rng.normal(size=(9, 16))[rng.integers(9, size=20_000)])
    index = Index(X, Euclidean(), "codes")
    _, indices, starts = index.within(X[:5000], 3.0, False)
    assert index.brute.cells is not None
    near = direct(X, X[:100]) <= 3
    assert_array_equal(np.diff(starts[:101]), near.sum(axis=1))
    assert_array_equal(indices[: starts[100]], np.nonzero(near)[1])


@pytest.mark.parametrize(("n_columns", "uses_tree"), [(2, True), (100, False)])
def test_auto_builds_what_the_queries_repay(n_columns, uses_tree):
    X = read_only(np.random.default_rng(0).normal(size=(20_000, n_columns)))
    index = Index(X, Euclidean())
    index.nearest(X[:1], 3)
    assert index.tree is None
    assert not index.brute.packed
    index.nearest(X[:3000], 3)
    assert (index.tree is not None) == uses_tree
    assert bool(index.brute.packed) != uses_tree


def test_single_queries_build_a_tree_once_they_repay_it_and_keep_no_cycle():
    X = read_only(np.random.default_rng(0).normal(size=(20_000, 2)))
    index = Index(X, Euclidean())
    assert [index.nearest(X[row : row + 1], 1)[1].item() for row in range(400)] == list(range(400))
    assert index.tree is not None
    alive = weakref.ref(index)
    del index
    assert alive() is None


@pytest.mark.parametrize("method", METHODS)
def test_ties_do_not_depend_on_method_batch_or_threads(method, direct):
    rng = np.random.default_rng(0)
    X, queries = rng.integers(0, 12, (50_000, 3)).astype(float), rng.integers(-2, 14, (100, 3)).astype(float)
    expected = np.argsort(direct(X, queries), axis=1, kind="stable")[:, :40]
    index = Index(read_only(X), Euclidean(), method)
    for n_jobs in (1, 2, 5):
        for batch in (1, 7, 100):
            assert_array_equal(index.nearest(read_only(queries[:batch]), 40, n_jobs)[1], expected[:batch])


@pytest.mark.parametrize("k", [1, 40, 41, 128, 129])
def test_the_shortlist_of_a_tree_gives_way_to_exact_distances_among_near_ties(k, direct):
    rng = np.random.default_rng(k)
    angles = rng.uniform(0, 7, 1500)
    X = np.vstack([np.column_stack([np.cos(angles), np.sin(angles)]), np.full((300, 2), 0.9)]).astype(
        np.float32
    )
    queries = np.vstack([1e-8 * rng.normal(size=(20, 2)), rng.normal(size=(20, 2))])
    expected = np.argsort(direct(X, queries), axis=1, kind="stable")[:, :k]
    assert_array_equal(search(X, queries, k, "tree")[1], expected)


def test_a_large_tree_takes_queries_in_its_own_order_and_returns_them_in_theirs():
    rng = np.random.default_rng(0)
    X, queries = rng.lognormal(0, 3, (70_000, 2)), rng.lognormal(0, 3, (5_000, 2))
    distances, indices = search(X, queries, 4, "tree")
    assert_array_equal((distances[::50], indices[::50]), search(X, queries[::50], 4, "direct"))


@pytest.mark.parametrize(
    "method",
    ["direct", "tree", "float32", *(pytest.param(name, marks=slow) for name in ("codes", "float64"))],
)
@pytest.mark.parametrize("radius", [0.0, 2.0, np.inf])
def test_radius_includes_its_edge(method, radius, direct):
    X = read_only(np.random.default_rng(0).integers(0, 9, (600, 3)).astype(float))
    table = direct(X, X)
    distances, indices, starts = Index(X, Euclidean(), method).within(X, radius, False)
    assert_array_equal(np.diff(starts), (table <= radius).sum(axis=1))
    assert_array_equal(indices, np.nonzero(table <= radius)[1])
    assert_array_equal(distances, table[table <= radius])


@pytest.mark.parametrize("method", ["direct", "tree", "float32"])
def test_each_query_may_have_its_own_radius(method, direct):
    rng = np.random.default_rng(0)
    X, radii = read_only(rng.normal(size=(900, 3))), rng.random(900)
    _, indices, starts = Index(X, Euclidean(), method).within(X, radii, False)
    near = direct(X, X) <= radii[:, None]
    assert_array_equal(np.diff(starts), near.sum(axis=1))
    assert_array_equal(indices, np.nonzero(near)[1])


@slow
@pytest.mark.parametrize("name", ["letter", "california", "mnist5k"])
def test_real_tables(name, data_folder, direct):
    Z = np.load(data_folder / "tables" / f"{name}.npz")["X"].astype(np.float32)
    X, queries = Z[1::2].copy(), Z[::100].copy()
    expected = np.argsort(direct(X, queries), axis=1, kind="stable")[:, :10]
    for method in METHODS:
        assert_array_equal(search(X, queries, 10, method)[1], expected, method)


@slow
@pytest.mark.skipif("avx2" not in FEATURES, reason="needs a CPU that can run AVX2 code")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx,+avx2,+fma"), ("generic", "")])
def test_on_narrower_cpus(name, features):
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "pytest", "-q", "-x", __file__]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
