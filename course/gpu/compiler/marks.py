"""Emits the code that keeps a byte for each cell of memory, which is 1 once it is written.

The mark of the byte at `address` is at its region's `marks + (address >> shift)`.
"""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils

from course.gpu import layout
from course.gpu.compiler.native import I8, I64, POINTER

if TYPE_CHECKING:
    from course.gpu.compiler.emitter import Emitter


def _span(emitter: "Emitter", region: ir.Value, address: ir.Value, size: int) -> tuple[Any, Any]:
    builder, shift = emitter.builder, emitter.region_field(region, "shift")
    shift = builder.and_(shift, I64(63))
    first = builder.add(emitter.region_field(region, "marks"), builder.lshr(address, shift))
    return builder.inttoptr(first, POINTER), builder.lshr(I64(size), shift)


def only_one(emitter: "Emitter", region: ir.Value, address: ir.Value, size: int) -> tuple[Any, Any]:
    """Whether these bytes are a single cell, and where its mark then is."""
    builder, shift = emitter.builder, I64(size.bit_length() - 1)
    mark = builder.add(emitter.region_field(region, "marks"), builder.lshr(address, shift))
    is_one = builder.icmp_unsigned("==", emitter.region_field(region, "shift"), shift)
    return is_one, builder.inttoptr(mark, POINTER)


def erase(emitter: "Emitter", region: ir.Value, address: ir.Value, size: int) -> None:
    with emitter.builder.if_then(emitter.watch(region, layout.MARKED)):
        cgutils.memset(emitter.builder, *_span(emitter, region, address, size), 0)


def visit(emitter: "Emitter", region: ir.Value, address: ir.Value, size: int, sets: bool) -> Any:
    """Whether all these bytes were written. With `sets`, they are from now on."""
    builder, (first, cells) = emitter.builder, _span(emitter, region, address, size)
    written = cgutils.alloca_once_value(builder, I8(1))
    with cgutils.for_range(builder, cells) as loop:
        mark = builder.gep(first, [loop.index])
        builder.store(builder.and_(builder.load(written), builder.load(mark)), written)
        if sets:
            builder.store(I8(1), mark)
    return cgutils.is_not_null(builder, builder.load(written))
