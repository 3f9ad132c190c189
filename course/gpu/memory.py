"""A card's memory: allocations, what they and the thread stacks take, and what was written."""

import gc
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from course.gpu import pages
from course.gpu.cards import Card
from course.gpu.errors import DriverFault, here, size_text
from course.gpu.layout import round_up

ALIGNMENT = 512
DEFAULT_STACK_LIMIT = 1024
# Measured on an H100: each thread's stack has this much beyond its limit, and the stacks
# together take whole pages.
_STACK_EXTRA, _PAGE = 576, 2 << 20
_FIRST_ADDRESS = 0x0100_0000_0000_0000  # beyond any that a real card gives

# NaN as float32 and as float64, and a number that nobody computes as any integer.
POISON = (0x7FFADEAD).to_bytes(4, "little")


def poison(dtype: np.dtype) -> np.ndarray:
    """The bytes of one unwritten element."""
    return np.resize(np.frombuffer(POISON, np.uint8), dtype.itemsize)


def is_poison(array: Any) -> np.ndarray:
    """Which elements of a host array are what unwritten device memory arrives as."""
    array = np.asarray(array)
    raw = np.dtype((np.void, array.dtype.itemsize))
    return np.asarray(array.view(raw) == poison(array.dtype).view(raw)[0])


class Allocation:
    """A block of device memory. The host gives it pages only as they are touched.

    `written` has a byte for every `unit` bytes, which tells whether anything was stored there.
    """

    def __init__(
        self, size: int, unit: int, data: np.ndarray | None = None, host_kind: str = ""
    ) -> None:
        self.size, self.unit = size, unit
        self.host_kind = host_kind  # "pinned", "mapped" or "managed", if it is not on the card
        self.uses: dict[Any, tuple[int, int]] = {}  # by queued work, with the bytes that each spans
        self.all_written = data is not None
        self.objects: dict[int, object] = {}  # host objects whose addresses were copied here
        self._data = data
        self._pages: Callable[[int], np.ndarray] = pages.zeros
        self._written: np.ndarray | None = None
        self.filled = 0  # All bytes before this one are known to be written.
        self.base = 0 if data is None else pages.address(data)

    @property
    def data(self) -> np.ndarray:
        if self._data is None:
            self._data = self._pages(round_up(max(self.size, 1), ALIGNMENT))
            self.base = pages.address(self._data)
        return self._data

    def expect_filling(self) -> None:
        self._pages = pages.dense

    @property
    def written(self) -> np.ndarray:
        if self._written is None:
            self._written = pages.zeros(len(self.data) // self.unit)
        return self._written

    def refine(self, *sizes: int) -> None:
        """Make `unit` small enough to divide each of `sizes`."""
        unit = math.gcd(self.unit, *sizes)
        coarse, factor, self.unit = self._written, self.unit // unit, unit
        if factor > 1 and coarse is not None:
            self._written = None
            fine, chunk = self.written.reshape(-1, factor), 1 << 20
            for start in range(0, len(coarse), chunk):
                if coarse[start : start + chunk].any():
                    fine[start : start + chunk] = coarse[start : start + chunk, None]

    def marks(self, offset: int, shape: Sequence[int], strides: Sequence[int], size: int) -> Any:
        """`written` for strided elements of `size` bytes, with their units as last axis."""
        self.refine(offset, size, *strides)
        steps = [stride // self.unit for stride in strides]
        shape = (*shape, size // self.unit)
        return np.ndarray(shape, np.bool_, self.written, offset // self.unit, (*steps, 1))

    def is_filled(self) -> bool:
        """Whether all is written. Asking again goes on from the gap that was found last."""
        if not self.all_written and self._written is not None:
            rest = self._written[self.filled // self.unit : self.size // self.unit].view(np.bool_)
            if len(rest) and not rest[gap := int(rest.argmin())]:
                self.filled += gap * self.unit
            else:
                self.mark_all_written()
        return self.all_written

    def mark_all_written(self) -> None:
        self.all_written, self._written = True, None


@dataclass(frozen=True)
class Snapshot:
    """A card's memory at one moment, in bytes."""

    total: int
    context: int  # what the driver holds from the start
    reserved: int  # for local memory, beyond a fresh context's; below 0 if the limit was lowered
    allocations: tuple[int, ...]  # the live ones, oldest first
    requested: int = 0  # by a call that failed

    @property
    def free(self) -> int:
        return self.total - self.context - self.reserved - sum(self.allocations)


class Memory:
    """What is in use on one card. An allocation is freed when its last array goes."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self.allocated = self.peak = 0
        self.stack_limit = DEFAULT_STACK_LIMIT
        self.addresses: weakref.WeakKeyDictionary[Allocation, int] = weakref.WeakKeyDictionary()
        self.deferring: list[list[Allocation]] = []  # what each open defer_cleanup() keeps
        self._next_address = _FIRST_ADDRESS

    def reservation(self, stack_limit: int) -> int:
        """What stacks of this size take, beyond those that a fresh context has."""
        threads = self.card.sms * self.card.threads_per_sm
        wanted, usual = (
            round_up((limit + _STACK_EXTRA) * threads, _PAGE)
            for limit in (stack_limit, DEFAULT_STACK_LIMIT)
        )
        return wanted - usual

    @property
    def reserved(self) -> int:
        return self.reservation(self.stack_limit)

    @property
    def total(self) -> int:
        return self.card.memory_bytes

    @property
    def free(self) -> int:
        return self.total - self.card.context_bytes - self.reserved - self.allocated

    def snapshot(self, requested: int = 0) -> Snapshot:
        sizes = (round_up(a.size, ALIGNMENT) for a in self.addresses if not a.host_kind)
        return Snapshot(self.total, self.card.context_bytes, self.reserved, tuple(sizes), requested)

    def _require(self, size: int, purpose: str, advice: str = "") -> None:
        if size > self.free:
            gc.collect()  # Arrays that only a cycle keeps alive must not decide the outcome.
        if size > self.free:
            uses = [f"Arrays hold {size_text(self.allocated)}."]
            if self.reserved > 0:
                uses.append(f"The reservation for local memory holds {size_text(self.reserved)}.")
            headline = (
                f"Out of memory on the {self.card.title} (CUDA_ERROR_OUT_OF_MEMORY): {purpose} "
                f"needs {size_text(size)}, and {size_text(self.free)} are free"
            )
            message = here(headline, " ".join([*uses, advice]).strip())
            raise DriverFault(
                "out-of-memory", message, requested=size, snapshot=self.snapshot(size)
            )
        self.peak = max(self.peak, self.allocated + self.reserved + size)

    def place(self, allocation: Allocation) -> int:
        """The allocation's device address. One from an earlier virtual card moves in here."""
        if allocation not in self.addresses:
            size = round_up(allocation.size, ALIGNMENT)
            if not allocation.host_kind:
                self._require(size, "this array")
                self.allocated += size
                weakref.finalize(allocation, _release, weakref.ref(self), size).atexit = False
            self.addresses[allocation] = self._next_address
            self._next_address += size
            for kept in self.deferring:
                kept.append(allocation)
        return self.addresses[allocation]

    def find(self, address: int, size: int) -> tuple[Allocation, int] | None:
        """The allocation that holds these bytes, and their offset in it."""
        for allocation, start in self.addresses.items():
            room = round_up(allocation.size, 1 if allocation.host_kind else ALIGNMENT)
            if start <= address <= start + room - size:
                return allocation, address - start
        return None

    def set_stack_limit(self, size: int, purpose: str = "this stack limit") -> None:
        if not 0 <= size < self.card.max_local_bytes:
            headline = (
                f"Too much local memory (CUDA_ERROR_INVALID_VALUE): {purpose} asks for {size:,} "
                f"bytes a thread, and the {self.card.title} allows under "
                f"{self.card.max_local_bytes:,}"
            )
            raise DriverFault("invalid-launch", here(headline))
        size = round_up(size, 16)
        threads = self.card.sms * self.card.threads_per_sm
        advice = (
            f"The driver sets {size:,} bytes aside for each of the {threads:,} threads that the "
            "card can hold at once, however few the launch starts."
        )
        self._require(self.reservation(size) - self.reserved, purpose, advice)
        self.stack_limit = size


def _release(reference: "weakref.ref[Memory]", size: int) -> None:
    if memory := reference():
        memory.allocated -= size
