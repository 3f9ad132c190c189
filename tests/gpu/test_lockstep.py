"""Threads that run in groups give the results, faults and times that they give one by one."""

import numpy as np
import pytest
from cures import CURES, verdicts
from inline import kernel, verdict, zeros
from recordings import probe, recorded

from course import Fault, cuda, device
from course.gpu.workspace import Workspace

generator = probe("random_kernels")
SEEDS = [seed for seed in generator.SEEDS if "match_" not in generator.generate(seed).source]


def one_by_one(checks=True):
    return device(checks=checks, counters=True)  # Exact counters need every thread's events.


@pytest.mark.parametrize("seed", SEEDS[:16])
def test_random_kernels_give_the_h100s_bits(seed, lockstep):
    assert generator.CASES[f"seed_{seed}"]() == recorded("random_kernels")[f"seed_{seed}"]


@pytest.mark.parametrize("name", CURES)
def test_defect_and_cure(name, lockstep):
    assert verdicts(name) == ("ok", CURES[name][0])


FLOW = [
    "v = i\nwhile v > 1:\n    v = v // 2 if v % 2 == 0 else 3 * v + 1\n    a[i] += 1",
    "k = 0\nfor k in range(40):\n    if k * 7 % 11 == i % 13: break\n"
    "    if k % 3: continue\n    a[i] += k\na[i] += k",
    "for k in range(i % 5):\n    for j in range(k, 6):\n"
    "        if (i + j) % 9 == 0: return\n        a[i] += j",
    "for k in range(n):\n    if i % 3 == k % 3: continue\n    if k == 4: break\na[i] = k",
    "for k in range(i, 600, 77): a[i] += k // (i % 4) + k % (t - 5)",
    "a[i] = math.sin(i) * 100 + math.sqrt(i) + (i << t) + min(t, n) + abs(t - 9) + cuda.popc(i)",
    "a[i] = (3, 1, 4, 1, 5)[i % 5] + TABLE[i * i % 7] + TABLE[-1 - t % 7]",
    "if i % 7 == 3: raise ValueError\na[-1 - i] = t",
    "row = a.reshape(100, 6)[i // 6]\nrow[i % 6] = i",
    "a[::-1][i] = cuda.threadIdx.y * 100 + cuda.threadIdx.z + cuda.laneid",
    "cuda.atomic.add(a, i % 9, i)\ncuda.atomic.max(a, 20, t)",
    "own = cuda.local.array(6, int64)\nfor k in range(6): own[k] = k * i\n"
    "own[i % 6] += own[t % 5]\na[i] = own[n - 1] + own[(i + 1) % 6]",
    "own, few = cuda.local.array((2, 3), float64), cuda.local.array(3, np.uint8)\n"
    "own[:] = i\nfew[:] = t\ncuda.syncthreads()\nfew[i % 3] = 7\na[i] = own[1, t % 3] + few[1]",
    "a[i] = cuda.syncthreads_count(i % 3) + 100 * cuda.syncthreads_or(int32(i == 50))",
    "v = i\nfor k in range(n):\n    if k == 2: continue\n    cuda.syncthreads()\n"
    "    v = v * 3 + k\n    if i % 2: continue\n    v += 1\na[i] = v",
    "a[(i + 70) % 135] = TABLE[min(max(t - 20, 0), 6)]",
    "a[int32(i) + int32(n)] = math.exp(float32(i / 9)) + 99 * math.cos(float32(i) ** 7)",
]


@pytest.mark.parametrize("body", FLOW)
def test_control_flow(body, lockstep):
    body = (
        "i = t + cuda.blockDim.x * (cuda.threadIdx.y + cuda.blockDim.y * cuda.blockIdx.x)\n" + body
    )
    subject, results = kernel("a, n", body, TABLE=np.arange(7) ** 2), []
    blocks = [(45,), (16, 3), (8, 5), (5, 7)] if "threadIdx.y *" in body else [(45,)]
    for block in blocks:
        for card in (device(), one_by_one()):
            with card:
                subject[3, block](out := zeros(600, np.int64), 6)
                results.append(out.copy_to_host().tolist())
    assert len(lockstep) == len(blocks)
    assert results[::2] == results[1::2]


