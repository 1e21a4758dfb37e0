"""F1 of each class: `run(truth, predicted)` returns 2 hits / (true rows + predictions) for each label."""

from functools import partial

from fastml._core.types import Indices, Vector
from fastml.ladders import confusion
from fastml.ladders.checks import require_close
from fastml.ladders.registry import Ladder, Peer, Size, Version


def expect(truth: Indices, predicted: Indices) -> Vector:
    """Return the scores from the whole confusion matrix."""
    table = confusion.expect(truth, predicted)
    return 2 * table.diagonal() / (table.sum(axis=0) + table.sum(axis=1))


def scikit_learn(truth: Indices, predicted: Indices) -> Vector:
    from sklearn.metrics import f1_score

    return f1_score(truth, predicted, average=None)


LADDER = Ladder(
    name="f1",
    title="F1: three counts for each class",
    make=confusion.make,
    expect=expect,
    check=partial(require_close, what="F1"),
    sizes=(
        Size("100k", "quick", {"rows": 100_000}),
        Size("1M", "default", {"rows": 1_000_000}),
        Size("5M", "full", {"rows": 5_000_000}, target=20),
    ),
    versions=(
        Version("python_loops", "naive", up_to="quick"),
        Version("numpy_bincount", "numpy", up_to="default"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("scikit-learn", "sklearn", scikit_learn),),
    awkward={"two classes": partial(confusion.make, 31, 2)},
)
