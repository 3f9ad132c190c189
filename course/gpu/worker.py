"""Runs blocks of a launch on one core, and serves the requests of their threads."""

import ctypes
import pickle
import struct

from course.gpu import endings, reports, strays
from course.gpu.crew import Crew
from course.gpu.runtime import counters, sanitizer, scheduler
from course.gpu.workspace import Workspace

# A step is one access, wait or loop round of one thread.
ENDLESS_STEPS = 1_000_000_000  # with no block finishing


class Worker:
    crew: Crew | None = None
    is_counting = True
    card_failed = False  # With checks off, a later call reports such a failure.

    def __init__(self, space: Workspace, debug: bool) -> None:
        self.space, self.gpu, self.debug = space, space.gpu, debug
        self.launch, self.counted = space.launch[0], space.counters[0]

    def position(self) -> int:
        found = self.space.sanitizer[0]
        culprit = found["culprit"] // self.space.shape.block_threads
        return int(culprit if found["defect"] else self.launch["last_admitted"])

    def read_events(self) -> None:
        """For readers other than the sanitizer and the counters."""

    def read_batch(self, last: bool) -> bool:
        """Let each reader see the events so far. True if the sanitizer has concluded."""
        space = self.space
        concluded = self.gpu.checks and sanitizer.read_batch(space.launch, space.sanitizer)
        if self.is_counting:
            counters.read_batch(space.launch, space.counters, last)
        self.read_events()
        scheduler.start_batch(space.launch)
        return concluded

    def raise_defect(self) -> None:
        if self.space.sanitizer[0]["defect"]:
            raise reports.defect(self.space)

    def drain(self) -> None:
        if self.read_batch(last=False):
            self.raise_defect()
        if self.crew:
            self.crew.require_needed(self)
        if self.counted["idle_steps"] > ENDLESS_STEPS:
            self.raise_defect()
            raise endings.endless(self.space, ENDLESS_STEPS)

    def stray(self) -> None:
        """An index is out of range."""
        if self.gpu.checks:
            self.read_batch(last=True)
            self.raise_defect()
            raise reports.out_of_bounds(self.space)
        self.space.program.has_strayed = True
        if self.crew:
            self.crew.wait_until_alone(self)
        if not strays.lands(self.space):
            self.card_failed = True
            self.read_batch(last=True)
            raise reports.illegal_address(self.space)

    def print(self) -> None:
        template, codes = self.space.program.sites[self.launch["site"]].payload
        print(template % struct.unpack_from("=" + codes, self.space.scratch.tobytes()))

    def thread_raised(self) -> None:
        """On a GPU an exception just ends its thread, unless the kernel has debug=True."""
        pointer, size = struct.unpack(
            "Pi", ctypes.string_at(int(self.launch["answer"]), struct.calcsize("Pi"))
        )
        kind, args, where = pickle.loads(ctypes.string_at(pointer, size))
        loud = self.debug or kind is RecursionError
        if loud or (self.gpu.checks and kind in (IndexError, NameError)):
            raise reports.raised(self.space, kind, args, where, loud)

    def serve(self) -> None:
        (self.drain, self.stray, self.print, self.thread_raised)[self.launch["request"]]()

    def run(self) -> None:
        space = self.space
        serve, refill = self.serve, space.refill
        self.launch["service"], space.sanitizer[0]["refill"] = id(serve), id(refill)
        outcome = scheduler.run_grid(space.launch)
        concluded = self.read_batch(last=True)
        # Skipping a barrier makes races and unwritten reads, so it is the better explanation.
        if outcome == scheduler.DIVERGED and not concluded:
            raise endings.divergence(space)
        if outcome == scheduler.STUCK and not concluded and endings.is_divergent(space):
            raise endings.divergence(space)
        self.raise_defect()
        if outcome == scheduler.STUCK:
            raise endings.stuck(space)