@pytest.mark.parametrize("kind", [np.int64, np.uint64, np.int32, np.uint32, np.int8])
def test_division_is_exact_at_any_size(kind, lockstep):
    random, limits = np.random.default_rng(0), np.iinfo(kind)
    shifts = random.integers(0, limits.bits - 1, (2, 512, 1)).astype(kind)  # one for each group
    a, b = (random.integers(limits.min, limits.max, (2, 512, 32), kind) >> shifts).reshape(2, -1)
    b[b == 0], a[a == limits.min] = 3, 5
    a[::3] = a[::3] // 2 // b[::3] * b[::3]  # Whole multiples, and just below them.
    a[::6] -= kind(1)
    subject = kernel("a, b, out", "out[0, i] = a[i] // b[i]\nout[1, i] = a[i] % b[i]")
    subject[256, 64](a, b, out := np.zeros((2, a.size), kind))
    assert lockstep and np.array_equal(out, np.divmod(a, b))


@pytest.mark.parametrize("kind", [np.uint8, np.float32, np.float64])
def test_every_stride(kind, lockstep):
    subject, values = kernel("a, out", "if i < 100: out[i] = a[i]"), np.arange(900).astype(kind)
    for step in (2, 3, 4, 5, 9, -1, -2):
        subject[2, 64](cuda.to_device(values)[::step], out := np.zeros(100, kind))
        assert lockstep and np.array_equal(out, values[::step][:100])


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("s = cuda.shared.array(64, int32)\ns[t] = i\ncuda.syncwarp()\na[i] = s[t ^ 1]", "ok"),
        ("s = cuda.shared.array(64, int32)\ns[t] = i\ncuda.syncwarp()\na[i] = s[t ^ 32]", "race"),
        ("own = cuda.local.array(4, int32)\nown[t % 4] = 1\na[i] = own[i % 4]", "ok"),
        ("own = cuda.local.array(4, int32)\nown[t % 4] = 1\na[i] = own[i // 50]", "uninitialized"),
        ("own = cuda.local.array(4, int32)\nown[i // 30] = 1", "out-of-bounds"),
        ("a[i * 37 % 128] = i", "ok"),
        ("a[i * 37 % 127] = i + 1", "race"),
        ("a[(i + 5) % 128] = i\nif t % 4 < 2: a[(i + 5) % 128] += 1", "ok"),
        ("if t % 8 < 4: a[i] = 1\nif i == 102: a[98] = 2", "race"),
    ],
)
def test_verdicts(body, kind, lockstep):
    assert verdict(lambda: kernel("a", body)[2, 64](zeros(128))) == kind
    assert lockstep


@pytest.mark.parametrize("checks", [True, False])
def test_shuffles_and_votes(checks, lockstep):
    subject = kernel(
        "a",
        """
        v = i * i
        for step in (16, 8, 4, 2, 1): v += cuda.shfl_xor_sync(0xFFFFFFFF, v, step)
        if t < 32: v += cuda.shfl_sync(0xFFFFFFFF, i, 31 - t)
        if t < 32: v += cuda.ballot_sync(0xFFFFFFFF, i % 3 == 0)
        a[i] = v + cuda.all_sync(0xFFFFFFFF, t < 40)""",
    )
    results = []
    for card in (device(checks=checks), one_by_one(checks)):
        with card:
            subject[2, 64](out := zeros(128, np.int64))
            results.append(out.copy_to_host().tolist())
    assert lockstep and results[0] == results[1]


THREE_ACCESSES = """
    m = {memory}
    if t < p[0]: m[p[1] + {thread}] = i + 1
    if p[2]: cuda.syncthreads()
    v = m[p[4] + {thread}] if p[9] <= t < p[3] else 0
    if p[5]: cuda.syncthreads()
    v += m[p[10] + {thread}] if t < p[3] else 0
    if p[6]: cuda.syncthreads()
    if t < p[7]: m[p[8] + {thread}] = v + p[11] * i"""


