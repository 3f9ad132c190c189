"""Tells what the calls that stand for accesses in an outlined kernel do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from course.gpu import layout
from course.gpu.compiler.emitter import Action
from course.gpu.compiler.lockstep.listing import Instruction, NotLockstep
from course.gpu.compiler.program import Program, Region


class Parts(NamedTuple):
    """The arguments of an access. Each of `axes` is an index, its bound and its stride."""

    site: Any
    base: Any
    offset: Any
    region: Any
    wild: Any
    axes: list[tuple[Any, Any, Any]]


def parts(action: Action, args: Sequence[Any]) -> Parts:
    columns = (args[5 + action.axes * at :][: action.axes] for at in range(3))
    return Parts(*args[:5], list(zip(*columns, strict=True)))  # type: ignore[call-arg]


@dataclass(frozen=True)
class Hooks:
    actions: dict[str, Action]
    program: Program

    def action(self, instruction: Instruction) -> Action | None:
        return self.actions.get(instruction.detail) if instruction.opcode == "call" else None

    def access(self, instruction: Instruction) -> Parts | None:
        """The operands, if the instruction touches memory."""
        action = self.action(instruction)
        is_access = action and action.kind != layout.SILENT
        return parts(action, instruction.operands) if action and is_access else None

    def region(self, access: Parts) -> Region | None:
        """None if that is decided only as the kernel runs."""
        number = access.region.number
        return None if number is None else self.program.regions[number]

    def is_local(self, instruction: Instruction) -> bool:
        if not (self.program.local_bytes and (access := self.access(instruction))):
            return False
        if (region := self.region(access)) is None:
            raise NotLockstep("it has a local array, and chooses among arrays")
        return region.space == layout.LOCAL
