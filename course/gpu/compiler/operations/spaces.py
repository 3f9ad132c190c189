"""Arrays that a kernel declares: shared, local and constant."""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types

from course.gpu import layout
from course.gpu.compiler import access
from course.gpu.compiler.attributes import element_type
from course.gpu.compiler.emitter import Emitter
from course.gpu.compiler.native import I64
from course.gpu.compiler.program import Region
from course.gpu.compiler.substitution import RULES, Implicit
from course.gpu.compiler.types import (
    KernelArray,
    KernelRecord,
    Operation,
    Plan,
    grain,
    numpy_dtype,
    operation,
    refuse,
)


def _constant_shape(name: str, shape: Any) -> tuple[int, ...]:
    axes = tuple(shape) if isinstance(shape, types.BaseTuple) else (shape,)
    if not all(isinstance(axis, types.IntegerLiteral) for axis in axes):
        refuse(
            f"the shape of {name} must be a constant: a number or a global, or a tuple of them, "
            "not an argument or the result of arithmetic"
        )
    lengths = tuple(int(axis.literal_value) for axis in axes)
    if any(length < 0 for length in lengths):
        refuse(f"{name} cannot have a negative length")
    return lengths


def _declare(emitter: Emitter, key: Any, region: Region, place: Any) -> tuple[int, Region]:
    """The same declaration, reached by another call, is the same array."""
    unit = emitter.unit
    if key not in unit.declared:
        region.start = place(region)
        unit.declared[key] = unit.add_region(region)
    unit.aliases.flow([unit.declared[key]], emitter.target)
    return unit.declared[key], emitter.program.regions[unit.declared[key]]


def _value(emitter: Emitter, kind: Any, number: int, base: Any, start: Any, shape: Any) -> Any:
    lengths = tuple(I64(n) if isinstance(n, int) else n for n in shape)
    strides = access.packed_strides(emitter.builder, lengths, numpy_dtype(kind.dtype).itemsize)
    view = access.View(kind.dtype, base, start, I64(number), cgutils.false_bit, lengths, strides)
    return access.pack(emitter, kind, view)


def _reserve(emitter: Emitter, total: str, region: Region) -> int:
    start = layout.round_up(getattr(emitter.program, total), grain(region.dtype))
    setattr(emitter.program, total, start + region.size)
    return start


@operation("cuda.shared.array")
def shared_array(shape: Any, dtype: Any, alignment: Any = None) -> Plan:
    """An array that the threads of a block share. A shape of 0 is the launch's dynamic memory."""
    lengths, element = _constant_shape("a shared array", shape), element_type(dtype)
    kind = KernelArray(element, len(lengths), "C")
    dynamic = lengths == (0,)

    def emit(emitter: Emitter, *_: Any) -> Any:
        region = Region(layout.SHARED, emitter.target_name, numpy_dtype(element), lengths)
        number, region = _declare(
            emitter, id(emitter.statement), region, lambda r: _reserve(emitter, "shared_bytes", r)
        )
        base = emitter.builder.add(emitter.get("shared_pool"), emitter.get("shared"))
        if not dynamic:
            return _value(emitter, kind, number, base, I64(region.start), lengths)
        count = emitter.builder.udiv(emitter.get("dynamic_shared"), I64(region.dtype.itemsize))
        return _value(emitter, kind, number, base, emitter.get("dynamic_start"), [count])

    return Plan(kind, (shape, dtype, alignment), emit)


@operation("cuda.local.array")
def local_array(shape: Any, dtype: Any, alignment: Any = None) -> Plan:
    """An array of which each thread has its own."""
    lengths, element = _constant_shape("a local array", shape), element_type(dtype)
    kind = KernelArray(element, len(lengths), "C")
    if 0 in lengths:
        refuse("a local array needs at least one element")

    def emit(emitter: Emitter, *_: Any) -> Any:
        region = Region(layout.LOCAL, emitter.target_name, numpy_dtype(element), lengths)
        number, region = _declare(
            emitter, id(emitter.statement), region, lambda r: _reserve(emitter, "local_bytes", r)
        )
        start = region.start & layout.OFFSET_MASK  # A larger one is refused at launch.
        base = emitter.builder.add(emitter.get("local_pool"), emitter.get("local"))
        emitter.declare(number, base)
        return _value(emitter, kind, number, base, I64(start), lengths)

    return Plan(kind, (shape, dtype, alignment), emit)


@operation("cuda.const.array_like")
def const_array_like(ndarray: Any) -> Plan:
    """A read-only copy of a global NumPy array, made when the kernel is compiled."""
    if not isinstance(ndarray, KernelArray):
        refuse("cuda.const.array_like takes a global NumPy array")
    # Every global array is constant already. As on a card, any other is left as it is.
    return Plan(ndarray, (ndarray,), lambda emitter, value: value)


def _frozen(value: np.ndarray | np.void, name: str) -> Implicit:
    copy = np.array(value, order="C")
    try:
        element = numba.from_dtype(copy.dtype)
    except numba.NumbaError:
        refuse(f"a kernel cannot use `{name}`, an array of {copy.dtype}")
    kind = (
        KernelRecord(element, True)
        if isinstance(value, np.void)
        else KernelArray(element, copy.ndim, "C", True)
    )

    def emit(emitter: Emitter) -> Any:
        pool = emitter.program.constants

        def place(region: Region) -> int:
            pool.extend(bytes(-len(pool) % 16))
            pool.extend(copy.tobytes())
            return len(pool) - copy.nbytes

        region = Region(layout.CONSTANT, name, copy.dtype, copy.shape)
        number, region = _declare(emitter, id(value), region, place)
        emitter.unit.in_constant_bank.append(number)
        return _value(
            emitter, kind, number, emitter.get("constants"), I64(region.start), copy.shape
        )

    return Implicit(Operation(lambda: Plan(kind, (), emit), name))


def _freeze_arrays(value: Any, name: str) -> Any:
    if isinstance(value, (np.ndarray, np.void)):
        return _frozen(value, name)
    if not (isinstance(value, tuple) and any(isinstance(item, np.ndarray) for item in value)):
        return value
    parts = [_freeze_arrays(item, f"{name}[{at}]") for at, item in enumerate(value)]
    plans = [
        part.operation.plan()
        if isinstance(part, Implicit)
        else Plan(
            numba.typeof(part),
            (),
            lambda e, p=part: e.context.get_constant_generic(e.builder, numba.typeof(p), p),
        )
        for part in parts
    ]
    kind = types.BaseTuple.from_types([plan.result for plan in plans], type(value))

    def emit(emitter: Emitter) -> Any:
        return emitter.context.make_tuple(emitter.builder, kind, [p.emit(emitter) for p in plans])

    return Implicit(Operation(lambda: Plan(kind, (), emit), name))


RULES.append(_freeze_arrays)
