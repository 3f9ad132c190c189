"""Gives each integer of a kernel a `Form` that holds all through one launch."""

import math
from collections.abc import Sequence
from typing import Any

from course.gpu import layout
from course.gpu.compiler.lockstep.forms import Form, Unknown, between, either, multiple
from course.gpu.compiler.lockstep.listing import Function, Instruction, Operand

_MOST_ROUNDS = 1 << 31  # A launch is stopped before any loop gets that far.
_DEEPEST = 60  # operations behind an index
# Stand-ins for the addresses of what a kernel reads about its launch.
_LAUNCH, _ARGUMENTS, _BLOCK_INDEX = (number << 40 for number in (1, 2, 3))
_OPPOSITES = {"lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq"}


def _place(base: int, record: Any, name: str) -> int:
    return base + record.fields[name][1]


def _bits(kind: Any) -> int:
    return getattr(kind, "width", 64)


def _anything(kind: Any) -> Form:
    return between(-1 << _bits(kind) - 1, (1 << _bits(kind) - 1) - 1)


class Values:
    """Integers are taken as signed. One that might overflow can be anything."""

    def __init__(
        self, function: Function, grid: Sequence[int], block: Sequence[int], words: Sequence[int]
    ) -> None:
        self.function, self.loops = function, function.graph.loops()
        self.blocks, self.threads = ([Unknown(n - 1) for n in sizes] for sizes in (grid, block))
        self._forms, self._depth = {function.launch: Form(_LAUNCH)}, 0
        self._headers = {phi.name: at for at in self.loops for phi in function.blocks[at]}
        self._rounds: dict[str, Unknown] = {}
        self._memory = {_ARGUMENTS + 8 * at: Form(word) for at, word in enumerate(words)}
        fields = {"arguments": _ARGUMENTS, "block_index": _BLOCK_INDEX}
        self._calls = {"thread.linear": Form(0)}
        for at, axis in enumerate("xyz"):
            fields[f"grid_dim_{axis}"] = grid[at]
            self._memory[_place(_BLOCK_INDEX, layout.INDEX, axis)] = multiple(self.blocks[at])
            self._calls[f"thread.{axis}"] = multiple(self.threads[at])
            self._calls["thread.linear"] += multiple(self.threads[at], math.prod(block[:at]))
        self._memory |= {_place(_LAUNCH, layout.LAUNCH, k): Form(v) for k, v in fields.items()}

    def of(self, operand: Operand) -> Form:
        if not operand.text.startswith("%"):
            return _anything(operand.type) if operand.number is None else Form(operand.number)
        if operand.text not in self._forms:
            self._depth += 1
            # A value that depends on itself, by way of a loop, finds this.
            self._forms[operand.text] = limits = _anything(operand.type)
            form = self._depth < _DEEPEST and self._compute(self.function.definitions[operand.text])
            self._depth -= 1
            if form and limits.low <= form.low and form.high <= limits.high:
                self._forms[operand.text] = form
        return self._forms[operand.text]

    def _compute(self, made: Instruction) -> Form | None:
        opcode, operands = made.opcode, made.operands
        if opcode == "phi" and made.name in self._headers:
            return self._counter(made, self._headers[made.name])
        if opcode == "select" and (outcome := self._holds(operands[0])) is not None:
            return self.of(operands[2 - outcome])
        if opcode in ("phi", "select"):
            return either(map(self.of, operands[opcode == "select" :]))
        if opcode == "call" and not made.detail.startswith("llvm."):
            return self._calls.get(made.detail)
        name = made.detail.split(".")[1] if opcode == "call" else opcode
        if name not in _RULES:
            return None
        forms = [self.of(each) for each in operands]
        if name == "load":
            is_word = str(made.type) in ("i64", "i32") and not forms[0].terms
            return self._memory.get(forms[0].constant) if is_word else None
        if name == "getelementptr":
            return forms[0] + forms[1] * (_bits(made.detail) // 8) if _is_int(made) else None
        if name == "zext" and forms[0].low < 0:
            return between(0, (1 << _bits(operands[0].type)) - 1)
        return _RULES[name](*forms)

    def _holds(self, condition: Operand) -> bool | None:
        """None if that differs from one thread or moment to another."""
        test = self.function.definitions.get(condition.text)
        if not test or test.opcode != "icmp":
            return None
        left, right = map(self.of, test.operands)
        if test.detail[0] == "u" and min(left.low, right.low) < 0:
            return None
        gap, relation = left - right, test.detail[-2:]
        for outcome, each in ((True, relation), (False, _OPPOSITES[relation])):
            always = {
                "lt": gap.high < 0,
                "le": gap.high <= 0,
                "gt": gap.low > 0,
                "ge": gap.low >= 0,
                "eq": gap == Form(0),
                "ne": gap.high < 0 or gap.low > 0,
            }
            if always[each]:
                return outcome
        return None

    def _progression(self, phi: Instruction, header: str) -> tuple[Form, int] | None:
        """The first value and the step, if each round adds the same."""
        inside = [source in self.loops[header].body for source in phi.detail]
        following = self.function.definitions.get(phi.operands[inside.index(True)].text)
        if len(inside) != 2 or not following or following.opcode != "add":
            return None
        others = [each for each in following.operands if each.text != phi.name]
        if len(others) != 1 or (step := self.of(others[0])).terms:
            return None
        return self.of(phi.operands[inside.index(False)]), step.constant

    def _counter(self, phi: Instruction, header: str) -> Form | None:
        if header not in self._rounds:
            self._rounds[header] = Unknown(_MOST_ROUNDS)
            self._rounds[header].most = min(self._last_rounds(header), default=_MOST_ROUNDS)
        found = self._progression(phi, header)
        return found and found[0] + multiple(self._rounds[header], found[1])

    def _as_counter(self, operand: Operand, header: str) -> tuple[Form, int] | None:
        """The progression of a loop's counter, or of the counter plus a constant."""
        made, shift = self.function.definitions.get(operand.text), 0
        if made and made.opcode == "add" and not (added := self.of(made.operands[1])).terms:
            made, shift = self.function.definitions.get(made.operands[0].text), added.constant
        if not made or made.opcode != "phi" or self._headers.get(made.name) != header:
            return None
        found = self._progression(made, header)
        return found and (found[0] + Form(shift), found[1])

    def _last_rounds(self, header: str) -> list[int]:
        """What the test at the loop's end allows, if it compares a counter. The first is 0."""
        body = self.loops[header].body
        latches = [each for each, _ in self.function.graph.predecessors(header) if each in body]
        branch = self.function.blocks[latches[0]][-1]
        test = branch.operands and self.function.definitions.get(branch.operands[0].text)
        if len(latches) > 1 or not test or test.opcode != "icmp":
            return []
        if not (counter := self._as_counter(test.operands[0], header)):
            return []
        (first, step), limit, relation = counter, self.of(test.operands[1]), test.detail[-2:]
        if branch.detail[0] != header:
            relation = _OPPOSITES[relation]
        distance = (limit - first) * (1 if step > 0 else -1)
        if relation == "ne":
            meets = step and not distance.terms and distance.low >= 0 and distance.low % step == 0
            return [distance.low // abs(step)] if meets else []
        if not step or relation not in (("lt", "le") if step > 0 else ("gt", "ge")):
            return []
        last = max(-(-(distance.high + (relation[1] == "e")) // abs(step)), 0)
        reached = first + between(0, last) * step
        bounds = _anything(test.operands[0].type)
        least = 0 if test.detail[0] == "u" else bounds.low
        return (
            [last] if least <= min(reached.low, limit.low) and reached.high <= bounds.high else []
        )


def _is_int(made: Instruction) -> bool:
    return hasattr(made.detail, "width")


def _product(a: Form, b: Form) -> Form:
    if not (a.terms and b.terms):
        return a * b.constant if a.terms else b * a.constant
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return between(min(corners), max(corners))


def _division(part: int) -> Any:
    """Signed and unsigned division agree where nothing is negative."""
    return lambda a, b: None if b.terms or b.low <= 0 or a.low < 0 else a.divided(b.low)[part]


def _shift(apply: Any) -> Any:
    return lambda a, b: None if b.terms or not 0 <= b.low < 64 else apply(a, 1 << b.low)


def _masked(a: Form, mask: Form) -> Form | None:
    if mask.terms:
        return None
    if not a.terms:
        return Form(a.constant & mask.constant)
    # Of a mask that is one run of ones: drop the bits above it, then those below.
    unit = mask.constant & -mask.constant
    beyond = mask.constant + unit
    if unit and beyond >= 0 and beyond & beyond - 1 == 0:
        return (a.divided(beyond)[1] if beyond else a).divided(abs(unit))[0] * abs(unit)
    return between(0, mask.constant) if mask.constant >= 0 else None


def _extreme(choose: Any, signed: bool) -> Any:
    def rule(a: Form, b: Form) -> Form | None:
        if not signed and min(a.low, b.low) < 0:
            return None
        gap = a - b
        if gap.low >= 0 or gap.high <= 0:
            return a if (gap.low >= 0) == (choose is max) else b
        return between(choose(a.low, b.low), choose(a.high, b.high))

    return rule


_RULES: dict[str, Any] = {
    **dict.fromkeys(["load", "getelementptr"]),
    **dict.fromkeys(["sext", "zext", "trunc", "freeze", "inttoptr"], lambda a: a),
    "add": Form.__add__,
    "sub": Form.__sub__,
    "mul": _product,
    "xor": lambda a, b: b - a if b == Form(-1) else None,
    "and": _masked,
    "shl": _shift(Form.__mul__),
    "ashr": _shift(lambda a, by: a.divided(by)[0]),
    "lshr": _shift(lambda a, by: a.divided(by)[0] if a.low >= 0 else None),
    "sdiv": _division(0),
    "udiv": _division(0),
    "srem": _division(1),
    "urem": _division(1),
    "smin": _extreme(min, signed=True),
    "smax": _extreme(max, signed=True),
    "umin": _extreme(min, signed=False),
    "umax": _extreme(max, signed=False),
}
