"""Works out how each value varies over a group's lanes.

A value has a *stride* if each lane's is that much more than the one before: 0 if all agree. Such
a value needs one scalar register, and as an index it means one plain load. Any other has None.
"""

import math
from dataclasses import dataclass
from typing import Any

from course.gpu import layout
from course.gpu.compiler.lockstep.flow import Flow
from course.gpu.compiler.lockstep.hooks import Hooks
from course.gpu.compiler.lockstep.listing import Function, Instruction, NotLockstep, Operand
from course.gpu.compiler.operations.warps import EVERY_LANE

_LARGEST_STRIDE = 1 << 20


@dataclass(frozen=True)
class Grouping:
    block: tuple[int, int, int]
    width: int
    in_rows: bool

    @property
    def is_full(self) -> bool:
        return math.prod(self.block) % self.width == 0


class Variation:
    def __init__(self, function: Function, hooks: Hooks, grouping: Grouping) -> None:
        self.function, self.hooks, self.grouping = function, hooks, grouping
        self.flow = Flow(function)
        self.strides: dict[str, int | None] = {function.launch: 0}
        # Values such as threadIdx.x, which count up by one from a multiple of the group's width.
        self.aligned: set[str] = set()
        self._settle()
        self.leaders = self.flow.leaders(self._splits)
        self._require_whole_groups_at_waits()

    def stride(self, operand: Operand) -> int | None:
        return self.strides[operand.text] if operand.text.startswith("%") else 0

    def _splits(self, label: str) -> bool:
        branch = self.function.blocks[label][-1]
        return any(self.strides.get(each.text, 0) != 0 for each in branch.operands)

    def mixes(self, label: str) -> bool:
        return self.flow.mixes(label, self._splits)

    def _settle(self) -> None:
        changed = True
        while changed:
            changed = False
            for label in self.flow.labels:
                for instruction in self.function.blocks[label]:
                    name = instruction.name
                    if name and self.strides.get(name, 0) is not None:
                        stride = self._stride_of(instruction, label)
                        if stride is not None and abs(stride) > _LARGEST_STRIDE:
                            stride = None
                        if self.strides.get(name, "unknown") != stride:
                            self.strides[name] = None if name in self.strides else stride
                            changed = True

    def _stride_of(self, instruction: Instruction, label: str) -> int | None:
        opcode, operands = instruction.opcode, instruction.operands
        if opcode == "phi":
            known = [o for o in operands if o.text in self.strides or o.text[0] != "%"]
            strides = {self.stride(o) for o in known if o.text not in ("undef", "poison")} or {0}
            return strides.pop() if len(strides) == 1 and not self.mixes(label) else None
        if opcode == "call" and instruction.detail.startswith("thread."):
            along = instruction.detail == "thread.linear" or (
                self.grouping.in_rows and instruction.detail == "thread.x"
            )
            if along:
                self.aligned.add(instruction.name)
            return 1 if along else 0 if self.grouping.in_rows else None
        if opcode == "call" and instruction.detail in ("wait", "wait.ballot"):
            return 0
        action = self.hooks.action(instruction)
        if action and (action.kind != layout.LOAD or self.hooks.is_local(instruction)):
            return None
        given = [self.stride(each) for each in operands]
        if None in given:
            return None
        if not any(given):
            return 0
        if (
            opcode == "add"
            and sum(o.text in self.aligned or 2 * self._is_round(o) for o in operands) == 3
        ):
            self.aligned.add(instruction.name)
        if (
            operands[0].text in self.aligned
            and (stride := self._of_aligned(instruction)) is not None
        ):
            return stride
        return _of_linear(instruction, given)

    def _is_round(self, operand: Operand) -> bool:
        """Whether it is a multiple of the group's width, and the same in all lanes."""
        factor, made = operand.number, self.function.definitions.get(operand.text)
        if made and made.opcode in ("mul", "shl") and self.stride(operand) == 0:
            factor = made.operands[1].number
            factor = factor and (factor if made.opcode == "mul" else 1 << factor)
        return factor is not None and factor % self.grouping.width == 0

    def _of_aligned(self, instruction: Instruction) -> int | None:
        """`t % 32` counts up, and `t // 32` and `t < 32` are the same for a whole group."""
        opcode, width = instruction.opcode, self.grouping.width
        number = instruction.operands[-1].number
        keeps = opcode == "and" and number is not None and (number + 1) % width == 0
        widens = opcode in ("zext", "sext") and instruction.operands[0].type.width >= 16
        narrows = opcode == "trunc" and instruction.type.width >= 16
        if keeps or widens or narrows or opcode == "freeze":
            self.aligned.add(instruction.name)
            return 1
        if number is None:
            return None
        if opcode == "icmp":
            edge = {"ult": number, "slt": number, "ugt": number + 1, "sgt": number + 1}
            return 0 if edge.get(instruction.detail, 1) % width == 0 else None
        drops = opcode in ("lshr", "ashr") and 1 << number >= width
        return 0 if drops or (opcode == "and" and number % width == 0) else None

    def _require_whole_groups_at_waits(self) -> None:
        for label, instructions in self.function.blocks.items():
            for call in instructions:
                if call.opcode != "call" or not call.detail.startswith("wait"):
                    continue
                if call.detail != "wait" and call.operands[0].number != EVERY_LANE:
                    raise NotLockstep("only some lanes exchange values")
                if self.leaders[label] != self.flow.entry:
                    raise NotLockstep("lanes may be apart at a wait")


def _of_linear(instruction: Instruction, given: list[Any]) -> int | None:
    """Sums and products wrap around alike in every lane, so they keep a stride."""
    opcode, number = instruction.opcode, instruction.operands[-1].number
    if getattr(instruction.type, "width", 0) < 32:
        return None
    if opcode in ("add", "sub"):
        return given[0] + given[1] * (1 if opcode == "add" else -1)
    if opcode in ("trunc", "freeze"):
        return given[0]
    if opcode == "select":
        return given[1] if given[0] == 0 and given[1] == given[2] else None
    if number is None:
        return None
    factor = {"mul": number, "shl": 1 << (number & 63), "xor": -1 if number == -1 else None}.get(
        opcode
    )
    return None if factor is None else given[0] * factor
