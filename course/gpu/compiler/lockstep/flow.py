"""The order in which a group runs a kernel's blocks, and where lanes that part meet again."""

import graphlib
from collections.abc import Callable, Iterator
from typing import Any

from course.gpu.compiler.lockstep.listing import Function, NotLockstep

Splits = Callable[[str], bool]  # whether lanes may disagree at the branch that ends a block


def flat(order: list[Any]) -> Iterator[str]:
    for each in order:
        yield from flat(each) if isinstance(each, list) else [each]


class Flow:
    def __init__(self, function: Function) -> None:
        self.function, self.graph, self.loops = function, function.graph, function.graph.loops()
        self.entry = self.graph.entry_point()
        self.order = self._arrange(set(function.blocks), None)
        self.labels = list(flat(self.order))
        self.rejoins = self._rejoins()

    def _arrange(self, labels: set[str], header: str | None) -> list[Any]:
        """Blocks in an order that follows every edge forward. An inner loop is one item, a list."""
        item = {label: label for label in labels}
        for loop in sorted(self.loops.values(), key=lambda each: len(each.body)):
            if loop.header in labels and loop.header != header:
                item.update(dict.fromkeys(loop.body, loop.header))
        before: dict[str, list[str]] = {item[b]: [] for b in self.function.blocks if b in labels}
        for label in (each for each in self.function.blocks if each in labels):
            for target in self.function.blocks[label][-1].detail:
                if target in labels and target != header and item[target] != item[label]:
                    before[item[target]].append(item[label])
        try:
            order = list(graphlib.TopologicalSorter(before).static_order())
        except (graphlib.CycleError, KeyError):
            raise NotLockstep("a loop has two ways in") from None
        dominators = self.graph.dominators()
        if any(header and header not in dominators[label] for label in labels):
            raise NotLockstep("a loop has two ways in")
        return [
            self._arrange(self.loops[each].body, each)
            if each in self.loops and each != header
            else each
            for each in order
        ]

    def _rejoins(self) -> dict[str, str | None]:
        """For each block, the first later one that all its lanes run together.

        A lane that goes round a loop meets those that stay behind only after the loop.
        """
        place = {label: at for at, label in enumerate(self.labels)}
        after: dict[str, set[str]] = {}
        for label in reversed(self.labels):
            targets = set[str]()
            for target in self.function.blocks[label][-1].detail:
                targets |= self.loops[target].exits if place[target] <= place[label] else {target}
            later = [after[target] | {target} for target in targets if target in after]
            after[label] = set.intersection(*later) if later else set()
        return {label: min(after[label], key=place.__getitem__, default=None) for label in after}

    def _between(self, above: str, label: str) -> set[str]:
        """The blocks that lanes can pass on their way from `above` to `label`."""
        found, stack = {above}, [label]
        while stack:
            more = {source for source, _ in self.graph.predecessors(stack.pop())} - found
            found |= more
            stack += more
        return found

    def mixes(self, label: str, splits: Splits) -> bool:
        """Whether lanes can arrive at this block by different edges, or in different rounds."""
        if label in self.loops:
            return False
        sources = [source for source, _ in self.graph.predecessors(label)]
        above = self.graph.immediate_dominators()[label]
        if len(sources) > 1 and any(map(splits, self._between(above, label))):
            return True
        return any(
            splits(each) and self.rejoins[each] not in loop.body
            for source in sources
            for loop in self.graph.in_loops(source)
            if label not in loop.body
            for each in loop.body
        )

    def leaders(self, splits: Splits) -> dict[str, str]:
        """For each block, the first that has the very same lanes whenever this one runs."""
        leaders, dominators = {}, self.graph.immediate_dominators()
        for label in self.labels:
            leaders[label] = above = label
            level = {loop.header for loop in self.graph.in_loops(label)} - {label}
            while above != self.entry:
                above = dominators[above]
                if {loop.header for loop in self.graph.in_loops(above)} != level:
                    continue
                between = self._between(above, label)
                if all(self.rejoins[each] in between | {label} for each in between if splits(each)):
                    leaders[label] = leaders[above]
                    break
        return leaders
