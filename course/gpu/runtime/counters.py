"""Reads a batch of events and counts, for each site, what a profiler would count.

Threads run one after another, but a card runs a warp's lanes together. So each lane's events are
put aside, and then replayed in lockstep: the lanes whose next site comes first in the code
execute it as one instruction while the others wait, which is how a warp reconverges.
"""

from typing import Any

from course.gpu import layout
from course.gpu.compiler.native import at, clear, entry_point, inlined, lowest_bit, outlined, words
from course.gpu.layout import SITE, TURN, record
from course.gpu.runtime.events import region_of, site_number, site_of
from course.gpu.runtime.scheduler import turn_end, turn_steps

TALLY = record(
    "seen led last_turn in_turn "  # events in the sample, replayed or not; `led` are thread 0's
    "executions lanes "  # replayed: by warps, and by the threads in them
    "requests sectors lines misses slow_requests "  # global memory; lines are 128 bytes
    "local_sectors in_registers shared_passes conflicts clashes queued divergent"
)
COUNTERS = record(
    "exact tallies lanes lane_room lengths heads scratch cache "
    "warp pending replayed "  # the warp put aside, its lanes with events, and its block's so far
    "replays turns seen_steps "  # of the sampled warps
    "steps idle_steps "  # of all warps: in all, and since a block last ended
    "turn_steps block_paths phase_paths phase_leads longest_path total_path "
    "sampled_blocks atomic_lines atomic_spread"
)
REPLAYED_EVENTS = 1 << 14  # of each sampled block
LEAST_EXECUTIONS = 40  # Each site is replayed this often, even beyond that.
CACHE_SECTORS = 8192
SCRATCH_WORDS = 256
REGISTER_BYTES = 512  # Local arrays this small are taken to live in registers.


@inlined
def add_distinct(found: Any, count: int, value: int) -> int:
    for index in range(count - 1, -1, -1):
        if found[index] == value:
            return count
    found[count] = value
    return count + 1


@inlined
def lane_event(state: Any, lane: int) -> int:
    return words(state.lanes)[lane * state.lane_room + words(state.heads)[lane]]


@inlined
def is_cached(state: Any, tag: int) -> bool:
    way = (tag * 0x2545F4914F6CDD1D >> 40) & CACHE_SECTORS - 1
    found, words(state.cache)[way] = words(state.cache)[way] == tag, tag
    return found


@inlined
def count_sectors(state: Any, site: Any, tally: Any, lanes: int, is_local: bool) -> int:
    sectors, lines = words(state.scratch), words(state.scratch + 8 * 128)
    sector_count = line_count = misses = 0
    while lanes:
        place = lane_event(state, lowest_bit(lanes)) & (1 << layout.SITE_SHIFT) - 1
        if is_local:  # The driver interleaves it, word by word, across a warp's lanes.
            place = (state.warp % 64 + 1 << 54) + (place >> 2 << 7) + 4 * lowest_bit(lanes)
        lanes &= lanes - 1
        for sector in range(place >> 5, (place + min(site.size, 64) - 1 >> 5) + 1):
            sector_count = add_distinct(sectors, sector_count, sector)
    for index in range(sector_count):
        line_count = add_distinct(lines, line_count, sectors[index] >> 2)
        tag = sectors[index] << 2 | site.kind + 1 & 3  # A store does not warm the cache for loads.
        misses += not is_cached(state, tag)
    tally.misses += misses
    tally.slow_requests += misses > 0
    tally.lines += line_count
    return sector_count


@inlined
def count_banks(state: Any, site: Any, tally: Any, lanes: int) -> int:
    """Thirty-two banks each serve one 4-byte word a pass, to any number of lanes."""
    found, load = words(state.scratch), words(state.scratch + 8 * 128)
    clear(state.scratch + 8 * 128, 8 * 32)
    count = passes = 0
    while lanes:
        offset = lane_event(state, lowest_bit(lanes)) & layout.OFFSET_MASK
        lanes &= lanes - 1
        for word in range(offset >> 2, (offset + min(site.size, 16) - 1 >> 2) + 1):
            if count < 128 and add_distinct(found, count, word) > count:
                count += 1
                load[word & 31] += 1
                passes = max(passes, load[word & 31])
    tally.conflicts += passes - (count + 31 >> 5)
    return passes


@inlined
def count_clashes(state: Any, site: Any, tally: Any, lanes: int, sectors: int) -> None:
    """Atomics on one address go one at a time, as do those of all warps on one global line."""
    found, repeats = words(state.scratch), words(state.scratch + 8 * 128)
    count = most = 0
    while lanes:
        place = lane_event(state, lowest_bit(lanes)) & (1 << layout.SITE_SHIFT) - 1
        lanes &= lanes - 1
        index = 0
        while index < count and found[index] != place:
            index += 1
        if index == count:
            found[index], repeats[index] = place, 0
            count += 1
        repeats[index] += 1
        most = max(most, repeats[index])
    merged = site.merges and count == 1
    tally.clashes += 1 if merged else most
    if sectors:
        tally.queued += 1 if merged else most * sectors * (1 if site.merges else 2)
        before = state.atomic_lines
        for index in range(count):
            state.atomic_lines |= 1 << (found[index] >> 7) % 61
        state.atomic_spread |= state.atomic_lines != before and state.sampled_blocks > 2


