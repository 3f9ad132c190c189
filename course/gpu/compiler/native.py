"""Primitives for the runtime, which is Python compiled by Numba and works on plain addresses."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import extending
from numba.core import caching, cgutils, codegen, compiler, types

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
intrinsic: Callable[[Any], Any] = extending.intrinsic
POINTER = I8.as_pointer()
STEP = ir.FunctionType(ir.VoidType(), [I64, I64, I64])


@functools.cache
def _sources_digest() -> str:
    engine = Path(__file__).parents[1]
    paths = [Path(__file__), engine / "layout.py", *sorted(engine.glob("runtime/*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


class _RuntimeCache(caching.FunctionCache):
    """Numba's own cache misses an edit to a function that lives in another file."""

    def _index_key(self, sig: Any, target: Any) -> Any:
        return super()._index_key(sig, target), _sources_digest()


class _SourceLibrary(codegen.JITCodeLibrary):
    """Holds a function for others to link, and spends no time on making it runnable by itself."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PartCompiler(compiler.Compiler):
    def compile_extra(self, func: Any) -> Any:
        target = self.state.targetctx = self.state.targetctx.subtarget()
        self.state.library = _SourceLibrary(target.codegen(), func.__name__)
        # Numba wants a built-in function to file the result under. Any new one will do.
        target.get_executable = lambda *_: [].append
        return super().compile_extra(func)


_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_PART = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _PartCompiler}
# For the functions that only other compiled functions call.
inlined: Any = numba.njit(forceinline=True, **_PART)
outlined: Any = numba.njit(**_PART)


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, once for each installation."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _RuntimeCache(function)
    return dispatcher


def _element(builder: ir.IRBuilder, base: ir.Value, index: ir.Value, size: int) -> ir.Value:
    return builder.gep(builder.inttoptr(base, POINTER), [builder.mul(index, I64(size))])


@intrinsic
def at(typing: Any, base: Any, index: Any, dtype: Any) -> Any:
    """Record number `index` of the array of `dtype` that starts at address `base`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _element(builder, args[0], args[1], dtype.dtype.size)
        return builder.bitcast(pointer, context.get_value_type(dtype.dtype))

    return dtype.dtype(types.int64, types.int64, dtype), emit


def _pointer_to(element: types.Type) -> Any:
    @intrinsic
    def pointer(typing: Any, base: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return pointer


words = _pointer_to(types.int64)
octets = _pointer_to(types.uint8)


@intrinsic
def address_of(typing: Any, record: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], I64)

    return types.int64(record), emit


@intrinsic
def clear(typing: Any, base: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cgutils.memset(builder, builder.inttoptr(args[0], POINTER), args[1], 0)

    return types.none(types.int64, types.int64), emit


@intrinsic
def fetch_add(typing: Any, address: Any, amount: Any) -> Any:
    """Add to a word that other cores add to as well, and give what it held."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.inttoptr(args[0], I64.as_pointer())
        return builder.atomic_rmw("add", word, args[1], "monotonic")

    return types.int64(types.int64, types.int64), emit


def call_named(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """Call a function of LLVM's or of the process's, declaring it if need be."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    place = builder.inttoptr(address, POINTER)
    call_named(builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(3), I32(1))


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    return types.none(types.int64), lambda context, builder, _, args: emit_prefetch(builder, *args)


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@intrinsic
def bit_count(typing: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def call_step(typing: Any, function: Any, launch: Any, frame: Any, fresh: Any) -> Any:
    """Run a thread of a compiled kernel until it ends or waits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], STEP.as_pointer()), args[1:])

    return types.none(*[types.int64] * 4), emit


def emit_python_call(builder: ir.IRBuilder, callable_id: ir.Value) -> ir.Value:
    """Call a Python object with no arguments, and tell whether it raised.

    Compiled code runs without the GIL. Running Python code is also what delivers Interrupt.
    """
    call = functools.partial(call_named, builder)
    held = call("PyGILState_Ensure", I32)
    result = call("PyObject_CallNoArgs", POINTER, builder.inttoptr(callable_id, POINTER))
    call("Py_DecRef", ir.VoidType(), result)
    call("PyGILState_Release", ir.VoidType(), held)
    return cgutils.is_null(builder, result)


@intrinsic
def call_python(typing: Any, callable_id: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        with cgutils.if_unlikely(builder, emit_python_call(builder, args[0])):
            context.call_conv.return_exc(builder)

    return types.none(types.int64), emit


@intrinsic
def reraise_if(typing: Any, condition: Any) -> Any:
    """Pass on the exception that Python code raised while a kernel was calling it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        with cgutils.if_unlikely(builder, args[0]):
            context.call_conv.return_exc(builder)

    return types.none(types.boolean), emit
