"""Runs a grid: admits blocks to slots, gives threads their turns and releases their waits.

Blocks start in order, and one runs until it ends or only waits. Only then is another admitted,
up to the number that the card keeps resident. Inside a block, warps and lanes go in order.
"""

from typing import Any

from course.gpu import layout
from course.gpu.compiler.native import (
    address_of,
    at,
    bit_count,
    call_python,
    call_step,
    clear,
    entry_point,
    inlined,
    lowest_bit,
    outlined,
    reraise_if,
    words,
)
from course.gpu.layout import INDEX, THREAD, TURN, record
from course.gpu.runtime.sampling import NO_BLOCK, has_room, is_candidate, next_block

# A slot starts with its block's INDEX. `waiting` counts the threads at the block's barrier, and
# `outcome` is the last barrier's `votes`. A `straight` block is all groups, still together.
SLOT = record("x y z linear live waiting barrier mixed votes outcome ready detailed straight")
# Masks of lanes.
WARP = record("alive fresh ready at_warp at_barrier at_grid detailed in_groups")

# Steps may leave no events, and Interrupt needs a drain. Groups and bare loops take theirs faster.
BATCH_STEPS, FAST_BATCH_STEPS = 1 << 19, 1 << 22
DONE, STUCK, DIVERGED = range(3)


@inlined
def warp_count(launch: Any) -> int:
    return (launch.block_threads + 31) >> 5


@inlined
def warp_at(launch: Any, slot: int, warp: int) -> Any:
    return at(launch.warps, slot * warp_count(launch) + warp, WARP)


@inlined
def thread_at(launch: Any, slot: int, thread: int) -> Any:
    return at(launch.threads, slot * launch.block_threads + thread, THREAD)


@inlined
def local_place(launch: Any, slot: int, thread: int) -> int:
    """A group uses the room of all its lanes, so each warp has room for 32."""
    return (32 * warp_count(launch) * slot + thread) * launch.local_stride


@inlined
def set_detail(launch: Any, sampled: int) -> None:
    launch.detail = layout.SAMPLED if sampled else launch.usual_detail
    launch.bare = launch.unwatched and not launch.detail


@inlined
def log(launch: Any, kind: int, slot: int, block: int, thread: int) -> None:
    full = launch.turn_count >= launch.turn_limit or launch.cursor >= launch.cursor_limit
    if full or launch.steps >= launch.step_limit:
        launch.request = layout.DRAIN
        call_python(launch.service)
    turn = at(launch.turns, launch.turn_count, TURN)
    turn.cursor, turn.block, turn.slot, turn.thread = launch.cursor, block, slot, thread
    turn.kind, turn.detailed = kind, launch.detail == layout.SAMPLED
    turn.steps, turn.path = launch.steps, 0
    launch.turn = address_of(turn)
    launch.turn_count += 1


@inlined
def turn_end(launch: Any, number: int) -> int:
    """Where the events of a turn in the batch stop."""
    if number + 1 == launch.turn_count:
        return launch.cursor
    return at(launch.turns, number + 1, TURN).cursor


@inlined
def turn_steps(launch: Any, number: int) -> int:
    last = number + 1 == launch.turn_count
    end = launch.steps if last else at(launch.turns, number + 1, TURN).steps
    return end - at(launch.turns, number, TURN).steps


@entry_point
def start_batch(launches: Any) -> None:
    """Forget the batch just read. A thread or group that is still running goes on in the next."""
    launch = launches[0]
    last, turn = at(launch.turn, 0, TURN), at(launch.turns, 0, TURN)
    running = launch.turn_count > 0 and last.kind <= layout.GROUP
    launch.cursor, launch.turn, launch.turn_count = launch.events, launch.turns, running
    launch.step_limit = launch.steps + (
        FAST_BATCH_STEPS if launch.group_step or launch.bare else BATCH_STEPS
    )
    if running:
        turn.block, turn.slot, turn.thread = last.block, last.slot, last.thread
        turn.kind = max(last.kind, layout.RESUME)
        turn.cursor, turn.steps, turn.path = launch.events, launch.steps, 0
        # The sample needs all lanes of a warp alike, so only a lone thread can leave it midway.
        stays = launch.steps < launch.sample_stop or launch.block_threads > 1
        turn.detailed = last.detailed and stays
        set_detail(launch, turn.detailed)


