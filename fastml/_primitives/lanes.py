"""`Lanes`: a Numba type for a few numbers held in vector registers, and its arithmetic.

All of it is generic LLVM, so the same source serves AVX-512, AVX2, SSE and Arm. A value may span
several registers. `+ - * /`, `abs`, `v[i]` and comparisons work lane by lane; a scalar operand is cast
to the lanes' dtype and repeated. A comparison gives a mask for `select`, `bits`, `&` and `|`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastml._core.cpu import REGISTER_BYTES

INT32 = ir.IntType(32)


class Lanes(types.Type):
    """`count` values of one dtype."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype} x {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


def llvm_suffix(kind: Any) -> str:
    """Return how the names of LLVM's overloaded intrinsics spell a type, such as v8f32."""
    return (
        f"v{kind.count}{kind.element.intrinsic_name}"
        if isinstance(kind, ir.VectorType)
        else kind.intrinsic_name
    )


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any], **options: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **options)


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    """Emit a choice of lanes from two values laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(order)), order))


def as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    """Emit `value` as `wanted`: a scalar is cast and repeated."""
    if isinstance(given, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.dtype), INT32(0))
    return shuffle(builder, first, empty, [0] * wanted.count)


def cast_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """Emit a change of dtype from `given` to `wanted`. Floats become integers by truncation."""
    target = ir.VectorType(context.get_value_type(wanted), value.type.count)
    from_float, to_float = isinstance(given, types.Float), isinstance(wanted, types.Float)
    if value.type == target:
        return value
    if from_float and to_float:
        return (builder.fpext if wanted.bitwidth > given.bitwidth else builder.fptrunc)(value, target)
    if from_float:
        return builder.fptosi(value, target)
    signed = getattr(given, "signed", False)
    if to_float:
        return (builder.sitofp if signed else builder.uitofp)(value, target)
    if target.element.width < value.type.element.width:
        return builder.trunc(value, target)
    return (builder.sext if signed else builder.zext)(value, target)


def _common(*operands: Any) -> Lanes | None:
    """Return the one Lanes type among operands that are otherwise scalars; None if there is no such type."""
    kinds = {operand for operand in operands if not isinstance(operand, types.Number)}
    return kinds.pop() if len(kinds) == 1 and all(isinstance(kind, Lanes) for kind in kinds) else None


def _lane_by_lane(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator for `emit(builder, dtype, *operands)`, with scalars repeated."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = next(operand for operand in signature.args if isinstance(operand, Lanes))
        operands = [
            as_lanes(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True)
        ]
        return emit(builder, kind.dtype, *operands)

    return generate


def _binary(function: Any, emit: Callable[..., Any], *, mask: bool = False) -> None:
    @type_callable(function)
    def infer(_context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            kind = _common(a, b)
            return Lanes(types.boolean, kind.count) if kind is not None and mask else kind

        return result

    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *operands)(_lane_by_lane(emit))


def _instruction(on_floats: str, on_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return getattr(builder, on_floats if isinstance(dtype, types.Float) else on_integers)(a, b)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):  # As in Python, only != holds for NaN.
            return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return emit


def _keep_if(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(_comparison(symbol)(builder, dtype, a, b), a, b)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", "sdiv"),
    "and": ("and_", "and_"),
    "or": ("or_", "or_"),
    "lshift": ("shl", "shl"),
    "rshift": ("ashr", "ashr"),
}.items():
    _binary(getattr(operator, f"__{_name}__"), _instruction(*_instructions))
    _binary(getattr(operator, f"__i{_name}__"), _instruction(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary(getattr(operator, _name), _comparison(_symbol), mask=True)


def _float_intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, _dtype: Any, *operands: Any) -> Any:
        kind = operands[0].type
        return call_llvm(builder, f"llvm.{name}.{llvm_suffix(kind)}", kind, list(operands))

    return emit


for _function, _emit in (
    (abs, _float_intrinsic("fabs")),
    (operator.neg, lambda builder, _, v: builder.fneg(v)),
):
    type_callable(_function)(lambda _context: lambda v: _common(v))
    lower_builtin(_function, Lanes)(_lane_by_lane(_emit))


@type_callable(operator.getitem)
def _infer_lane(_context: Any) -> Any:
    return lambda v, i: v.dtype if isinstance(v, Lanes) and isinstance(i, types.Integer) else None


@lower_builtin(operator.getitem, Lanes, types.Integer)
def _lane(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


def _typed(emit: Callable[..., Any], *operands: Any) -> Any:
    kind = _common(*operands)
    return None if kind is None else (kind(*operands), _lane_by_lane(emit))


@intrinsic(prefer_literal=True)
def zeros(_typing: Any, dtype: Any, registers: Any) -> Any:
    """Return zeros that fill a constant number of registers. `dtype` is as `np.float32` or `X.dtype`."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    kind = Lanes(dtype.dtype, registers.literal_value * REGISTER_BYTES * 8 // dtype.dtype.bitwidth)
    return kind(dtype, registers), lambda context, *_: ir.Constant(context.get_value_type(kind), None)


