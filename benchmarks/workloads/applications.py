"""Kernels as programs have them, which mix the basic shapes."""

import math

import numpy as np
from numba import cuda, float32, int32

from workloads.jobs import Job, noise, over, over_square, workload


def _saxpy_job(n: int) -> Job:
    x, y = noise(n), noise(n)[::-1].copy()
    return Job((min(-(-n // 1024), 528),), (256,), [x, y], 3 * x + y, n, (n,))


@workload(
    _saxpy_job,
    """(global float *x, global float *y, int n) {
        for (int i = get_global_id(0); i < n; i += get_global_size(0)) y[i] += 3 * x[i];
    }""",
    *(4000, 100_000, 20_000_000),
)
def grid_stride(x, y):
    for i in range(cuda.grid(1), y.size, cuda.gridsize(1)):
        y[i] += float32(3) * x[i]


def _plain_product_job(n: int) -> Job:
    a = noise(n, n)
    return over_square(n, [a, a.T.copy()], a @ a.T, n**3)


@workload(
    _plain_product_job,
    """(global float *a, global float *b, global float *out, int n) {
        int x = get_global_id(0), y = get_global_id(1);
        if (x >= n || y >= n) return;
        float total = 0;
        for (int k = 0; k < n; k++) total += a[y * n + k] * b[k * n + x];
        out[y * n + x] = total;
    }""",
    *(32, 90, 600),
)
def plain_product(a, b, out):
    x, y = cuda.grid(2)
    if x < out.shape[1] and y < out.shape[0]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[y, k] * b[k, x]
        out[y, x] = total


def _bins_job(n: int) -> Job:
    values = noise(n, below=256, dtype=np.int32)
    expected = np.bincount(values, minlength=256).astype(np.int32)
    return Job((-(-n // 4096),), (256,), [values, np.zeros_like(expected)], expected, n, (n,))


@workload(
    _bins_job,
    """(global int *values, global int *bins, int n) {
        local int own[256];
        int t = get_local_id(0);
        own[t] = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = get_global_id(0); i < n; i += get_global_size(0)) atomic_inc(own + values[i]);
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_add(bins + t, own[t]);
    }""",
    *(8192, 100_000, 16_000_000),
)
def shared_bins(values, bins):
    own, t = cuda.shared.array(256, int32), cuda.threadIdx.x
    own[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(own, values[i], 1)
    cuda.syncthreads()
    cuda.atomic.add(bins, t, own[t])


def _scatter_job(n: int) -> Job:
    places, values = np.random.default_rng(n).permutation(n).astype(np.int32), noise(n)
    return over(n, [places, values], values[np.argsort(places)])


@workload(
    _scatter_job,
    """(global int *places, global float *values, global float *out, int n) {
        int i = get_global_id(0);
        if (i < n) out[places[i]] = values[i];
    }""",
    *(2000, 100_000, 4_000_000),
)
def scatter(places, values, out):
    i = cuda.grid(1)
    if i < values.size:
        out[places[i]] = values[i]


def _sparse_job(n: int) -> Job:
    starts = np.append(0, (noise(n, below=15, dtype=np.int32) + 1).cumsum()).astype(np.int32)
    count = int(starts[-1])
    rows = np.repeat(np.arange(n), np.diff(starts))
    columns = ((rows + noise(count, below=2000, dtype=np.int32)) % n).astype(np.int32)
    values, v = noise(count), noise(n)
    return over(n, [starts, columns, values, v], np.add.reduceat(values * v[columns], starts[:-1]))


@workload(
    _sparse_job,
    """(global int *starts, global int *columns, global float *values, global float *v,
        global float *out, int n) {
        int row = get_global_id(0);
        if (row >= n) return;
        float total = 0;
        for (int k = starts[row]; k < starts[row + 1]; k++) total += values[k] * v[columns[k]];
        out[row] = total;
    }""",
    *(2000, 20_000, 1_500_000),
)
def sparse_product(starts, columns, values, v, out):
    row = cuda.grid(1)
    if row < out.size:
        total = float32(0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * v[columns[k]]
        out[row] = total


def _softmax_job(n: int) -> Job:
    a = noise(n, 256)
    powers = np.exp(a - a.max(axis=1, keepdims=True))
    expected = powers / powers.sum(axis=1, keepdims=True)
    return Job((n,), (64,), [a, np.zeros_like(a)], expected, a.size, (n,))


@workload(
    _softmax_job,
    """(global float *a, global float *out, int n) {
        local float part[64];
        int t = get_local_id(0), row = 256 * get_group_id(0);
        float top = -INFINITY, total = 0;
        for (int k = t; k < 256; k += 64) top = fmax(top, a[row + k]);
        part[t] = top;
        for (int width = 32; width > 0; width /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (t < width) part[t] = fmax(part[t], part[t + width]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        top = part[0];
        for (int k = t; k < 256; k += 64) total += out[row + k] = exp(a[row + k] - top);
        barrier(CLK_LOCAL_MEM_FENCE);
        part[t] = total;
        for (int width = 32; width > 0; width /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (t < width) part[t] += part[t + width];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = t; k < 256; k += 64) out[row + k] /= part[0];
    }""",
    *(8, 200, 30_000),
)
def softmax(a, out):
    part, t, row = cuda.shared.array(64, float32), cuda.threadIdx.x, cuda.blockIdx.x
    top, total = float32(-math.inf), float32(0)
    for k in range(t, 256, 64):
        top = max(top, a[row, k])
    part[t] = top
    for width in (32, 16, 8, 4, 2, 1):
        cuda.syncthreads()
        if t < width:
            part[t] = max(part[t], part[t + width])
    cuda.syncthreads()
    top = part[0]
    for k in range(t, 256, 64):
        out[row, k] = math.exp(a[row, k] - top)
        total += out[row, k]
    cuda.syncthreads()
    part[t] = total
    for width in (32, 16, 8, 4, 2, 1):
        cuda.syncthreads()
        if t < width:
            part[t] += part[t + width]
    cuda.syncthreads()
    for k in range(t, 256, 64):
        out[row, k] /= part[0]


@workload(
    lambda n: over(n, [noise(n)], noise(n).reshape(-1, 32).sum(axis=1)),
    None,
    None,
    1 << 15,
    1 << 22,
)
def warp_sums(a, out):
    part, t = cuda.shared.array(256, float32), cuda.threadIdx.x
    part[t] = a[cuda.grid(1)]
    for width in (16, 8, 4, 2, 1):
        cuda.syncwarp()
        if t % 32 < width:
            part[t] += part[t + width]
    if t % 32 == 0:
        out[cuda.grid(1) // 32] = part[t]
