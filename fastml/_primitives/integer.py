"""Dot products of bytes: the one place where fastml names a CPU's own instructions.

Each 32-bit lane holds four bytes. VNNI's `vpdpbusd` and Arm's `sdot` add their four products to the
lane. AVX2 has `vpmaddubsw`, which adds them two by two into the lane's 16-bit halves. Sums there may wrap
around on the way: the result is still right if the true sum of each half fits 16 bits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastml._core.cpu import FEATURES, REGISTER_BYTES
from fastml._primitives.lanes import Lanes, as_lanes, call_llvm, shuffle

_WIDE, _ARM = REGISTER_BYTES == 64, "dotprod" in FEATURES
#: LLVM ends the process if asked for an instruction that the CPU lacks, so check this first.
HAS_BYTE_PRODUCTS = _ARM or ("avx512bw" if _WIDE else "avx2") in FEATURES
#: Whether sums take whole lanes, or 16-bit halves.
HAS_WHOLE_SUMS = _ARM or (HAS_BYTE_PRODUCTS and ("avx512vnni" if _WIDE else "avxvnni") in FEATURES)
#: Signed bytes may be this large, and unsigned ones twice as large. `sdot` reads both sides as signed,
#: and in a 16-bit half two products of 180 x 90 just fit.
LARGEST_BYTE = 63 if _ARM else 127 if HAS_WHOLE_SUMS else 90

_SDOT = "llvm.aarch64.neon.sdot.v4i32.v16i8"
_VPDPBUSD = f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}"
_VPMADDUBSW = "llvm.x86.avx512.pmaddubs.w.512" if _WIDE else "llvm.x86.avx2.pmadd.ub.sw"
_VPMADDWD = "llvm.x86.avx512.pmaddw.d.512" if _WIDE else "llvm.x86.avx2.pmadd.wd"
_BYTES, _HALVES, _WORDS = (ir.VectorType(ir.IntType(8 * n), REGISTER_BYTES // n) for n in (1, 2, 4))


def _by_register(builder: Any, emit: Any, *values: Any) -> Any:
    """Emit `emit(builder, *values)` on one register of each value at a time, and join the results."""
    count = values[0].type.count
    if count == _WORDS.count:
        return emit(builder, *values)
    low, high = (
        _by_register(builder, emit, *(shuffle(builder, value, value, list(lanes)) for value in values))
        for lanes in (range(count // 2), range(count // 2, count))
    )
    return shuffle(builder, low, high, list(range(count)))


def _add_products(builder: Any, unsigned: Any, signed: Any, sums: Any) -> Any:
    operands = [builder.bitcast(unsigned, _BYTES), builder.bitcast(signed, _BYTES)]
    if _ARM:
        return call_llvm(builder, _SDOT, _WORDS, [sums, *operands])
    if HAS_WHOLE_SUMS:
        return call_llvm(builder, _VPDPBUSD, _WORDS, [sums, unsigned, signed])
    pairs = call_llvm(builder, _VPMADDUBSW, _HALVES, operands)
    return builder.bitcast(builder.add(builder.bitcast(sums, _HALVES), pairs), _WORDS)


def _add_halves(builder: Any, sums: Any) -> Any:
    ones = ir.Constant(_HALVES, [1] * _HALVES.count)
    return call_llvm(builder, _VPMADDWD, _WORDS, [builder.bitcast(sums, _HALVES), ones])


def _can_hold_bytes(kind: Any) -> bool:
    return HAS_BYTE_PRODUCTS and isinstance(kind, Lanes) and kind.dtype == types.int32


@intrinsic
def add_byte_products(_typing: Any, unsigned: Any, signed: Any, sums: Any) -> Any:
    """Add the products of an int32's unsigned bytes with each lane's signed bytes to that lane's sum."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        repeated = as_lanes(context, builder, values[0], unsigned, sums)
        return _by_register(builder, _add_products, repeated, *values[1:])

    return (sums(unsigned, sums, sums), generate) if _can_hold_bytes(sums) else None


@intrinsic
def whole_sums(_typing: Any, sums: Any) -> Any:
    """Return what `add_byte_products` has summed as one int32 a lane."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return values[0] if HAS_WHOLE_SUMS else _by_register(builder, _add_halves, values[0])

    return (sums(sums), generate) if _can_hold_bytes(sums) else None
