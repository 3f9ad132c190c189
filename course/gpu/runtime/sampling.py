"""Decides which blocks a worker runs next, and which of their warps the counters sample.

The sample depends on the sampled warps alone, and so not on how or where the others are run.
"""

from typing import Any

from course.gpu.compiler.native import at, fetch_add, inlined
from course.gpu.layout import record

# Blocks from `next` on are yet to be taken, `run` at a time. None from `stop` on is to be started.
QUEUE = record("next run stop")
# A sample takes its `sample_room` in steps, and then one in so many.
SAMPLE_SHARE = 1024
NO_BLOCK = 1 << 62


@inlined
def candidate(launch: Any, run: int) -> int:
    """One block from each run of `sample_every`, scattered so as not to follow a grid's edge."""
    return run * launch.sample_every + (run * 2654435761 >> 7) % launch.sample_every


@inlined
def is_candidate(launch: Any, block: int) -> bool:
    if block != launch.next_sample:
        return False
    launch.next_sample = candidate(launch, block // launch.sample_every + 1)
    return True


@inlined
def take_run(launch: Any) -> None:
    queue = at(launch.queue, 0, QUEUE)
    start = launch.next_block = fetch_add(launch.queue, queue.run)
    launch.stop_block, launch.after_gap = start + queue.run, True
    if launch.is_helper and launch.next_sample < start:
        run = start // launch.sample_every
        launch.next_sample = candidate(launch, run + (candidate(launch, run) < start))


@inlined
def next_block(launch: Any) -> int:
    """NO_BLOCK if none is left. The first worker takes every candidate, whoever's run it is in."""
    while True:
        if launch.next_block == launch.stop_block:
            take_run(launch)
        number = launch.next_block
        if launch.next_sample < number and not launch.is_helper:
            number = launch.next_sample
        if number >= at(launch.queue, 0, QUEUE).stop:
            return NO_BLOCK
        launch.next_block += number == launch.next_block
        if not (launch.is_helper and is_candidate(launch, number)):
            return number
        launch.after_gap = True


@inlined
def has_room(launch: Any, warps_before: int) -> bool:
    """Whether the sample can take a warp of a candidate. It has room until step `sample_stop`."""
    steps_before = launch.sampled_steps / max(launch.sampled_warps, 1) * warps_before
    room = launch.sample_room + int(min(steps_before / SAMPLE_SHARE, 1e15)) - launch.sampled_steps
    launch.sample_stop = launch.steps + room
    return room > 0
