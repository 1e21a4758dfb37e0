from fastml._core.types import Matrix, Vector

def move_to_means(
    centres: Matrix,
    scale: float,
    offsets: Matrix,
    tallies: Matrix,
    peaks: Matrix,
    shifts: Vector,
    cancelled: float,
) -> bool: ...
def travel(shifts: Vector, travelled: Vector, slack: float) -> None: ...
def mean_variance(centres: Matrix, scale: float, tallies: Matrix) -> float: ...
