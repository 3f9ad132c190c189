"""Tells the sanitizer about each array that a launch can reach: its marks and its shadow."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from course.gpu import layout, pages
from course.gpu.arrays import packed_strides
from course.gpu.runtime import shadow

if TYPE_CHECKING:
    from course.gpu.workspace import Workspace

_DENSE_PLANE_BYTES = 1 << 26  # The most that large pages may waste on a plane that is barely used.
_NO_SHADOW = 0, 0, 0, 0


class Row(NamedTuple):
    """A layout.REGION. A *cell* is the `1 << shift` bytes that are always accessed together."""

    space: int
    stride: int = 0  # from one block's copy to the next
    shift: int = 0
    marks: int = 0  # see compiler/marks.py; none if all is written
    planes: int = 0  # the shadow; none if nothing can race
    plane_bytes: int = 0
    first_cell: int = 0
    used: int = 0  # a word with a bit for each plane in use
    settled: int = 0
    watch: int = 0


def _watch(marks: int, planes: int, checks: bool) -> int:
    return (layout.MARKED | layout.VERIFIED * checks) * bool(marks) | layout.HEARD * bool(planes)


@dataclass(frozen=True)
class Placed:
    """Where a region's elements are, in the offsets that its events carry."""

    name: str
    space: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int


def placed(space: "Workspace", number: int) -> Placed:
    region = space.program.regions[number]
    itemsize = region.dtype.itemsize
    if region.space == layout.GLOBAL:
        array = space.arrays[number]
        return Placed(region.name, region.space, array.offset, array.shape, array.strides, itemsize)
    start, shape = region.start, region.shape
    if region.space == layout.SHARED and shape == (0,):
        start, shape = space.dynamic_start, (space.shape.dynamic_shared // itemsize,)
    return Placed(
        region.name, region.space, start, shape, packed_strides(shape, itemsize), itemsize
    )


def _planes(space: "Workspace", size: int, copies: int = 1) -> tuple[int, int]:
    """A Row's `planes` and `used`."""
    allocate = pages.dense if size * copies <= _DENSE_PLANE_BYTES else pages.zeros
    used = space.take(64 + shadow.PLANES * size, allocate)
    return used + 64, used


def own_shadows(space: "Workspace", copies: int) -> None:
    """Give a helper empty shadows, in place of those that its rows were copied with."""
    own: dict[int, tuple[int, int]] = {}
    for row in space.regions[: len(space.arrays)]:
        if theirs := int(row["planes"]):
            own[theirs] = own.get(theirs) or _planes(space, int(row["plane_bytes"]), copies)
            row["planes"], row["used"] = own[theirs]


def _shadow(space: "Workspace", start: int, stop: int, shift: int) -> tuple[int, int, int, int]:
    """The last fields of a Row, for these bytes. Runs begin on aligned cells, as warps do."""
    first = (start >> shift) // shadow.RUN_CELLS * shadow.RUN_CELLS
    size = (((stop >> shift) - first) // shadow.RUN_CELLS + 1) * shadow.RUN.itemsize
    planes, used = _planes(space, size)
    return planes, size, first, used


def argument_rows(space: "Workspace") -> Iterator[tuple[int, Row]]:
    """Views of one allocation share its shadow, which is how races between them are found."""
    sharing = defaultdict(list)
    for number, array in enumerate(space.arrays):
        sharing[array.allocation].append(number)
    for allocation, numbers in sharing.items():
        stored, plain, start, stop = False, False, allocation.size, 0
        for number in numbers:
            array, region = space.arrays[number], space.program.regions[number]
            allocation.refine(region.grain, array.offset, array.dtype.itemsize, *array.strides)
            stored, plain = stored or region.stored, plain or region.plain
            start, stop = min(start, array.start), max(stop, array.stop)
        shift = allocation.unit.bit_length() - 1
        marks = 0
        if not allocation.is_filled():
            marks = pages.address(allocation.written) - (allocation.base >> shift)
        # Atomics alone cannot race, though with fences they order other accesses.
        can_race = space.can_race and stored and (plain or space.has_fences)
        rest = _shadow(space, start, stop, shift) if can_race else _NO_SHADOW
        row = Row(
            layout.GLOBAL, 0, shift, marks, *rest, 0, _watch(marks, rest[0], space.gpu.checks)
        )
        for number in numbers:
            yield number, row


def declared_row(space: "Workspace", kind: int) -> Row:
    if not space.gpu.checks or kind in (layout.CONSTANT, layout.GLOBAL):
        return Row(kind)
    shift, (pool, size) = space.program.unit_of(kind).bit_length() - 1, space.pools[kind]
    marks = space.take(size >> shift) - (pool >> shift)
    can_race = kind == layout.SHARED and space.can_race
    rest = _shadow(space, 0, size, shift) if can_race else _NO_SHADOW
    # With barriers alone to order them, two readers of a cell stand for all others.
    simple = can_race and not (space.has_fences or space.program.syncs_warps)
    settled = space.take(8 * size >> shift) if simple else 0
    return Row(
        kind, space.shared_stride, shift, marks, *rest, settled, _watch(marks, rest[0], True)
    )
