"""Executors, memories and verification."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from bandwidth_support import ONCE, needs, outcome, several_devices

from kernsmith.bandwidth import Machine, lanes
from kernsmith.bandwidth.buffers import CHUNK, Buffers, Mismatch, source_words
from kernsmith.bandwidth.transfers import Place, Transfer
from kernsmith.codegen.clock import has_clock
from kernsmith.kernels.transfer import Launching, TransferConfig
from kernsmith.runtime import numa
from kernsmith.runtime.endpoint import Kind


@pytest.fixture
def machine(device):
    return Machine([device])


def assert_measured(found, runs=1):
    assert found.error == ""
    assert all(times.count == runs and times.speed > 0 for times in (*found.result.each, found.result.total))


@pytest.mark.parametrize("executor", ["G0", "D0", "C0"])
@pytest.mark.parametrize("memory", ["G0", "C0", "P0", "H0", "M0"])
def test_each_executor_reads_and_writes_each_memory(executor, memory, machine):
    other = "C0" if executor == "C0" else "G0"
    needs(machine, line := f"2 3 {memory} {executor} {other} {other} {executor} {memory}")
    assert_measured(outcome(machine, line, launching=Launching(offset=3), single_stream=False))


@pytest.mark.parametrize("ends", ["N C0 H0C0", "H0C0 C0 N", "H0H0 C0 H0", "H0C0H0 C0 C0H0", "H0 C0 H0H0"])
def test_cpu_threads_fill_read_add_and_broadcast(ends, machine):
    assert_measured(outcome(machine, f"1 3 {ends}", 1_000_004, launching=Launching(1, 5, repeats=2)))


@pytest.mark.parametrize("method", [{}, {"single_stream": False, "events": False}], ids=["events", "host"])
def test_all_executors_share_a_test(method, machine):
    line = "-5 (G0 G0 G0 2 8K) (C0 D0 G0G0 1 0) (G0 G0 N 3 0) (H0 C0 C0 2 4) (G0 D0 H0 1 12)"
    found = outcome(machine, line, iterations=3, validate=1, validate_sources=True, **method)
    assert_measured(found, runs=3)
    sizes = {str(executor): times.nbytes for executor, times in found.result.executors.items()}
    assert sizes == {"G0": 8192 + 40_004, "D0": 40_004 + 12, "C0": 4}
    assert found.result.total.nbytes == sum(sizes.values())


def test_transfers_on_one_line_are_under_way_together(machine, monkeypatch):
    """Each CPU thread waits for all the others, and for the device to have been given its work."""
    meeting, queued = threading.Barrier(4, timeout=60), threading.Semaphore(0)
    move, queue, finish = lanes._move, lanes.Queued._queue, lanes.Queued.wait

    def meet_and_move(*ends):
        meeting.wait()
        return move(*ends)

    def meet_and_wait(lane):
        if queued.acquire(blocking=False):
            assert queued.acquire(blocking=False)
            meeting.wait()
        finish(lane)

    monkeypatch.setattr(lanes, "_move", meet_and_move)
    monkeypatch.setattr(lanes.Queued, "_queue", lambda lane: (queue(lane), queued.release()))
    monkeypatch.setattr(lanes.Queued, "wait", meet_and_wait)
    assert_measured(outcome(machine, "-4 (H0 C0 H0 2 0) (G0 G0 G0 1 0) (C0 C0 C0 1 0) (C0 D0 G0 1 0)"))


def test_the_kernels_clock_times_each_transfer_of_a_launch(machine, device):
    if not has_clock(device.limits):
        pytest.skip("needs a device whose kernels have a clock")
    result = outcome(machine, "-2 (G0 G0 G0 1 64M) (G0 G0 G0 1 4K)", warmups=1).result
    large, small = (times.mean for times in result.each)
    assert 0 < small < large / 10
    assert large <= result.executors[Place("G", 0)].mean * 1.01


def test_a_search_reports_the_best_count(machine):
    result = outcome(machine, "1 0 G0 G0 G0", search=(2, 5)).result
    assert list(result.search) == [2, 3, 4, 5]
    assert result.search[result.transfers[0].workers] == max(result.search.values()) == result.total.speed


@pytest.mark.parametrize("pattern", ["ab", "0102030405", "efbeadde", "ffffffff"])
def test_a_fill_pattern_repeats_and_is_verified(pattern, machine):
    fill = bytes.fromhex(pattern)
    assert source_words(fill, 0, CHUNK, 9).tobytes() == (fill * (4 * CHUNK + 36))[4 * CHUNK :][:36]
    assert_measured(outcome(machine, "2 2 G0 G0 G0 H0H0 C0 H0", pattern=fill))


def test_the_copy_engine_between_managed_blocks(machine):
    needs(machine, line := "1 1 M0 D0 M0")
    assert_measured(outcome(machine, line, launching=Launching(offset=1)))


def test_two_devices_work_on_each_others_memory(device):
    """Where there is only one CPU runtime, it plays both."""
    lone_cpu = device.type == "cpu" and len(Machine().endpoints) < 2
    machine = Machine([device, device]) if lone_cpu else several_devices()
    assert_measured(outcome(machine, "2 2 G[0,1]->G[0,1]->G[0,1] G0->D1->G1", single_stream=False))


def test_an_opencl_device_with_memory_of_its_own(opencl):
    """A CPU stands in for a discrete GPU."""
    machine = Machine([opencl, opencl])
    for endpoint in machine.endpoints:
        endpoint.shares_memory = False
    line = "6 2 C0 D0 G0 G0 D0 C0 H0 D0 G0 G0 D0 H0G0 G0 G0 G0 G1 G1 N"
    assert_measured(outcome(machine, line, launching=Launching(offset=3, repeats=2)))
    for line, cause in {
        "C0 G0 G0": "in place",
        "G0 G0 G1": "peer",
        "G0 C0 C0": "CPU",
        "C0 D0 H0": "host",
    }.items():
        with pytest.raises(ValueError, match=cause):
            outcome(machine, f"1 1 {line}")


@pytest.fixture
def copied(machine):
    """A right copy of three chunks, and its destination's words."""
    transfer = Transfer((Place("H", 0),), Place("C", 0), (Place("H", 0),), 1, 12 * CHUNK)
    with ThreadPoolExecutor(2) as pool:
        buffers = Buffers(machine, transfer, 7, ONCE, pool)
        buffers.reset()
        words = buffers.targets[0].host.view("u4")
        words[: 3 * CHUNK] = buffers.sources[0].host.view("u4")[: 3 * CHUNK]
        buffers.verify(None)
        yield buffers, words


