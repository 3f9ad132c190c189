"""An LLVM builder whose arithmetic is the GPU's, and is defined for every input.

LLVM leaves overflow, wide shifts and out-of-range conversions undefined, and may optimise a
bounds check away on that account. A GPU gives each a value.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from course.gpu.compiler.native import call_named


class _Freeze(ir.Instruction):
    def descr(self, buf: list[str]) -> None:
        buf.append(f"freeze {self.type} {self.operands[0].get_reference()}\n")


def _is_product(value: ir.Value) -> bool:
    return getattr(value, "opname", None) == "fmul"


class Meeting:
    """A block that several paths end in, each with its own value or with none."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder, self.block = builder, builder.append_basic_block()
        self.value: Any = None

    def arrive(self, value: ir.Value | None = None) -> None:
        if value is not None:
            self.value = self.value or ir.IRBuilder(self.block).phi(value.type)
            self.value.add_incoming(value, self.builder.block)
        self.builder.branch(self.block)


class GpuBuilder(ir.IRBuilder):
    emitter: Any

    @contextmanager
    def meeting(self) -> Iterator[Meeting]:
        yield (meeting := Meeting(self))
        self.position_at_end(meeting.block)

    intrinsic = call_named

    def freeze(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Constant):
            return value
        frozen = _Freeze(self.block, value.type, "freeze", [value])
        self._insert(frozen)
        return frozen

    def add(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        return super().add(lhs, rhs, name)

    def sub(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        return super().sub(lhs, rhs, name)

    def mul(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        return super().mul(lhs, rhs, name)

    def _shift(self, shift: Any, value: Any, count: Any, beyond: Any) -> Any:
        width = value.type.width
        if isinstance(count, ir.Constant) and 0 <= count.constant < width:
            return shift(value, count)
        if width == 64:  # The card takes the count from a 32-bit register.
            count = self.and_(count, count.type(0xFFFFFFFF))
        within = self.icmp_unsigned("<", count, count.type(width))
        return self.select(within, shift(value, count), beyond)

    def shl(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        return self._shift(super().shl, lhs, rhs, lhs.type(0))

    def lshr(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        return self._shift(super().lshr, lhs, rhs, lhs.type(0))

    def ashr(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        sign = super().ashr(lhs, lhs.type(lhs.type.width - 1))
        return self._shift(super().ashr, lhs, rhs, sign)

    def _saturate(self, conversion: str, value: Any, kind: Any) -> Any:
        """The card converts to 16 bits at least. NaN sets the top bit, or none if all is 32-bit."""
        wide = ir.IntType(max(kind.width, 16))
        name = f"llvm.{conversion}.sat.{wide.intrinsic_name}.{value.type.intrinsic_name}"
        result = self.intrinsic(name, wide, value)
        if wide.width == 64 or value.type == ir.DoubleType():
            is_nan = self.fcmp_unordered("uno", value, value)
            result = self.select(is_nan, wide(1 << wide.width - 1), result)
        return self.trunc(result, kind)

    def fptosi(self, value: Any, typ: Any, name: str = "") -> Any:
        return self._saturate("fptosi", value, typ)

    def fptoui(self, value: Any, typ: Any, name: str = "") -> Any:
        return self._saturate("fptoui", value, typ)

    def fused(self, a: Any, b: Any, c: Any) -> Any:
        return self.intrinsic(f"llvm.fma.{a.type.intrinsic_name}", a.type, a, b, c)

    # NVIDIA's compiler rounds a * b + c once. Spelling that out gives the same on every host.
    def fadd(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        if _is_product(lhs):
            return self.fused(lhs.operands[0], lhs.operands[1], rhs)
        if _is_product(rhs):
            return self.fused(rhs.operands[0], rhs.operands[1], lhs)
        return super().fadd(lhs, rhs, name)

    def fsub(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        if _is_product(lhs):
            return self.fused(lhs.operands[0], lhs.operands[1], self.fneg(rhs))
        if _is_product(rhs):
            return self.fused(self.fneg(rhs.operands[0]), rhs.operands[1], lhs)
        return super().fsub(lhs, rhs, name)
