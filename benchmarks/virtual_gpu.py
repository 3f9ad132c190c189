"""Times the virtual GPU and its peers on the same kernels in one run, and prints the ratios.

    python benchmarks/virtual_gpu.py [WORKLOAD...]

The peers are Numba's simulator and, through pyopencl, Oclgrind and PoCL. Every result is checked.
The simulator and Oclgrind get tiny inputs, so all are compared by time for each unit of work.
"""

import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
Times = dict[str, dict[str, float]]  # for each workload, its `engines.timings`
Column = dict[str, float]


def run(script: str, *args: str, prefix: tuple[str, ...] = (), **settings: str) -> Any:
    command = [*prefix, sys.executable, str(HERE / script), *args]
    done = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def ratios(peer: Times, ours: Times, which: str = "best") -> Column:
    return {name: peer[name][which] / ours[name][which] for name in ours if name in peer}


def figure(value: float | None) -> str:
    return "" if value is None else f"{float(f'{value:.2g}'):,g}"


def print_table(title: str, columns: dict[str, Column]) -> None:
    print(f"| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(figure(column.get(name)) for column in columns.values())} |")
    means = (
        statistics.geometric_mean(each.values()) if each else None for each in columns.values()
    )
    print(f"| geometric mean | {' | '.join(map(figure, means))} |\n")


def main(*names: str) -> None:
    def timed(engine: str, size: str, *prefix: str, **settings: str) -> Times:
        return run("engines.py", engine, size, *names, prefix=prefix, **settings)

    on, small = timed("checks-on", "large"), timed("checks-on", "small")
    simulator = timed("simulator", "tiny", NUMBA_ENABLE_CUDASIM="1")
    columns = {
        "first launch, s": {name: each["first"] for name, each in on.items()},
        "ns a unit": {name: 1e9 * each["best"] for name, each in on.items()},
        "× simulator": ratios(simulator, on),
        "small": ratios(simulator, small),
        "small, early": ratios(simulator, small, "early"),
    }
    if shutil.which("oclgrind") and importlib.util.find_spec("pyopencl"):
        oclgrind = timed("oclgrind", "tiny", "oclgrind", "--data-races")
        print_table("Checks on", columns | {"× Oclgrind": ratios(oclgrind, on)})
        alone = {"POCL_MAX_PTHREAD_COUNT": "1", "NUMBA_NUM_THREADS": "1"}
        large, single, tiny = (
            [timed(engine, size, **settings) for engine in ("pocl", "checks-off")]
            for size, settings in (("large", {}), ("large", alone), ("small", {}))
        )
        columns = {
            "ns a unit": {name: 1e9 * each["best"] for name, each in large[1].items()},
            "× PoCL": ratios(*large),
            "both on one core": ratios(*single),
            "small": ratios(*tiny),
            "small, early": ratios(tiny[0], tiny[1], "early"),
        }
        print_table("Checks off", columns)
    else:
        print("Leaving out PoCL and Oclgrind, which need pyopencl and oclgrind.\n", file=sys.stderr)
        print_table("Checks on", columns)
    print("| Measure | Value |\n|---|--:|")
    for name, value in run("latencies.py").items():
        print(f"| {name} | {figure(value)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
