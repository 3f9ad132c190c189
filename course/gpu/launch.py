"""Runs one launch on a virtual card, by the fastest means that cannot change its outcome."""

import threading

import numpy as np

from course.gpu import crew, endings, layout, workspace
from course.gpu.arguments import Arguments, Words
from course.gpu.compiler import lockstep
from course.gpu.compiler.lockstep.ownership import Owner
from course.gpu.compiler.program import Groups, Program
from course.gpu.context import VirtualGPU
from course.gpu.errors import Fault, here
from course.gpu.footprints import Tracker
from course.gpu.progress import Progress
from course.gpu.recorder import Recorder
from course.gpu.records import Launch
from course.gpu.repeats import Repeat
from course.gpu.runtime import clock, counters, sampling
from course.gpu.shapes import Shape, require_valid
from course.gpu.worker import Worker
from course.gpu.workspace import Workspace

PROJECT_AFTER_STEPS = 200_000_000
LOCKSTEP_AFTER_STEPS = 20_000_000
WORKER_STEPS = 2_000_000  # the least that repay a proof of ownership, or waking another core
RUN_STEPS = 300_000  # what a worker takes from the queue at once

_one_at_a_time = threading.RLock()


class _Run(Worker):
    """The launch's first worker, on the caller's thread."""

    groups: Groups | None = None
    is_hot = is_shared_out = False

    def __init__(
        self, space: Workspace, words: Words, debug: bool, tracker: Tracker | None
    ) -> None:
        super().__init__(space, debug)
        self.words, self.tracker, self.helpers = words, tracker, list[Worker]()
        self.recorder = Recorder(space) if space.gpu.record else None
        if tracker or self.recorder:
            self.launch["usual_detail"] = layout.EVERY_STEP
        self.progress = Progress(space.program.name, space.shape.blocks)
        self.repeat = Repeat((space.key, words.pattern), space.program, space.arrays)
        if not (self.recorder or debug or space.program.has_strayed) and self.repeat.earlier:
            self.is_counting, self.launch["next_sample"] = False, sampling.NO_BLOCK

    def seconds(self, projection: float = 1.0) -> float:
        space = self.space
        return clock.modelled_seconds(space.launch, space.counters, space.figures, projection)

    def read_events(self) -> None:
        if self.tracker:
            self.tracker.read_batch(self.space.events)
        if self.recorder:
            self.recorder.read_batch(self.space.events, self.space.turns)

    def stray(self) -> None:
        if self.recorder:
            self.recorder.stray()
        super().stray()

    def drain(self) -> None:
        super().drain()
        self.consider_lockstep()
        if self.groups and not self.is_shared_out:
            self.share_out(self.groups)
        if self.groups and self.crew:
            self.hire(self.crew, self.groups)
        self.show_progress()
        self.watch()

    def show_progress(self) -> None:
        self.progress.update(sum(each.launch["blocks_done"] for each in (self, *self.helpers)))

    def consider_lockstep(self) -> None:
        """Once a kernel has run for about as long as compiling it again takes, do that."""
        space, gpu, block = self.space, self.gpu, self.space.shape.block
        if self.is_hot or gpu.counters or gpu.record or self.tracker:
            return
        if space.program.steps_run[block] + self.launch["steps"] >= LOCKSTEP_AFTER_STEPS:
            self.is_hot, self.groups = True, lockstep.compile_for(space.program, block)
            if self.groups:
                space.run_in_groups(self.groups)

    def steps_a_block(self) -> int:
        return max(int(self.launch["steps"]) // int(self.launch["blocks_done"] + 1), 1)

    def share_out(self, groups: Groups) -> None:
        """Stop checking arrays that cannot race, and give other cores blocks that cannot meet."""
        space, each = self.space, self.steps_a_block()
        left = space.shape.blocks - int(self.launch["next_block"])
        if max(left, 1) * each < WORKER_STEPS:
            return
        self.is_shared_out = True
        owners = groups.owners(space.shape.grid, self.words.pattern, self.words.allocations)
        for number, allocation in enumerate(self.words.allocations):
            if owners.get(allocation) == Owner.THREAD:
                space.drop_shadow(number)
        if left and Owner.ANYONE not in owners.values() and not self.needs_order():
            space.open_queue(max(RUN_STEPS // each, 1))
            self.crew = crew.Crew(space.queue[0], self)

    def needs_order(self) -> bool:
        """Whether the order of blocks may matter, though no two share a byte within bounds."""
        space, program = self.space, self.space.program
        rows = zip(space.regions[: len(space.arrays)], program.regions, strict=False)
        return bool(
            program.has_strayed
            or space.sanitizer[0]["defect"]
            or self.launch["blocks_done"] < self.launch["next_block"] - 1  # Some block lingers.
            or self.gpu.card.watchdog_seconds  # It needs the whole launch's time as it goes.
            or layout.GRID_WAIT in program.kinds
            # Any later block might explain an unwritten read of an array that has a shadow.
            or any(row["planes"] and row["marks"] and region.read for row, region in rows)
        )

    def hire(self, team: crew.Crew, groups: Groups) -> None:
        """The work left is judged by this worker's blocks, and may turn out to be more."""
        left = int(team.queue["stop"] - team.queue["next"])
        each = self.steps_a_block()
        while len(self.helpers) < min(crew.CORES - 1, left, left * each // WORKER_STEPS):
            number = len(self.helpers) + 1
            space = workspace.borrow(self.gpu, self.space.program, self.space.shape, number)
            space.join(self.space, crew.CORES - 1)
            space.run_in_groups(groups)
            self.helpers.append(helper := Worker(space, self.debug))
            helper.crew, helper.is_counting = team, self.is_counting
            team.add(helper)

    def watch(self) -> None:
        """Be the watchdog. A very long launch is judged by the blocks run so far."""
        limit = self.gpu.card.watchdog_seconds
        if limit is None or not self.is_counting:
            return
        done, blocks = int(self.launch["blocks_done"]), int(self.launch["blocks"])
        projection = blocks / done if done and self.counted["steps"] > PROJECT_AFTER_STEPS else 1.0
        if (seconds := self.seconds(projection)) > limit:
            self.raise_defect()
            self.card_failed = True
            raise endings.watchdog(self.space, seconds if projection > 1 else None)

    def run_with_helpers(self) -> None:
        space, error = self.space, None
        self.consider_lockstep()
        try:
            self.run()
        except BaseException as raised:
            if not self.crew:
                raise
            error = raised
        try:
            if self.crew:
                self.crew.finish(self, error, self.show_progress)
        finally:
            for helper in self.helpers:
                self.card_failed |= helper.card_failed
                space.add_work(helper.space)
                workspace.give_back(helper.space)
        space.program.steps_run[space.shape.block] += int(self.launch["steps"])
        self.watch()

    def record(self, fault: str | None) -> Launch:
        if self.repeat.earlier and not self.is_counting:
            return self.repeat.earlier.again(fault)
        space, card = self.space, self.gpu.card
        warps = -(-space.shape.block_threads // layout.WARP_SIZE) * space.resident // card.sms
        stopped = card.watchdog_seconds if self.card_failed and fault == "timeout" else None
        record = Launch(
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
        if not (fault or self.recorder):
            self.repeat.remember(record)
        return record


def launch(
    gpu: VirtualGPU, program: Program, shape: Shape, arguments: Arguments, debug: bool
) -> Launch:
    """Run a kernel to its end. A fault carries the record of what ran, as `fault.launch`."""
    gpu.require_working()
    require_valid(gpu.card, shape, program)
    if program.local_bytes > gpu.memory.stack_limit:
        gpu.memory.set_stack_limit(program.local_bytes, f"the local memory of {program.name}")
    with _one_at_a_time:
        space, words = workspace.borrow(gpu, program, shape), arguments.words(program.parameters)
        space.bind(gpu, arguments.arrays, words.given)
        run = _Run(space, words, debug, arguments.tracker)
        try:
            run.run_with_helpers()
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
            workspace.give_back(space)