@inlined
def execute(launch: Any, state: Any, lanes: int) -> None:
    event = lane_event(state, lowest_bit(lanes))
    number = site_number(event)
    site, tally = at(launch.sites, number, SITE), at(state.tallies, number, TALLY)
    count = taken = 0
    for lane in range(32):
        if lanes >> lane & 1:
            count += 1
            taken += lane_event(state, lane) >> layout.FLAG_SHIFT
    tally.executions += 1
    tally.lanes += count
    state.replayed += count
    if site.kind == layout.BRANCH:
        tally.divergent += 0 < taken < count
    elif site.kind <= layout.EXCHANGE:
        space = region_of(launch, event).space
        sectors = 0
        if space == layout.SHARED:
            passes = count_banks(state, site, tally, lanes)
            # Unrolled code loads an element once and keeps it.
            kept = (
                site.unrolled
                and site.kind == layout.LOAD
                and is_cached(state, event + (state.replays << 20))
            )
            tally.shared_passes += 0 if kept else passes
            tally.in_registers += kept
        elif space == layout.LOCAL and launch.local_bytes <= REGISTER_BYTES:
            tally.in_registers += 1
        elif space != layout.CONSTANT:
            sectors = count_sectors(state, site, tally, lanes, space == layout.LOCAL)
            tally.local_sectors += sectors * (space == layout.LOCAL)
            sectors *= space == layout.GLOBAL
            tally.requests += sectors > 0
            tally.sectors += sectors
        if site.kind >= layout.ATOMIC:
            count_clashes(state, site, tally, lanes, sectors)


@outlined
def replay(launch: Any, state: Any) -> None:
    lengths, heads = words(state.lengths), words(state.heads)
    state.replays += 1
    while state.pending:
        earliest, lanes, rest = 1 << 62, 0, state.pending
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            rank = site_of(launch, lane_event(state, lane)).rank
            if rank < earliest:
                earliest, lanes = rank, 0
            lanes |= (rank == earliest) << lane
        execute(launch, state, lanes)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            heads[lane] += 1
            if heads[lane] == lengths[lane]:
                heads[lane] = lengths[lane] = 0
                state.pending &= ~(1 << lane)


@inlined
def put_aside(launch: Any, state: Any, turn: Any, stop: int) -> int:
    """Keep what there is room for, and return the turn's steps, detail left out."""
    warp = turn.slot << 5 | turn.thread >> 5
    if warp != state.warp:
        replay(launch, state)
        state.warp = warp
    lane, steps = turn.thread & 31, int(turn.kind == layout.RUN)
    state.turns += steps
    length = words(state.lengths)[lane]
    room = state.lane_room // 2 if state.exact or state.replayed < REPLAYED_EVENTS else 0
    for position in range(turn.cursor >> 3, stop >> 3):
        event = words(position << 3)[0]
        number = site_number(event)
        tally = at(state.tallies, number, TALLY)
        steps += at(launch.sites, number, SITE).kind < layout.BRANCH
        # The other half of the room is for sites that would otherwise go uncounted.
        tally.in_turn = tally.in_turn + 1 if tally.last_turn == state.turns else 0
        novel = max(tally.executions, tally.in_turn) < LEAST_EXECUTIONS
        if length < room or (novel and length < state.lane_room):
            words(state.lanes)[lane * state.lane_room + length] = event
            length += 1
        tally.seen += 1
        tally.led += turn.thread == 0
        tally.last_turn = state.turns
    words(state.lengths)[lane] = length
    state.pending |= (length > 0) << lane
    state.seen_steps += steps
    return steps


@inlined
def lengthen_phase(state: Any, slot: int) -> None:
    phase = words(state.phase_paths)
    phase[slot] = max(phase[slot], state.turn_steps)
    state.longest_path = max(state.longest_path, words(state.block_paths)[slot] + phase[slot])


@inlined
def end_phase(state: Any, slot: int) -> None:
    """A block takes as long as its slowest thread, from one barrier to the next."""
    paths, phase = words(state.block_paths), words(state.phase_paths)
    paths[slot] += phase[slot]
    state.total_path += phase[slot]
    phase[slot] = 0


@entry_point
def read_batch(launches: Any, states: Any, last: bool) -> None:
    launch, state = launches[0], states[0]
    for number in range(launch.turn_count):
        turn = at(launch.turns, number, TURN)
        if turn.kind <= layout.RESUME:
            if turn.detailed:
                steps = put_aside(launch, state, turn, turn_end(launch, number))
            else:
                steps = turn_steps(launch, number)
            state.steps += steps
            state.idle_steps += steps + 3
            state.turn_steps = steps + (state.turn_steps if turn.kind == layout.RESUME else 0)
            # A thread that comes back from a poll or a shuffle adds to its path.
            lead = words(state.phase_leads)
            if turn.kind == layout.RUN and turn.thread <= lead[turn.slot] < 32:
                end_phase(state, turn.slot)
            lead[turn.slot] = turn.thread
            lengthen_phase(state, turn.slot)
        elif turn.kind == layout.GROUP:
            state.steps += turn_steps(launch, number)
            state.idle_steps += turn_steps(launch, number)
            state.turn_steps = turn.path
            lengthen_phase(state, turn.slot)
        elif turn.kind == layout.BLOCK_START:
            words(state.block_paths)[turn.slot] = 0
            if turn.detailed:
                replay(launch, state)
                clear(state.cache, 8 * CACHE_SECTORS * (state.sampled_blocks == 0))
                state.replayed = 0
                state.sampled_blocks += 1
        elif turn.kind == layout.GRID_SYNC:
            for slot in range(launch.slot_count):
                end_phase(state, slot)
        elif turn.kind != layout.WARP_SYNC:
            replay(launch, state)
            end_phase(state, turn.slot)
            if turn.kind == layout.BLOCK_END:
                state.idle_steps = 0
    if last:
        replay(launch, state)