@pytest.mark.parametrize(
    ("memory", "thread"), [("a", "i"), ("a", "t"), ("cuda.shared.array(200, int32)", "t")]
)
def test_whole_groups_are_judged_as_their_threads_are(memory, thread, lockstep):
    subject = kernel("a, p", THREE_ACCESSES.format(memory=memory, thread=thread))
    random, seen = np.random.default_rng(0), set()
    for _ in range(400):
        counts, offsets = (
            random.choice([0, 5, 16, 33, 64, 64], 3),
            random.choice([0, 0, 0, 1, 16, 32, 64], 4),
        )
        waits, start = random.random(3) < 0.7, random.choice([0, 3])
        p = [
            counts[0],
            offsets[0],
            waits[0],
            counts[1],
            offsets[1],
            *waits[1:],
            counts[2],
            offsets[2],
            start,
            offsets[3],
            1,
        ]
        blocks, written, outcomes = random.choice([1, 2]), random.random() < 0.7, []
        for card in (device(), one_by_one()):
            with card:
                a = zeros(200) if written else cuda.device_array(200, np.int32)
                outcomes.append(verdict(lambda a=a, p=p, n=blocks: subject[n, 64](a, np.array(p))))
        # Where a kernel has two defects, the order of its threads decides which comes first.
        assert (outcomes[0] == "ok") == (outcomes[1] == "ok"), p
        seen.add(outcomes[0])
    assert lockstep and seen == {"ok", "race", "uninitialized"}


def test_a_fault_late_in_a_large_launch_names_its_thread():
    n = 15_000_003
    with pytest.raises(
        Fault, match=f"a\\[{n}\\].*thread {n % 256} of block {n // 256}".replace(".*", "(?s:.*)")
    ):
        (subject := kernel("a", "a[i] = 1"))[n // 256 + 1, 256](cuda.device_array(n, np.uint8))
    assert all(next(iter(subject.overloads.values())).program.lockstep.values())


def test_the_clock_does_not_depend_on_how_threads_are_run(monkeypatch):
    seconds = []
    for after in (1 << 62, 0):
        subject = kernel("a", "for k in range(200): a[i] += k")
        monkeypatch.setattr("course.gpu.launch.LOCKSTEP_AFTER_STEPS", after)
        with device() as gpu:
            subject[100, 64](zeros(6400))
        seconds.append(gpu.launches[-1].seconds)
    assert seconds[1] == pytest.approx(seconds[0], rel=0.02)


def test_an_endless_group_ends(lockstep, monkeypatch):
    monkeypatch.setattr("course.gpu.worker.ENDLESS_STEPS", 10**7)
    assert verdict(lambda: kernel("a", "while i > 40: pass")[2, 32](zeros(1))) == "timeout"
    assert lockstep


def test_lanes_that_meet_again_inside_an_inner_loop(lockstep):
    subject = kernel(
        "a",
        """
        rounds = 0
        while True:
            k = 0
            while True:
                k += 1
                if (k + rounds + i) % 5 == 0: break
                a[i] += 1
                if a[i] > 20: return
            rounds += k
            a[64 + i] += k * k""",
    )
    results = []
    for card in (device(), one_by_one()):
        with card:
            subject[1, 64](out := zeros(128))
            results.append(out.copy_to_host().tolist())
    assert results[0] == results[1]


@pytest.mark.parametrize("each", [2, 4, 8])
def test_lanes_that_each_own_several_cells_keep_a_small_shadow(each, lockstep, monkeypatch):
    refills, refill = [], Workspace.refill
    monkeypatch.setattr(Workspace, "refill", lambda space: refills.append(refill(space)))
    subject = kernel(
        "a, late", f"for k in range({each}): a[i, k] = i + 1\nif i == late: a[77, 1] = 0"
    )
    subject[1000, 256](zeros((256_000, each)), -1)
    assert lockstep and len(refills) == 1
    with pytest.raises(Fault) as caught:
        subject[1000, 256](zeros((256_000, each)), 200_000)
    assert (caught.value.details["index"], caught.value.details["other_thread"]) == ((77, 1), 77)
