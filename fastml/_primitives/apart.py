"""Keeping a hot loop in a function of its own.

LLVM inlines even a large function into its only caller. Values that the caller needs later then hold
on to registers, and a tile that needs 15 of 16 is left to keep its sums in memory, at half the speed.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def stay_apart(_typing: Any) -> Any:
    """Forbid inlining the `helper(inline=False)` that calls this."""

    def generate(context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), generate
