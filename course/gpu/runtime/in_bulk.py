"""Settles a whole group's access at once, where it plainly races with nothing.

It never finds a defect. Whatever it is unsure of, the sanitizer reads lane by lane.
"""

from typing import Any

from course.gpu import layout
from course.gpu.compiler.native import address_of, at, inlined, outlined, prefetch, words
from course.gpu.layout import GROUP_EVENT_BYTES
from course.gpu.runtime import ordering
from course.gpu.runtime.events import region_of, site_number, site_of
from course.gpu.runtime.ordering import stamp_thread
from course.gpu.runtime.shadow import (
    LISTED,
    PLANES,
    READER,
    RUN,
    TWIN,
    WRITER,
    along,
    note,
    note_run,
    recall,
    word_of,
)

NEXT_THREAD = 1 << ordering.SITE_BITS
LOOKAHEAD = 16 * GROUP_EVENT_BYTES


@inlined
def harmless(state: Any, shared: bool, one: int, other: int, own: int, span: int) -> bool:
    """Whether stamps `one` to `other` are all ordered before threads `own` to `own + span`.

    The stamps are evenly spaced, so their ends tell.
    """
    a, b = stamp_thread(state, one) - state.first, stamp_thread(state, other) - state.first
    time, size = one >> state.time_shift, state.block_threads
    if time != other >> state.time_shift:
        return False
    if 0 <= a < size and 0 <= b < size:
        if time < state.barrier or (a == own and b == own + span):
            return True
        one_warp = state.lane_times != 0 and a >> 5 == b >> 5 == state.thread >> 5
        return one_warp and time < ordering.warp_time(state, a)[0]
    return time < state.grid_time or (shared and (max(a, b) < 0 or min(a, b) >= size))


@outlined
def all_ordered(state: Any, region: Any, plane: int, cell: int, count: int, own: int) -> bool:
    run = at(region.planes + plane * region.plane_bytes, cell >> 4, RUN)
    shared, first = region.space == layout.SHARED, cell & 15
    if run.count == LISTED:
        for k in range(count):
            stamp = words(run.base)[first + k]
            if stamp and not harmless(state, shared, stamp, stamp, own + k, 0):
                return False
        return True
    low, high = max(first, run.first), min(first + count, run.first + run.count) - 1
    if low > high:
        return True
    one, other = along(run, low - run.first), along(run, high - run.first)
    own = own + low - first if run.width == 1 else -1
    return harmless(state, shared, one, other, own, high - low)


@inlined
def note_all(state: Any, region: Any, kind: int, stamp: int, cell: int, count: int) -> bool:
    """Consecutive threads access consecutive cells."""
    own = state.thread
    while count:
        part, used = min(count, 16 - (cell & 15)), words(region.used)[0]
        place = WRITER if kind == layout.STORE else READER
        for plane in range(PLANES):
            spare_reader = kind == layout.LOAD and plane == READER + 1 and place == READER
            if not used >> plane & 1 or spare_reader:
                continue
            if not all_ordered(state, region, plane, cell, part, own):
                if kind == layout.STORE or plane != READER:
                    return False
                place = READER + 1
        words(region.used)[0] = used | 1 << place
        note_run(state, region.planes + place * region.plane_bytes, cell, part, stamp, NEXT_THREAD)
        cell, count, own, stamp = cell + part, count - part, own + part, stamp + part * NEXT_THREAD
    return True


@inlined
def settles(launch: Any, state: Any, event: int, count: int, stride: int) -> bool:
    """`event` is that of the running thread, which is the first of `count`."""
    site = site_of(launch, event)
    if site.kind > layout.STORE:
        return False
    region = region_of(launch, event)
    if site.size != stride or stride != 1 << region.shift:
        return False
    if state.threads or words(region.used)[0] >> TWIN & 1:
        return False
    cell = (event & layout.OFFSET_MASK) + state.slot * region.stride >> region.shift
    ordering.restamp(state)
    stamp, first = state.stamp | site_number(event), cell - region.first_cell
    return note_all(state, region, site.kind, stamp, first, count)


@inlined
def claim_cells(launch: Any, state: Any, start: int, stop: int) -> int:
    """Settle single lanes' stores from one site, as long as each is the first access to its cell.

    Gives the position of the first event that is anything else.
    """
    if words(start)[1] & 0xFFFFFFFF != 1:
        return start
    label = words(start)[0] & ~layout.OFFSET_MASK
    site, region = site_of(launch, label), region_of(launch, label)
    if site.kind != layout.STORE or region.space != layout.GLOBAL or not region.planes:
        return start
    if state.threads or words(region.used)[0] != 1 << WRITER or site.size != 1 << region.shift:
        return start
    plane, shift, first_cell = region.planes, region.shift, region.first_cell
    state.thread = 0
    ordering.restamp(state)
    while start < stop and words(start)[0] & ~layout.OFFSET_MASK == label:
        cell = (words(start)[0] - label >> shift) - first_cell
        if words(start)[1] & 0xFFFFFFFF != 1 or recall(plane, cell):
            break
        # Scattered cells miss the cache, so fetch later ones' runs, and then what those list.
        if start + 2 * LOOKAHEAD < stop:
            sooner, later = words(start + LOOKAHEAD)[0], words(start + 2 * LOOKAHEAD)[0]
            prefetch(address_of(at(plane, (later - label >> shift) - first_cell >> 4, RUN)))
            if sooner & ~layout.OFFSET_MASK == label:
                prefetch(word_of(plane, (sooner - label >> shift) - first_cell))
        stamp = state.stamp + (words(start)[2] & 1023) * NEXT_THREAD | site_number(label)
        note(state, plane, cell, stamp, True)
        start += GROUP_EVENT_BYTES
    return start
