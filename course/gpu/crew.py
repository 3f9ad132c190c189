"""Shares the blocks of a launch among the host's cores, once they are proved to be independent.

Each *worker* has a workspace of its own, and takes runs of blocks from one queue, in order. The
first worker is the caller's thread, which also takes all blocks that the counters may sample.
"""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

import numba
import numpy as np

CORES = numba.config.NUMBA_NUM_THREADS  # all that this process may use, unless the user says fewer


class Dismissed(Exception):
    """What a worker has left to do no longer matters."""


class Worker(Protocol):
    def position(self) -> int:
        """The block that it is running, or the one to blame for its fault."""

    def run(self) -> None: ...


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, "virtual GPU")


class Crew:
    def __init__(self, queue: np.void, first: Worker) -> None:
        self.queue, self._futures = queue, list[Future[None]]()
        self._changed = threading.Condition()
        self._busy, self._parked = {first}, set[Worker]()
        self._failures: dict[int, BaseException] = {}

    def add(self, worker: Worker) -> None:
        with self._changed:
            self._futures.append(_threads(os.getpid()).submit(self._work, worker))
            self._busy.add(worker)

    def _work(self, worker: Worker) -> None:
        try:
            worker.run()
        except Exception as error:
            self.leave(worker, error)
        else:
            self.leave(worker)

    def leave(self, worker: Worker, error: BaseException | None = None) -> None:
        """After a failure, only earlier blocks still count."""
        with self._changed:
            if error and not isinstance(error, Dismissed):
                self._failures[worker.position()] = error
                self.queue["stop"] = min(self.queue["stop"], worker.position() + 1)
            self._busy.discard(worker)
            self._changed.notify_all()

    def require_needed(self, worker: Worker) -> None:
        if worker.position() >= self.queue["stop"]:
            raise Dismissed

    def wait_until_alone(self, worker: Worker) -> None:
        """Hold a worker that is about to reach beyond its own bytes. The earliest goes on first."""

        def is_next() -> bool:
            waiting = self._busy <= self._parked
            return waiting and worker is min(self._busy, key=lambda each: each.position())

        with self._changed:
            self._parked.add(worker)
            self._changed.notify_all()
            self._changed.wait_for(is_next)
            self._parked.remove(worker)
        self.require_needed(worker)

    def finish(self, first: Worker, error: BaseException | None, tick: Callable[[], None]) -> None:
        """Wait for the others, and raise the failure of the earliest block."""
        try:
            if error and not isinstance(error, Exception):
                raise error
            self.leave(first, error)
            with self._changed:
                while not self._changed.wait_for(lambda: not self._busy, 0.1):
                    tick()
        finally:  # Even after Interrupt, nobody may go on using the launch's memory.
            self.queue["stop"] = 0
            self.leave(first)
            for future in self._futures:
                future.result()
        if self._failures:
            raise self._failures[min(self._failures)]