@inlined
def ready_warps(launch: Any, slot: int, fresh: int) -> None:
    for index in range(warp_count(launch)):
        warp = warp_at(launch, slot, index)
        warp.alive = warp.ready = (1 << min(32, launch.block_threads - 32 * index)) - 1
        warp.fresh, warp.in_groups = warp.alive * fresh, not fresh
        warp.at_warp = warp.at_barrier = warp.at_grid = warp.detailed = 0


@inlined
def admit(launch: Any, slot: int, number: int) -> None:
    block = at(launch.slots, slot, SLOT)
    block.x, block.y, block.z = number, 0, 0
    if number >= launch.grid_dim_x:
        plane, block.x = divmod(number, launch.grid_dim_x)
        block.z, block.y = divmod(plane, launch.grid_dim_y)
    block.linear, block.live = number, launch.block_threads
    launch.last_admitted = number
    chosen = is_candidate(launch, number)
    block.detailed = chosen and has_room(launch, number * warp_count(launch))
    # What a block finds left in memory must not depend on which worker has taken it.
    if (chosen or launch.after_gap) and launch.stop_block != NO_BLOCK:
        clear(launch.shared_pool + slot * launch.shared_stride, launch.shared_stride)
        clear(launch.local_pool + local_place(launch, slot, 0), launch.local_room)
    launch.after_gap = chosen
    block.waiting = block.mixed = block.votes = 0
    block.ready = (1 << warp_count(launch)) - 1
    set_detail(launch, block.detailed)
    clear(launch.shared_marks + slot * launch.shared_cells, launch.shared_cells)
    log(launch, layout.BLOCK_START, slot, number, 0)
    block.straight = launch.group_step != 0 and not block.detailed
    if not block.straight:
        ready_warps(launch, slot, 1)


@inlined
def step_groups(launch: Any, slot: int, first: int, stop: int, fresh: int) -> None:
    """Run the groups of these threads, each until it ends or waits."""
    turn, block = at(launch.turn, 0, TURN), at(launch.slots, slot, SLOT)
    if not (launch.turn_count > 0 and turn.kind == layout.GROUP and turn.slot == slot):
        log(launch, layout.GROUP, slot, block.linear, first)
    launch.group_first, launch.group_stop, launch.votes = first, stop, block.outcome
    launch.group_threads = address_of(thread_at(launch, slot, 0))
    launch.local = local_place(launch, slot, 0)
    frames = launch.group_frames + slot * launch.group_frame_bytes
    call_step(launch.group_step, address_of(launch), frames, fresh)
    reraise_if(launch.reason == layout.FAILED)


@inlined
def exchange(launch: Any, slot: int, first: int, group: int) -> None:
    """Give each lane of `group` the result of the warp operation that all have reached."""
    operation = thread_at(launch, slot, first + lowest_bit(group)).operation
    if operation == layout.SYNC:
        log(launch, layout.WARP_SYNC, slot, group, first)
        return
    launch.changes += 1
    ballot = 0
    for lane in range(32):
        if group >> lane & 1 and thread_at(launch, slot, first + lane).value:
            ballot |= 1 << lane
    for lane in range(32):
        if not group >> lane & 1:
            continue
        thread = thread_at(launch, slot, first + lane)
        if operation == layout.SHUFFLE:
            absent = not group >> thread.lane & 1
            thread.result = 0 if absent else thread_at(launch, slot, first + thread.lane).value
        elif operation == layout.MATCH:
            thread.result = 0
            for other in range(32):
                if group >> other & 1:
                    same = thread_at(launch, slot, first + other).value == thread.value
                    thread.result |= same << other
        else:
            thread.result = group if operation == layout.ACTIVE else ballot
        thread.mask = group


