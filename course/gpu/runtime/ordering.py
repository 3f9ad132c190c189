"""Decides whether an earlier access is ordered before what the running thread does now.

A *stamp* packs an access's site, its thread's number in the grid, and its block's logical time.
That time ticks at each barrier, `syncwarp`, grid sync and fence, so the first three are settled
by comparing times. Order through a fence and an atomic is a graph of *nodes*, each of which
stands for "all that came before my two parents":

- a fence makes *cover* nodes, which vouch for the accesses of a thread or block up to a time;
- an atomic after a fence hangs those on the *chain* of its address (a release);
- any later atomic on that address adds the chain to what its thread knows (an acquire).
"""

from typing import Any

from course.gpu.compiler.native import address_of, at, clear, inlined, lowest_bit, outlined, words
from course.gpu.layout import FLAG_SHIFT, SITE_SHIFT, record
from course.gpu.runtime.shadow import take

SITE_BITS = FLAG_SHIFT - SITE_SHIFT
BUCKETS = 1 << 18

BLOCK_ORDER = record("first time barrier phase known fenced lanes_synced")
THREAD_ORDER = record("known fenced unshared acquired released released_at touched")
NODE = record("number left right key next older before chain visited stack owner")
NODE_BYTES, THREAD_ORDER_BYTES = NODE.itemsize, THREAD_ORDER.itemsize
NEXT_OFFSET = 8 * 4
# The low two bits of a node's key say what the rest of it names.
OF_THREAD, OF_THREAD_IN_BLOCK, OF_BLOCK, OF_ADDRESS = range(4)


@inlined
def node_at(address: int) -> Any:
    return at(address, 0, NODE)


@inlined
def block_of(state: Any) -> Any:
    return at(state.blocks, state.slot, BLOCK_ORDER)


@inlined
def thread_of(state: Any, thread: int) -> Any:
    return at(state.threads, state.slot * state.block_threads + thread, THREAD_ORDER)


@inlined
def lane_times(state: Any, thread: int) -> Any:
    """For each lane of its warp, the time up to which `thread` has synchronised with it."""
    return words(state.lane_times + 256 * (state.slot * state.block_threads + thread))


@inlined
def warp_time(state: Any, thread: int) -> Any:
    """Points to the time up to which all lanes of the thread's warp have synchronised."""
    return words(state.warp_times + 8 * (32 * state.slot + (thread >> 5)))


@inlined
def synced_until(state: Any, other: int) -> int:
    """The time up to which the running thread has synchronised with another of its warp."""
    if not state.lane_times:
        return 0
    own = lane_times(state, state.thread)[other & 31] if block_of(state).lanes_synced else 0
    return max(own, warp_time(state, other)[0])


@inlined
def stamp_thread(state: Any, stamp: int) -> int:
    return (stamp & (1 << state.time_shift) - 1) >> SITE_BITS


@inlined
def restamp(state: Any) -> None:
    block = block_of(state)
    state.first, state.barrier = block.first, block.barrier
    state.stamp = block.time << state.time_shift | block.first + state.thread << SITE_BITS


@inlined
def tick(state: Any) -> int:
    block = block_of(state)
    block.time += 1
    state.latest = max(state.latest, block.time)
    return block.time


@outlined
def new_node(state: Any, left: int, right: int) -> int:
    node = node_at(take(state, NODE_BYTES))
    state.nodes += 1
    node.number, node.left, node.right, node.key = state.nodes, left, right, -1
    return address_of(node)


@inlined
def join(state: Any, left: int, right: int) -> int:
    return new_node(state, left, right) if left and right and left != right else left or right


@outlined
def link_to(state: Any, key: int) -> int:
    """The address of the word that points to the newest node with this key, or to none."""
    link = state.buckets + 8 * ((key * 0x2545F4914F6CDD1D >> 40) & BUCKETS - 1)
    while words(link)[0] and node_at(words(link)[0]).key != key:
        link = words(link)[0] + NEXT_OFFSET
    return link


