"""Several cores give the results, faults and times that one gives."""

import _thread
import threading

import numpy as np
import pytest
from inline import kernel, verdict, zeros

from course import Fault, cuda, device
from course.gpu import crew, launch, worker

SUMS = """
    part = cuda.shared.array(64, int32)
    part[t] = 0
    for k in range(cuda.blockIdx.x % 7): part[t] += i * k
    cuda.syncthreads()
    if t == 0: a[cuda.blockIdx.x] = part.sum()"""


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize("body", [SUMS, "for k in range(i % 50): a[i] += k"])
def test_results_counts_and_time(body, checks, crews, monkeypatch):
    outcomes = []
    for cores in (3, 1):
        monkeypatch.setattr(crew, "CORES", cores)
        with device(checks=checks) as gpu:
            kernel("a", body)[3001, 64](a := zeros(3001 * 64))
            done = gpu.launches[-1]
            outcomes.append((a.copy_to_host().tolist(), done.seconds, done.counters.total))
    assert len(crews) == 2 and outcomes[0] == outcomes[1]


@pytest.mark.parametrize("memory", ["shared", "local"])
def test_what_earlier_blocks_leave_behind(memory, crews, monkeypatch):
    monkeypatch.setattr(launch, "RUN_STEPS", 7)
    body, results = f"m = cuda.{memory}.array(64, int32)\nm[t] += 1\na[i] = m[t]", []
    for cores in (3, 1):
        monkeypatch.setattr(crew, "CORES", cores)
        with device(checks=False):
            kernel("a", body)[9001, 64](a := zeros(9001 * 64))
            results.append(a.copy_to_host())
    assert crews and results[0].max() > 1 and np.array_equal(*results)


@pytest.mark.parametrize(
    "body", ["a[i] = a[i + 1] + 1", "a[i] = cuda.atomic.add(a, 9999, 1)", "a[t] = i"]
)
def test_blocks_that_may_meet_stay_on_one_core(body, crews):
    with device(checks=False):
        kernel("a", body)[100, 64](zeros(10_000))
    assert not crews


DEFECTS = {
    "out-of-bounds": "a[i] = b[-99]",
    "uninitialized": "a[i] = b[0]",
    "race": "s[0] = t + 1",
    "barrier-divergence": "if t < 32: cuda.syncthreads()",
}


@pytest.mark.parametrize("first", DEFECTS)
def test_the_earliest_blocks_fault_is_reported(first, crews):
    lines = ["s, n = cuda.shared.array(1, int32), cuda.blockIdx.x", "a[i] = 0"]
    for kind, defect in DEFECTS.items():
        lines += ["if n == at:" if kind == first else "if n > at:", f"    {defect}"]
    subject = kernel("a, b, at", "\n".join(lines))
    for at in range(1, 400, 13):
        with pytest.raises(Fault, match=rf"block {at}\b") as caught:
            subject[500, 64](zeros(32_000), cuda.device_array(1), at)
        assert caught.value.kind == first
    assert len(crews) == 2 * 31


def test_an_overrun_lands_where_it_does_on_one_core(crews):
    with device(checks=False):
        a, beyond = zeros(128 * 100), zeros(128)
        kernel("a", "a[i] = i")[202, 64](a)
        assert crews and beyond.copy_to_host().tolist() == list(range(12_800, 12_928))


def test_an_illegal_address_breaks_the_card(crews):
    with device(checks=False):
        kernel("a", "a[i] = i")[900, 64](zeros(128 * 100))
        with pytest.raises(Fault, match="ILLEGAL_ADDRESS"):
            cuda.synchronize()
    assert crews


def test_a_block_that_never_ends(crews, monkeypatch):
    monkeypatch.setattr(worker, "ENDLESS_STEPS", 10**7)
    subject = kernel("a", "while 2624 <= i < 2688: a[i] += 1")
    assert verdict(lambda: subject[100, 64](zeros(6400))) == "timeout"
    assert crews


def test_interrupt_stops_every_core(crews, monkeypatch):
    monkeypatch.setattr(worker, "ENDLESS_STEPS", 1 << 62)
    subject, a = kernel("a, n", "for k in range(n * (i > 999)): a[i] += 1"), zeros(6400, np.int64)
    subject[100, 64](a, 0)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        subject[100, 64](a, 1 << 60)
    stopped = a.copy_to_host()
    subject[100, 64](a, 1)
    assert len(crews) == 6 and (a.copy_to_host() - stopped).tolist() == [0] * 1000 + [1] * 5400
