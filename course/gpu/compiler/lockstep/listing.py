"""Reads an optimised LLVM function back into plain records, which llvmlite cannot do itself."""

import re
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir
from numba.core.controlflow import CFGraph


class NotLockstep(Exception):
    """The kernel has something that lanes cannot do together."""


BINARY = set(
    "add sub mul and or xor shl lshr ashr sdiv udiv srem urem fadd fsub fmul fdiv frem".split()
)
CASTS = set(
    "trunc zext sext fptrunc fpext sitofp uitofp fptosi fptoui bitcast ptrtoint inttoptr".split()
)

_FLAGS = re.compile(
    r"\b(?:nuw|nsw|nusw|exact|samesign|nneg|inbounds|tail|notail|noundef|nonnull|fastcc|signext"
    r"|zeroext|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|range\(.*?\)|nofpclass\(.*?\)) "
)
_NOTES = re.compile(r"(?:, (?:align \d+|![\w.]+ !\d+)| #\d+)+$")
_IGNORED = ("llvm.assume", "llvm.experimental.noalias")
_TYPES = {"float": ir.FloatType(), "double": ir.DoubleType(), "void": ir.VoidType()}


@dataclass(frozen=True)
class Operand:
    type: Any
    text: str  # a name, if it starts with %, or a constant as LLVM writes it

    @property
    def number(self) -> int | None:
        return int(self.text) if re.fullmatch(r"-?\d+", self.text) else None


@dataclass(frozen=True)
class Instruction:
    name: str
    opcode: str
    type: Any
    operands: tuple[Operand, ...]
    detail: Any = None  # a comparison's predicate, a callee, an element type, or block labels


@dataclass
class Function:
    launch: str  # the name of its argument
    blocks: dict[str, list[Instruction]] = field(default_factory=dict)
    definitions: dict[str, Instruction] = field(default_factory=dict)
    graph: Any = field(default_factory=CFGraph)


def is_barrier(instruction: Instruction) -> bool:
    """Of a block or of the grid."""
    return instruction.opcode == "call" and instruction.detail == "wait"


def _type(text: str) -> Any:
    if re.fullmatch(r"i(1|8|16|32|64)", text):
        return ir.IntType(int(text[1:]))
    if text == "ptr":
        return ir.IntType(8).as_pointer()
    if text not in _TYPES:
        raise NotLockstep(f"it has a value of type {text}")
    return _TYPES[text]


def _split(text: str) -> list[str]:
    """At the commas that are outside all brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{<") - (character in ")]}>")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part]


def _operand(text: str) -> Operand:
    kind, _, value = text.partition(" ")
    return Operand(_type(kind), value)


def _instruction(line: str) -> Instruction:
    name, _, rest = line.partition(" = ") if line.startswith("%") else ("", "", line)
    opcode, _, rest = _NOTES.sub("", _FLAGS.sub("", rest)).partition(" ")
    if rest.startswith("disjoint "):  # LLVM's way to write a sum with no carries
        opcode, rest = "add", rest.removeprefix("disjoint ")
    if opcode in BINARY or opcode in ("icmp", "fcmp"):
        predicate, _, rest = rest.partition(" ") if "cmp" in opcode else ("", "", rest)
        first, second = _split(rest)
        left = _operand(first)
        kind = ir.IntType(1) if predicate else left.type
        return Instruction(name, opcode, kind, (left, Operand(left.type, second)), predicate)
    if opcode in CASTS:
        source, _, target = rest.rpartition(" to ")
        return Instruction(name, opcode, _type(target), (_operand(source),))
    if opcode in ("select", "freeze", "fneg"):
        operands = tuple(map(_operand, _split(rest)))
        return Instruction(name, opcode, operands[-1].type, operands)
    if opcode in ("load", "getelementptr"):
        element, *given = _split(rest)
        operands = tuple(map(_operand, given))
        if len(operands) <= 2:
            kind = _type(element if opcode == "load" else "ptr")
            return Instruction(name, opcode, kind, operands, _type(element))
    if opcode == "phi":
        text, _, rest = rest.partition(" ")
        pairs = [_split(pair[1:-1]) for pair in _split(rest)]
        operands = tuple(Operand(_type(text), value) for value, _ in pairs)
        return Instruction(name, opcode, _type(text), operands, [label for _, label in pairs])
    if opcode == "call" and (call := re.fullmatch(r'(\w+) @"?(.+?)"?\((.*)\)', rest)):
        if call[2].startswith(_IGNORED):
            return Instruction(name, "nothing", None, ())
        return Instruction(
            name, opcode, _type(call[1]), tuple(map(_operand, _split(call[3]))), call[2]
        )
    if opcode == "br":
        parts = _split(rest)
        labels = [part.removeprefix("label ") for part in parts if part.startswith("label ")]
        return Instruction(name, opcode, None, tuple(map(_operand, parts[: -len(labels)])), labels)
    if opcode in ("ret", "unreachable"):
        return Instruction(name, "br", None, (), [])
    raise NotLockstep(f"it has `{line}`")


def read(source: Any) -> Function:
    function = Function("%" + next(iter(source.arguments)).name)
    block: list[Instruction] = []
    for line in str(source).partition("{\n")[2].splitlines():
        if label := re.match(r'("[^"]+"|[-\w.$]+):', line):
            block = function.blocks[f"%{label[1]}"] = []
            function.graph.add_node(f"%{label[1]}")
        elif line.startswith("  "):
            block.append(_instruction(line.strip()))
    for name, instructions in function.blocks.items():
        function.definitions |= {each.name: each for each in instructions if each.name}
        for target in instructions[-1].detail:
            function.graph.add_edge(name, target)
    function.graph.set_entry_point(next(iter(function.blocks)))
    function.graph.process()
    return function
