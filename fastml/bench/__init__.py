"""Check the ladders' versions, time them with pytest-benchmark, and show the results.

`cases` says what to time and `measure` times one case. `runner` does so in a fresh pytest process and
returns a `results.Run`, which `tables`, `charts` and `page` draw. All need the `bench` extra.
"""

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any

from fastml.bench.errors import require_extra

if TYPE_CHECKING:
    from fastml.bench.ranking import Ranking

__all__ = ["rank"]


def rank(ladder: str, version: Callable[..., Any] | str | PathLike[str], *, quick: bool = True) -> "Ranking":
    """Check your own version of a ladder's loop, and time it beside the others.

    Parameters
    ----------
    ladder : str
        The ladder's name, such as "knn".
    version : callable or path
        A function with the arguments of the ladder's `run`, or a .py or .pyx file that defines `run`.
    quick : bool, default=True
        Time the smallest size only.

    Returns
    -------
    Ranking
        Displays itself in a notebook. `correct` says whether every answer was right, `mistakes` says
        where not, and `run` holds the timings.
    """
    require_extra()
    from fastml.bench.ranking import rank_version

    return rank_version(ladder, version, quick=quick)
