"""Kernels that most GPU courses have in some form."""

import dataclasses
import math

import numpy as np
from numba import cuda, float32

from workloads.jobs import Job, noise, over, over_square, workload


def _escape_job(n: int) -> Job:
    """In fixed point, since one rounding more or less changes when a point escapes."""
    rows, columns = np.indices((n, n))
    cx, cy = columns * 12288 // n - 8192, rows * 8192 // n - 4096
    x, y, rounds = np.zeros_like(cx), np.zeros_like(cx), np.zeros((n, n), np.int32)
    for _ in range(40):
        inside = x * x + y * y < 1 << 26
        x, y = np.where(inside, [(x * x - y * y >> 12) + cx, (x * y >> 11) + cy], [x, y])
        rounds += inside
    return over_square(n, [], rounds)


@workload(
    _escape_job,
    """(global int *out, int n) {
        long column = get_global_id(0), row = get_global_id(1), x = 0, y = 0;
        if (column >= n || row >= n) return;
        long cx = column * 12288 / n - 8192, cy = row * 8192 / n - 4096;
        int rounds = 0;
        for (; rounds < 40 && x * x + y * y < 1 << 26; rounds++) {
            long next = ((x * x - y * y) >> 12) + cx;
            y = (x * y >> 11) + cy, x = next;
        }
        out[row * n + column] = rounds;
    }""",
    *(48, 150, 1500),
)
def mandelbrot(out):
    column, row = cuda.grid(2)
    n = out.shape[0]
    if column < n and row < n:
        cx, cy = column * 12288 // n - 8192, row * 8192 // n - 4096
        x = y = rounds = 0
        while rounds < 40 and x * x + y * y < 1 << 26:
            x, y = (x * x - y * y >> 12) + cx, (x * y >> 11) + cy
            rounds += 1
        out[row, column] = rounds


def _bodies_job(n: int) -> Job:
    places = noise(n, 3, below=50, dtype=np.float64)
    energy = [(1 / np.sqrt(((places - each) ** 2).sum(axis=1) + 1)).sum() for each in places]
    return over(n, [places], np.array(energy), n * n)


@workload(
    _bodies_job,
    """(global double *p, global double *out, int n) {
        int i = get_global_id(0);
        if (i >= n) return;
        double total = 0;
        for (int j = 0; j < n; j++) {
            double x = p[3*i] - p[3*j], y = p[3*i+1] - p[3*j+1], z = p[3*i+2] - p[3*j+2];
            total += 1 / sqrt(x * x + y * y + z * z + 1);
        }
        out[i] = total;
    }""",
    *(128, 400, 5000),
)
def n_body(p, out):
    i = cuda.grid(1)
    if i < out.size:
        total = 0.0
        for j in range(out.size):
            x, y, z = p[i, 0] - p[j, 0], p[i, 1] - p[j, 1], p[i, 2] - p[j, 2]
            total += 1 / math.sqrt(x * x + y * y + z * z + 1)
        out[i] = total


def _blur_job(n: int) -> Job:
    padded = np.pad(noise(n, n), 2, "edge")
    total = sum(padded[y : y + n, x : x + n] for y in range(5) for x in range(5))
    return over_square(n, [noise(n, n)], np.asarray(total))


@workload(
    _blur_job,
    """(global float *a, global float *out, int n) {
        int x = get_global_id(0), y = get_global_id(1);
        if (x >= n || y >= n) return;
        float total = 0;
        for (int dy = -2; dy < 3; dy++)
            for (int dx = -2; dx < 3; dx++)
                total += a[clamp(y + dy, 0, n - 1) * n + clamp(x + dx, 0, n - 1)];
        out[y * n + x] = total;
    }""",
    *(40, 150, 1500),
)
def blur(a, out):
    x, y = cuda.grid(2)
    n = a.shape[0]
    if x < n and y < n:
        total = float32(0)
        for dy in range(-2, 3):
            for dx in range(-2, 3):
                total += a[min(max(y + dy, 0), n - 1), min(max(x + dx, 0), n - 1)]
        out[y, x] = total


