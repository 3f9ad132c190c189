"""Lays out what a group keeps while it waits. Its frame starts with the number of that wait."""

from collections.abc import Callable

from llvmlite import ir

from course.gpu.compiler.lockstep.listing import Instruction, is_barrier
from course.gpu.compiler.lockstep.variation import Variation
from course.gpu.layout import round_up

ALIGNMENT = 64


def size_of(kind: ir.Type) -> int:
    return -(-getattr(kind, "width", 32 if kind == ir.FloatType() else 64) // 8)


class Frame:
    """`kept` and `stale` give, for each wait, the values needed after it and those yet unsaved."""

    def __init__(self, variation: Variation) -> None:
        self.function, self.labels = variation.function, variation.flow.labels
        self.kept: dict[str, set[str]] = {}
        self.stale: dict[str, set[str]] = {}
        if any(map(is_barrier, self.function.definitions.values())):
            self._settle(self._needed_before, self.labels[::-1])
            self._settle(self._unsaved_after, self.labels)
        self.places: dict[str, int] = {}
        self.size = 8 * bool(self.kept)
        for name in sorted(set().union(*self.kept.values())):
            lanes = variation.grouping.width if variation.strides[name] is None else 1
            size = lanes * size_of(self.function.definitions[name].type)
            self.places[name] = round_up(self.size, min(size, ALIGNMENT))
            self.size = self.places[name] + size
        self.size = round_up(self.size, ALIGNMENT)

    def _settle(self, step: Callable[..., set[str]], labels: list[str]) -> None:
        known: dict[str, set[str]] = {label: set() for label in labels}
        before = None
        while before != known:
            before = dict(known)
            for label in labels:
                known[label] = step(label, known)

    def _read_by(self, instruction: Instruction) -> set[str]:
        return {each.text for each in instruction.operands} & self.function.definitions.keys()

    def _needed_before(self, label: str, known: dict[str, set[str]]) -> set[str]:
        blocks, needed = self.function.blocks, set()
        for target in blocks[label][-1].detail:
            phis = (each for each in blocks[target] if each.opcode == "phi")
            passed = {phi.operands[phi.detail.index(label)].text for phi in phis}
            needed |= known[target] | passed & self.function.definitions.keys()
        for each in reversed(blocks[label]):
            needed = needed - {each.name}
            if is_barrier(each):
                self.kept[each.name] = needed
            if each.opcode != "phi":
                needed = needed | self._read_by(each)
        return needed

    def _unsaved_after(self, label: str, known: dict[str, set[str]]) -> set[str]:
        sources = self.function.graph.predecessors(label)
        unsaved = set().union(*(known[source] for source, _ in sources))
        for each in self.function.blocks[label]:
            if is_barrier(each):
                self.stale[each.name], unsaved = unsaved & self.kept[each.name], set()
            unsaved.add(each.name)
        return unsaved
