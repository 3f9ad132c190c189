"""Reads a batch of events, finds races, and weighs the unwritten reads that threads flag.

For each cell it keeps two writers, two readers and two atomic updaters: of the accesses that
nothing orders, those farthest apart, so that a later access cannot be ordered after both by luck.

The first defect is held until its cause is clear. A read that finds nothing written is a race if
an unordered write follows, and either may be the symptom of a barrier that the block then skips.
"""

from typing import Any

from course.gpu import layout
from course.gpu.compiler.native import (
    at,
    bit_count,
    entry_point,
    inlined,
    lowest_bit,
    outlined,
    words,
)
from course.gpu.layout import GROUP_EVENT_BYTES, TURN, record
from course.gpu.runtime import in_bulk, ordering
from course.gpu.runtime.events import region_of, site_number, site_of
from course.gpu.runtime.ordering import ordered, ordered_by_barrier, stamp_thread
from course.gpu.runtime.scheduler import turn_end
from course.gpu.runtime.shadow import FIRST_TWIN, READER, TWIN, UPDATER, WRITER, note, recall

SANITIZER = record(
    "slot thread first barrier stamp "  # the running thread
    "block_threads slot_count time_shift grid_time latest phases nodes searches "
    "blocks threads lane_times warp_times buckets pool pool_end spare refill "
    "defect event culprit other mark defect_slot"  # the first defect
)
CLEAN, RACE, UNWRITTEN, TOO_LONG = range(4)
WHOLE_LAUNCH = -1  # as `defect_slot`: any block may yet explain the defect


@inlined
def stamp_in(state: Any, region: Any, plane: int, cell: int) -> int:
    if not words(region.used)[0] >> plane & 1:
        return 0
    stamp = recall(region.planes + plane * region.plane_bytes, cell)
    # Shared memory passes from block to block, and the last owner's accesses mean nothing.
    if region.space == layout.SHARED:
        return stamp if 0 <= stamp_thread(state, stamp) - state.first < state.block_threads else 0
    return stamp


@inlined
def put(state: Any, region: Any, plane: int, cell: int, stamp: int) -> None:
    words(region.used)[0] |= 1 << plane
    lasting = region.space == layout.GLOBAL
    note(state, region.planes + plane * region.plane_bytes, cell, stamp, lasting)


@inlined
def unordered_in(state: Any, region: Any, plane: int, cell: int) -> int:
    stamp = stamp_in(state, region, plane, cell)
    return stamp if stamp and not ordered(state, stamp) else 0


@outlined
def unordered_of_pair(state: Any, region: Any, plane: int, cell: int) -> int:
    for either in range(plane, plane + 2):
        stamp = unordered_in(state, region, either, cell)
        if stamp:
            return stamp
    return 0


@inlined
def unordered_updater(state: Any, region: Any, cell: int) -> int:
    if not words(region.used)[0] >> UPDATER & 1:
        return 0
    stamp = unordered_of_pair(state, region, UPDATER, cell)
    # A release is itself ordered before whoever acquires it: the last block may reset the counter.
    shared = region.space == layout.SHARED
    if stamp and state.nodes and ordering.knows_chain(state, region.planes + cell, shared):
        return 0
    return stamp


@inlined
def distance(state: Any, one: int, other: int) -> int:
    """0 within a warp, 1 within the running block, 2 beyond it."""
    a, b = stamp_thread(state, one) - state.first, stamp_thread(state, other) - state.first
    if not (0 <= a < state.block_threads and 0 <= b < state.block_threads):
        return 2
    return int(a >> 5 != b >> 5)


@inlined
def same_moment(one: int, other: int) -> bool:
    return (one ^ other) >> ordering.SITE_BITS == 0


