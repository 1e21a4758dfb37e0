"""Sums and products with their rounding errors, for arithmetic in pairs of floats (about 32 digits)."""

from typing import Any

from numba.extending import intrinsic

from fastml._core.compile import helper
from fastml._primitives.lanes import call_llvm, llvm_suffix

#: Added to a float32 under 2**22, this rounds it to an integer, which the sum holds in its low bits.
ROUNDER = 1.5 * 2.0**23


@intrinsic
def _fused(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c with one rounding on every CPU, which `lanes.fma` does not promise."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kind = values[0].type
        return call_llvm(builder, f"llvm.fma.{llvm_suffix(kind)}", kind, list(values))

    return (a(a, b, c), generate) if a == b == c else None


@helper
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Return a + b and what rounding took from it. Python can call this too, on arrays."""
    rounded = a + b
    from_b = rounded - a
    return rounded, (a - (rounded - from_b)) + (b - from_b)


@helper
def two_product(a: Any, b: Any) -> tuple[Any, Any]:
    """Return a * b and what rounding took from it, for two float64 or two sets of lanes."""
    rounded = a * b
    return rounded, _fused(a, b, -rounded)


@helper
def add_product(high: Any, low: Any, x: Any, factor: Any, factor_low: Any) -> tuple[Any, Any]:
    """Return the pair (high + low) + x * (factor + factor_low)."""
    product, product_error = two_product(x, factor)
    high, sum_error = two_sum(high, product)
    return high, low + (sum_error + (product_error + x * factor_low))
