"""Counters in an int64 array that threads share. What a thread wrote before a change is visible after it."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _counter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic
def read_counter(_typing: Any, counters: Any, index: Any) -> Any:
    """Return `counters[index]` as it is now."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _counter(context, builder, signature, values)
        return builder.load_atomic(pointer, "acquire", 8, typ=context.get_value_type(types.int64))

    return types.int64(counters, types.intp), generate


@intrinsic
def add_one(_typing: Any, counters: Any, index: Any) -> Any:
    """Add one to `counters[index]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        one = context.get_constant(types.int64, 1)
        builder.atomic_rmw("add", _counter(context, builder, signature, values), one, "acq_rel")

    return types.void(counters, types.intp), generate


@intrinsic
def claim(_typing: Any, counters: Any, index: Any, seen: Any) -> Any:
    """Add one to `counters[index]` if it still equals `seen`. Of threads that race, one gets True."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, following = _counter(context, builder, signature, values), values[2].type(1)
        outcome = builder.cmpxchg(pointer, values[2], builder.add(values[2], following), "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, types.intp, types.int64), generate
