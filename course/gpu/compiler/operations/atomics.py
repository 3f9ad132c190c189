"""cuda.atomic: each operation reads an element, stores a new value and returns the old one."""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.registry import cpu_target

from course.gpu import layout
from course.gpu.compiler import access, indexing
from course.gpu.compiler.emitter import Emitter
from course.gpu.compiler.native import I64
from course.gpu.compiler.operations.common import require
from course.gpu.compiler.types import KernelArray, Operation, Plan, refuse

UNSIGNED = (types.uint32, types.uint64)
INTEGERS = (types.int32, types.int64, *UNSIGNED)
NUMBERS = (types.float32, types.float64, *INTEGERS)

Combine = Callable[..., Any]  # (builder, element type, old value, operands...) -> new value


def _arithmetic(on_integers: str, on_floats: str = "") -> Combine:
    def combine(builder: Any, kind: Any, old: Any, value: Any) -> Any:
        if isinstance(kind, types.Integer):
            return getattr(builder, on_integers)(old, value)
        # Freezing keeps a product in `value` from being fused into the sum.
        return getattr(builder, on_floats)(old, builder.freeze(value))

    return combine


def _extreme(order: str, replaces_nan: bool) -> Combine:
    def combine(builder: Any, kind: Any, old: Any, value: Any) -> Any:
        if isinstance(kind, types.Integer):
            compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
            return builder.select(compare(order, value, old), value, old)
        better = builder.fcmp_ordered(order, value, old)
        if replaces_nan:
            better = builder.or_(better, builder.fcmp_unordered("uno", old, old))
        return builder.select(better, value, old)

    return combine


def _increment(builder: Any, kind: Any, old: Any, limit: Any) -> Any:
    wraps = builder.icmp_unsigned(">=", old, limit)
    return builder.select(wraps, old.type(0), builder.add(old, old.type(1)))


def _decrement(builder: Any, kind: Any, old: Any, limit: Any) -> Any:
    less = builder.sub(old, old.type(1))
    return builder.select(builder.icmp_unsigned(">=", less, limit), limit, less)


def _swap_if(builder: Any, kind: Any, old: Any, expected: Any, value: Any) -> Any:
    return builder.select(builder.icmp_unsigned("==", old, expected), value, old)


def _as_index(kind: Any) -> Any:
    """Unlike plain indexing, an atomic takes a float, and cuts off its fraction."""
    return types.int64 if isinstance(kind, types.Float) else kind


def _flushed(builder: Any, value: Any, wanted: Any) -> Any:
    """With `wanted`, a float32 too small to be normal becomes zero, and keeps its sign."""
    size = builder.intrinsic("llvm.fabs.f32", value.type, value)
    tiny = builder.and_(wanted, builder.fcmp_ordered("<", size, value.type(2.0**-126)))
    return builder.select(tiny, builder.fmul(value, value.type(0)), value)


@functools.cache
def _updater(name: str, element: Any) -> Any:
    def update(emitter: Emitter, place: access.View, old: Any, *values: Any) -> Any:
        builder, combine = emitter.builder, _ATOMICS[name][0]
        if (name, element) != ("add", types.float32):
            return combine(builder, element, old, *values)
        # Global memory's own adder does this. Its regions come first.
        is_global = builder.icmp_signed("<", place.region, emitter.get("global_regions"))
        terms = (_flushed(builder, term, is_global) for term in (old, *values))
        return _flushed(builder, combine(builder, element, *terms), is_global)

    return update


def _plan(name: str, array: Any, index: Any, operands: tuple[Any, ...]) -> Plan:
    allowed = _ATOMICS[name][1]
    title = f"cuda.atomic.{name}"
    if not isinstance(array, KernelArray):
        refuse(f"{title} takes an array and an index, as two arguments, not one element")
    require(f"{title} works on an array that", array.dtype, *allowed)
    access.require_writable(array)
    if isinstance(index, types.BaseTuple):
        if array.ndim == 1:
            refuse(f"{title} takes a plain index for a 1-D array, not a tuple")
        index = types.BaseTuple.from_types([_as_index(each) for each in index])
    element, select = indexing.selection(array, index := _as_index(index))
    if element != array.dtype:
        refuse(f"{title} needs one integer index for each of the array's {array.ndim} dimensions")
    if any(cpu_target.typing_context.can_convert(each, element) is None for each in operands):
        refuse(f"{title} needs a number that fits an element of type {element}")

    def emit(emitter: Emitter, target: Any, key: Any, *values: Any) -> Any:
        kind = layout.EXCHANGE if name == "exch" else layout.ATOMIC
        place = select(emitter, target, key)
        return access.update(emitter, place, kind, _updater(name, element), *values)

    return Plan(element, (array, index, *[element] * len(operands)), emit)


_ATOMICS: dict[str, tuple[Combine, tuple[Any, ...]]] = {
    "add": (_arithmetic("add", "fadd"), NUMBERS),
    "sub": (_arithmetic("sub", "fsub"), NUMBERS),
    "and_": (_arithmetic("and_"), INTEGERS),
    "or_": (_arithmetic("or_"), INTEGERS),
    "xor": (_arithmetic("xor"), INTEGERS),
    "max": (_extreme(">", replaces_nan=False), NUMBERS),
    "min": (_extreme("<", replaces_nan=False), NUMBERS),
    "nanmax": (_extreme(">", replaces_nan=True), NUMBERS),
    "nanmin": (_extreme("<", replaces_nan=True), NUMBERS),
    "inc": (_increment, UNSIGNED),
    "dec": (_decrement, UNSIGNED),
    "exch": (lambda builder, kind, old, value: value, INTEGERS),
    "cas": (_swap_if, INTEGERS),
}


def _with_one_operand(name: str) -> Operation:
    return Operation(lambda ary, idx, val: _plan(name, ary, idx, (val,)), f"cuda.atomic.{name}")


def _compare_and_swap(ary: Any, old: Any, val: Any) -> Plan:
    plan = _plan("cas", ary, types.int64, (old, val))
    parameters = (ary, *plan.parameters[2:])
    return Plan(plan.result, parameters, lambda e, array, *rest: plan.emit(e, array, I64(0), *rest))


OPERATIONS = {name: _with_one_operand(name) for name in _ATOMICS} | {
    "cas": Operation(
        lambda ary, idx, old, val: _plan("cas", ary, idx, (old, val)), "cuda.atomic.cas"
    ),
    "compare_and_swap": Operation(_compare_and_swap, "cuda.atomic.compare_and_swap"),
}
