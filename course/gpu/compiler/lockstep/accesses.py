"""A group's loads and stores: all lanes at once if each is plainly in order, else one by one."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from course.gpu import layout
from course.gpu.compiler.access import event_at, watch_bits
from course.gpu.compiler.emitter import Action
from course.gpu.compiler.lockstep.frames import size_of
from course.gpu.compiler.lockstep.hooks import Hooks, parts
from course.gpu.compiler.lockstep.lanes import Interleaving, Lanes, Manner, Spread
from course.gpu.compiler.lockstep.listing import Instruction, NotLockstep
from course.gpu.compiler.native import I32, I64
from course.gpu.compiler.program import Program, Region


def _interleaving(lanes: Lanes, program: Program) -> Interleaving:
    word = max(region.unit for region in program.regions if region.space == layout.LOCAL)
    return Interleaving(word, lanes.width)


def _local_base(lanes: Lanes, program: Program, base: Any) -> Any:
    return lanes.builder.add(base, lanes.builder.mul(lanes.first, I64(program.local_stride)))


class _Marks:
    """The marks of a region's elements of one size, each element's taken as one integer."""

    def __init__(self, lanes: Lanes, number: Any, size: int, unit: int) -> None:
        self.lanes, self.number, self.shift = lanes, number, I64(unit.bit_length() - 1)
        self.kind = ir.IntType(8 * size // unit)
        self.written = lanes.wide(self.kind)(int.from_bytes(b"\1" * (size // unit)))

    def fit(self) -> Any:
        shift = self.lanes.emitter.region_field(self.number, "shift")
        return self.lanes.builder.icmp_unsigned("==", shift, self.shift)

    def of(self, address: Any) -> Any:
        lanes, terms = (
            self.lanes,
            [self.shift, self.lanes.emitter.region_field(self.number, "marks")],
        )
        shift, first = terms if address.type == I64 else map(lanes.splat, terms)
        return lanes.builder.add(first, ir.IRBuilder.lshr(lanes.builder, address, shift))


def emit_declaration(lanes: Lanes, program: Program, number: int, base: Any) -> None:
    """Erase the active lanes' marks of a local array."""
    builder, region, order = lanes.builder, program.regions[number], _interleaving(lanes, program)
    marks = _Marks(lanes, I64(number), region.unit, program.unit_of(layout.LOCAL))
    span = map(I64, (region.start, region.start + region.size, region.unit))
    with (
        builder.if_then(lanes.emitter.watch(I64(number), layout.MARKED)),
        cgutils.for_range_slice(builder, *span) as (offset, _),
    ):
        address = builder.add(_local_base(lanes, program, base), order.spread(builder, offset))
        if region.unit != order.word:
            address = lanes.spaced(address, I64(order.word))
        lanes.store(marks.written.type(None), marks.of(address))


