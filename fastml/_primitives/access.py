"""Moving `Lanes` between arrays and registers, and asking the cache for memory ahead of use.

An index is an integer or a tuple with one integer per axis, never negative; lanes run along the last
axis of a C-ordered array. With `NUMBA_BOUNDSCHECK=1` the first and last lane are checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic

from fastml._primitives.lanes import INT32, Lanes, as_lanes, call_llvm, cast_lanes, llvm_suffix


def _require_lanes_fit(array: Any, lanes: Lanes, *, writing: bool) -> None:
    if array.layout != "C":
        raise TypingError(f"lanes need a C-ordered array, not {array}")
    if writing and not (array.mutable and array.dtype == lanes.dtype):
        raise TypingError(f"cannot store {lanes} in {array}; it must be writable and of that dtype")
    if array.dtype != lanes.dtype and array.dtype.bitwidth >= lanes.dtype.bitwidth:
        raise TypingError(f"loading {lanes} from {array} would lose digits; use convert")


def _address(context: Any, builder: Any, signature: Any, values: Any, span: Any = None) -> Any:
    """Emit the address of `array[index]`, the first two arguments, checking `span` entries from there."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    if isinstance(index_kind, types.BaseTuple):
        given = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    else:
        given = zip([values[1]], [index_kind], strict=True)
    index = [context.cast(builder, value, own, types.intp) for value, own in given]
    if len(index) != kind.ndim:
        raise TypingError(f"{kind} needs {kind.ndim} indices")
    if span is not None and context.enable_boundscheck:
        with builder.if_then(builder.icmp_signed(">", span, span.type(0))):
            last = builder.add(index[-1], builder.sub(span, span.type(1)))
            for corner in (index, [*index[:-1], last]):
                cgutils.get_item_pointer(context, builder, kind, array, corner, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _lanes_address(context: Any, builder: Any, signature: Any, values: Any, count: int, span: Any) -> Any:
    stored = ir.VectorType(context.get_data_type(signature.args[0].dtype), count)
    return builder.bitcast(_address(context, builder, signature, values, span), stored.as_pointer()), stored


def _first(context: Any, builder: Any, wanted: Any, count: int) -> tuple[Any, Any]:
    """Emit the mask of the first `wanted` of `count` lanes, and their number clamped to 0..count."""
    span = builder.select(builder.icmp_signed("<", wanted, wanted.type(count)), wanted, wanted.type(count))
    span = builder.select(builder.icmp_signed("<", span, span.type(0)), span.type(0), span)
    limit = as_lanes(context, builder, span, types.intp, Lanes(types.int32, count))
    return builder.icmp_signed("<", ir.Constant(limit.type, list(range(count))), limit), span


@intrinsic
def load(_typing: Any, array: Any, index: Any, like: Any) -> Any:
    """Return entries from `array[index]` on, shaped as `like`. A narrower dtype is widened."""
    _require_lanes_fit(array, like, writing=False)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, stored = _lanes_address(
            context, builder, signature, values, like.count, cgutils.intp_t(like.count)
        )
        loaded = builder.load(pointer, typ=stored, align=array.dtype.bitwidth // 8)
        return cast_lanes(context, builder, loaded, array.dtype, like.dtype)

    return like(array, index, like), generate


@intrinsic
def load_first(_typing: Any, array: Any, index: Any, like: Any, count: Any) -> Any:
    """As `load`, but read at most `count` entries and leave the other lanes zero.

    Zen 5 does not prefetch for these loads: a loop that reads memory only through them must ask ahead.
    """
    _require_lanes_fit(array, like, writing=False)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask, span = _first(context, builder, values[3], like.count)
        pointer, stored = _lanes_address(context, builder, signature, values, like.count, span)
        arguments = [pointer, INT32(array.dtype.bitwidth // 8), mask, ir.Constant(stored, None)]
        loaded = call_llvm(builder, f"llvm.masked.load.{llvm_suffix(stored)}.p0", stored, arguments)
        return cast_lanes(context, builder, loaded, array.dtype, like.dtype)

    return like(array, index, like, types.intp), generate


@intrinsic
def store(_typing: Any, array: Any, index: Any, v: Any) -> Any:
    """Write the lanes to `array[index]` and the entries after it."""
    _require_lanes_fit(array, v, writing=True)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, _ = _lanes_address(context, builder, signature, values, v.count, cgutils.intp_t(v.count))
        builder.store(values[2], pointer, align=array.dtype.bitwidth // 8)

    return types.void(array, index, v), generate


@intrinsic
def store_first(_typing: Any, array: Any, index: Any, v: Any, count: Any) -> Any:
    """As `store`, but write at most `count` lanes. Slow on AMD before Zen 4: keep it for the edges."""
    _require_lanes_fit(array, v, writing=True)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask, span = _first(context, builder, values[3], v.count)
        pointer, stored = _lanes_address(context, builder, signature, values, v.count, span)
        arguments = [values[2], pointer, INT32(array.dtype.bitwidth // 8), mask]
        call_llvm(builder, f"llvm.masked.store.{llvm_suffix(stored)}.p0", ir.VoidType(), arguments)

    return types.void(array, index, v, types.intp), generate


@intrinsic
def entry(_typing: Any, array: Any, index: Any) -> Any:
    """Return `array[index]`, in any layout, without the test for a negative index that Numba adds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, signature, values, cgutils.intp_t(1))
        return context.unpack_value(builder, array.dtype, pointer)

    return array.dtype(array, index), generate


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of `array[index]`. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        for_reading, keep_in_all_levels, as_data = INT32(0), INT32(3), INT32(1)
        call_llvm(
            builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, for_reading, keep_in_all_levels, as_data]
        )

    return types.void(array, index), generate
