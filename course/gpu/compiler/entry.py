"""Builds `step(launch, frame, fresh)`, which starts a thread of a kernel or resumes it.

A kernel that can wait becomes an LLVM coroutine, whose frame the scheduler provides.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from course.gpu import layout
from course.gpu.compiler import access
from course.gpu.compiler.builder import GpuBuilder
from course.gpu.compiler.emitter import (
    EXCEPTION,
    TOKEN,
    Action,
    Emitter,
    Unit,
    field_pointer,
    word_pointer,
)
from course.gpu.compiler.lowering import emit_call
from course.gpu.compiler.native import I32, I64, POINTER, STEP
from course.gpu.compiler.program import Region
from course.gpu.compiler.types import KernelArray, KernelRecord, numpy_dtype

_START = ir.FunctionType(POINTER, [I64, I64])


def _read_argument(emitter: Emitter, kind: Any, name: str, source: Any) -> ir.Value:
    """Read what `arguments.pack` wrote: base, offset, shape and strides, or a value's bytes."""
    builder, program, context = emitter.builder, emitter.program, emitter.context

    def take(count: int) -> Iterator[ir.Value]:
        program.argument_words += count
        numbers = range(program.argument_words - count, program.argument_words)
        return iter([word_pointer(builder, emitter.get("arguments"), n) for n in numbers])

    if isinstance(kind, types.BaseTuple):
        items = [_read_argument(emitter, k, f"{name}[{i}]", source) for i, k in enumerate(kind)]
        return context.make_tuple(builder, kind, items)
    if isinstance(kind, (KernelArray, KernelRecord)):
        ndim = getattr(kind, "ndim", 0)
        base, offset, *axes = (builder.load(pointer) for pointer in take(2 + 2 * ndim))
        region = emitter.unit.add_region(Region(layout.GLOBAL, name, numpy_dtype(kind.dtype)))
        emitter.unit.aliases.flow([region], source)
        place = base, offset, I64(region), cgutils.false_bit
        view = access.View(kind.dtype, *place, tuple(axes[:ndim]), tuple(axes[ndim:]))
        return access.pack(emitter, kind, view)
    if isinstance(kind, types.Dummy):
        return context.get_constant_null(kind)
    model = context.data_model_manager[kind]
    pointer = builder.bitcast(next(take(2)), model.get_data_type().as_pointer())
    return model.from_data(builder, builder.load(pointer))


def _report_exception(emitter: Emitter, description: ir.Value) -> None:
    emitter.set("answer", description)
    emitter.ask(layout.RAISE)


def emit_thread(unit: Unit, typed: Any) -> ir.Function:
    """All that one thread does, from reading the kernel's arguments on."""
    emitter = unit.begin("thread")
    builder = emitter.builder
    emitter.site(layout.SILENT)  # Site 0 stands for accesses that leave no trace.
    emitter.sources = [("kernel", name) for name in typed.ir.arg_names]
    args = [
        _read_argument(emitter, kind, source[1], source)
        for kind, source in zip(typed.parameters, emitter.sources, strict=True)
    ]
    code, _ = emit_call(emitter, typed, args)
    # -1 is a wait, or an error raised in Python. Above 0 is an exception raised by the kernel.
    with builder.if_then(builder.icmp_signed("!=", code, I32(-1))):
        with cgutils.if_unlikely(builder, builder.icmp_signed(">", code, I32(0))):
            description = builder.ptrtoint(builder.load(emitter.own(EXCEPTION)), I64)
            emitter.perform(Action("raise", layout.SILENT, None, _report_exception), [description])
        emitter.finish()
    builder.ret(code)
    return builder.function


def _emit_coroutine(module: ir.Module, thread: ir.Function) -> ir.Function:
    """With no frame, the coroutine only reports how large a frame it needs."""
    function = ir.Function(module, _START, "start")
    set.add(function.attributes, "presplitcoroutine")
    function.attributes.add("noinline")
    builder, (launch, frame) = GpuBuilder(function.append_basic_block()), function.args
    null = POINTER(None)
    identity = builder.intrinsic("llvm.coro.id", TOKEN, I32(0), null, null, null)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, frame)):
        size = builder.intrinsic("llvm.coro.size.i64", I64)
        builder.store(size, field_pointer(builder, launch, layout.LAUNCH, "frame_bytes"))
        builder.ret(null)
    handle = builder.intrinsic(
        "llvm.coro.begin", POINTER, identity, builder.inttoptr(frame, POINTER)
    )
    builder.call(thread, [launch])
    none = ir.values.FormattedConstant(TOKEN, "none")
    builder.intrinsic("llvm.coro.end", ir.VoidType(), handle, cgutils.false_bit, none)
    builder.ret(handle)  # Unless the handle is returned, LLVM drops the frame.
    return function


def emit_step(unit: Unit, thread: ir.Function) -> None:
    thread.attributes.add("alwaysinline")
    step = ir.Function(unit.module, STEP, "step")
    builder, (launch, frame, fresh) = GpuBuilder(step.append_basic_block()), step.args
    if unit.program.suspends:
        with builder.if_else(cgutils.is_not_null(builder, fresh)) as (starting, resuming):
            with starting:
                builder.call(_emit_coroutine(unit.module, thread), [launch, frame])
            with resuming:
                builder.intrinsic(
                    "llvm.coro.resume", ir.VoidType(), builder.inttoptr(frame, POINTER)
                )
    else:
        builder.call(thread, [launch])
    builder.ret_void()
