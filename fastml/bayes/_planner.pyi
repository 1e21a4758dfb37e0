from typing import Any

from fastml.bayes._model import Model

class Planner:
    n_hidden: int
    def __init__(self, model: Model, targets: tuple[int, ...] | None, observed: frozenset[int]) -> None: ...
    def steps(self, most_entries: float) -> tuple[Any, int, int, int, int]: ...