@outlined
def release_warp(launch: Any, slot: int, index: int) -> int:
    """Release each group of lanes whose operation is complete, and return their mask."""
    warp, first = warp_at(launch, slot, index), 32 * index
    pending, released, unmasked = warp.at_warp, 0, 0
    while pending:
        lead = thread_at(launch, slot, first + lowest_bit(pending))
        group = 0
        for lane in range(32):
            if pending >> lane & 1:
                other = thread_at(launch, slot, first + lane)
                alike = other.operation == lead.operation and other.mask == lead.mask
                if alike and (lead.operation != layout.ACTIVE or other.site == lead.site):
                    group |= 1 << lane
        pending &= ~group
        if lead.operation == layout.ACTIVE:
            unmasked = unmasked or group
        elif lead.mask & warp.alive & ~group == 0:
            exchange(launch, slot, first, group)
            released |= group
    # activemask() names no partners, so it waits until no other lane can still join it.
    if unmasked and not released:
        exchange(launch, slot, first, unmasked)
        released = unmasked
    warp.at_warp &= ~released
    return released


@inlined
def run_lanes(launch: Any, slot: int, index: int, lanes: int) -> bool:
    """Give each lane or group a turn. False if all of them only went round an unchanging loop."""
    block, warp = at(launch.slots, slot, SLOT), warp_at(launch, slot, index)
    fresh, progressed = warp.fresh, False
    warp.fresh &= ~lanes
    in_groups = warp.in_groups
    span = (1 << launch.group_width) - 1 if in_groups else 1
    while lanes:
        lane = lowest_bit(lanes)
        bit, number = lanes & span << lane, 32 * index + lane
        lanes &= ~bit
        seat = slot * launch.block_threads + number
        thread = at(launch.threads, seat, THREAD)
        launch.thread = address_of(thread)
        if not in_groups:
            log(launch, layout.RUN, slot, block.linear, number)
            launch.steps += 1  # To start or to be resumed is a step too.
            launch.thread_index = address_of(at(launch.thread_indices, number, INDEX))
            launch.local = local_place(launch, slot, number)
            frame = launch.frames + seat * launch.frame_bytes
            call_step(launch.step, address_of(launch), frame, fresh & bit)
            thread.reason = launch.reason
        elif not block.straight:
            thread.reason = layout.EXITED
            step_groups(launch, slot, number, number + 1, fresh & bit)
        reason = thread.reason
        if reason == layout.EXITED:
            warp.alive &= ~bit
            block.live -= bit_count(bit)
            progressed = True
            continue
        reraise_if(reason == layout.FAILED)
        if reason == layout.STALLED:
            thread.stalled_at = launch.changes
        elif fresh & bit:
            thread.stalled_at = -1
        progressed |= thread.stalled_at != launch.changes
        if reason == layout.AT_BARRIER:
            if block.waiting == 0:
                block.barrier = thread.site
            block.mixed |= block.barrier != thread.site
            block.waiting += bit_count(bit)
            block.votes += thread.value
            warp.at_barrier |= bit
        elif reason == layout.AT_WARP:
            warp.at_warp |= bit
        elif reason == layout.AT_GRID:
            warp.at_grid |= bit
            launch.at_grid += bit_count(bit)
        elif reason != layout.HUNG:
            warp.ready |= bit
    return progressed


@inlined
def release_barrier(launch: Any, slot: int) -> None:
    block = at(launch.slots, slot, SLOT)
    log(launch, layout.BLOCK_SYNC, slot, block.linear, 0)
    for index in range(warp_count(launch)):
        warp = warp_at(launch, slot, index)
        warp.ready, warp.at_barrier = warp.at_barrier, 0
        block.ready |= (warp.ready != 0) << index
    # A vote's value is 1 in its upper half for taking part, and the predicate in its lower half.
    block.outcome = block.votes
    if block.votes:
        launch.changes += 1
        for number in range(launch.block_threads):
            thread_at(launch, slot, number).result = block.votes
    block.waiting = block.mixed = block.votes = 0


