from fastml._core.types import Matrix, Vector

def find_middle(sample: Matrix, middle: Vector, room: Vector, most_exponent: int) -> float: ...
def place_centres(
    centres: Matrix,
    origin: Vector,
    scale: float,
    values: Matrix,
    codes: Matrix,
    norms: Vector,
    code_length: float,
    largest: float,
    far: float,
) -> None: ...