class _Access:
    """Each method ends its block: by `done(values)` if all goes well, or else at `otherwise`."""

    def __init__(
        self, lanes: Lanes, action: Action, args: list[Spread], region: Region | None, done: Any
    ) -> None:
        self.lanes, self.builder, self.emitter, self.done = (
            lanes,
            lanes.builder,
            lanes.emitter,
            done,
        )
        self.kind, self.size, self.bits = (
            action.result,
            size_of(action.result),
            watch_bits(action.kind),
        )
        self.parts, self.otherwise = parts(action, args), lanes.builder.append_basic_block()
        self.stored = args[-1] if action.kind == layout.STORE else None
        self.is_global = region is not None and region.space == layout.GLOBAL
        unit = self.size
        if region:
            unit = region.unit if self.is_global else self.emitter.program.unit_of(region.space)
        self.marks = _Marks(lanes, self.parts.region.value, self.size, unit)

    def require(self, condition: Any) -> None:
        met = self.builder.append_basic_block()
        self.builder.cbranch(condition, met, self.otherwise).set_weights([99, 1])
        self.builder.position_at_end(met)

    def watch(self, bits: int) -> Any:
        return self.emitter.watch(self.parts.region.value, bits)

    def emit(self) -> None:
        site, base, offset, _, wild, axes = self.parts
        same = [site, wild, *(each for axis in axes for each in axis[1:])]
        strides = [offset.stride, *(index.stride for index, _, _ in axes)]
        if any(each.stride != 0 for each in same) or None in (*strides, base.stride):
            self.scattered()
        elif self.emitter.manner.interleaving:
            self.scattered() if any(strides) else self.even(moves=True)
        elif base.stride == 0 and (any(strides) or self.stored is None):
            self.even(moves=any(strides))
        else:
            self.scattered()
        self.builder.position_at_end(self.otherwise)

    def even(self, moves: bool) -> None:
        """The lanes' addresses are evenly spaced or, unless it `moves`, all the same."""
        lanes, builder, (site, base, offset, region, wild, axes) = (
            self.lanes,
            self.builder,
            self.parts,
        )
        ends = lanes.lowest(lanes.active), lanes.highest(lanes.active)
        fine, start, stride = builder.not_(wild.value), offset.value, I64(offset.stride)
        for index, bound, step in axes:
            for lane in ends[: 1 + bool(index.stride)]:
                inside = builder.icmp_unsigned("<", lanes.at(index, lane), bound.value)
                fine = builder.and_(fine, inside)
            start = builder.add(start, builder.mul(index.value, step.value))
            stride = builder.add(stride, builder.mul(I64(index.stride), step.value))
        self.require(fine)
        first = builder.add(start, builder.mul(ends[0], stride))
        heard = event_at(builder, site.value, region.value, first), stride
        address, size = self.emitter.address(base.value, start), I64(self.size)
        if not moves:
            self.move(address, heard, self._load_one)
            return
        stride = builder.add(stride, I64(base.stride))
        with builder.if_then(builder.icmp_signed("==", stride, size), likely=True):
            if self.is_global:
                lanes.prefetch(address, self.size)
            self.move(address, heard, lanes.load)
        if self.stored:  # Of lanes that store to one place, each must see whether it changes that.
            distance = builder.intrinsic("llvm.abs.i64", I64, stride, cgutils.false_bit)
            self.require(builder.icmp_unsigned(">=", distance, size))
        self.move(lanes.spaced(address, stride), heard, lanes.load)

    def scattered(self) -> None:
        lanes, builder = self.lanes, self.builder
        bad, offset = lanes.vector(self.parts.wild), lanes.vector(self.parts.offset)
        for axis in self.parts.axes:
            index, bound, step = map(lanes.vector, axis)
            bad = builder.or_(bad, builder.icmp_unsigned(">=", index, bound))
            offset = builder.add(offset, builder.mul(index, step))
        self.require(cgutils.is_null(builder, lanes.where(bad)))
        site, base = self.parts.site, self.parts.base
        if site.stride == base.stride == 0:
            self._if_consecutive(builder.freeze(offset))
        self.move(self.emitter.address(lanes.vector(base), offset), None, lanes.load)

    def _if_consecutive(self, offset: Any) -> None:
        """Indices that are wrapped or clamped mostly follow one another all the same."""
        lanes, builder, size = self.lanes, self.builder, I64(self.size)
        site, base, _, region, _, _ = self.parts
        start, second = (builder.extract_element(offset, I32(lane)) for lane in (0, 1))
        with builder.if_then(builder.icmp_unsigned("==", builder.add(start, size), second)):
            expected = lanes.spaced(start, size)
            others = lanes.where(builder.icmp_unsigned("!=", offset, expected))
            with builder.if_then(cgutils.is_null(builder, others)):
                first = builder.add(start, builder.mul(lanes.lowest(lanes.active), size))
                heard = event_at(builder, site.value, region.value, first), size
                self.move(self.emitter.address(base.value, start), heard, lanes.load)

    def _load_one(self, kind: Any, address: Any) -> Any:
        pointer = self.builder.inttoptr(address, kind.as_pointer())
        return self.lanes.splat(self.builder.load(pointer, align=1))

    def _differ(self, one: Any, other: Any) -> Any:
        bits = self.lanes.wide(ir.IntType(8 * size_of(one.type.element)))
        pair = (self.builder.bitcast(each, bits) for each in (one, other))
        return self.lanes.where(self.builder.icmp_unsigned("!=", *pair))

    def move(self, address: Any, heard: Any, load: Any) -> None:
        """`heard` is the first lane's event and the stride, if one event can stand for all."""
        lanes, builder, marks = self.lanes, self.builder, self.marks
        new = self.stored and lanes.vector(self.stored)
        with builder.if_then(self.watch(self.bits | layout.HEARD)):
            if not heard:
                with builder.if_then(self.watch(layout.HEARD)):
                    # Fetch all at once. Lane by lane, each miss of the cache would come alone.
                    load(self.kind, address)
                    builder.branch(self.otherwise)
            with builder.if_then(self.watch(self.bits)):
                self.require(marks.fit())
                if new:
                    lanes.store(marks.written, marks.of(address))
                else:
                    missing = self._differ(load(marks.kind, marks.of(address)), marks.written)
                    self.require(cgutils.is_null(builder, missing))
            if heard:
                with builder.if_then(self.watch(layout.HEARD)):
                    changed = self._differ(load(self.kind, address), new) if new else I64(0)
                    masks = builder.or_(lanes.active, builder.shl(changed, I64(32)))
                    lanes.record(heard[0], masks, heard[1])
        if new:
            lanes.store(new, address)
        self.done(None if new else load(self.kind, address))


def emit_access(
    lanes: Lanes, hooks: Hooks, call: Instruction, args: list[Spread], varies: bool
) -> Any:
    """Gives the old values, as a vector if they vary, unless there are none or it is a store."""
    action, builder, emitter = hooks.actions[call.detail], lanes.builder, lanes.emitter
    result, given = None if action.kind == layout.STORE else action.result, hooks.access(call)
    region, site, order = given and hooks.region(given), given and given.site.number, None
    for at in range(5, 5 + action.axes):
        args[at] = Spread(emitter.settled(args[at].value), args[at].stride)
    if region and hooks.is_local(call):
        if size_of(action.result) != region.unit:
            raise NotLockstep("a local array is accessed in pieces of several sizes")
        order = _interleaving(lanes, hooks.program)
        args = [
            args[0],
            Spread(_local_base(lanes, hooks.program, args[1].value), order.word),
            *args[2:],
        ]
    together = given and action.kind <= layout.STORE and args[3].stride == 0

    def one_lane(lane: Any, *values: Any) -> Any:
        lanes.select_thread(lane)
        return emitter.call_apart(action, values) if together else action.inline(emitter, *values)

    emitter.manner = Manner(bool(site and hooks.program.site_table["quiet"][site]), order)
    with builder.meeting() as done:

        def arrive(values: Any) -> None:
            done.arrive(values if varies or not result else lanes.common(values))

        if together:
            _Access(lanes, action, args, region, arrive).emit()
        arrive(lanes.one_by_one(args, result, one_lane))
    return done.value
