"""Gives each integer of a kernel a `Form` that holds all through one launch."""

import math
from collections.abc import Sequence
from typing import Any

from course.gpu import layout
from course.gpu.compiler.lockstep.form_rules import OPPOSITES, RULES, as_division, compared
from course.gpu.compiler.lockstep.forms import Form, Unknown, between, either, multiple
from course.gpu.compiler.lockstep.frames import size_of
from course.gpu.compiler.lockstep.listing import Function, Instruction, Operand

_MOST_ROUNDS = 1 << 31  # A launch is stopped before any loop gets that far.
_DEEPEST = 60  # operations behind an index
# Stand-ins for the addresses of what a kernel reads about its launch.
_LAUNCH, _ARGUMENTS, _BLOCK_INDEX = (number << 40 for number in (1, 2, 3))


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
        self._labels = {each.name: at for at, block in function.blocks.items() for each in block}
        self._rounds: dict[str, Unknown] = {}
        # For each dividend and divisor: the forms of the dividend, quotient and remainder.
        self.divisions: dict[tuple[Operand, int], tuple[Form, Form, Form]] = {}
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
        opcode, operands, label = made.opcode, made.operands, self._labels[made.name]
        if opcode == "phi" and label in self.loops:
            return self._counter(made, label)
        if opcode == "phi":
            ways = zip(operands, made.detail, strict=True)
            taken = [each for each, source in ways if self._may_go(source, label)]
            return either(map(self.of, taken or operands))
        if opcode == "select":
            return either(self.of(operands[1 + side]) for side in self._sides(operands[0]))
        if opcode == "call" and not made.detail.startswith("llvm."):
            return self._calls.get(made.detail)
        if not hasattr(made.type, "width") and opcode not in ("inttoptr", "getelementptr"):
            return None
        name = made.detail.split(".")[1] if opcode == "call" else opcode
        forms = [self.of(each) for each in operands]
        if name == "load":
            is_word = made.type.width >= 32 and not forms[0].terms
            return self._memory.get(forms[0].constant) if is_word else None
        if name == "getelementptr":
            return forms[0] + forms[1] * size_of(made.detail)
        if name == "zext":
            return forms[0] if forms[0].low >= 0 else between(0, (1 << _bits(operands[0].type)) - 1)
        if name == "icmp":
            return compared(made.detail, *forms)
        if (division := as_division(name, *forms)) and forms[0].low >= 0:
            key = operands[0], division.by
            self.divisions.setdefault(key, (forms[0], *forms[0].divided(division.by)))
            return self.divisions[key][2 if division.gives_remainder else 1]
        return RULES[name](*forms) if name in RULES else None

    def _sides(self, condition: Operand) -> list[int]:
        """0 if it may be true, and 1 if it may be false."""
        form = self.of(condition)
        return [0, 1] if form.terms else [int(form.constant == 0)]

    def _may_go(self, source: str, target: str) -> bool:
        branch = self.function.blocks[source][-1]
        sides = self._sides(branch.operands[0]) if branch.operands else [0]
        return any(branch.detail[side] == target for side in sides)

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
            self._rounds[header].most = self._last_round(header)
        found = self._progression(phi, header)
        return found and found[0] + multiple(self._rounds[header], found[1])

    def _as_counter(self, operand: Operand, header: str) -> tuple[Form, int] | None:
        """The progression of a loop's counter, or of the counter plus a constant."""
        made, shift = self.function.definitions.get(operand.text), 0
        if made and made.opcode == "add" and not (added := self.of(made.operands[1])).terms:
            made, shift = self.function.definitions.get(made.operands[0].text), added.constant
        if not made or made.opcode != "phi" or self._labels[made.name] != header:
            return None
        found = self._progression(made, header)
        return found and (found[0] + Form(shift), found[1])

    def _last_round(self, header: str) -> int:
        """What the test at the loop's end allows, if it compares a counter. The first is 0."""
        body = self.loops[header].body
        latches = [each for each, _ in self.function.graph.predecessors(header) if each in body]
        branch = self.function.blocks[latches[0]][-1]
        test = branch.operands and self.function.definitions.get(branch.operands[0].text)
        if len(latches) > 1 or not test or test.opcode != "icmp":
            return _MOST_ROUNDS
        if not (counter := self._as_counter(test.operands[0], header)):
            return _MOST_ROUNDS
        (first, step), limit, relation = counter, self.of(test.operands[1]), test.detail[-2:]
        if branch.detail[0] != header:
            relation = OPPOSITES[relation]
        distance = (limit - first) * (1 if step > 0 else -1)
        if relation == "ne":
            meets = step and not distance.terms and distance.low >= 0 and distance.low % step == 0
            return distance.low // abs(step) if meets else _MOST_ROUNDS
        if not step or relation not in (("lt", "le") if step > 0 else ("gt", "ge")):
            return _MOST_ROUNDS
        last = max(-(-(distance.high + (relation[1] == "e")) // abs(step)), 0)
        reached = first + between(0, last) * step
        bounds = _anything(test.operands[0].type)
        least = 0 if test.detail[0] == "u" else bounds.low
        fits = least <= min(reached.low, limit.low) and reached.high <= bounds.high
        return last if fits else _MOST_ROUNDS
