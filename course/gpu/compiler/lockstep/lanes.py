"""Values across a group's lanes, and the few things that can be done with all of them at once."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from course.gpu import layout
from course.gpu.compiler import machine
from course.gpu.compiler.builder import GpuBuilder
from course.gpu.compiler.emitter import Emitter, Unit
from course.gpu.compiler.lockstep import movers
from course.gpu.compiler.native import I8, I32, I64, POINTER, emit_prefetch

BIT = ir.IntType(1)
_CACHE_LINE, _GROUPS_AHEAD = 64, 4


@dataclass(frozen=True)
class Spread:
    """Lane 0's value and a stride or, if the stride is None, a vector of every lane's."""

    value: Any
    stride: int | None


@dataclass(frozen=True)
class Interleaving:
    """A group's local memory holds each lane's first word, then each lane's second, and so on."""

    word: int
    width: int

    def spread(self, builder: Any, offset: Any) -> Any:
        """From an offset in a lane's own memory to one from that lane's first word."""
        words = builder.and_(offset, _like(offset, -self.word))
        return builder.add(offset, builder.mul(words, _like(offset, self.width - 1)))


class Manner(NamedTuple):
    """Of the access being emitted."""

    is_quiet: bool = False  # It cannot race, so nobody needs to hear of it.
    interleaving: Interleaving | None = None


class GroupEmitter(Emitter):
    manner = Manner()

    def address(self, base: ir.Value, offset: ir.Value) -> ir.Value:
        order = self.manner.interleaving
        return super().address(base, order.spread(self.builder, offset) if order else offset)

    def detail(self) -> ir.Value:
        return I64(layout.HEARD_ONLY)

    def watch(self, region: ir.Value, bits: int) -> ir.Value:
        return super().watch(region, bits & ~layout.HEARD if self.manner.is_quiet else bits)

    def record(self, event: ir.Value, flag: ir.Value | None = None) -> None:
        """As the event of a group that has this one lane."""
        flags = self.builder.shl(self.builder.zext(flag or cgutils.false_bit, I64), I64(32))
        self.append(event, self.builder.or_(flags, I64(1)), self.index("thread_index", "linear"))


class GroupUnit(Unit):
    def emitter(self, builder: GpuBuilder, state: ir.Value) -> Emitter:
        return GroupEmitter(self, builder, state)


def _like(value: Any, number: int) -> Any:
    return ir.Constant(value.type, number)


