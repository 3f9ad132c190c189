"""Lays out the host memory that one launch runs in, for the scheduler and for each reader."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from course.gpu import layout, pages, regions
from course.gpu.arrays import DeviceNDArray
from course.gpu.compiler.lockstep.frames import ALIGNMENT
from course.gpu.compiler.program import Groups, Program
from course.gpu.context import VirtualGPU
from course.gpu.layout import round_up
from course.gpu.runtime import clock, counters, ordering, sampling, sanitizer, scheduler
from course.gpu.shapes import Shape, resident_blocks

BATCH_EVENTS, BATCH_TURNS = 1 << 15, 1 << 13
FIRST_BATCH_STEPS = 1 << 18  # Only after these can other cores join in.
SAMPLED_BLOCKS, SAMPLED_STEPS = 16, 1 << 17
# How many events of one lane, between two barriers, the counters have room for.
SAMPLE_ROOM, EXACT_ROOM = 1 << 9, 1 << 17
_ARENA_BYTES = 1 << 20


@functools.cache
def _common(worker: int) -> dict[str, np.ndarray]:
    """Launches take turns, so each worker's share the buffers that need no clearing."""
    return {
        # A group may pass the limit by an event for each lane and site.
        "events": np.empty(BATCH_EVENTS + 3 * 32 * layout.MAX_SITES, np.int64),
        "turns": np.zeros(BATCH_TURNS, layout.TURN),
        "lanes": np.empty(32 * SAMPLE_ROOM, np.int64),
        "cache": np.zeros(counters.CACHE_SECTORS, np.int64),
    }


