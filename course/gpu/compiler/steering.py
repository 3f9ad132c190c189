"""Works out which arrays' contents can decide a kernel's branches or addresses.

Whatever the others hold, a launch takes the same steps, and so has the same counts and time.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from course.gpu.compiler.aliases import Aliases, Flows
from course.gpu.compiler.program import Region


class Steering(Flows):
    """A graph from each variable to all those that its value is computed from."""

    def __init__(self) -> None:
        super().__init__()
        self._loaded_from: dict[Hashable, set[Hashable]] = defaultdict(set)

    def decides(self, variables: Iterable[Hashable]) -> None:
        self.flow(variables, self)

    def load(self, array: Hashable, target: Hashable) -> None:
        self._loaded_from[target].add(array)

    def settle(self, aliases: Aliases, regions: list[Region]) -> None:
        for array in set().union(*(self._loaded_from[each] for each in self.behind(self))):
            for number in aliases.regions(array):
                regions[number].steers = True
