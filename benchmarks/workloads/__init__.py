"""The kernels that virtual_gpu.py times, each in Numba and in OpenCL C, with inputs and results.

`cuda` is whatever the process imports as `numba.cuda`: the simulator, or our stand-in.
"""

from workloads import applications, classics, patterns, science  # noqa: F401  (each adds its workloads)
from workloads.jobs import WORKLOADS

__all__ = ["WORKLOADS"]
