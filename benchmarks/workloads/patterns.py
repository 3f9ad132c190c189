"""Small kernels, each of one basic shape."""

import math
from collections.abc import Callable

import numpy as np
from numba import cuda, float32, int32

from workloads.jobs import Job, noise, over, over_square, workload


@workload(
    lambda n: over(n, [], np.full(n, 0.95, np.float32)),
    "(global float *out, int n) { int i = get_global_id(0); if (i < n) out[i] = 0.95f; }",
    *(2000, 100_000, 30_000_001),
)
def fill(out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = 0.95


def _stencil_job(n: int) -> Job:
    a = noise(n, n)
    expected = np.zeros_like(a)
    expected[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    return over_square(n, [a], expected)


@workload(
    _stencil_job,
    """(global float *a, global float *out, int n) {
        int x = get_global_id(0), y = get_global_id(1), i = y * n + x;
        if (0 < x && x < n - 1 && 0 < y && y < n - 1)
            out[i] = a[i - n] + a[i + n] + a[i - 1] + a[i + 1];
    }""",
    *(48, 300, 4001),
)
def stencil(a, out):
    x, y = cuda.grid(2)
    if 0 < x < a.shape[1] - 1 and 0 < y < a.shape[0] - 1:
        out[y, x] = a[y - 1, x] + a[y + 1, x] + a[y, x - 1] + a[y, x + 1]


def _product_job(n: int) -> Job:
    a = noise(n, n)
    return over_square(n, [a, a.T.copy()], a @ a.T, n**3)


@workload(
    _product_job,
    """(global float *a, global float *b, global float *out, int n) {
        local float left[16][16], right[16][16];
        int x = get_global_id(0), y = get_global_id(1), tx = get_local_id(0), ty = get_local_id(1);
        float total = 0;
        for (int start = 0; start < n; start += 16) {
            left[ty][tx] = a[y * n + start + tx];
            right[ty][tx] = b[(start + ty) * n + x];
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int k = 0; k < 16; k++) total += left[ty][k] * right[k][tx];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        out[y * n + x] = total;
    }""",
    *(32, 96, 640),
)
def tiled_product(a, b, out):
    left = cuda.shared.array((16, 16), float32)
    right = cuda.shared.array((16, 16), float32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], 16):
        left[ty, tx] = a[y, start + tx]
        right[ty, tx] = b[start + ty, x]
        cuda.syncthreads()
        for k in range(16):
            total += left[ty, k] * right[k, tx]
        cuda.syncthreads()
    out[y, x] = total


def _sums_job(group: int) -> Callable[[int], Job]:
    return lambda n: over(n, [noise(n)], noise(n).reshape(-1, group).sum(axis=1))


@workload(
    _sums_job(256),
    """(global float *a, global float *out, int n) {
        local float part[256];
        int t = get_local_id(0);
        part[t] = a[get_global_id(0)];
        for (int width = 128; width > 0; width /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (t < width) part[t] += part[t + width];
        }
        if (t == 0) out[get_group_id(0)] = part[0];
    }""",
    *(512, 1 << 15, 1 << 23),
)
def tree_reduction(a, out):
    part = cuda.shared.array(256, float32)
    t = cuda.threadIdx.x
    part[t] = a[cuda.grid(1)]
    width = 128
    while width > 0:
        cuda.syncthreads()
        if t < width:
            part[t] += part[t + width]
        width //= 2
    if t == 0:
        out[cuda.blockIdx.x] = part[0]


def _histogram_job(n: int) -> Job:
    values = noise(n, below=100, dtype=np.int32)
    return over(n, [values], np.bincount(values, minlength=100).astype(np.int32))


@workload(
    _histogram_job,
    """(global int *values, global int *bins, int n) {
        int i = get_global_id(0);
        if (i < n) atomic_add(bins + values[i], 1);
    }""",
    *(2000, 100_000, 20_000_003),
)
def atomics(values, bins):
    i = cuda.grid(1)
    if i < values.size:
        cuda.atomic.add(bins, values[i], 1)


@workload(_sums_job(32), None, None, 1 << 15, 1 << 23)
def shuffles(a, out):
    i = cuda.grid(1)
    total = a[i]
    for distance in (16, 8, 4, 2, 1):
        total += cuda.shfl_down_sync(0xFFFFFFFF, total, distance)
    if i % 32 == 0:
        out[i // 32] = total


def _running_job(n: int) -> Job:
    values = noise(n, dtype=np.int32)
    return Job((1,), (1,), [values, np.zeros_like(values)], values.cumsum(dtype=np.int32), n, (n,))


@workload(
    _running_job,
    """(global int *values, global int *out, int n) {
        int total = 0;
        for (int i = 0; i < n; i++) out[i] = total += values[i];
    }""",
    *(100_000, 100_000, 40_000_000),
)
def one_thread(values, out):
    total = int32(0)
    for i in range(values.size):
        total += values[i]
        out[i] = total


def _rounds_job(n: int) -> Job:
    start = noise(n, dtype=np.int32)
    return over(n, [start], np.roll(start, -20), 40 * n)


@workload(_rounds_job, None, None, 1 << 12, 1 << 17)
def grid_sync(ring, out):
    grid = cuda.cg.this_grid()
    i = cuda.grid(1)
    for _ in range(20):
        out[i] = ring[(i + 1) % ring.size]
        grid.sync()
        ring[i] = out[i]
        grid.sync()


def _transpose_job(n: int) -> Job:
    return over_square(n, [noise(n, n)], noise(n, n).T.copy())


@workload(
    _transpose_job,
    """(global float *a, global float *out, int n) {
        local float tile[16][17];
        int tx = get_local_id(0), ty = get_local_id(1);
        int left = get_group_id(0) * 16, top = get_group_id(1) * 16;
        tile[ty][tx] = a[(top + ty) * n + left + tx];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[(left + ty) * n + top + tx] = tile[tx][ty];
    }""",
    *(32, 256, 3200),
)
def transpose(a, out):
    tile = cuda.shared.array((16, 17), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * 16, cuda.blockIdx.y * 16
    tile[ty, tx] = a[top + ty, left + tx]
    cuda.syncthreads()
    out[left + ty, top + tx] = tile[tx, ty]


def _wave_job(n: int) -> Job:
    a = noise(n, below=1000) / np.float32(1000)
    return over(n, [a], np.sqrt(a) * np.exp(-a))


@workload(
    _wave_job,
    """(global float *a, global float *out, int n) {
        int i = get_global_id(0);
        if (i < n) out[i] = sqrt(a[i]) * exp(-a[i]);
    }""",
    *(2000, 100_000, 15_000_000),
)
def maths(a, out):
    i = cuda.grid(1)
    if i < a.size:
        out[i] = math.sqrt(a[i]) * math.exp(-a[i])


def _matvec_job(n: int) -> Job:
    return over(n, [noise(n, n), noise(n)], noise(n, n) @ noise(n), n * n)


@workload(
    _matvec_job,
    """(global float *a, global float *v, global float *out, int n) {
        int row = get_global_id(0);
        if (row >= n) return;
        float total = 0;
        for (int k = 0; k < n; k++) total += a[row * n + k] * v[k];
        out[row] = total;
    }""",
    *(256, 500, 6000),
)
def matvec(a, v, out):
    row = cuda.grid(1)
    if row < a.shape[0]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * v[k]
        out[row] = total


def _collatz_job(n: int) -> Job:
    values, rounds = np.arange(n) % 1000 + 1, np.zeros(1000, np.int32)
    for start in range(1000):
        value = start + 1
        while value > 1:
            value = 3 * value + 1 if value % 2 else value // 2
            rounds[start] += 1
    return over(n, [values], rounds[values - 1])


@workload(
    _collatz_job,
    """(global long *values, global int *out, int n) {
        int i = get_global_id(0), rounds = 0;
        if (i >= n) return;
        for (long v = values[i]; v > 1; rounds++) v = v % 2 ? 3 * v + 1 : v / 2;
        out[i] = rounds;
    }""",
    *(2000, 20_000, 3_000_000),
)
def uneven_loops(values, out):
    i = cuda.grid(1)
    if i < out.size:
        value, rounds = values[i], 0
        while value > 1:
            value = 3 * value + 1 if value % 2 else value // 2
            rounds += 1
        out[i] = rounds


@workload(
    lambda n: over(n, [noise(n, 5)], np.sort(noise(n, 5))[:, 2]),
    """(global float *rows, global float *out, int n) {
        int i = get_global_id(0);
        float own[5];
        if (i >= n) return;
        for (int k = 0; k < 5; k++) {
            int j = k;
            for (; j > 0 && own[j - 1] > rows[5 * i + k]; j--) own[j] = own[j - 1];
            own[j] = rows[5 * i + k];
        }
        out[i] = own[2];
    }""",
    *(2000, 20_000, 2_000_000),
)
def local_median(rows, out):
    i = cuda.grid(1)
    own = cuda.local.array(5, float32)
    if i < out.size:
        for k in range(5):
            j = k
            while j > 0 and own[j - 1] > rows[i, k]:
                own[j] = own[j - 1]
                j -= 1
            own[j] = rows[i, k]
        out[i] = own[2]


@workload(
    lambda n: over(n, [noise(n)], noise(n).reshape(-1, 256).cumsum(axis=1).ravel()),
    """(global float *a, global float *out, int n) {
        local float sums[256];
        int t = get_local_id(0);
        sums[t] = a[get_global_id(0)];
        for (int reach = 1; reach < 256; reach *= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            float more = t >= reach ? sums[t - reach] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            sums[t] += more;
        }
        out[get_global_id(0)] = sums[t];
    }""",
    *(512, 1 << 14, 1 << 22),
)
def block_scan(a, out):
    sums = cuda.shared.array(256, float32)
    t = cuda.threadIdx.x
    sums[t] = a[cuda.grid(1)]
    reach = 1
    while reach < 256:
        cuda.syncthreads()
        more = sums[t - reach] if t >= reach else float32(0)
        cuda.syncthreads()
        sums[t] += more
        reach *= 2
    out[cuda.grid(1)] = sums[t]
