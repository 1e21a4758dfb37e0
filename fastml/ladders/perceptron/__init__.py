"""Rosenblatt's rule: `run(X, y, epochs, seed)` returns the weights, then the bias. `y` holds 0 and 1."""

from functools import partial
from typing import Any

from fastml.ladders.perceptron.problem import and_gate, check, expect, make, scikit_learn
from fastml.ladders.registry import Ladder, Peer, Size, Version, Work


def work(rows: int, columns: int, epochs: int, **_: Any) -> Work:
    """One dot product for each row in each epoch, and the row read once for it."""
    return Work(flops=2 * epochs * rows * columns, bytes_moved=8 * epochs * rows * (columns + 1))


_DEFAULT = {"rows": 200_000, "columns": 50, "epochs": 2}
_FULL = {"rows": 1_000_000, "columns": 50, "epochs": 5}

LADDER = Ladder(
    name="perceptron",
    title="Perceptron: epochs of Rosenblatt's rule",
    make=make,
    expect=expect,
    check=check,
    sizes=(
        Size("4kx50", "quick", {"rows": 4_000, "columns": 50, "epochs": 2}),
        Size("200kx50", "default", _DEFAULT),
        Size(
            "hostile",
            "default",
            {"rows": 10_000, "columns": 50, "epochs": 5, "shuffle": False, "flipped": 0.5},
        ),
        Size("1Mx50", "full", _FULL, target=5),
        Size("1Mx50-in-order", "full", _FULL | {"shuffle": False}, target=2.5),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_rows", "step", up_to="quick"),
        Version("numpy_lookahead", "numpy"),
        Version("cython_untyped", "failed", up_to="quick"),
        Version("cython_scalars", "step", up_to="quick"),
        Version("cython_views", "step"),
        Version("cython_loops", "step"),
        Version("numba_loops", "step"),
        Version("numba_prange", "failed", up_to="quick"),
        Version("numba_fastmath", "ordinary"),
        Version("cython_four_rows", "ordinary"),
        Version("numba_touch", "failed"),
        Version("numba_prefetch", "step"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("scikit-learn", "sklearn", scikit_learn),),
    work=work,
    sweep=tuple(_DEFAULT | {"rows": 80 * 4**power} for power in range(7)),
    awkward={
        "scores of exactly zero": and_gate,
        "one column": partial(make, 40, 1, 2, flipped=0.2),
        "an odd number of rows, with mistakes in a row": partial(make, 131, 13, 3, flipped=0.5),
    },
)
