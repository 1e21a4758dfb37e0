"""Loading `Lanes` from listed places of an array, so that each of several rows has a lane."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastml._primitives.lanes import INT32, Lanes, call_llvm, shuffle


def _address(context: Any, builder: Any, kind: Any, array: Any, index: list[Any]) -> Any:
    made = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(
        context, builder, kind, made, index, boundscheck=context.enable_boundscheck
    )


@intrinsic
def keep_rolled(_typing: Any) -> Any:
    """Stop the compiler from unrolling the loop around this call, which costs nothing at run time.

    Unrolling a loop that already fills the registers only spills them, and takes longer to compile.
    """

    def generate(_context: Any, builder: Any, _signature: Any, _given: Any) -> Any:
        call_llvm(builder, "llvm.sideeffect", ir.VoidType(), [], attrs=("convergent",))

    return types.void(), generate


@intrinsic
def listed(_typing: Any, places: Any, at: Any, like: Any) -> Any:
    """Return a tuple of the integers from `places[at]` on, one for each lane of `like`."""
    result = types.UniTuple(types.intp, like.count)

    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        indices = [builder.add(given[1], cgutils.intp_t(lane)) for lane in range(like.count)]
        loaded = [builder.load(_address(context, builder, places, given[0], [index])) for index in indices]
        return context.make_tuple(builder, result, [builder.sext(each, cgutils.intp_t) for each in loaded])

    return result(places, types.intp, like), generate


@intrinsic
def take(_typing: Any, array: Any, places: Any, column: Any) -> Any:
    """Return `array[place]`, or of a matrix `array[place, column]`, with a lane for each of `places`."""
    kind = Lanes(array.dtype, len(places))

    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        taken = ir.Constant(context.get_value_type(kind), ir.Undefined)
        for lane, place in enumerate(cgutils.unpack_tuple(builder, given[1])):
            pointer = _address(context, builder, array, given[0], [place, given[2]][: array.ndim])
            taken = builder.insert_element(taken, builder.load(pointer), INT32(lane))
        return taken

    return kind(array, places, column), generate


@intrinsic
def four_columns(_typing: Any, X: Any, rows: Any, column: Any) -> Any:
    """Return `X[rows, column + i]` for i in 0..3, given C-ordered X and a tuple of eight `rows`."""
    result = types.UniTuple(Lanes(X.dtype, 8), 4)

    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        four, parts = ir.VectorType(context.get_data_type(X.dtype), 4), []
        for row in cgutils.unpack_tuple(builder, given[1]):
            pointer = _address(context, builder, X, given[0], [row, given[2]])
            parts.append(builder.load(builder.bitcast(pointer, four.as_pointer()), typ=four, align=4))
        # Rows i and i + 4 are loaded side by side, so that no shuffle need cross a register's halves.
        a, b, c, d = (shuffle(builder, parts[i], parts[i + 4], list(range(8))) for i in range(4))
        columns = []
        for low in (0, 2):
            order = [half + low + lane for half in (0, 4) for lane in (0, 8, 1, 9)]
            left, right = shuffle(builder, a, b, order), shuffle(builder, c, d, order)
            for pair in (0, 2):
                order = [half + pair + lane for half in (0, 4) for lane in (0, 1, 8, 9)]
                columns.append(shuffle(builder, left, right, order))
        return context.make_tuple(builder, result, columns)

    return result(X, rows, types.intp), generate