class Workspace:
    """A small one has all its state in an arena, and is used again by putting those bytes back."""

    key: Any  # tells it from all workspaces but those that would do as well
    gpu: VirtualGPU
    arrays: list[DeviceNDArray]

    def __init__(self, gpu: VirtualGPU, program: Program, shape: Shape, worker: int) -> None:
        self._buffers = _common(worker)
        self.gpu, self.card, self.program, self.shape = gpu, gpu.card, program, shape
        self._arena = pages.zeros(_ARENA_BYTES)
        self._base, self._used, self._outside = pages.address(self._arena), 0, list[np.ndarray]()
        self._kept: dict[str, np.ndarray] = {}
        self.resident = resident_blocks(gpu.card, shape, program)
        self.slots = min(self.resident, shape.blocks) if program.lingers else 1
        self.seats = self.slots * shape.block_threads
        self.dynamic_start = round_up(program.shared_bytes, 16)
        self.shared_stride = round_up(self.dynamic_start + shape.dynamic_shared, 128)
        self.local_room = round_up(program.local_bytes, 16) * (
            round_up(shape.block_threads, 32) if program.suspends else 32
        )
        local = self.local_room * (self.slots if program.suspends else 1)
        sizes = {layout.SHARED: self.slots * self.shared_stride, layout.LOCAL: local}
        self.pools = {space: (self.take(size), size) for space, size in sizes.items()}
        self.can_race = gpu.checks and shape.blocks * shape.block_threads > 1
        self.has_fences = gpu.checks and bool(program.kinds & {layout.FENCE, layout.BLOCK_FENCE})

        self.scratch = self._array(np.dtype(np.int64), layout.SCRATCH_WORDS)
        self.words = self._array(np.dtype(np.int64), program.argument_words + 1)
        self.constants = np.frombuffer(program.constants, np.uint8)
        self.tallies = self._array(counters.TALLY, len(program.sites))
        head = self.take(layout.LAUNCH.itemsize + len(program.regions) * layout.REGION.itemsize)
        self.launch = self._at(head, layout.LAUNCH, 1)
        self.regions = self._at(head + layout.LAUNCH.itemsize, layout.REGION, len(program.regions))
        spaces = sorted({region.space for region in program.regions})
        self._rows = {space: regions.declared_row(self, space) for space in spaces}
        self.regions[:] = [self._rows[region.space] for region in program.regions]
        # No launch runs long enough to tell a larger grid from this.
        self.queue = self._record(sampling.QUEUE, stop=min(shape.blocks, 1 << 50))
        self.sanitizer = self._sanitizer_state()
        self.counters = self._counters_state()
        self.launch[:] = self._launch_state()
        self.figures = self._record(clock.FIGURES, **vars(gpu.card), resident=self.resident)
        self.reusable, self._fresh = not self._outside, self._arena[: self._used].copy()

    def _reset(self, gpu: VirtualGPU, arrays: list[DeviceNDArray], words: Sequence[int]) -> None:
        self._arena[len(self._fresh) : self._used] = 0
        self._used = len(self._fresh)
        self._arena[: self._used] = self._fresh
        self.gpu, self.arrays, self.words[: len(words)] = gpu, arrays, words

    def bind(self, gpu: VirtualGPU, arrays: list[DeviceNDArray], words: Sequence[int]) -> None:
        """Make ready for a launch with these arguments."""
        self._reset(gpu, arrays, words)
        watched, footprint = any(row.watch for row in self._rows.values()), 0
        for number, row in regions.argument_rows(self):
            self.regions[number], region = row, self.program.regions[number]
            watched |= bool(row.watch)
            footprint += arrays[number].alloc_size * (region.loaded + region.stored)
        self.launch[0]["unwatched"] = not watched
        self.figures[0]["footprint"] = footprint

    def join(self, first: "Workspace", helpers: int) -> None:
        """Make ready to take blocks from the queue of a launch. No two blocks share a cell."""
        self._reset(first.gpu, first.arrays, first.words.tolist())
        self.regions[: len(self.arrays)] = first.regions[: len(self.arrays)]
        regions.own_shadows(self, helpers)
        launch = self.launch[0]
        launch["queue"], launch["is_helper"] = pages.address(first.queue), True
        launch["stop_block"], launch["next_sample"] = 0, first.launch[0]["next_sample"]

    def open_queue(self, run: int) -> None:
        """Leave the blocks not yet started to whoever takes them, `run` at a time."""
        launch, queue = self.launch[0], self.queue[0]
        queue["next"] = launch["stop_block"] = launch["next_block"]
        queue["run"] = run

    def add_work(self, helper: "Workspace") -> None:
        """Count a helper's blocks as this launch's own."""
        ours, theirs = self.counters[0], helper.counters[0]
        ours["steps"] += theirs["steps"]
        ours["total_path"] += theirs["total_path"]
        ours["longest_path"] = max(ours["longest_path"], theirs["longest_path"])
        self.launch[0]["blocks_done"] += helper.launch[0]["blocks_done"]

    def drop_shadow(self, number: int) -> None:
        row = self.regions[number]
        row["planes"], row["watch"] = 0, row["watch"] & ~layout.HEARD

    def release(self) -> None:
        """Let go of all that belongs to the launch just ended."""
        self.arrays, self._outside = [], []
        del self.gpu

    def take(self, size: int, allocate: Any = pages.zeros) -> int:
        """The address of zeroed bytes that last as long as the launch."""
        size = round_up(size, 64)
        if self._used + size <= _ARENA_BYTES:
            self._used += size
            return self._base + self._used - size
        self._outside.append(allocate(size))
        return pages.address(self._outside[-1])

    def _uncleared(self, name: str, size: int) -> int:
        """The address of bytes that are always written before they are read."""
        if name not in self._kept:
            self._kept[name] = pages.zeros(size + ALIGNMENT)
        return round_up(pages.address(self._kept[name]), ALIGNMENT)

    def _at(self, address: int, dtype: np.dtype, count: int) -> np.ndarray:
        owners = (self._arena, *self._outside, *self._kept.values())
        owner = next(each for each in owners if 0 <= address - pages.address(each) <= len(each))
        return np.ndarray(count, dtype, owner, address - pages.address(owner))

    def _array(self, dtype: np.dtype, count: int) -> np.ndarray:
        return self._at(self.take(max(count, 1) * dtype.itemsize), dtype, count)

    def _record(self, dtype: np.dtype, **values: Any) -> np.ndarray:
        array = self._array(dtype, 1)
        array[0] = tuple(values.get(name, 0) for name in dtype.names or ())
        return array

    def refill(self) -> None:
        """Give the sanitizer more room, in pieces that grow with its needs."""
        state, size = self.sanitizer[0], min(1 << 15 << 2 * len(self._outside), 1 << 24)
        state["pool"] = self.take(size, pages.dense)
        state["pool_end"] = state["pool"] + size

    def _launch_state(self) -> np.ndarray:
        program, shape, take = self.program, self.shape, self.take
        events, turns = (pages.address(self._buffers[name]) for name in ("events", "turns"))
        warps = self.slots * -(-shape.block_threads // layout.WARP_SIZE)
        sizes = {f"block_dim_{axis}": size for axis, size in zip("xyz", shape.block, strict=True)}
        sizes |= {f"grid_dim_{axis}": size for axis, size in zip("xyz", shape.grid, strict=True)}
        blocks = self.queue[0]["stop"]
        shared = self._rows.get(layout.SHARED, regions.Row(layout.SHARED))
        shared_pool = self.pools[layout.SHARED][0]
        return self._record(
            layout.LAUNCH,
            **sizes,
            blocks=blocks,
            block_threads=shape.block_threads,
            checks=self.gpu.checks,
            arguments=pages.address(self.words),
            global_regions=sum(region.space == layout.GLOBAL for region in program.regions),
            constants=pages.address(self.constants),
            regions=pages.address(self.regions),
            sites=pages.address(program.site_table),
            site_count=len(program.sites),
            scratch=pages.address(self.scratch),
            events=events,
            cursor=events,
            cursor_limit=events + 8 * BATCH_EVENTS,
            turns=turns,
            turn=turns,
            turn_limit=BATCH_TURNS,
            step=program.code.step,
            frame_bytes=program.code.frame_bytes,
            frames=self._uncleared("frames", self.seats * program.code.frame_bytes),
            slot_count=self.slots,
            slots=take(self.slots * scheduler.SLOT.itemsize),
            free_slots=take(self.slots * 8),
            warps=take(warps * scheduler.WARP.itemsize),
            threads=self._uncleared("threads", self.seats * layout.THREAD.itemsize),
            thread_indices=take(shape.block_threads * layout.INDEX.itemsize),
            dynamic_start=self.dynamic_start,
            dynamic_shared=shape.dynamic_shared,
            shared_stride=self.shared_stride,
            shared_pool=shared_pool,
            shared_marks=shared.marks + (shared_pool >> shared.shift),
            shared_cells=shared.stride >> shared.shift,
            step_limit=FIRST_BATCH_STEPS,
            local_bytes=program.local_bytes,
            local_stride=program.local_stride,
            local_room=self.local_room,
            local_pool=self.pools[layout.LOCAL][0],
            queue=pages.address(self.queue),
            stop_block=sampling.NO_BLOCK,
            sample_room=sampling.NO_BLOCK if self.gpu.counters else SAMPLED_STEPS,
            sample_every=1 if self.gpu.counters else -(-blocks // SAMPLED_BLOCKS),
        )

    def _sanitizer_state(self) -> np.ndarray:
        fences = self.has_fences
        thread_bits = min((self.shape.blocks * self.shape.block_threads).bit_length(), 41)
        return self._record(
            sanitizer.SANITIZER,
            block_threads=self.shape.block_threads,
            slot_count=self.slots,
            time_shift=ordering.SITE_BITS + thread_bits,
            latest=1,
            blocks=self.take(self.slots * ordering.BLOCK_ORDER.itemsize),
            threads=fences and self.take(self.seats * ordering.THREAD_ORDER.itemsize),
            buckets=fences and self.take(8 * ordering.BUCKETS),
            warp_times=self.program.syncs_warps and self.take(self.slots * 256),
            lane_times=self.gpu.checks and self.program.syncs_warps and self.take(self.seats * 256),
        )

    def _counters_state(self) -> np.ndarray:
        exact = self.gpu.counters
        return self._record(
            counters.COUNTERS,
            tallies=pages.address(self.tallies),
            lane_room=EXACT_ROOM if exact else SAMPLE_ROOM,
            exact=exact,
            lanes=self.take(8 * 32 * EXACT_ROOM)
            if exact
            else pages.address(self._buffers["lanes"]),
            lengths=self.take(8 * 32),
            heads=self.take(8 * 32),
            scratch=self.take(8 * counters.SCRATCH_WORDS),
            cache=pages.address(self._buffers["cache"]),
            block_paths=self.take(8 * self.slots),
            phase_paths=self.take(8 * self.slots),
            phase_leads=self.take(8 * self.slots),
        )

    def placed(self, number: int) -> regions.Placed:
        return regions.placed(self, number)

    def table(self, field: str, dtype: np.dtype, count: int) -> np.ndarray:
        """The array that a field of the launch points to."""
        return self._at(int(self.launch[field][0]), dtype, count)

    @property
    def kept_bytes(self) -> int:
        return sum(map(len, self._kept.values()))

    @property
    def events(self) -> np.ndarray:
        return self._buffers["events"][: (self.launch["cursor"][0] - self.launch["events"][0]) // 8]

    @property
    def turns(self) -> np.ndarray:
        return self._buffers["turns"][: self.launch["turn_count"][0]]

    def run_in_groups(self, groups: Groups) -> None:
        """From now on, let warps that the counters do not sample run in lockstep."""
        launch, code = self.launch[0], groups.code
        size = -(-self.shape.block_threads // groups.width) * code.frame_bytes
        launch["group_frames"] = self._uncleared("group frames", self.slots * size)
        launch["group_frame_bytes"], launch["group_width"] = size, groups.width
        launch["group_step"] = code.step


_idle: dict[Any, Workspace] = {}
_KEPT_IDLE, _MOST_KEPT_BYTES = 16, 1 << 23


def borrow(gpu: VirtualGPU, program: Program, shape: Shape, worker: int = 0) -> Workspace:
    key = (
        id(program),
        shape.grid,
        shape.block,
        shape.dynamic_shared,
        id(gpu.card),
        gpu.checks,
        gpu.counters,
        worker,
    )
    space = _idle.pop(key, None) or Workspace(gpu, program, shape, worker)
    space.key = key
    return space


def give_back(space: Workspace) -> None:
    space.release()
    if space.reusable and space.kept_bytes <= _MOST_KEPT_BYTES:
        _idle[space.key] = space
        if len(_idle) > _KEPT_IDLE:
            del _idle[next(iter(_idle))]