@inlined
def join_pair(state: Any, region: Any, plane: int, cell: int, stamp: int) -> bool:
    """Keep `stamp` if it adds to the pair. True if the pair now holds two unordered accesses."""
    first = stamp_in(state, region, plane, cell)
    if same_moment(first, stamp):
        return False
    crowded = first != 0 and not ordered_by_barrier(state, first)
    if crowded:
        plane += 1
        second = stamp_in(state, region, plane, cell)
        # With fences, the newest access is the one least likely to have been released.
        settled = second != 0 and not state.nodes and not ordered_by_barrier(state, second)
        if settled and distance(state, first, second) >= distance(state, first, stamp):
            return True
    put(state, region, plane, cell, stamp)
    return crowded


@inlined
def unordered_writer(state: Any, region: Any, cell: int) -> int:
    """Twins stored the same value, so being ordered after either one is enough to read it."""
    writer = unordered_in(state, region, WRITER, cell)
    if writer:
        twin = stamp_in(state, region, TWIN, cell)
        if twin:
            first = stamp_thread(state, stamp_in(state, region, FIRST_TWIN, cell))
            among = first <= state.first + state.thread <= stamp_thread(state, twin)
            if among or ordered(state, twin):
                return 0
    return writer


@inlined
def read(state: Any, region: Any, cell: int, stamp: int) -> int:
    other = unordered_writer(state, region, cell) or unordered_updater(state, region, cell)
    if other == 0 and join_pair(state, region, READER, cell, stamp) and region.settled:
        words(region.settled)[cell] = ordering.block_of(state).phase
    return other


@inlined
def write(state: Any, region: Any, cell: int, stamp: int, changed: int) -> int:
    writer = stamp_in(state, region, WRITER, cell)
    twin = stamp_in(state, region, TWIN, cell)
    if writer:
        rival = twin if twin and not ordered(state, twin) else 0
        rival = rival if ordered(state, writer) else writer
        if rival and changed:
            return rival
        if rival:
            follows = same_moment((twin or writer) + in_bulk.NEXT_THREAD, stamp)
            if not (twin and follows):
                put(state, region, FIRST_TWIN, cell, writer if follows else stamp)
            put(state, region, TWIN, cell, stamp)
            if region.settled:
                words(region.settled)[cell] = 0
            return unordered_updater(state, region, cell)
    other = unordered_updater(state, region, cell)
    if other == 0 and words(region.used)[0] >> READER & 1:
        other = unordered_of_pair(state, region, READER, cell)
    if twin:
        put(state, region, TWIN, cell, 0)
    if not same_moment(writer, stamp):
        put(state, region, WRITER, cell, stamp)
    return other


@outlined
def update(state: Any, region: Any, cell: int, cells: int, stamp: int) -> int:
    if state.nodes:
        ordering.pass_atomic(state, region.planes + cell, region.space == layout.SHARED)
    for each in range(cell, cell + cells):
        other = unordered_writer(state, region, each)
        if other == 0 and words(region.used)[0] >> READER & 1:
            other = unordered_of_pair(state, region, READER, each)
        if other:
            return other
        join_pair(state, region, UPDATER, each, stamp)
    return 0


@outlined
def hold(state: Any, region: Any, cell: int, event: int, other: int) -> None:
    """Keep the first defect, unless this race is over an unwritten read's cell or statement."""
    mark = region.planes + cell
    same_site = (other ^ state.event >> layout.SITE_SHIFT) & layout.MAX_SITES - 1 == 0
    explains = other != 0 and (mark == state.mark or same_site)
    if state.defect == CLEAN or (state.defect == UNWRITTEN and explains):
        state.defect = RACE if other else UNWRITTEN
        state.event, state.culprit, state.other = event, state.first + state.thread, other
        state.mark = mark
        open_ended = other == 0 and region.space == layout.GLOBAL and region.planes != 0
        state.defect_slot = WHOLE_LAUNCH if open_ended else state.slot


@inlined
def find_race(state: Any, region: Any, event: int, kind: int, cell: int, cells: int) -> int:
    stamp = state.stamp | site_number(event)
    first, other = cell - region.first_cell, 0
    if state.threads:
        ordering.thread_of(state, state.thread).touched = 1
    if kind == layout.LOAD:
        for each in range(first, first + cells):
            other = other or read(state, region, each, stamp)
    elif kind == layout.STORE:
        for each in range(first, first + cells):
            other = other or write(state, region, each, stamp, event >> layout.FLAG_SHIFT)
    else:
        other = update(state, region, first, cells, stamp)
    return other


