"""Rules of CUDA's driver that no one GPU shows, against a stand-in that notes the calls."""

import ctypes
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from test_host_arrays import LARGE_VIEWS

import kernsmith as ks
from kernsmith.bench.ceilings import idle
from kernsmith.codegen import Scalar, Step
from kernsmith.explain.targets import absent

cu = pytest.importorskip("cuda.bindings.driver")

from kernsmith.runtime.cuda import context, conveyor, driver, launch, queue, replay  # noqa: E402
from kernsmith.runtime.cuda import device as discovery  # noqa: E402

Status = cu.CUresult
LARGE = 1 << 28


class Driver:
    """Each function succeeds and gives 0, unless `answers` has a function for it."""

    def __init__(self):
        self.answers, self.calls = {"cuGetErrorString": lambda _: (0, b"as it says")}, defaultdict(list)

    def __getattr__(self, name):
        if not name.startswith("cu") or name.endswith("_t"):
            return getattr(cu, name)

        def call(*arguments):
            self.calls[name].append(arguments)
            return self.answers[name](*arguments) if name in self.answers else (0, 0)

        return call


@pytest.fixture
def fake(monkeypatch, device):
    if device.limits.backend == "cuda":
        pytest.skip("the stand-in would free the memory of other tests")
    stand_in = Driver()
    for module in (context, conveyor, discovery, driver, queue):
        monkeypatch.setattr(module, "cu", stand_in)
    monkeypatch.setattr("kernsmith.runtime.base.open_contexts", set())
    return stand_in


def stream(handle=0):
    return queue.CudaQueue(context.CudaContext(absent("sm_90"), 0), handle)


