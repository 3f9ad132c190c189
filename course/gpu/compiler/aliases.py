"""Works out which regions a kernel may read and write, and in how small pieces.

The sanitizer keeps no record of who read an array that nobody writes.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from course.gpu import layout
from course.gpu.compiler.program import Region


class Flows:
    """A graph from each variable to its sources."""

    def __init__(self) -> None:
        self._sources: dict[Hashable, set[Hashable]] = defaultdict(set)

    def flow(self, sources: Iterable[Hashable], target: Hashable) -> None:
        self._sources[target].update(sources)

    def behind(self, *variables: Hashable) -> set[Any]:
        seen, stack = set(variables), list(variables)
        while stack:
            more = self._sources[stack.pop()] - seen
            stack += more
            seen |= more
        return seen


class Aliases(Flows):
    """A variable's sources are those that it may be a view of, and end at region numbers."""

    def __init__(self) -> None:
        super().__init__()
        self._accesses: list[tuple[Hashable, int, int]] = []

    def access(self, variable: Hashable, kind: int, grain: int) -> None:
        self._accesses.append((variable, kind, grain))

    def regions(self, variable: Hashable) -> list[int]:
        return [node for node in self.behind(variable) if isinstance(node, int)]

    def settle(self, regions: list[Region]) -> None:
        for variable, kind, grain in set(self._accesses):
            for number in self.regions(variable):
                region = regions[number]
                region.stored |= kind != layout.LOAD
                region.loaded |= kind == layout.LOAD
                region.read |= kind != layout.STORE
                region.plain |= kind <= layout.STORE
                region.grain = math.gcd(region.grain, grain)
