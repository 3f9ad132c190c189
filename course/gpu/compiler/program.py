"""What the runtime needs to know about a compiled kernel."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from course.gpu.errors import Line
from course.gpu.layout import round_up


@dataclass
class Site:
    """A place in the code that leaves events, with the cost of the arithmetic that leads to it."""

    kind: int
    line: Line
    function: str
    position: tuple[int, ...]  # sorts sites into the order in which a warp meets them
    name: str = ""  # of the array, or of the operation
    size: int = 0
    instructions: int = 0
    doubles: int = 0
    specials: int = 0
    addressing: int = 0  # further instructions, if the memory is global
    merges: bool = False  # an atomic that a warp does once for all its lanes on one address
    unrolled: bool = False
    quiet: bool = False  # nothing that could race with it comes between the same barriers
    payload: Any = None  # what to print, or whether a loop's exit depends on memory


@dataclass
class Region:
    """An array that a kernel reaches: an argument, or one that it declares."""

    space: int
    name: str
    dtype: np.dtype
    shape: tuple[int, ...] = ()  # empty for arguments and for dynamic shared memory
    start: int = 0
    grain: int = 16  # bytes that the kernel always accesses together
    loaded: bool = False
    stored: bool = False
    read: bool = False  # by loads or by atomics
    plain: bool = False  # accessed other than by atomics
    steers: bool = False  # what it holds can decide a branch or an address

    @property
    def unit(self) -> int:
        """The size of a cell, unless other views of the same memory make it smaller."""
        return math.gcd(self.grain, self.start, self.dtype.itemsize)

    @property
    def size(self) -> int:
        return self.dtype.itemsize * int(np.prod(self.shape))


@dataclass(frozen=True)
class Code:
    engine: Any = None  # owns the machine code at `step`
    step: int = 0
    frame_bytes: int = 0


@dataclass(frozen=True)
class Groups:
    """A kernel compiled for one shape of block, to run `width` threads at once."""

    code: Code
    width: int
    owners: Any  # of the grid, the argument words and the allocations; see `lockstep.ownership`


@dataclass
class Program:
    """Filled in while the kernel is lowered."""

    name: str
    parameters: tuple[Any, ...]
    typed: Any
    debug: bool
    sites: list[Site] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    shared_bytes: int = 0
    local_bytes: int = 0
    constants: bytearray = field(default_factory=bytearray)
    declared_constant_bytes: int = 0
    argument_words: int = 0
    suspends: bool = False  # a thread can pause, and so needs a frame
    lingers: bool = False  # a block can stay resident while others run
    code: Code = Code()
    site_table: Any = None
    kinds: frozenset[int] = frozenset()
    syncs_warps: bool = False
    is_steered: bool = False  # by any region
    has_strayed: bool = False  # out of bounds, with checks off
    # For each shape of block: the steps of all its launches, and the code for its groups.
    steps_run: Counter[Any] = field(default_factory=Counter)
    lockstep: dict[Any, Groups | None] = field(default_factory=dict)

    @property
    def local_stride(self) -> int:
        """Threads that never pause run one at a time, or a group at a time, in one local memory."""
        return round_up(self.local_bytes, 16) * self.suspends

    def unit_of(self, space: int) -> int:
        """All of a kernel's shared arrays are parts of one memory, and so are its local ones."""
        return math.gcd(*(region.unit for region in self.regions if region.space == space))
