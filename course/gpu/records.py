"""What a finished launch leaves behind: its shape, modelled time and counters."""

import functools
import math
from collections import defaultdict
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from course.gpu import layout
from course.gpu.cards import Card
from course.gpu.compiler.program import Site
from course.gpu.errors import Line
from course.gpu.shapes import Dim


@dataclass(frozen=True)
class Counts:
    """A request is one warp's access to global memory, and a sector is 32 aligned bytes of it."""

    load_requests: int = 0
    load_sectors: int = 0
    store_requests: int = 0
    store_sectors: int = 0
    shared_load_conflicts: int = 0
    shared_store_conflicts: int = 0
    atomic_requests: int = 0
    atomics: int = 0  # by threads, on any memory
    divergent_branches: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Counters:
    total: Counts
    by_line: dict[Line, Counts]
    exact: bool  # False if scaled up from a sample


def _counts(kind: int, tally: np.void, scale: float) -> Counts:
    fields = {
        layout.LOAD: {
            "load_requests": "requests",
            "load_sectors": "sectors",
            "shared_load_conflicts": "conflicts",
        },
        layout.STORE: {
            "store_requests": "requests",
            "store_sectors": "sectors",
            "shared_store_conflicts": "conflicts",
        },
        layout.ATOMIC: {"atomic_requests": "requests", "atomics": "lanes"},
        layout.BRANCH: {"divergent_branches": "divergent"},
    }.get(layout.ATOMIC if kind == layout.EXCHANGE else kind, {})
    scale *= tally["seen"] / max(tally["lanes"], 1)
    return Counts(**{name: round(int(tally[source]) * scale) for name, source in fields.items()})


@dataclass(frozen=True, repr=False)
class Launch:
    kernel: str
    grid: Dim
    block: Dim
    card: Card
    seconds: float  # modelled
    resident: int  # blocks that the card can hold at once
    occupancy: float  # the share of an SM's threads that resident blocks of this size can fill
    fault: str | None  # the kind of fault that stopped it
    trace: Any  # what `device(record=True)` keeps for the pictures
    sites: list[Site]
    tallies: np.ndarray
    scale: float  # from the sampled blocks to all of them

    def again(self, fault: str | None) -> "Launch":
        """For a launch that took the same steps. `dataclasses.replace` would slow a small one."""
        other = object.__new__(Launch)
        vars(other).update(vars(self), fault=fault)
        return other

    @property
    def threads(self) -> int:
        return math.prod(self.grid) * math.prod(self.block)

    @functools.cached_property
    def counters(self) -> Counters:
        lines: dict[Line, Counts] = defaultdict(Counts)
        for site, tally in zip(self.sites, self.tallies, strict=True):
            if (counts := _counts(site.kind, tally, self.scale)) != Counts():
                lines[site.line] += counts
        exact = self.scale == 1 and bool((self.tallies["seen"] == self.tallies["lanes"]).all())
        return Counters(sum(lines.values(), Counts()), dict(sorted(lines.items())), exact)

    def __repr__(self) -> str:
        return f"{self.kernel}[{self.grid}, {self.block}]: {self.seconds * 1e3:.3g} ms (modelled)"
