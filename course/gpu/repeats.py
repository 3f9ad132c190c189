"""Remembers the counts and time of recent launches, for others that must take the same steps.

Such a launch needs no sample. It still runs, and is checked, in full.
"""

from typing import Any, NamedTuple

from course.gpu import layout
from course.gpu.arrays import DeviceNDArray
from course.gpu.compiler.program import Program
from course.gpu.records import Launch

_KEPT, _MOST_BYTES = 16, 1 << 21


class _Entry(NamedTuple):
    program: Program  # keeps its id from passing to another
    contents: list[bytes]
    record: Launch


_entries: dict[Any, _Entry] = {}


def _steering(program: Program, arrays: list[DeviceNDArray]) -> list[DeviceNDArray]:
    """If the kernel can write to one of these, then anything that it reads may get there."""
    pairs = list(zip(arrays, program.regions, strict=False))
    found = [array for array, region in pairs if region.steers]
    stored = {array.allocation for array, region in pairs if region.stored}
    declared = any(r.steers and r.space in (layout.SHARED, layout.LOCAL) for r in program.regions)
    if declared or any(array.allocation in stored for array in found):
        return [array for array, region in pairs if region.read]
    return found


class Repeat:
    """`key` tells all about a launch but what its arrays hold, and where they lie."""

    def __init__(self, key: Any, program: Program, arrays: list[DeviceNDArray]) -> None:
        self.key, self.program = key, program
        steering = _steering(program, arrays) if program.is_steered else []
        self.is_small = sum(array.stop - array.start for array in steering) <= _MOST_BYTES
        self.contents = [
            array.allocation.data[array.start : array.stop].tobytes()
            for array in steering
            if self.is_small
        ]
        entry = _entries.get(key)
        self.earlier = entry.record if entry and entry.contents == self.contents else None

    def remember(self, record: Launch) -> None:
        if self.is_small:
            _entries[self.key] = _Entry(self.program, self.contents, record)
            if len(_entries) > _KEPT:
                del _entries[next(iter(_entries))]