def mangle(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


class Lanes:
    """A *mask* is an i64 with a bit for each lane. `active` is that of the lanes now running."""

    def __init__(self, emitter: Any, width: int) -> None:
        self.emitter, self.builder, self.width = emitter, emitter.builder, width
        self.active: Any = None
        self._strides: dict[Any, Any] = {}  # of the vectors that `spaced` has made
        self.first: Any = None  # the number in its block of the group's first thread

    def constant(self, address: Any, kind: Any = I64) -> Any:
        """Load what does not change while a block runs."""
        value = self.builder.load(self.builder.inttoptr(address, kind.as_pointer()), align=1)
        value.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return value

    def select_thread(self, lane: Any) -> None:
        """Make this lane the launch's running thread."""
        place = self.builder.mul(self.builder.add(self.first, lane), I64(layout.INDEX.itemsize))
        self.emitter.set(
            "thread_index", self.builder.add(self.emitter.get("thread_indices"), place)
        )

    def record(self, event: Any, masks: Any, stride: Any) -> None:
        self.emitter.append(
            event, masks, self.builder.or_(self.builder.shl(stride, I64(10)), self.first)
        )

    def wide(self, kind: Any) -> Any:
        return ir.VectorType(kind, self.width)

    def splat(self, value: Any) -> Any:
        builder = self.builder
        one = builder.insert_element(ir.Constant(self.wide(value.type), None), value, I32(0))
        return builder.shuffle_vector(one, one, ir.Constant(self.wide(I32), None))

    def counting(self, kind: Any, stride: int = 1) -> Any:
        return ir.Constant(self.wide(kind), [lane * stride for lane in range(self.width)])

    def vector(self, spread: Spread) -> Any:
        if spread.stride is None:
            return spread.value
        same = self.splat(spread.value)
        return (
            self.builder.add(same, self.counting(spread.value.type, spread.stride))
            if spread.stride
            else same
        )

    def at(self, spread: Spread, lane: Any) -> Any:
        """One lane's value, of a spread that has a stride."""
        if not spread.stride:
            return spread.value
        offset = self.builder.trunc(self.builder.mul(lane, I64(spread.stride)), spread.value.type)
        return self.builder.add(spread.value, offset)

    def common(self, values: Any) -> Any:
        """The value that all active lanes have."""
        if getattr(values, "opname", "") == "shufflevector":  # from `splat`
            return self.builder.extract_element(values, I32(0))
        return self.builder.extract_element(values, self.lowest(self.active))

    def flags(self, mask: Any) -> Any:
        return self.builder.bitcast(
            self.builder.trunc(mask, ir.IntType(self.width)), self.wide(BIT)
        )

    def where(self, flags: Any) -> Any:
        """The active lanes whose flag is set. The others' flags may be undefined."""
        bits = self.builder.bitcast(self.builder.freeze(flags), ir.IntType(self.width))
        return self.builder.and_(self.active, self.builder.zext(bits, I64))

    def lowest(self, mask: Any) -> Any:
        return self.builder.cttz(mask, cgutils.true_bit)

    def highest(self, mask: Any) -> Any:
        return self.builder.sub(I64(63), self.builder.ctlz(mask, cgutils.true_bit))

    def _masked(self, name: str, kind: Any, result: Any, *args: Any) -> Any:
        return self.builder.intrinsic(f"llvm.masked.{name}.{mangle(kind)}.p0", result, *args)

    def _place(self, address: Any) -> Any:
        return self.builder.inttoptr(address, POINTER)

    def _move_each(self, define: Any, kind: Any, addresses: Any, more: Any) -> Any:
        """Idle lanes use a word that nobody else does."""
        builder, wide = self.builder, self.wide(kind)
        idle = self.splat(builder.ptrtoint(self.emitter.spare(I64), I64))
        held = self._hold(builder.select(self.flags(self.active), addresses, idle))
        key, define = (define, str(wide)), functools.partial(define, wide)
        function = machine.common_function(builder.module, key, define)
        return builder.call(function, [self._lane_pointer(held, I64(0)), more])

    def spaced(self, address: Any, stride: Any) -> Any:
        spacing = self.builder.mul(self.counting(I64), self.splat(stride))
        addresses = self.builder.add(self.splat(address), spacing)
        self._strides[addresses] = stride
        return addresses

    def load(self, kind: Any, address: Any) -> Any:
        """From one address onward, or from a vector of addresses."""
        if address.type != I64:
            whole = self.builder.icmp_unsigned("==", self.active, I64((1 << self.width) - 1))
            stride = self.builder.select(whole, self._strides.get(address, I64(0)), I64(0))
            return self._move_each(movers.define_gather, kind, address, stride)
        wide, flags = self.wide(kind), self.flags(self.active)
        return self._masked("load", wide, wide, self._place(address), flags, wide(None))

    def store(self, values: Any, address: Any) -> None:
        if address.type != I64:
            held = self._lane_pointer(self._hold(values), I64(0))
            self._move_each(movers.define_scatter, values.type.element, address, held)
            return
        flags = self.flags(self.active)
        self._masked("store", values.type, ir.VoidType(), values, self._place(address), flags)

    def prefetch(self, address: Any, size: int) -> None:
        """Ask for what later groups are likely to want. The host's own guesses come too late."""
        span = size * self.width
        for offset in range(0, span, _CACHE_LINE):
            emit_prefetch(
                self.builder, self.builder.add(address, I64(_GROUPS_AHEAD * span + offset))
            )

    def _cell(self, kind: Any) -> Any:
        """Room for a vector in memory, where single lanes are cheap to reach."""
        kind = self.wide(I8 if kind == BIT else kind)
        with self.builder.goto_entry_block():
            return self.builder.alloca(kind)

    def _hold(self, vector: Any) -> Any:
        cell = self._cell(vector.type.element)
        self.builder.store(self.builder.zext(vector, cell.type.pointee), cell)
        return cell

    def _lane_pointer(self, cell: Any, lane: Any) -> Any:
        element = cell.type.pointee.element
        return self.builder.gep(self.builder.bitcast(cell, element.as_pointer()), [lane])

    def one_by_one(self, args: list[Spread], result: Any, body: Callable[..., Any]) -> Any:
        """Emit `body(lane, *values)` for each active lane in turn; gather what it gives."""
        builder = self.builder
        cells = {at: self._hold(arg.value) for at, arg in enumerate(args) if arg.stride is None}
        results = result and self._hold(self.wide(result)(None))
        before, loop = builder.block, builder.append_basic_block("lane")
        builder.branch(loop)
        builder.position_at_end(loop)
        left = builder.phi(I64)
        lane = self.lowest(left)
        values = [
            builder.trunc(builder.load(self._lane_pointer(cells[at], lane)), arg.value.type.element)
            if at in cells
            else self.at(arg, lane)
            for at, arg in enumerate(args)
        ]
        outcome = body(lane, *values)
        if result:
            builder.store(
                builder.zext(outcome, results.type.pointee.element),
                self._lane_pointer(results, lane),
            )
        rest, after = builder.and_(left, builder.sub(left, I64(1))), builder.append_basic_block()
        left.add_incoming(self.active, before)
        left.add_incoming(rest, builder.block)
        builder.cbranch(cgutils.is_not_null(builder, rest), loop, after)
        builder.position_at_end(after)
        return result and builder.trunc(builder.load(results), self.wide(result))