@inlined
def read_event(launch: Any, state: Any, event: int) -> None:
    site = site_of(launch, event)
    kind = site.kind
    if kind > layout.EXCHANGE:
        if kind <= layout.BLOCK_FENCE and state.threads:
            near = kind == layout.BLOCK_FENCE
            ordering.fence(state, ordering.OF_THREAD_IN_BLOCK if near else ordering.OF_THREAD)
        return
    region = region_of(launch, event)
    unwritten = kind != layout.STORE and event >> layout.FLAG_SHIFT != 0
    if not (unwritten or region.planes):
        return
    cell = (event & layout.OFFSET_MASK) + state.slot * region.stride >> region.shift
    cells = site.size >> region.shift
    repeated = kind == layout.LOAD and region.settled != 0 and cells == 1 and not unwritten
    if repeated and words(region.settled)[cell] == ordering.block_of(state).phase:
        return
    if region.planes and not site.quiet:
        other = find_race(state, region, event, kind, cell, cells)
        if other:
            hold(state, region, cell, event, other)
    if unwritten:
        hold(state, region, cell, event, 0)


@outlined
def read_events(launch: Any, state: Any, start: int, stop: int) -> None:
    ordering.restamp(state)
    for position in range(start >> 3, stop >> 3):
        read_event(launch, state, words(position << 3)[0])


@inlined
def read_group(launch: Any, state: Any, start: int, stop: int) -> None:
    """What cannot be settled for a row of lanes at once is read lane by lane, as single events."""
    while start < stop:
        position = in_bulk.claim_cells(launch, state, start, stop)
        if position == stop:
            return
        start = position + GROUP_EVENT_BYTES
        event, masks = words(position)[0], words(position)[1]
        first, stride = words(position)[2] & 1023, words(position)[2] >> 10
        rest = masks & 0xFFFFFFFF
        if site_of(launch, event).kind == layout.WARP_WAIT:
            ordering.pass_syncwarp(state, first, rest)
            continue
        event -= lowest_bit(rest) * stride
        while rest:
            lanes, low = rest & ~(rest + (rest & -rest)), lowest_bit(rest)
            rest, count, state.thread = rest ^ lanes, bit_count(lanes), first + low
            if count > 1 and in_bulk.settles(launch, state, event + low * stride, count, stride):
                continue
            for lane in range(low, low + count):
                flag = (masks >> 32 + lane & 1) << layout.FLAG_SHIFT
                words(position)[0] = event + lane * stride | flag
                state.thread = first + lane
                read_events(launch, state, position, position + 8)


@entry_point
def read_batch(launches: Any, states: Any) -> bool:
    """True once there is a defect and nothing that follows could explain it better."""
    launch, state = launches[0], states[0]
    for number in range(launch.turn_count):
        turn = at(launch.turns, number, TURN)
        state.slot = turn.slot
        if turn.kind <= layout.RESUME:
            state.thread = turn.thread
            if turn.cursor != turn_end(launch, number):
                read_events(launch, state, turn.cursor, turn_end(launch, number))
        elif turn.kind == layout.GROUP:
            read_group(launch, state, turn.cursor, turn_end(launch, number))
        elif turn.kind == layout.BLOCK_START:
            ordering.start_block(state, turn.block)
        elif turn.kind == layout.WARP_SYNC:
            if state.lane_times:
                ordering.pass_syncwarp(state, turn.thread, turn.block)
        elif turn.kind == layout.GRID_SYNC:
            if state.defect:
                return True
            ordering.pass_grid_sync(state)
        elif state.defect and state.defect_slot == turn.slot:
            return True
        elif turn.kind == layout.BLOCK_SYNC:
            ordering.pass_barrier(state)
    if state.latest >> 63 - state.time_shift:
        state.defect = TOO_LONG
    return state.defect == TOO_LONG