@inlined
def run_straight(launch: Any, slot: int) -> bool:
    """Run all groups from barrier to barrier, until they end (True), or do anything else."""
    block, lead, fresh = at(launch.slots, slot, SLOT), thread_at(launch, slot, 0), 1
    while True:
        step_groups(launch, slot, 0, launch.block_threads, fresh)
        if not launch.group_frame_bytes:
            return True
        block.outcome = fresh = first = 0
        while first < launch.block_threads:
            thread = thread_at(launch, slot, first)
            if thread.site != lead.site or thread.reason == layout.AT_GRID:
                return False
            block.outcome += thread.value
            first += launch.group_width
        if lead.reason == layout.EXITED:
            return True
        log(launch, layout.BLOCK_SYNC, slot, block.linear, 0)


@outlined
def run_block(launch: Any, slot: int) -> int:
    """Run a block until it ends or only waits: 1 if it progressed, 0 if not, -1 if it split."""
    block = at(launch.slots, slot, SLOT)
    launch.slot, launch.block_index = slot, address_of(block)
    launch.shared = slot * launch.shared_stride
    progressed = False
    if block.straight and run_straight(launch, slot):
        block.live, block.ready, progressed = 0, 0, True
    elif block.straight:  # Take note of where each group has stopped, without running it again.
        ready_warps(launch, slot, 0)
        progressed = True
    while True:
        warps, block.ready = block.ready, 0
        while warps:
            index = lowest_bit(warps)
            warps &= warps - 1
            warp = warp_at(launch, slot, index)
            lanes, warp.ready = warp.ready, 0
            if warp.fresh:
                before = block.linear * warp_count(launch)
                warp.detailed = block.detailed and has_room(launch, before)
                launch.sampled_warps += warp.detailed
                warp.in_groups = launch.group_step != 0 and not warp.detailed
            set_detail(launch, warp.detailed)
            steps = launch.steps
            while lanes:
                progressed |= run_lanes(launch, slot, index, lanes)
                lanes = release_warp(launch, slot, index) if warp.at_warp else 0
            launch.sampled_steps += (launch.steps - steps) * warp.detailed
            block.ready |= (warp.ready != 0) << index
        block.straight = 0
        if block.live == 0:
            log(launch, layout.BLOCK_END, slot, block.linear, 0)
            launch.blocks_done += 1
        if block.live == 0 or block.waiting < block.live:
            return int(progressed)
        if launch.checks and (block.mixed or block.live < launch.block_threads):
            return -1
        release_barrier(launch, slot)


@inlined
def release_grid(launch: Any, slots: int) -> None:
    log(launch, layout.GRID_SYNC, 0, 0, 0)
    launch.at_grid = 0
    launch.changes += 1
    for slot in range(slots):
        block = at(launch.slots, slot, SLOT)
        for index in range(warp_count(launch)):
            warp = warp_at(launch, slot, index)
            warp.ready, warp.at_grid = warp.at_grid, 0
            block.ready |= (warp.ready != 0) << index


@entry_point
def run_grid(launches: Any) -> int:
    launch = launches[0]
    for number in range(launch.block_threads):
        index, row = at(launch.thread_indices, number, INDEX), number // launch.block_dim_x
        index.x, index.linear = number - row * launch.block_dim_x, number
        index.y, index.z = row % launch.block_dim_y, row // launch.block_dim_y
    free = words(launch.free_slots)
    number = slots = free_count = 0
    while number != NO_BLOCK or free_count < slots:
        progressed, revisited, earlier = 0, 0, slots
        while True:
            if revisited < earlier:
                slot = revisited
                revisited += 1
                if not at(launch.slots, slot, SLOT).ready:
                    continue
            elif number != NO_BLOCK and (free_count or slots < launch.slot_count):
                number = next_block(launch)
                if number == NO_BLOCK:
                    break
                if free_count:
                    free_count -= 1
                    slot = free[free_count]
                else:
                    slot = slots
                    slots += 1
                admit(launch, slot, number)
            else:
                break
            outcome = run_block(launch, slot)
            if outcome < 0:
                return DIVERGED
            progressed |= outcome
            if at(launch.slots, slot, SLOT).live == 0:
                free[free_count] = slot
                free_count += 1
        if launch.at_grid == launch.blocks * launch.block_threads:
            release_grid(launch, slots)
        elif not progressed and free_count < slots:
            return STUCK
    return DONE