def _life_job(n: int) -> Job:
    cells = noise(n, n, below=2, dtype=np.uint8)
    near = sum(np.roll(cells, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1))
    return over_square(n, [cells], ((near == 3) | (near - cells == 3)).astype(np.uint8))


@workload(
    _life_job,
    """(global uchar *cells, global uchar *out, int n) {
        int x = get_global_id(0), y = get_global_id(1), near = 0;
        if (x >= n || y >= n) return;
        for (int dy = -1; dy < 2; dy++)
            for (int dx = -1; dx < 2; dx++) near += cells[(y + dy + n) % n * n + (x + dx + n) % n];
        out[y * n + x] = near == 3 || near - cells[y * n + x] == 3;
    }""",
    *(40, 200, 2000),
)
def life(cells, out):
    x, y = cuda.grid(2)
    n = cells.shape[0]
    if x < n and y < n:
        near = 0
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                near += int(cells[(y + dy) % n, (x + dx) % n])
        out[y, x] = near == 3 or near - int(cells[y, x]) == 3


def _grey_job(n: int) -> Job:
    image = noise(n, 3, below=256, dtype=np.uint8)
    return over(n, [image], (image @ np.array([77, 150, 29]) >> 8).astype(np.uint8))


@workload(
    _grey_job,
    """(global uchar *image, global uchar *out, int n) {
        int i = get_global_id(0);
        global uchar *own = image + 3 * i;
        if (i < n) out[i] = (77 * own[0] + 150 * own[1] + 29 * own[2]) >> 8;
    }""",
    *(2000, 100_000, 12_000_000),
)
def grey(image, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = 77 * int(image[i, 0]) + 150 * int(image[i, 1]) + 29 * int(image[i, 2]) >> 8


def _search_job(n: int) -> Job:
    table, keys = np.sort(noise(1000, below=10**6)), noise(n, below=10**6)
    return over(n, [table, keys], np.searchsorted(table, keys).astype(np.int32))


@workload(
    _search_job,
    """(global float *table, global float *keys, global int *out, int n) {
        int i = get_global_id(0), low = 0, high = 1000;
        if (i >= n) return;
        while (low < high) {
            int middle = (low + high) / 2;
            if (table[middle] < keys[i]) low = middle + 1; else high = middle;
        }
        out[i] = low;
    }""",
    *(2000, 20_000, 2_000_000),
)
def search(table, keys, out):
    i = cuda.grid(1)
    if i < keys.size:
        low, high = 0, table.size
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low


def _exchange_job(n: int) -> Job:
    values = noise(n, below=10**6, dtype=np.int32)
    return Job((n // 256,), (256,), [values], np.sort(values.reshape(-1, 2, 4), 1).ravel(), n, (n,))


@workload(
    _exchange_job,
    """(global int *a, int n) {
        int i = get_global_id(0), other = i ^ 4;
        if (other > i && a[i] > a[other]) { int own = a[i]; a[i] = a[other]; a[other] = own; }
    }""",
    *(2048, 1 << 16, 1 << 23),
)
def sorting_step(a):
    i = cuda.grid(1)
    other = i ^ 4
    if other > i and a[i] > a[other]:
        a[i], a[other] = a[other], a[i]


def _flat_job(n: int) -> Job:
    a, v = noise(n, n), noise(n)
    job = over(n * n, [a, v], a * v[:, None] + np.arange(n, dtype=np.float32))
    return dataclasses.replace(job, numbers=(n,))


@workload(
    _flat_job,
    """(global float *a, global float *v, global float *out, int n) {
        int i = get_global_id(0);
        if (i < n * n) out[i] = a[i] * v[i / n] + i % n;
    }""",
    *(45, 300, 3001),
)
def flat_index(a, v, out):
    i = cuda.grid(1)
    if i < out.size:
        row, column = i // v.size, i % v.size
        out[row, column] = a[row, column] * v[row] + column
