"""Names for annotations."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: One dimension, float32 or float64.
Vector: TypeAlias = NDArray[Any]
#: Two dimensions, float32 or float64.
Matrix: TypeAlias = NDArray[Any]
#: Whole numbers, pointer-sized unless a docstring says otherwise.
Indices: TypeAlias = NDArray[Any]
#: Whatever a user passes as data: an array, a list, a frame or a series.
Data: TypeAlias = Any
