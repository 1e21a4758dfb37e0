from typing import Any

from fastml._core.types import Indices, Matrix, Vector

class Seeds:
    chosen: Any
    near: Any
    def __init__(
        self,
        weights: Vector,
        n_seeds: int,
        uniform: Matrix,
        candidates: Indices,
        gaps: Matrix,
        unreached: float,
    ) -> None: ...
    def draw(self, turn: int) -> None: ...
    def choose(self, turn: int) -> None: ...
