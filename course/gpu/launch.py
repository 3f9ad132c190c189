"""Runs one launch on a virtual card, and serves the requests of its threads."""

import ctypes
import pickle
import struct
import threading

import numpy as np

from course.gpu import endings, layout, reports, workspace
from course.gpu.arguments import Arguments
from course.gpu.compiler import lockstep
from course.gpu.compiler.program import Program
from course.gpu.context import VirtualGPU
from course.gpu.errors import Fault, here
from course.gpu.footprints import Tracker
from course.gpu.progress import Progress
from course.gpu.recorder import Recorder
from course.gpu.records import Launch
from course.gpu.runtime import clock, counters, sanitizer, scheduler
from course.gpu.shapes import Shape, require_valid
from course.gpu.workspace import Workspace

# A step is one access, wait or loop round of one thread.
ENDLESS_STEPS = 1_000_000_000  # with no block finishing
PROJECT_AFTER_STEPS = 200_000_000
LOCKSTEP_AFTER_STEPS = 20_000_000

_one_at_a_time = threading.RLock()


class _Run:
    def __init__(self, space: Workspace, debug: bool, tracker: Tracker | None) -> None:
        self.tracker = tracker
        self.space, self.gpu, self.debug = space, space.gpu, debug
        self.launch, self.counted = space.launch[0], space.counters[0]
        self.recorder = Recorder(space) if space.gpu.record else None
        if tracker or self.recorder:
            self.launch["usual_detail"] = layout.EVERY_STEP
        self.progress = Progress(space.program.name, space.shape.blocks)
        self.in_groups = False
        self.card_failed = False  # With checks off, a later call reports such a failure.

    def seconds(self, projection: float = 1.0) -> float:
        space = self.space
        return clock.modelled_seconds(space.launch, space.counters, space.figures, projection)

    def read_batch(self, last: bool) -> bool:
        """Let each reader see the events so far. True if the sanitizer has concluded."""
        space = self.space
        concluded = self.gpu.checks and sanitizer.read_batch(space.launch, space.sanitizer)
        counters.read_batch(space.launch, space.counters, last)
        if self.tracker:
            self.tracker.read_batch(space.events)
        if self.recorder:
            self.recorder.read_batch(space.events, space.turns)
        scheduler.start_batch(space.launch)
        return concluded

    def raise_defect(self) -> None:
        if self.space.sanitizer[0]["defect"]:
            raise reports.defect(self.space)

    def drain(self) -> None:
        if self.read_batch(last=False):
            self.raise_defect()
        self.consider_lockstep()
        self.progress.update(self.launch["blocks_done"])
        self.watch()
        if self.counted["idle_steps"] > ENDLESS_STEPS:
            self.raise_defect()
            raise endings.endless(self.space, ENDLESS_STEPS)

    def consider_lockstep(self) -> None:
        """Once a kernel has run for about as long as compiling it again takes, do that."""
        space, gpu, block = self.space, self.gpu, self.space.shape.block
        wanted = space.program.steps_run[block] + self.counted["steps"] >= LOCKSTEP_AFTER_STEPS
        if wanted and not (self.in_groups or gpu.counters or gpu.record or self.tracker):
            self.in_groups = True
            if found := lockstep.compile_for(space.program, block):
                space.run_in_groups(found)

    def watch(self) -> None:
        """Be the watchdog. A very long launch is judged by the blocks run so far."""
        limit = self.gpu.card.watchdog_seconds
        if limit is None:
            return
        done, blocks = int(self.launch["blocks_done"]), int(self.launch["blocks"])
        projection = blocks / done if done and self.counted["steps"] > PROJECT_AFTER_STEPS else 1.0
        if (seconds := self.seconds(projection)) > limit:
            self.raise_defect()
            self.card_failed = True
            raise endings.watchdog(self.space, seconds if projection > 1 else None)

    def stray(self) -> None:
        """An index is out of range. With checks off, the access goes where its address says."""
        space, launch = self.space, self.launch
        if self.recorder:
            self.recorder.stray()
        if self.gpu.checks:
            self.read_batch(last=True)
            self.raise_defect()
            raise reports.out_of_bounds(space)
        site, number, offset = (int(launch[name]) for name in ("site", "region", "offset"))
        size, region = space.program.sites[site].size, space.program.regions[number]
        if size == 0:  # Making a view touches nothing.
            return
        if region.space == layout.GLOBAL:
            start = self.gpu.memory.place(space.arrays[number].allocation)
            if found := self.gpu.memory.find(start + offset, size):
                allocation, at = found
                launch["answer"] = allocation.data[at:].ctypes.data
                if space.program.sites[site].kind != layout.LOAD and not allocation.all_written:
                    allocation.written[
                        at // allocation.unit : -(-(at + size) // allocation.unit)
                    ] = 1
                return
        else:
            room = {
                layout.SHARED: space.shared_stride,
                layout.LOCAL: space.program.local_bytes,
                layout.CONSTANT: len(space.constants),
            }[region.space]
            if 0 <= offset <= room - size:
                return
        self.card_failed = True
        self.read_batch(last=True)
        raise reports.illegal_address(space)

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
        self.consider_lockstep()
        outcome = scheduler.run_grid(space.launch)
        concluded = self.read_batch(last=True)
        space.program.steps_run[space.shape.block] += int(self.counted["steps"])
        # Skipping a barrier makes races and unwritten reads, so it is the better explanation.
        if outcome == scheduler.DIVERGED and not concluded:
            raise endings.divergence(space)
        if outcome == scheduler.STUCK and not concluded and endings.is_divergent(space):
            raise endings.divergence(space)
        self.raise_defect()
        if outcome == scheduler.STUCK:
            raise endings.stuck(space)
        self.watch()

    def record(self, fault: str | None) -> Launch:
        space, card = self.space, self.gpu.card
        warps = -(-space.shape.block_threads // layout.WARP_SIZE) * space.resident // card.sms
        stopped = card.watchdog_seconds if self.card_failed and fault == "timeout" else None
        return Launch(
            kernel=space.program.name,
            grid=space.shape.grid,
            block=space.shape.block,
            card=card,
            seconds=stopped or self.seconds(),
            resident=space.resident,
            occupancy=warps * layout.WARP_SIZE / card.threads_per_sm,
            fault=fault,
            trace=self.recorder and self.recorder.finish(),
            sites=space.program.sites,
            tallies=space.tallies.view(np.uint8).copy().view(counters.TALLY),
            scale=int(self.counted["steps"]) / max(int(self.counted["seen_steps"]), 1),
        )


def launch(
    gpu: VirtualGPU, program: Program, shape: Shape, arguments: Arguments, debug: bool
) -> Launch:
    """Run a kernel to its end. A fault carries the record of what ran, as `fault.launch`."""
    gpu.require_working()
    require_valid(gpu.card, shape, program)
    if program.local_bytes > gpu.memory.stack_limit:
        gpu.memory.set_stack_limit(program.local_bytes, f"the local memory of {program.name}")
    with _one_at_a_time:
        key, space = workspace.borrow(gpu, program, shape)
        space.bind(gpu, arguments.arrays, arguments.words(program.parameters))
        run = _Run(space, debug, arguments.tracker)
        try:
            run.run()
            return run.record(None)
        except Fault as fault:
            fault.launch = run.record(fault.kind)
            if gpu.checks or not run.card_failed:
                raise fault.with_traceback(None) from None
            gpu.broken = fault.with_traceback(None)
            return fault.launch
        except KeyboardInterrupt as interrupt:
            message = here(f"KeyboardInterrupt: the launch of {program.name} was stopped")
            interrupt._render_traceback_ = message.splitlines  # type: ignore[attr-defined]
            raise interrupt.with_traceback(None) from None
        finally:
            run.progress.close()
            workspace.give_back(key, space)
