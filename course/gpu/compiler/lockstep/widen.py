"""Emits a kernel's vector form.

Blocks run in one fixed order, each for the lanes that have branched to it, and a loop goes round
until no lane comes back. A block that has the same lanes as an earlier one needs only a flag to
say that it is due. Values pass from block to block through memory, which LLVM removes.
"""

import math
import re
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from course.gpu import layout
from course.gpu.compiler.emitter import field_pointer, word_pointer
from course.gpu.compiler.lockstep import accesses
from course.gpu.compiler.lockstep.flow import flat
from course.gpu.compiler.lockstep.frames import Frame, size_of
from course.gpu.compiler.lockstep.lanes import BIT, GroupUnit, Lanes, Spread, mangle
from course.gpu.compiler.lockstep.listing import (
    BINARY,
    CASTS,
    Instruction,
    NotLockstep,
    Operand,
)
from course.gpu.compiler.lockstep.variation import Variation
from course.gpu.compiler.native import I8, I32, I64, POINTER

# LLVM's functions that take vectors, and how many of their last arguments stay scalar.
_ELEMENTWISE = dict.fromkeys(
    "fma fabs sqrt floor ceil trunc rint round roundeven nearbyint copysign minnum maxnum smin "
    "smax umin umax ctpop bitreverse bswap fshl fshr usub.sat uadd.sat "
    "fptosi.sat fptoui.sat".split(),
    0,
) | dict.fromkeys(["abs", "ctlz", "cttz"], 1)