@intrinsic
def width(_typing: Any, v: Any) -> Any:
    """Return the number of lanes, a constant to the compiler."""
    return types.intp(v), lambda context, *_: context.get_constant(types.intp, v.count)


@intrinsic
def positions(_typing: Any, like: Any) -> Any:
    """Return 0, 1, 2, ... shaped as `like`."""
    return like(like), lambda context, *_: ir.Constant(context.get_value_type(like), list(range(like.count)))


@intrinsic
def repeat(_typing: Any, scalar: Any, like: Any) -> Any:
    """Return `scalar` in every lane of a value shaped as `like`."""
    return _typed(lambda _builder, _dtype, repeated, _like: repeated, scalar, like)


@intrinsic
def convert(_typing: Any, v: Any, dtype: Any) -> Any:
    """Return the same number of lanes in another dtype."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return cast_lanes(context, builder, values[0], v.dtype, dtype.dtype)

    return Lanes(dtype.dtype, v.count)(v, dtype), generate


@intrinsic
def reinterpret(_typing: Any, v: Any, dtype: Any) -> Any:
    """Return the same bits read as another dtype."""
    kind = Lanes(dtype.dtype, v.count * v.dtype.bitwidth // dtype.dtype.bitwidth)
    return kind(v, dtype), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(kind)
    )


@intrinsic
def fma(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, in one instruction where the CPU has it."""
    return _typed(_float_intrinsic("fmuladd"), a, b, c)


@intrinsic
def sqrt(_typing: Any, v: Any) -> Any:
    """Return each lane's square root."""
    return _typed(_float_intrinsic("sqrt"), v)


@intrinsic
def minimum(_typing: Any, a: Any, b: Any) -> Any:
    """Return a where a < b, else b: a NaN in `b` is kept, one in `a` is not."""
    return _typed(_keep_if("<"), a, b)


@intrinsic
def maximum(_typing: Any, a: Any, b: Any) -> Any:
    """Return a where a > b, else b: a NaN in `b` is kept, one in `a` is not."""
    return _typed(_keep_if(">"), a, b)


@intrinsic
def select(_typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return a where `mask` holds, else b."""
    kind = _common(a, b)
    if kind is None or mask != Lanes(types.boolean, kind.count):
        return None

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        chosen, other = (
            as_lanes(context, builder, values[1], a, kind),
            as_lanes(context, builder, values[2], b, kind),
        )
        return builder.select(values[0], chosen, other)

    return kind(mask, a, b), generate


@intrinsic
def bits(_typing: Any, mask: Any) -> Any:
    """Return a mask of at most 64 lanes as an int64, with lane 0 in the lowest bit."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), ir.IntType(64))

    return (types.int64(mask), generate) if mask.dtype == types.boolean and mask.count <= 64 else None


@intrinsic
def lowest_bit(_typing: Any, word: Any) -> Any:
    """Return the position of the lowest set bit. `word ^= 1 << position` then clears it."""
    return word(word), lambda _context, builder, _, values: builder.cttz(values[0], cgutils.false_bit)


def _fold(v: Lanes, emit: Callable[..., Any]) -> Any:
    """Type a reduction that combines the two halves of `v` until one lane is left: a fixed order."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            low = shuffle(builder, value, value, list(range(half)))
            value = emit(builder, v.dtype, low, shuffle(builder, value, value, list(range(half, 2 * half))))
        return builder.extract_element(value, INT32(0))

    return (v.dtype(v), generate) if v.count.bit_count() == 1 else None


@intrinsic
def total(_typing: Any, v: Any) -> Any:
    """Return the sum of the lanes."""
    return _fold(v, _instruction("fadd", "add"))


@intrinsic
def four_totals(_typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the `total` of each of four float values as four lanes, in fewer steps than one by one."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        halves = [shuffle(builder, values[i], values[i + 1], list(range(2 * a.count))) for i in (0, 2)]
        value, half = shuffle(builder, halves[0], halves[1], list(range(4 * a.count))), a.count
        while half := half // 2:
            low = [lane for lane in range(value.type.count) if not lane & half]
            high = [lane + half for lane in low]
            value = builder.fadd(shuffle(builder, value, value, low), shuffle(builder, value, value, high))
        return value

    return Lanes(a.dtype, 4)(a, b, c, d), generate


@intrinsic
def smallest(_typing: Any, v: Any) -> Any:
    """Return the smallest lane."""
    return _fold(v, _keep_if("<"))


@intrinsic
def largest(_typing: Any, v: Any) -> Any:
    """Return the largest lane."""
    return _fold(v, _keep_if(">"))