@outlined
def file_node(state: Any, key: int, before: int, left: int, right: int) -> int:
    node = node_at(new_node(state, left, right))
    link = words(link_to(state, key))
    node.key, node.before, node.older = key, before, link[0]
    node.next = node_at(link[0]).next if link[0] else 0
    link[0] = address_of(node)
    return link[0]


@inlined
def push(state: Any, stack: int, address: int) -> int:
    if address == 0 or node_at(address).visited == state.searches:
        return stack
    node_at(address).visited, node_at(address).stack = state.searches, stack
    return address


@outlined
def knows(state: Any, target: int) -> bool:
    """Whether the node `target` is among the ancestors of what the running thread knows."""
    wanted = node_at(target)
    state.searches += 1
    stack = push(state, push(state, 0, block_of(state).known), thread_of(state, state.thread).known)
    while stack:
        node = node_at(stack)
        if stack == target:
            return True
        stack = node.stack
        if wanted.chain:  # Later links of the chain that first took it hold it too.
            chain = node_at(wanted.chain)
            if node.key == chain.key and node.number >= chain.number:
                return True
        if node.number > wanted.number:
            stack = push(state, push(state, stack, node.left), node.right)
    return False


@outlined
def covered(state: Any, key: int, time: int) -> bool:
    cover, earliest = words(link_to(state, key))[0], 0
    while cover and node_at(cover).before > time:
        cover, earliest = node_at(cover).older, cover
    return earliest != 0 and knows(state, earliest)


