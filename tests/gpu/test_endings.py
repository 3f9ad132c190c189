"""No kernel hangs or touches the host: deadlocks, watchdogs, Interrupt, wild indices."""

import _thread
import threading

import numpy as np
import pytest
from inline import kernel, verdict, zeros

from course import Fault, cuda, device
from course.gpu import launch, worker

BARRIER = """
    if t == 0:
        cuda.atomic.add(a, 0, 1)
        spins = 0
        while {read} < cuda.gridDim.x:
            spins += 1
        a[1 + cuda.blockIdx.x] = spins
    cuda.syncthreads()"""


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize(("card", "threads", "most"), [("h100", 1024, 264), ("gtx580", 256, 96)])
def test_only_resident_blocks_pass_a_counting_barrier(card, threads, most, checks):
    barrier = kernel("a", BARRIER.format(read="cuda.atomic.add(a, 0, 0)"))
    with device(card, checks=checks):
        barrier[most, threads](zeros(300))
        with pytest.raises(Fault, match=f"holds {most} blocks") as caught:
            barrier[most + 1, threads](zeros(300))
    assert caught.value.kind == "deadlock"


@pytest.mark.parametrize(("checks", "kind"), [(True, "race"), (False, "deadlock")])
def test_a_plain_read_never_sees_the_update(checks, kind):
    with device(checks=checks):
        assert (
            verdict(lambda: kernel("a", BARRIER.format(read="a[0]"))[100, 32](zeros(300))) == kind
        )


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("while True: pass", "timeout"),
        ("k = 0\ntotal = 0\nwhile k < 4: total += a[k]", "timeout"),
        ("while a[0] == 0: pass", "deadlock"),
        ("while cuda.atomic.cas(a, 0, 0, 1) != 0: pass", "deadlock"),
        ("while cuda.atomic.add(a, 0, 0) == 0: cuda.syncthreads()", "deadlock"),
        ("while True: a[i] += 1", "timeout"),
        ("k = 0\nwhile k >= 0:\n    k += 1\n    cuda.syncthreads()", "timeout"),
        ("for k in range(1 << 62): a[i] = k", "timeout"),
    ],
)
def test_an_endless_kernel_ends(body, kind, monkeypatch):
    monkeypatch.setattr(worker, "ENDLESS_STEPS", 10**6)
    assert verdict(lambda: kernel("a", body)[2, 32](zeros(64))) == kind


@pytest.mark.parametrize(
    "body",
    [
        # One thread counts to itself while the others see nothing change.
        """
        k = 0
        while cuda.atomic.add(a, 0, 0) == 0:
            cuda.syncthreads()
            if t == 0: k += 1
            if k == 50: cuda.atomic.exch(a, 0, 1)
            cuda.syncthreads()""",
        "k = 0\nwhile not cuda.syncthreads_or(int32(k == 50)): k += t == 0",
        # An inner loop starts from the same values each time, and only its bound differs.
        "for n in range(5):\n    k = 0\n    while k < n: k += 1",
        """
        done = False
        while not done:
            if cuda.atomic.cas(a, 0, 31 - t, 32 - t) == 31 - t: done = True""",
    ],
)
def test_a_loop_that_gets_somewhere_is_left_alone(body):
    assert verdict(lambda: kernel("a", body)[1, 32](zeros(1))) == "ok"


@pytest.mark.parametrize("body", ["while True: a[i] += 1", "a[0] = 1"])
def test_interrupt_stops_a_launch_and_the_next_one_works(body, monkeypatch):
    monkeypatch.setattr(worker, "ENDLESS_STEPS", 1 << 62)
    endless, out = kernel("a", body), zeros(1024)
    endless._compile(launch.Arguments(device(), ["a"], (out,)).types)
    kernel("a", "a[i] = i")[1, 1](out)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless[2**31 - 1, 1024](out)
    kernel("a", "a[i] = i")[1, 8](out)
    assert out.copy_to_host()[:8].tolist() == list(range(8))


SLOW = "v = 1.0\nfor k in range(n): v = math.sin(v)\na[i] = v"


def test_the_watchdog_belongs_to_display_cards():
    slow = kernel("a, n", SLOW)
    with device("gtx580"):
        slow[1, 1](zeros(1), 10_000)
        with pytest.raises(Fault, match=r"CUDA_ERROR_LAUNCH_TIMEOUT.*modelled") as caught:
            slow[1, 1](zeros(1), 20_000_000)
        assert caught.value.kind == "timeout"
        slow[1, 1](zeros(1), 10_000)
    slow[1, 1](zeros(1), 20_000_000)


def test_with_checks_off_a_timeout_comes_late_and_sticks():
    with device("gtx580", checks=False):
        out = zeros(1)
        kernel("a, n", SLOW)[1, 1](out, 1 << 60)
        assert [verdict(out.copy_to_host), verdict(lambda: zeros(1))] == ["timeout", "timeout"]
        cuda.close()
        assert verdict(lambda: zeros(1)) == "ok"


def test_the_watchdog_projects_from_the_first_blocks(monkeypatch):
    monkeypatch.setattr(launch, "PROJECT_AFTER_STEPS", 10**6)
    with device("gtx480"), pytest.raises(Fault, match="At the pace of its first blocks"):
        kernel("a, n", SLOW)[60_000, 256](cuda.device_array(60_000 * 256), 10_000)


WILD = [
    "a[at] = 1",
    "b[0] = a[at]",
    "a.reshape(2, 4)[at][1] = 1",
    "a.reshape(2, 4)[at][:] = 1",
    "a.reshape(2, 4)[at, at] = 1",
    "a.reshape(at, at)[at - 1, at - 1] = 1",
    "a[at:][at] = a[::at][at]",
    "a.flat[at] = 1",
    "cuda.atomic.add(a, at, 1)",
    "cuda.shared.array(4, int32)[at] = 1",
    "cuda.shared.array(0, float64)[at] = 1",
    "cuda.local.array((2, 2), int32)[at][at] = 1",
    "b[0] = TABLE[at]",
    "a[int(at * 1e30)] = 1",
    "a[(at * at) << at] = 1",
    "a[np.uint64(at)] = 1",
    "r[at].v[at] = r[at].v[0]",
    "r[at] = r[0]",
]


@pytest.mark.parametrize("body", WILD)
def test_wild_indices_stay_on_the_card(body):
    wild, row = kernel("a, b, r, at", body, TABLE=np.arange(4)), np.dtype([("v", "f4", 3)])
    for at in (8, -9, 1000, 1 << 31, 1 << 32, -(1 << 40), (1 << 62) + 1, -(1 << 63), (1 << 63) - 1):
        for checks in (True, False):
            with device(checks=checks):
                arrays = zeros(8), zeros(8), zeros(2, row)
                outcome = verdict(lambda: (wild[1, 1](*arrays, at), cuda.synchronize()))  # noqa: B023
                assert outcome in ("ok", "out-of-bounds")
                if checks and body == "a[at] = 1":
                    assert outcome == "out-of-bounds"
