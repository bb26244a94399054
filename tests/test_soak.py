"""Many threads, streams and allocations at once. KERNSMITH_THOROUGH=1 makes each test 20 times as long."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from random import Random
from threading import Barrier
from typing import NamedTuple

import numpy as np
import pytest
from support import THOROUGH, assert_product, assert_transform, random

import kernsmith as ks
from kernsmith.plans import dispatch, forget_bindings

THREADS, ROUNDS = (8, 100) if THOROUGH else (4, 10)
SIDE = 240
IMPOSSIBLE = 1 << 21
"""The side of a matrix that no device holds."""


class Work(NamedTuple):
    function: object
    inputs: int
    check: object
    config: dict | None = None

    def plan(self, x):
        plan = ks.plan(self.function, *[x] * self.inputs, config=self.config)
        return lambda x: plan(*[x] * self.inputs)

    def plain(self, x):
        return self.function(*[x] * self.inputs)


def assert_norms(result, x):
    np.testing.assert_allclose(result, np.linalg.norm(x.astype("complex128"), axis=-1), rtol=1e-6)


WORKS = [
    Work(ks.fft.fft, 1, assert_transform, {"PADDED": 480, "SPLIT": (20, 24)}),  # with tables and scratch
    Work(ks.matmul, 2, lambda result, x: assert_product(result, x, x)),
    Work(ks.transpose, 1, lambda result, x: np.testing.assert_array_equal(result, x.T)),
    Work(ks.blas.nrm2, 1, assert_norms),
]


@pytest.fixture(autouse=True)
def restless():
    """Threads take turns far more often than they would."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def together(work, count=THREADS):
    def start(number):
        gate.wait()
        work(number)

    gate = Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(start, range(count)))


def churn(seed, shared, put, get, place=nullcontext):
    """Rounds of calls on data of its own, all queued before any is read. Each gives the first's bits."""
    x, pick = random((SIDE, SIDE), "complex64", seed), Random(seed)
    with place():
        array = put(x)
        calls = [
            (number, call)
            for number, work in enumerate(WORKS)
            for call in (shared[number], work.plan(array), work.plain)
        ]
        first = {}
        for _ in range(ROUNDS):
            array = put(x) if pick.random() < 0.3 else array
            results = [(each, each[1](array)) for each in pick.sample(calls, len(calls))]
            for (number, call), result in results:
                values = get(result)
                if call not in first:
                    WORKS[number].check(values, x)
                assert first.setdefault(call, values.tobytes()) == values.tobytes()


def shared_plans(put):
    x = put(random((SIDE, SIDE), "complex64"))
    return [work.plan(x) for work in WORKS]


def test_threads_share_functions_and_plans(kind):
    together(partial(churn, shared=shared_plans(kind.put), put=kind.put, get=kind.get))


def test_threads_work_while_others_empty_the_caches_and_pools(monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_BINDINGS", 4)
    shared, finished = shared_plans(ks.asarray), []

    def work(number):
        if number:
            try:
                churn(number, shared, ks.asarray, np.asarray)
            finally:
                finished.append(number)
        while not number and len(finished) < THREADS - 1:
            for disturb in (ks.synchronize, ks.release_memory, forget_bindings, partial(gc.collect, 1)):
                disturb()

    together(work)


@pytest.fixture(params=["pyopencl", "cupy", "cupy per thread", "torch"])
def new_stream(request, device):
    """Makes a stream, and gives it with what makes it its library's current one."""
    if (request.param == "pyopencl") != (device.limits.backend == "opencl"):
        pytest.skip(f"needs a device that {request.param} reaches")
    library = pytest.importorskip(request.param.split()[0])
    if request.param == "pyopencl":
        return lambda: (library.CommandQueue(device.queue.context.handle), nullcontext())
    if request.param == "torch":
        return lambda: (stream := library.cuda.Stream(), library.cuda.stream(stream))
    if request.param == "cupy":
        return lambda: (stream := library.cuda.Stream(non_blocking=True), stream)
    return lambda: (library.cuda.Stream.ptds, library.cuda.Stream.ptds)


def own_arrays(stream):
    """How the stream's library uploads and downloads."""
    library = type(stream).__module__.partition(".")[0]
    if library == "torch":
        return lambda x: sys.modules["torch"].tensor(x, device="cuda"), lambda result: result.cpu().numpy()
    if library == "cupy":
        return sys.modules["cupy"].array, lambda result: result.get()
    return partial(sys.modules["pyopencl.array"].to_device, stream), lambda result: result.get()


def test_each_thread_has_a_stream_and_all_share_plans(new_stream):
    shared = shared_plans(ks.asarray)

    def work(number):
        stream, current = new_stream()
        if number % 2:
            churn(number, shared, ks.asarray, np.asarray, partial(ks.device, stream))
        else:
            churn(number, shared, *own_arrays(stream), lambda: current)

    together(work)


def test_an_array_passes_from_stream_to_stream_with_no_wait_on_the_host(new_stream):
    x, streams = random((1024, 1024)), [new_stream()[0] for _ in range(3)]
    array, pick = ks.asarray(x), Random(0)
    for _ in range(10 * ROUNDS):
        with ks.device(pick.choice(streams)):
            array = ks.transpose(array)  # the old one's memory is free for the next
            ks.copy(array[::-1], array)
            x = x.T[::-1]
    assert np.array_equal(array.numpy(), x)


def test_arrays_of_many_sizes_come_and_go_unharmed():
    def work(number):
        pick, held = Random(number), []
        for turn in range(10 * ROUNDS):
            size = int(2 ** pick.uniform(0, 21))
            held.append((array := ks.empty(size, "float32"), np.float32(THREADS * turn + number)))
            ks.copy(np.broadcast_to(held[-1][1], size), array)
            if len(held) > 8:
                array, mark = held.pop(pick.randrange(8))
                assert (array.numpy() == mark).all()

    together(work)


@contextmanager
def refused():
    with pytest.raises(ks.OutOfMemoryError, match=r"[\d,]{15,} bytes are needed"):
        yield


def test_work_goes_on_after_memory_runs_out():
    shared, one = shared_plans(ks.asarray), np.broadcast_to(np.float32(1), (IMPOSSIBLE, IMPOSSIBLE))

    def work(number):
        if number % 2:
            churn(number, shared, ks.asarray, np.asarray)
            return
        column = ks.asarray(one[:, :1])
        for _ in range(ROUNDS):
            with refused():
                ks.empty(one.shape, "float32")
            with refused():
                ks.matmul(column, column.T)
            assert ks.blas.asum(column[:, 0]).numpy() == IMPOSSIBLE

    together(work)
