"""A loop whose bounds are checked ahead does just what it does with a check for each access."""

import random

import numpy as np
import pytest
from inline import kernel

from course import Fault, cuda, device
from course.gpu import workspace
from course.gpu.compiler import hoisting

BODIES = [
    "a[k] = b[k] + k",
    "a[k + p] += b[k - 1]",
    "a[p - k] = b[k + k] + 1",
    "m[p, k] = m[p - 1, k + 1] + k",
    "m[k, p] = a[k]",
    "before = last\n    last = k\n    a[before] += 1\n    b[last + p] += before",
    "a[k] += 1\n    if k == p: break\n    b[k] += 2",
    "if k % 3 == 0: continue\n    a[k + p] = k",
    "a[k + int32(p)] = b[narrow + k] + 1",
    "a[k] += 1\n    a = a[1:]",
    "p += 1\n    a[k + p] += 1",
    "k = k * 2\n    a[k] += 1",
    "a[k] += 1\n    if k > p: return",
    "m[p][k] += 1",
]


def outcome(subject, numbers, **options):
    with device(**options):
        given = [cuda.to_device(np.arange(n)) for n in (20, 24, 120)]
        try:
            subject[1, 1](*given[:2], given[2].reshape(6, 20), *numbers)
        except Fault as fault:
            return str(fault)
        return [array.copy_to_host().tolist() for array in given]


@pytest.mark.parametrize("body", BODIES)
def test_results_and_faults(body, monkeypatch):
    monkeypatch.setattr(workspace, "SAMPLED_STEPS", 0)
    monkeypatch.setattr(hoisting, "_STRETCH", 5)
    source = f"last, narrow = 25 - 4 * p, int32(p)\nfor k in range(start, stop, step):\n    {body}"
    subject = kernel("a, b, m, start, stop, step, p", source + "\nb[0] = last")
    draw, seen = random.Random(body), set()
    for _ in range(150):
        ends = [draw.choice([0, 0, 1, 3, 5, 9, 19, 20, 21, -2, -23]) for _ in range(2)]
        numbers = *ends, draw.choice([1, 1, 1, 2, 7, -1, -3, 1 << 62]), draw.randint(-2, 7)
        expected = outcome(subject, numbers, counters=True)
        assert outcome(subject, numbers) == expected, numbers
        seen.add(type(expected))
    assert seen == {str, list}


def test_an_overrun_at_the_end_of_a_long_loop():
    subject = kernel("a", "for k in range(a.size + 1): a[k] = k")
    with pytest.raises(Fault, match=r"a\[1000003\]"):
        subject[1, 1](cuda.to_device(np.zeros(1_000_003, np.int32)))
