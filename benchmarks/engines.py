"""Times the workloads on one engine, in a process of its own, and prints JSON.

python engines.py ENGINE SIZE [WORKLOAD...]
"""

import functools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# A prepared launch: one function runs it and waits, and the other fetches its output.
Prepared = tuple[Callable[[], Any], Callable[[], np.ndarray]]


def on_numba(workload: Any, job: Any) -> Prepared:
    from numba import cuda

    arrays = [cuda.to_device(array) for array in job.arrays]
    return lambda: workload.kernel[job.grid, job.block](*arrays), arrays[-1].copy_to_host


def opencl() -> Callable[[Any, Any], Prepared]:
    import pyopencl as cl
    import pyopencl.array

    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))

    @functools.cache
    def build(source: str) -> Any:
        return cl.Program(queue.context, f"kernel void k{source}").build().k

    def prepare(workload: Any, job: Any) -> Prepared:
        kernel = build(workload.opencl)
        arrays = [pyopencl.array.to_device(queue, array) for array in job.arrays]
        args = [array.data for array in arrays] + [np.int32(n) for n in job.numbers]
        threads = tuple(map(int, np.multiply(job.grid, job.block)))
        return lambda: kernel(queue, threads, job.block, *args).wait(), arrays[-1].get

    return prepare


def timings(
    prepare: Callable[[Any, Any], Prepared], workload: Any, size: int, runs: int
) -> dict[str, float]:
    """Of `runs` launches on fresh arrays. All but "first" are seconds for each unit of work."""
    job, times = workload.job(size), []
    for _ in range(runs):
        launch, output = prepare(workload, job)
        start = time.perf_counter()
        launch()
        times.append(time.perf_counter() - start)
        np.testing.assert_allclose(output(), job.expected, rtol=1e-5)
    return {"first": times[0], "early": min(times[:3]) / job.work, "best": min(times) / job.work}


def main(engine: str, size: str, *names: str) -> None:
    if engine in ("checks-on", "checks-off"):
        from course.gpu import device, stand_in_for_numba

        stand_in_for_numba()
        device(checks=engine == "checks-on").__enter__()
    from workloads import WORKLOADS

    is_opencl = engine in ("pocl", "oclgrind")
    prepare = opencl() if is_opencl else on_numba
    runs = 1 if engine in ("simulator", "oclgrind") else {"small": 400, "large": 5}[size]
    results = {}
    for name in names or WORKLOADS:
        workload = WORKLOADS[name]
        if getattr(workload, size) and (workload.opencl or not is_opencl):
            results[name] = timings(prepare, workload, getattr(workload, size), runs)
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
