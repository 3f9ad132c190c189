"""Kernels of simulations and signal processing."""

import math

import numpy as np
from numba import cuda, float32, int32

from workloads.jobs import Job, noise, over, workload


def _cube_job(n: int) -> Job:
    a, inner = noise(n, n, n), (slice(1, -1),) * 3
    expected = np.zeros_like(a)
    expected[inner] = sum(np.roll(a, by, axis) for by in (1, -1) for axis in range(3))[inner]
    grid = -(-n // 8), -(-n // 8), -(-n // 4)
    return Job(grid, (8, 8, 4), [a, np.zeros_like(a)], expected, n**3, (n,))


@workload(
    _cube_job,
    """(global float *a, global float *out, int n) {
        int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
        int i = (z * n + y) * n + x;
        if (min(x, min(y, z)) > 0 && max(x, max(y, z)) < n - 1)
            out[i] = a[i - 1] + a[i + 1] + a[i - n] + a[i + n] + a[i - n * n] + a[i + n * n];
    }""",
    *(16, 40, 200),
)
def heat_cube(a, out):
    x, y, z = cuda.grid(3)
    if min(x, y, z) > 0 and max(x, y, z) < a.shape[0] - 1:
        total = a[z, y, x - 1] + a[z, y, x + 1] + a[z, y - 1, x] + a[z, y + 1, x]
        out[z, y, x] = total + a[z - 1, y, x] + a[z + 1, y, x]


def _decay_job(n: int) -> Job:
    times = noise(n, below=1000, dtype=np.float64) / 100 + 1
    return over(n, [times], np.exp(-times) * np.cos(times) + np.log(times))


@workload(
    _decay_job,
    """(global double *t, global double *out, int n) {
        int i = get_global_id(0);
        if (i < n) out[i] = exp(-t[i]) * cos(t[i]) + log(t[i]);
    }""",
    *(2000, 20_000, 3_000_000),
)
def double_maths(times, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = math.exp(-times[i]) * math.cos(times[i]) + math.log(times[i])


def _dot_job(n: int) -> Job:
    a, b = noise(n, dtype=np.int32), noise(n, dtype=np.int32)[::-1].copy()
    return Job((n // 1024,), (128,), [a, b, np.zeros(1, np.int32)], a[None] @ b, n, (n,))


@workload(
    _dot_job,
    """(global int *a, global int *b, global int *out, int n) {
        local int part[128];
        int t = get_local_id(0), total = 0;
        for (int k = 0; k < 8; k++) {
            int i = 1024 * get_group_id(0) + 128 * k + t;
            total += a[i] * b[i];
        }
        part[t] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t > 0) return;
        for (int k = 1; k < 128; k++) total += part[k];
        atomic_add(out, total);
    }""",
    *(8192, 1 << 17, 1 << 24),
)
def dot_product(a, b, out):
    part, t, total = cuda.shared.array(128, int32), cuda.threadIdx.x, 0
    for k in range(8):
        i = 1024 * cuda.blockIdx.x + 128 * k + t
        total += a[i] * b[i]
    part[t] = total
    cuda.syncthreads()
    if t == 0:
        for k in range(1, 128):
            total += part[k]
        cuda.atomic.add(out, 0, total)


def _filter_job(n: int) -> Job:
    signal, taps = noise(n + 16), noise(17)
    return over(n, [signal, taps], np.correlate(signal, taps))


@workload(
    _filter_job,
    """(global float *signal, global float *taps, global float *out, int n) {
        local float near[272];
        int i = get_global_id(0), t = get_local_id(0);
        near[t] = signal[i];
        if (t < 16) near[256 + t] = signal[i + 256];
        barrier(CLK_LOCAL_MEM_FENCE);
        float total = 0;
        for (int k = 0; k < 17; k++) total += near[t + k] * taps[k];
        out[i] = total;
    }""",
    *(1024, 1 << 15, 1 << 22),
)
def halo_filter(signal, taps, out):
    near, i, t = cuda.shared.array(272, float32), cuda.grid(1), cuda.threadIdx.x
    near[t] = signal[i]
    if t < 16:
        near[256 + t] = signal[i + 256]
    cuda.syncthreads()
    total = float32(0)
    for k in range(17):
        total += near[t + k] * taps[k]
    out[i] = total


def _walk_job(n: int) -> Job:
    state, place = np.arange(n), np.zeros(n, np.int32)
    for _ in range(50):
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        place += np.where(state >> 16 & 1, 1, -1)
    return over(n, [], place)


@workload(
    _walk_job,
    """(global int *out, int n) {
        int i = get_global_id(0), place = 0;
        long state = i;
        for (int k = 0; k < 50; k++) {
            state = (state * 1103515245 + 12345) & 0x7FFFFFFF;
            place += state >> 16 & 1 ? 1 : -1;
        }
        if (i < n) out[i] = place;
    }""",
    *(2000, 20_000, 2_000_000),
)
def random_walk(out):
    i = cuda.grid(1)
    state, place = i, 0
    for _ in range(50):
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        place += 1 if state >> 16 & 1 else -1
    if i < out.size:
        out[i] = place