class Widener:
    def __init__(self, unit: GroupUnit, variation: Variation) -> None:
        self.function, self.variation, self.leaders = (
            variation.function,
            variation,
            variation.leaders,
        )
        self.emitter = unit.begin("group", I64, I64)
        self.frame = Frame(variation)
        self.builder = builder = self.emitter.builder
        self.lanes = Lanes(self.emitter, variation.grouping.width)
        # The lanes that wait to run each block, or for a block with a leader, whether any do.
        self.due = {
            label: cgutils.alloca_once(builder, I64 if leader == label else BIT)
            for label, leader in self.leaders.items()
        }
        self.masks = {leader: cgutils.alloca_once(builder, I64) for leader in self.leaders.values()}
        # The group's steps as one, since its last wait.
        self.path = cgutils.alloca_once(builder, I64)
        self.homes: dict[str, Any] = {}
        self.values: dict[str, Spread] = {}

    def emit(self) -> None:
        """Run each of the groups that the launch names, until it ends or waits."""
        builder, emitter, width = self.builder, self.emitter, I64(self.lanes.width)
        span = emitter.get("group_first"), emitter.get("group_stop"), width
        with (
            cgutils.for_range_slice(builder, *span) as (first, _),
            builder.meeting() as self.paused,
        ):
            self._enter_group(first)
            self._emit_all(self.variation.flow.order, None)
            self._pause(I64(layout.EXITED), 0, {})
        emitter.finish()
        builder.ret(I32(0))
        builder.function.linkage = "external"

    def _enter_group(self, first: Any) -> None:
        builder, lanes = self.builder, self.lanes
        grouping, entry = self.variation.grouping, self.variation.flow.entry
        threads, count = math.prod(grouping.block), I64(lanes.width)
        lanes.first = builder.and_(first, I64((1 << (threads - 1).bit_length()) - 1 & -lanes.width))
        if not grouping.is_full:
            count = builder.intrinsic("llvm.umin.i64", I64, builder.sub(I64(threads), first), count)
        lanes.active = builder.sub(builder.shl(I64(1), count), I64(1))
        builder.store(lanes.active, self.masks[entry])
        for due in self.due.values():
            builder.store(due.type.pointee(0), due)
        builder.store(I64(0), self.path)
        self._count_step()  # To start or to be resumed is a step too.
        self._round()
        if self.frame.size:
            place, fresh = builder.function.args[1:]
            number = builder.udiv(lanes.first, I64(lanes.width))
            self.place = builder.add(place, builder.mul(number, I64(self.frame.size)))
            waited = builder.load(word_pointer(builder, self.place, 0))
            waited = builder.select(cgutils.is_null(builder, fresh), waited, I64(0))
            self.resumption = builder.switch(waited, start := builder.append_basic_block())
            builder.position_at_end(start)
        builder.store(lanes.active, self.due[entry])

    def _pause(self, reason: Any, site: int, operands: dict[str, Any]) -> None:
        """Go on to the next group. This one's first thread tells the scheduler why."""
        builder = self.builder
        self._report_path()
        if self.frame.size:
            distance = builder.mul(self.lanes.first, I64(layout.THREAD.itemsize))
            thread = builder.add(self.emitter.get("group_threads"), distance)
            for name, value in {"reason": reason, "site": I64(site), **operands}.items():
                builder.store(value, field_pointer(builder, thread, layout.THREAD, name))
        self.paused.arrive()

    def _forget(self, order: list[Any], header: str | None) -> None:
        """Tell LLVM that no value lives from one round to the next, but by the header's phis."""
        for item in order:
            for label in [item] if isinstance(item, str) else item[:1]:
                for each in self.function.blocks[label]:
                    homes = [each.name] if each.name and label == item else []
                    if each.opcode == "phi" and label != header:
                        homes.append(f"{each.name} on arrival")
                    for name in homes:
                        home = self._home(name, each.type, each.name)
                        self.builder.store(home.type.pointee(None), home)

    def _emit_all(self, order: list[Any], header: str | None) -> None:
        builder = self.builder
        self._forget(order, header)
        for item in order:
            label = next(flat([item]))
            with builder.if_then(cgutils.is_not_null(builder, builder.load(self.due[label]))):
                if item == label:
                    self._emit_block(label)
                    continue
                again, after = builder.append_basic_block("loop"), builder.append_basic_block()
                builder.branch(again)
                builder.position_at_end(again)
                self._emit_all(item, label)
                builder.cbranch(
                    cgutils.is_not_null(builder, builder.load(self.due[label])), again, after
                )
                builder.position_at_end(after)

    def _home(self, name: str, kind: Any, of: str = "") -> Any:
        """Where a value is kept, in the form that the value `of` (by default itself) has."""
        if name not in self.homes:
            scalar = self.variation.strides[of or name] is not None
            self.homes[name] = cgutils.alloca_once(
                self.builder, kind if scalar else self.lanes.wide(kind)
            )
        return self.homes[name]

    def _get(self, operand: Operand) -> Spread:
        text, kind = operand.text, operand.type
        if text == self.function.launch:
            return Spread(self.emitter.launch, 0)
        if not text.startswith("%"):
            module = self.builder.module
            for quoted, bare in re.findall(r'@(?:"([^"]+)"|([-\w.$]+))', text):
                if (name := quoted or bare) not in module.globals:
                    ir.GlobalVariable(module, I8, name)
            undefined = text in ("undef", "poison")
            return Spread(
                ir.Constant(kind, None) if undefined else ir.values.FormattedConstant(kind, text), 0
            )
        if text not in self.values:
            value = self.builder.load(self._home(text, kind))
            self.values[text] = Spread(value, self.variation.strides[text])
        return self.values[text]

    def _emit_block(self, label: str) -> None:
        builder, due, self.values = self.builder, self.due[label], {}
        if label in self.masks:
            builder.store(builder.load(due), self.masks[label])
        builder.store(due.type.pointee(0), due)
        self.lanes.active = builder.load(self.masks[self.leaders[label]])
        *instructions, branch = self.function.blocks[label]
        for instruction in instructions:
            name, kind = instruction.name, instruction.type
            if instruction.opcode == "phi":
                value = self.builder.load(self._home(f"{name} on arrival", kind, name))
            else:
                value = self._compute(
                    instruction, [self._get(each) for each in instruction.operands]
                )
            if name and value is not None:
                self.values[name] = Spread(value, self.variation.strides[name])
                self.builder.store(value, self._home(name, kind))
        self._branch(label, branch)

    def _branch(self, label: str, branch: Instruction) -> None:
        builder, active = self.builder, self.lanes.active
        condition = self._get(branch.operands[0]) if branch.operands else None
        if condition is None:
            for target in branch.detail:
                self._follow(label, target, active, cgutils.true_bit)
        elif condition.stride == 0:
            with builder.if_else(condition.value) as sides:
                for side, target in zip(sides, branch.detail, strict=True):
                    with side:
                        known = dict(self.values)
                        self._follow(label, target, active, cgutils.true_bit)
                        self.values = known
        else:
            taken = self.lanes.where(self.lanes.vector(condition))
            for target, mask in zip(
                branch.detail, (taken, builder.xor(active, taken)), strict=True
            ):
                self._follow(label, target, mask, cgutils.is_not_null(builder, mask))

    def _follow(self, source: str, target: str, mask: Any, any_lane: Any) -> None:
        builder, due = self.builder, self.due[target]
        builder.store(
            builder.or_(builder.load(due), mask if target in self.masks else any_lane), due
        )
        for phi in self.function.blocks[target]:
            if phi.opcode != "phi":
                break
            given = self._get(phi.operands[phi.detail.index(source)])
            home = self._home(f"{phi.name} on arrival", phi.type, phi.name)
            varies = self.variation.strides[phi.name] is None
            value = self.lanes.vector(given) if varies else given.value
            # All lanes that enter a loop, or go round it, do so by one edge.
            if target not in self.variation.flow.loops:
                chosen = self.lanes.flags(mask) if self.variation.mixes(target) else any_lane
                value = builder.select(chosen, value, builder.load(home))
            builder.store(value, home)

    def _compute(self, instruction: Instruction, args: list[Spread]) -> Any:
        builder, lanes, opcode = self.builder, self.lanes, instruction.opcode
        if opcode == "nothing":
            return None
        varies = self.variation.strides.get(instruction.name, 0) is None
        if opcode == "call":
            return self._call(instruction, args, varies)
        kind = lanes.wide(instruction.type) if varies else instruction.type
        values = [lanes.vector(arg) if varies else arg.value for arg in args]
        if opcode in ("load", "getelementptr"):
            integer = lanes.wide(I64) if varies else I64
            address = _cast(builder, "ptrtoint", values[0], integer)
            if opcode == "load":
                if varies:
                    return lanes.load(instruction.type, address)
                return lanes.constant(address, kind)
            size = I64(size_of(instruction.detail))
            distance = builder.mul(
                builder.sext(values[1], integer), lanes.splat(size) if varies else size
            )
            return _cast(builder, "inttoptr", builder.add(address, distance), kind)
        if opcode in CASTS:
            return _cast(builder, opcode, values[0], kind)
        if opcode in ("icmp", "fcmp"):
            make = ir.ICMPInstr if opcode == "icmp" else ir.FCMPInstr
            return _insert(builder, make(builder.block, instruction.detail, *values))
        if opcode not in BINARY:
            return getattr(builder, opcode)(*values)
        if varies and opcode in ("sdiv", "udiv", "srem", "urem"):
            return self._divide(opcode, *values)
        return _insert(builder, ir.Instruction(builder.block, kind, opcode, values))

    def _divide(self, opcode: str, dividend: Any, divisor: Any) -> Any:
        """Vectors divide only floats, which is exact for whole numbers of up to 51 bits."""
        builder, lanes, kind = self.builder, self.lanes, dividend.type
        floats, sign = lanes.wide(ir.DoubleType()), opcode[0]
        with builder.meeting() as done:
            if kind.element.width == 64:
                middle = kind((1 << 50) * (sign == "s"))
                both = builder.or_(builder.add(dividend, middle), builder.add(divisor, middle))
                large = lanes.where(builder.icmp_unsigned(">=", both, kind(1 << 51)))
                with builder.if_then(cgutils.is_not_null(builder, large), likely=False):
                    args = [Spread(each, None) for each in (dividend, divisor)]
                    divide = getattr(builder, opcode)
                    done.arrive(lanes.one_by_one(args, I64, lambda _, *pair: divide(*pair)))
            pair = (_cast(builder, f"{sign}itofp", each, floats) for each in (dividend, divisor))
            quotient = builder.freeze(_cast(builder, f"fpto{sign}i", builder.fdiv(*pair), kind))
            rest = builder.sub(dividend, builder.mul(quotient, divisor))
            done.arrive(rest if opcode.endswith("rem") else quotient)
        return done.value

    def _call(self, call: Instruction, args: list[Spread], varies: bool) -> Any:
        builder, lanes, callee = self.builder, self.lanes, call.detail
        if action := self.variation.hooks.action(call):
            if action.kind != layout.SILENT:
                self._count_step()
            return accesses.emit_access(lanes, self.variation.hooks, call, args, varies)
        if callee.startswith("thread."):
            return self._thread_index(callee.removeprefix("thread."), varies)
        if callee in ("mark", "round", "declare") or callee.partition(".")[0] == "wait":
            return getattr(self, "_" + callee.removeprefix("wait."))(call, args)
        if not call.name or POINTER in [call.type, *(each.type for each in call.operands)]:
            raise NotLockstep(f"it calls {callee}")
        if not varies:
            return builder.intrinsic(callee, call.type, *(arg.value for arg in args))
        stem = re.fullmatch(r"llvm\.(.+?)(\.[if]\d+)+", callee)
        if not (stem and stem[1] in _ELEMENTWISE):
            return lanes.one_by_one(
                args, call.type, lambda _, *a: builder.intrinsic(callee, call.type, *a)
            )
        wide = len(args) - _ELEMENTWISE[stem[1]]
        values = [lanes.vector(arg) if at < wide else arg.value for at, arg in enumerate(args)]
        name = re.sub(r"\.([if]\d+)", rf".v{lanes.width}\1", callee)
        return builder.intrinsic(name, lanes.wide(call.type), *values)

    def _thread_index(self, axis: str, varies: bool) -> Any:
        builder, lanes, block = self.builder, self.lanes, self.variation.grouping.block
        if axis == "linear":
            return lanes.first
        at, first = "xyz".index(axis), builder.trunc(lanes.first, I32)
        numbers = lanes.vector(Spread(first, 1)) if varies else first
        rows = builder.udiv(numbers, numbers.type(math.prod(block[:at])))
        index = builder.urem(rows, numbers.type(block[at]))
        return builder.zext(index, lanes.wide(I64) if varies else I64)

    def _count_step(self) -> None:
        self.emitter.count_steps(self.builder.ctpop(self.lanes.active))
        self.builder.store(self.builder.add(self.builder.load(self.path), I64(1)), self.path)

    def _report_path(self) -> None:
        builder = self.builder
        place = field_pointer(builder, self.emitter.get("turn"), layout.TURN, "path")
        paths = builder.load(place), builder.load(self.path)
        builder.store(builder.intrinsic("llvm.umax.i64", I64, *paths), place)

    def _tell_sanitizer(self, site: Any) -> None:
        with self.builder.if_then(cgutils.is_not_null(self.builder, self.emitter.get("checks"))):
            event = self.builder.shl(site, I64(layout.SITE_SHIFT))
            self.lanes.record(event, self.lanes.active, I64(0))

    def _mark(self, call: Instruction, args: list[Spread]) -> None:
        self._count_step()
        if call.operands[0].number in (layout.FENCE, layout.BLOCK_FENCE):
            self._tell_sanitizer(args[1].value)

    def _declare(self, call: Instruction, args: list[Spread]) -> None:
        program, number = self.variation.hooks.program, int(call.operands[0].text)
        accesses.emit_declaration(self.lanes, program, number, args[1].value)

    def _round(self, *_: Any) -> None:
        with cgutils.if_unlikely(self.builder, self.emitter.is_full()):
            self._report_path()
            self.emitter.ask(layout.DRAIN)

    def _wait(self, call: Instruction, args: list[Spread]) -> Any:
        builder, lanes, votes = self.builder, self.lanes, I64(0)
        if call.operands[2].number != 0:
            each = builder.select(
                lanes.flags(lanes.active), lanes.vector(args[2]), lanes.wide(I64)(0)
            )
            votes = builder.intrinsic(f"llvm.vector.reduce.add.{mangle(each.type)}", I64, each)
        for name in sorted(self.frame.stale[call.name]):
            value = self._get(Operand(self.function.definitions[name].type, name)).value
            builder.store(value, self._in_frame(name), align=1)
        number = I64(len(self.resumption.cases) + 1)
        builder.store(number, word_pointer(builder, self.place, 0))
        self._pause(args[0].value, int(call.operands[1].text), {"value": votes})
        self.resumption.add_case(number, resumed := builder.append_basic_block("resumed"))
        builder.position_at_end(resumed)
        self.values, lanes.active = {}, builder.load(self.masks[self.variation.flow.entry])
        for name in sorted(self.frame.kept[call.name]):
            builder.store(builder.load(self._in_frame(name), align=1), self.homes[name])
        return self.emitter.get("votes")

    def _in_frame(self, name: str) -> Any:
        address = self.builder.add(self.place, I64(self.frame.places[name]))
        return self.builder.inttoptr(address, self.homes[name].type)

    def _sync(self, call: Instruction, args: list[Spread]) -> None:
        self._tell_sanitizer(args[1].value)
        self._count_step()

    def _shuffle(self, call: Instruction, args: list[Spread]) -> Any:
        if self.variation.strides[call.name] == 0:
            return args[1].value
        builder, lanes = self.builder, self.lanes
        result = ir.Constant(lanes.wide(I64), None)
        values = builder.select(lanes.flags(lanes.active), lanes.vector(args[1]), result)
        sources = builder.and_(lanes.vector(args[2]), lanes.splat(I64(31)))
        for lane in map(I32, range(lanes.width)):
            value = builder.extract_element(values, builder.extract_element(sources, lane))
            result = builder.insert_element(result, value, lane)
        return result

    def _ballot(self, call: Instruction, args: list[Spread]) -> Any:
        votes = self.lanes.vector(args[1])
        return self.lanes.where(
            self.builder.icmp_unsigned("!=", votes, ir.Constant(votes.type, None))
        )


def _insert(builder: Any, instruction: ir.Instruction) -> ir.Instruction:
    """LLVM has already given these their GPU meaning, so they bypass our builder's methods."""
    builder._insert(instruction)
    return instruction


def _cast(builder: Any, opcode: str, value: Any, kind: Any) -> Any:
    return _insert(builder, ir.CastInstr(builder.block, opcode, value, kind))
