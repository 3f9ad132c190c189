"""A launch has the counts and time that it would have as its kernel's first."""

import numpy as np
import pytest
from inline import kernel, verdict, zeros

from course import cuda


@cuda.jit(device=True)
def pick(values, at):
    return values[at]


@cuda.jit(device=True)
def last(*values):
    return values[-1]


STEERED = [
    "out[i] = out[256 + p[i]]",
    "out[p[i] * 256 + i] = 1",
    "if p[i] > 3: out[i] = 1",
    "for k in range(p[i]): out[i] += 1",
    "cuda.atomic.add(out, p[i], 1)",
    "out[i] = out[256 + cuda.atomic.add(p, i, 0)]",
    "out[i] = pick(out, 256 + pick(p, i))",
    "out[i] = out[256 + last(1, p[i])]",
    "out[i] = out[256 + p[i : i + 1].sum()]",
    "out[i] = out[256 + cuda.shfl_xor_sync(0xFFFFFFFF, p[i], 1)]",
    "row = out[256 * p[i] :]\nrow[i] = 1",
    "out[i * 64 : i * 64 + p[i]] = 1",
    "for v in p[i : i + 1]: out[i] = out[256 + v]",
    "out[i] = p[i]\nout[i] = out[256 + out[i]]",
    "s = cuda.shared.array(64, int32)\ns[t] = p[i]\nout[i] = out[256 + s[t]]",
    "v = 256 * p[i] + i\nout[v] = v",
]


def outcome(gpu, subject, *args):
    subject[4, 64](*args)
    return gpu.launches[-1].seconds, gpu.launches[-1].counters.total


@pytest.mark.parametrize("body", STEERED)
def test_contents_that_steer(body, gpu):
    subject, values = kernel("p, out", body, pick=pick, last=last), np.arange(256) * 7 % 64
    p = zeros(256, np.int64)
    before = outcome(gpu, subject, p, zeros(16_384))
    p.copy_to_device(values)
    assert outcome(gpu, subject, p, zeros(16_384)) != before


def test_numbers_strides_and_offsets(gpu):
    subject, a = kernel("a, n", "a[i * n] = 1"), zeros(4096)
    launches = [(a[:600], 1), (a[:600], 2), (a[1:601], 1), (a[::2][:600], 1), (a[::3][:600], 1)]
    sectors = [outcome(gpu, subject, *args)[1].store_sectors for args in launches * 2]
    assert sectors == [32, 64, 40, 64, 96] * 2


def test_other_contents_need_no_new_sample(gpu):
    subject = kernel("a, out", "out[i] = 2 * pick(a, i)\ncuda.atomic.add(out, i, a[i])", pick=pick)
    for value in (1, 2):
        subject[4, 64](np.full(256, value), out := np.zeros(256))
        assert (out == 3 * value).all()
    assert gpu.launches[0].tallies is gpu.launches[1].tallies


def test_a_repeated_launch_is_still_checked(gpu):
    subject, out = kernel("a, out", "out[0] = a[i]"), zeros(1)
    inputs = zeros(64), cuda.device_array(64, np.int32), np.arange(64, dtype=np.int32), zeros(64)
    found = [verdict(lambda a=a: subject[1, 64](a, out)) for a in inputs]
    assert found == ["ok", "uninitialized", "race", "ok"]
