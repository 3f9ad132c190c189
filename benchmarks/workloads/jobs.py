"""What a workload consists of, and helpers for making its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import cuda


@dataclass(frozen=True)
class Job:
    """One launch. Its last array is the output; `work` counts what the kernel's cost follows."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    arrays: list[np.ndarray]
    expected: np.ndarray
    work: int
    numbers: tuple[int, ...] = ()  # further arguments of the OpenCL kernel


@dataclass(frozen=True)
class Workload:
    kernel: Any
    opencl: str | None  # None where OpenCL C has no such operation
    job: Callable[[int], Job]
    tiny: int | None  # for the simulator; None where it has no such operation
    small: int
    large: int


WORKLOADS: dict[str, Workload] = {}


def workload(job: Callable[[int], Job], opencl: str | None, *sizes: Any) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        WORKLOADS[function.__name__] = Workload(cuda.jit(function), opencl, job, *sizes)
        return function

    return register


def noise(*shape: int, below: int = 8, dtype: Any = np.float32) -> np.ndarray:
    """Small whole numbers, so that every order of adding them gives the same sum."""
    return np.random.default_rng(sum(shape)).integers(0, below, shape).astype(dtype)


def over(n: int, inputs: list[np.ndarray], expected: np.ndarray, work: int = 0) -> Job:
    arrays = [*inputs, np.zeros_like(expected)]
    return Job((-(-n // 256),), (256,), arrays, expected, work or n, (n,))


def over_square(n: int, inputs: list[np.ndarray], expected: np.ndarray, work: int = 0) -> Job:
    arrays = [*inputs, np.zeros_like(expected)]
    return Job((-(-n // 16),) * 2, (16, 16), arrays, expected, work or n * n, (n,))
