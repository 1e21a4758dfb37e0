"""Nearest neighbours in few columns, where a tree skips most rows. `run` is as in the `knn` ladder."""

from fastml.ladders import knn
from fastml.ladders.knn import peers, problem
from fastml.ladders.registry import Ladder, Peer, Size, Version

LADDER = Ladder(
    name="knn_tree",
    title="k nearest neighbours in few columns: build a tree and search it",
    make=problem.make,
    expect=problem.expect,
    check=problem.check,
    sizes=(
        Size("10kx3", "quick", {"rows": 10_000, "columns": 3, "queries": 500}),
        Size("100kx3", "default", {"rows": 100_000, "columns": 3, "queries": 20_000}),
        Size("1Mx3", "full", {"rows": 1_000_000, "columns": 3, "queries": 200_000}, target=2),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_sweep", "numpy", up_to="quick"),
        Version("shipped", "shipped"),
    ),
    peers=(
        Peer("scikit-learn", "sklearn", peers.scikit_learn),
        Peer("scikit-learn-intelex", "sklearnex", peers.intelex),
        Peer("pykdtree", "pykdtree", peers.pykdtree),
        Peer("SciPy", "scipy", peers.scipy),
    ),
    awkward=knn.LADDER.awkward,
)