@outlined
def ordered_by_fence(state: Any, stamp: int) -> bool:
    thread, time = stamp_thread(state, stamp), stamp >> state.time_shift
    near = 0 <= thread - state.first < state.block_threads
    return (
        covered(state, thread << 2 | OF_THREAD, time)
        or covered(state, thread // state.block_threads << 2 | OF_BLOCK, time)
        or (near and covered(state, thread << 2 | OF_THREAD_IN_BLOCK, time))
    )


@inlined
def ordered_by_barrier(state: Any, stamp: int) -> bool:
    thread, time = stamp_thread(state, stamp) - state.first, stamp >> state.time_shift
    if not 0 <= thread < state.block_threads:
        return time < state.grid_time
    if time < state.barrier or thread == state.thread:
        return True
    return thread >> 5 == state.thread >> 5 and time < synced_until(state, thread)


@inlined
def ordered(state: Any, stamp: int) -> bool:
    return ordered_by_barrier(state, stamp) or (state.nodes != 0 and ordered_by_fence(state, stamp))


@outlined
def start_block(state: Any, number: int) -> None:
    block = block_of(state)
    state.phases += 1
    block.first, block.time, block.barrier = number * state.block_threads, 1, 0
    block.phase, block.known, block.fenced = state.phases, 0, 0
    if state.threads:
        clear(address_of(thread_of(state, 0)), state.block_threads * THREAD_ORDER_BYTES)
    if state.lane_times:
        size = 256 * state.block_threads
        clear(state.lane_times + state.slot * size, size * block.lanes_synced)
        clear(state.warp_times + 256 * state.slot, 256)
        block.lanes_synced = 0


@outlined
def pass_barrier(state: Any) -> None:
    block = block_of(state)
    state.phases += 1
    block.barrier, block.phase = tick(state), state.phases
    for number in range(state.block_threads if state.nodes else 0):
        thread = thread_of(state, number)
        block.known = join(state, block.known, thread.known)
        if thread.unshared:
            block.fenced = join(state, block.fenced, thread.fenced)
        thread.known = thread.unshared = thread.touched = 0


@inlined
def merge_lane_times(state: Any, first: int, lanes: int, time: int) -> None:
    merged = lane_times(state, first + lowest_bit(lanes))
    block_of(state).lanes_synced = 1
    for lane in range(32):
        if lanes >> lane & 1:
            own = lane_times(state, first + lane)
            for other in range(32):
                merged[other] = time if lanes >> other & 1 else max(merged[other], own[other])
    for lane in range(32):
        if lanes >> lane & 1:
            own = lane_times(state, first + lane)
            for other in range(32):
                own[other] = merged[other]


@outlined
def pass_syncwarp(state: Any, first: int, lanes: int) -> None:
    if lanes == (1 << min(32, state.block_threads - first)) - 1:
        warp_time(state, first)[0] = tick(state)
    else:
        merge_lane_times(state, first, lanes, tick(state))
    known = fenced = 0
    for lane in range(32 if state.nodes else 0):
        if lanes >> lane & 1:
            known = join(state, known, thread_of(state, first + lane).known)
            fenced = join(state, fenced, thread_of(state, first + lane).fenced)
    for lane in range(32 if state.nodes else 0):
        if lanes >> lane & 1:
            thread = thread_of(state, first + lane)
            thread.known, thread.fenced = known, fenced


@outlined
def pass_grid_sync(state: Any) -> None:
    state.grid_time = state.latest = state.latest + 1
    for slot in range(state.slot_count):
        block = at(state.blocks, slot, BLOCK_ORDER)
        state.phases += 1
        block.time = block.barrier = state.grid_time
        block.phase = state.phases


@outlined
def fence(state: Any, scope: int) -> None:
    """Vouch for all that is ordered before this point of the running thread."""
    block, thread = block_of(state), thread_of(state, state.thread)
    time, fenced = tick(state), join(state, thread.fenced, thread.known)
    if scope == OF_THREAD:
        key = block.first // state.block_threads << 2 | OF_BLOCK
        whole = words(link_to(state, key))[0]
        if whole == 0 or node_at(whole).before < block.barrier:
            whole = file_node(state, key, block.barrier, whole, block.known)
        fenced = join(state, fenced, whole)
    first = state.thread & ~31
    for other in range(first, min(first + 32, state.block_threads)):
        before = time if other == state.thread else synced_until(state, other)
        if before > block.barrier and thread_of(state, other).touched:
            key = block.first + other << 2 | scope
            older = words(link_to(state, key))[0]
            if older == 0 or node_at(older).before < before:
                older = file_node(state, key, before, older, fenced if before == time else 0)
            fenced = join(state, fenced, older) if before < time else older
    # Even a fence with nothing to vouch for makes the atomics after it releases.
    thread.fenced, thread.unshared = fenced or new_node(state, 0, 0), 1
    restamp(state)


@inlined
def chain_at(state: Any, location: int, shared: bool) -> int:
    head = words(link_to(state, location << 2 | OF_ADDRESS))[0]
    return 0 if head and shared and node_at(head).owner != state.first else head


@outlined
def knows_chain(state: Any, location: int, shared: bool) -> bool:
    head = chain_at(state, location, shared)
    return head != 0 and knows(state, head)


@outlined
def pass_atomic(state: Any, location: int, shared: bool) -> None:
    """Release what the thread has fenced, and acquire what others released at this address."""
    block, thread = block_of(state), thread_of(state, state.thread)
    key, head = location << 2 | OF_ADDRESS, chain_at(state, location, shared)
    latest = 0
    if thread.fenced:
        latest = node_at(thread.fenced).number
    if block.fenced:
        latest = max(latest, node_at(block.fenced).number)
    if latest and (thread.released != latest or thread.released_at != key):
        thread.released, thread.released_at = latest, key
        head = file_node(state, key, 0, head, join(state, thread.fenced, block.fenced))
        node_at(head).owner = state.first
        state.searches += 1
        stack = push(state, 0, head)
        while stack:
            node = node_at(stack)
            stack = node.stack
            if node.chain == 0:
                node.chain = head
                stack = push(state, push(state, stack, node.left), node.right)
    if head and head != thread.acquired:
        superseded = thread.known != 0 and node_at(thread.known).key == key
        thread.known = head if superseded else join(state, thread.known, head)
        thread.acquired = head