def test_statuses_become_errors_by_their_kind(fake):
    with pytest.raises(ks.OutOfMemoryError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        driver.check((Status.CUDA_ERROR_OUT_OF_MEMORY,))
    with pytest.raises(ks.DeviceError, match="error 998"):
        driver.check((998,))


@pytest.mark.parametrize(("version", "listed"), [(12080, []), (13000, ["cuda:1"])])
def test_gpus_that_nvrtc_cannot_serve_are_left_to_opencl(fake, version, listed):
    def attribute(which, ordinal):
        return 0, [0, 5][ordinal] if which.name.endswith("MINOR") else 7

    fake.answers |= {
        "cuDriverGetVersion": lambda: (0, version),
        "cuDeviceGetCount": lambda: (0, 2),
        "cuDeviceGetName": lambda *_: (0, b"GPU\0"),
        "cuDeviceGetAttribute": attribute,
    }
    assert [each.id for each in discovery.discover()] == listed


def test_a_grid_beyond_the_limit_is_refused_by_name(fake):
    own = stream()
    refused = own.context._launcher(Step(idle, (), 1 << 31, 1), None, [], 0)
    with pytest.raises(ks.DeviceError, match="2,147,483,648 groups"):
        own.context.chain([refused])(own, [], ())


def test_spare_blocks_are_given_up_before_memory_runs_out(fake):
    own = stream()
    own.allocate(1000)
    full = Status.CUDA_ERROR_OUT_OF_MEMORY
    fake.answers["cuMemAllocFromPoolAsync"] = lambda *_: (0, 512) if fake.calls["cuMemFreeAsync"] else (full,)
    assert own.allocate(LARGE).address == 512
    fake.answers["cuMemAllocFromPoolAsync"] = lambda *_: (full,)
    with pytest.raises(ks.OutOfMemoryError, match="268,435,456 bytes"):
        own.allocate(LARGE)


def test_the_default_stream_is_left_alone_while_a_blocking_one_is_captured(fake):
    own = stream()
    allocation = own.allocate(LARGE)
    fake.answers["cuStreamIsCapturing"] = lambda _: (Status.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, None)
    del allocation
    own.hold(object())
    assert fake.calls["cuMemFreeAsync"] == fake.calls["cuEventRecord"] == []
    own.context.synchronize()
    assert len(fake.calls["cuMemFreeAsync"]) == 1


def test_another_threads_default_stream_is_not_taken_for_the_owners(fake):
    own = stream(int(cu.CU_STREAM_PER_THREAD))
    allocations = [own.allocate(8), own.allocate(8)]
    allocations.pop()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(allocations.clear).result()
    assert [handle for _, handle in fake.calls["cuMemFreeAsync"]] == [own.handle, 0]


@pytest.mark.parametrize("direct", [0, 1])
def test_an_upload_waits_where_the_device_reads_pageable_memory_itself(fake, direct):
    fake.answers["cuDeviceGetAttribute"] = lambda *_: (0, direct)
    fake.answers["cuPointerGetAttributes"] = lambda *_: (0, [0])
    stream().upload(np.zeros(8, np.uint8))
    assert len(fake.calls["cuStreamSynchronize"]) == direct


@pytest.mark.parametrize("view", LARGE_VIEWS)
def test_the_conveyor_packs_and_unpacks_on_several_threads(fake, view):
    def pin(nbytes, flags):
        pinned.append(np.empty(nbytes, np.uint8))
        return 0, pinned[-1].ctypes.data

    def copy(target, source, nbytes, handle):
        ctypes.memmove(target, source, nbytes)
        return (0,)

    fake.answers |= {"cuMemHostAlloc": pin, "cuMemcpyHtoDAsync": copy, "cuMemcpyDtoHAsync": copy}
    pinned, moving = [], stream().context.conveyor
    source = LARGE_VIEWS[view](np.arange(1500 * 4001, dtype="int32").reshape(1500, -1))
    there, back = np.empty(source.shape, "int32"), LARGE_VIEWS[view](np.zeros((1500, 4001), "int32"))
    moving.upload(there.ctypes.data, source, 0)
    moving.download(there.ctypes.data, back, 0)
    assert np.array_equal(there, source)
    assert np.array_equal(back, source)
    assert len(fake.calls["cuMemcpyHtoDAsync"]) > 2


@pytest.fixture(params=[1, 2], ids=["one launch", "two"])
def ran(fake, monkeypatch, request):
    """Makes a call so many times, and tells how many of them ran as a graph."""

    def bare(name, brief=False):
        return lambda *arguments: getattr(fake, name)(*arguments)[0]

    def ran(times, alpha=1.0, handle=0, count=0):
        fake.calls.clear()
        for _ in range(times):
            call(queue.CudaQueue(own, handle), [512], [alpha, count])
        graphs = len(fake.calls["cuGraphLaunch"])
        assert len(fake.calls["cuLaunchKernelEx"]) == (times - graphs) * request.param
        return graphs

    for module in (launch, replay):
        monkeypatch.setattr(module, "bare", bare)
    scalars = Scalar("alpha", np.dtype("f4"), 0, "real"), Scalar("count", np.dtype("i8"), 1, "real")
    own, step = stream().context, Step(idle, scalars, 1, 1)
    call = own.chain([own._launcher(step, launch.Program(64, 0), [], 1)] * request.param)
    own.handle = None  # as the stand-in leaves it
    return ran


def test_only_the_same_arguments_are_replayed(ran):
    assert ran(replay.REPEATS + 3, 0.0) == 3
    assert [ran(1, -0.0), ran(1, 0.0, handle=64), ran(1, 0)] == [0, 0, 1]
    assert [ran(replay.REPEATS + 1, count=1 << 60), ran(1, count=(1 << 60) + 1)] == [1, 0]


def test_only_so_many_graphs_are_kept(ran):
    for alpha in range(replay.MOST_KEPT + 1):
        assert ran(replay.REPEATS + 1, alpha) == 1
    assert [ran(1, 1), ran(1, 0)] == [1, 0]


@pytest.mark.parametrize("question", ["cuCtxGetCurrent", "cuStreamIsCapturing"])
def test_no_graph_is_launched_in_another_context_or_during_a_capture(fake, ran, question):
    def otherwise(*arguments):
        getattr(answer := arguments[-1], "_obj", answer).value = 1
        return (0,)

    assert ran(replay.REPEATS + 1, handle=64) == 1
    fake.answers[question] = otherwise
    assert ran(2, handle=64) == 0