@pytest.mark.parametrize("distance", [1, 383, 1024, CHUNK, 2 * CHUNK])
def test_a_misplaced_block_is_found(distance, copied):
    buffers, words = copied
    words[distance : distance + 64] = words[:64].copy()
    place = f"from byte {4 * distance} to {4 * distance + 255}"
    with pytest.raises(Mismatch, match=rf"transfer 7 \(H0->C0->H0\): destination H0 .* 64 of .*{place}"):
        buffers.verify(None)


def test_a_write_past_the_end_is_found(copied):
    buffers, words = copied
    words[3 * CHUNK] = 0
    with pytest.raises(Mismatch, match="around destination"):
        buffers.verify(None)


@pytest.mark.parametrize("ends", ["H0 C0 H0", "N C0 H0", "H0 C0 N"])
def test_threads_that_skip_a_float_are_caught(ends, machine, monkeypatch):
    move = lanes._move
    monkeypatch.setattr(lanes, "_move", lambda *sides: move(*([each[1:] for each in side] for side in sides)))
    assert "wrong" in outcome(machine, f"1 1 {ends}").error
    assert outcome(machine, f"1 1 {ends}", validate=-1).error == ""


@pytest.mark.parametrize("ends", ["G0 G0 G0", "G0 G0 N", "G0 D0 G0"])
def test_a_device_that_does_nothing_is_caught(ends, machine, monkeypatch):
    monkeypatch.setattr(lanes.Queued, "_queue", lambda lane: None)
    found = outcome(machine, f"1 1 {ends}", events=False)
    assert found.result is None
    assert "wrong" in found.error


def test_a_block_too_large_for_the_device_fails_alone(device):
    small = Machine([device.restricted(max_threads=256, simd_bytes=0)])
    assert "device's 256" in outcome(small, "1 1 G0 G0 G0", config=TransferConfig(block_size=512)).error


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_threads_and_pages_are_bound_to_their_node():
    first, usable = next(node for node in numa.nodes().values() if node.cores), os.sched_getaffinity(0)
    node = numa.Node(first.number, frozenset([min(first.cores)]))
    with node.thread() as thread:
        assert thread.submit(os.sched_getaffinity, 0).result() == node.cores
    assert os.sched_getaffinity(0) == usable
    if not node.binds:
        pytest.skip("this system does not let memory be bound")
    pages = node.pages(1 << 20)
    regions = [line.split() for line in Path("/proc/self/numa_maps").read_text().splitlines()]
    assert [each[1] for each in regions if int(each[0], 16) <= pages.ctypes.data][-1] == f"bind:{node.number}"


def test_nodes_are_read_from_the_system(tmp_path, monkeypatch, device):
    for name in ("node0/cpu0", "node0/cpu1", "node2/cpu2", "node2/cpu3", "node3/memory0"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "node2/meminfo").write_text("Node 2 MemFree:  8 kB\nNode 2 Inactive(file):  4 kB\n")
    monkeypatch.setattr(numa, "_NODES", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 3}, raising=False)
    machine = Machine([device])
    assert {number: node.cores for number, node in machine.nodes.items()} == {0: {0, 1}, 2: {3}, 3: set()}
    assert (machine.census("C", True), machine.census("C", False)) == ([0, 2], [0, 2, 3])
    with pytest.raises(ValueError, match="on NUMA node 2, and 12,288 are free"):
        outcome(machine, "1 1 H2 C0 N")


def test_memory_keeps_what_is_written(machine):
    (endpoint,), data = machine.endpoints, np.arange(1, 9, dtype="u1")
    for kind in (Kind.DEVICE, Kind.PINNED, Kind.MANAGED):
        if not endpoint.lacks(kind):
            block = endpoint.allocate(kind, 16, machine.nearest(0))
            block.fill(0xFFFFFFFF)
            block.write(4, data)
            block.settle()
            assert list(block.read(0, 16)) == [255] * 4 + list(data) + [255] * 4
