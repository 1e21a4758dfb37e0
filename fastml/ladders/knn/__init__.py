"""Exact nearest neighbours: `run(X, queries, k)` returns each query's k nearest rows, nearest first."""

from functools import partial
from typing import Any

from fastml.ladders.knn import peers, problem
from fastml.ladders.registry import Ladder, Peer, Size, Version, Work


def work(rows: int, columns: int, queries: int, **_: Any) -> Work:
    """One multiply-add for each column of each pair. Only a filter on narrower numbers can need less."""
    return Work(2 * rows * columns * queries, 4 * (rows + queries) * columns, "float32")


_DEFAULT = {"rows": 20_000, "columns": 32, "queries": 600}

LADDER = Ladder(
    name="knn",
    title="k nearest neighbours: exact search",
    make=problem.make,
    expect=problem.expect,
    check=problem.check,
    sizes=(
        Size("1kx32", "quick", {"rows": 1_000, "columns": 32, "queries": 24}),
        Size("20kx32", "default", _DEFAULT),
        Size("hostile", "default", _DEFAULT | {"approaching": True}),
        Size("100kx32", "full", {"rows": 100_000, "columns": 32, "queries": 5_000}, target=4),
        Size("100kx128", "full", {"rows": 100_000, "columns": 128, "queries": 5_000}, target=4),
        Size("60kx784", "full", {"rows": 60_000, "columns": 784, "queries": 2_000}, target=3),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_broadcast", "step", up_to="default"),
        Version("numpy_matmul", "step", up_to="default"),
        Version("numpy_partition", "numpy", up_to="default"),
        Version("numba_loops", "step", up_to="default"),
        Version("cython_loops", "step", up_to="default"),
        Version("numba_top_k", "step", up_to="default"),
        Version("numba_early_exit", "failed", up_to="default"),
        Version("numba_fastmath", "step", up_to="default"),
        Version("numba_panels", "step", up_to="default"),
        Version("numba_prange", "ordinary", up_to="default"),
        Version("cython_panels", "ordinary", up_to="default"),
        Version("vectors", "step", up_to="default"),
        Version("register_tile", "step", up_to="default"),
        Version("tile_threads", "step"),
        Version("exact_recheck", "step"),
        Version("shipped", "shipped"),
    ),
    peers=(
        Peer("scikit-learn", "sklearn", peers.scikit_learn),
        Peer("scikit-learn-intelex", "sklearnex", peers.intelex),
        Peer("faiss", "faiss", peers.faiss),
    ),
    work=work,
    sweep=tuple(_DEFAULT | {"rows": 128 * 4**power, "queries": 60} for power in range(7)),
    awkward={
        "k equal to the number of rows": partial(problem.make, 9, 3, 2, k=9),
        "one column, one query and k = 1": partial(problem.make, 50, 1, 1, k=1),
        "a shape that no panel or vector width divides": partial(problem.make, 263, 13, 7),
        "repeated rows": problem.repeated_rows,
        "rows far from the origin": problem.far_from_origin,
        "two tight clusters far apart": problem.far_apart,
    },
)
