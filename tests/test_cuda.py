"""Streams, graphs and exchange with CuPy and PyTorch."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import DLPackOnly, InterfaceOnly, assert_product, assert_transform, random

import kernsmith as ks

cupy = pytest.importorskip("cupy")
torch = pytest.importorskip("torch")
replay = pytest.importorskip("kernsmith.runtime.cuda.replay")
pytestmark = pytest.mark.usefixtures("cuda")

WITH_SCRATCH = {"PADDED": 480, "SPLIT": (20, 24)}
X = random((64, 240), "complex64")


def stall():
    """Keep CuPy's current stream busy for about 0.2 s, so that work on any other would run too early."""
    source = 'extern "C" __global__ void stall() { for (auto t = clock64(); clock64() < t + 350000000;); }'
    cupy.RawKernel(source, "stall")((1,), (1,), ())


@pytest.mark.parametrize("wrap", [lambda x: x, ks.asarray, DLPackOnly, InterfaceOnly])
def test_work_is_ordered_on_a_cupy_stream_without_waiting(wrap):
    values, source, stream = cupy.array(X), cupy.zeros(X.shape, X.dtype), cupy.cuda.Stream(non_blocking=True)
    ks.fft.fft(wrap(source))
    cupy.cuda.Device().synchronize()
    with stream:
        stall()
        source[...] = values
        result = ks.fft.fft(wrap(source))
        assert not stream.done
        assert_transform(cupy.asnumpy(cupy.from_dlpack(result)), X)


def test_results_outlive_a_stream_that_was_only_named():
    source = cupy.array(X)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        result, wrapped = ks.fft.fft(InterfaceOnly(source)), ks.asarray(InterfaceOnly(source))
    ks.fft.fft(source)  # which makes kernsmith let go of CuPy's last stream
    gc.collect()
    assert_transform(result.numpy(), X)
    assert_transform(ks.fft.fft(wrapped).numpy(), X)


def test_work_is_ordered_on_a_torch_stream_without_waiting():
    values, stream = torch.tensor(X, device="cuda"), torch.cuda.Stream()
    source = torch.zeros_like(values)
    ks.fft.fft(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(350_000_000)
        source.copy_(values)
        result = ks.fft.fft(source)
        assert not stream.query()
        assert_transform(result.cpu().numpy(), X)


@pytest.mark.parametrize("make", [lambda: cupy.cuda.Stream(non_blocking=True), lambda: torch.cuda.Stream()])
def test_a_chosen_stream_is_ordered_with_each_arrays_own(make):
    source, out = cupy.zeros(X.shape, X.dtype), ks.empty(X.shape, X.dtype)
    ks.fft.fft(source, out=out)
    values = cupy.array(X)
    stall()
    source[...] = values
    with ks.device(make()):
        ks.fft.fft(source, out=out)
    assert_transform(out.numpy(), X)


def test_two_streams_share_a_plan_but_not_its_scratch():
    inputs = [random((4096, 240), "complex64", seed) for seed in range(2)]
    arrays, streams = [cupy.array(x) for x in inputs], [cupy.cuda.Stream(non_blocking=True) for _ in inputs]
    plan, results = ks.plan(ks.fft.fft, arrays[0], config=WITH_SCRATCH), []
    assert plan.scratch_bytes
    cupy.cuda.Device().synchronize()
    for _ in range(10):
        for array, stream in zip(arrays, streams, strict=True):
            with stream:
                results.append(plan(array))
    ks.synchronize()
    for number, result in enumerate(results):
        assert_transform(result.get(), inputs[number % 2])


@pytest.mark.parametrize("config", [None, WITH_SCRATCH])
def test_a_graph_outlives_its_plan_and_the_caches(config):
    source, graph = torch.zeros(X.shape, dtype=torch.complex64, device="cuda"), torch.cuda.CUDAGraph()
    plan, unrelated = ks.plan(ks.fft.ifft, source, norm="ortho", config=config), ks.empty(100, "float32")
    context = plan.device.queue.context
    with torch.cuda.graph(graph):
        result = plan(source)
        del unrelated
    del plan
    context._programs._held.clear()
    context._tables._held.clear()
    gc.collect()
    ks.release_memory()
    for scale in (1, 2):
        source.copy_(torch.tensor(X * scale))
        graph.replay()
        assert_transform(result.cpu().numpy(), X * scale, inverse=True, norm="ortho")


def test_streams_forked_within_a_capture_stay_ordered():
    values, side, graph = torch.tensor(X, device="cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    source, out, own = torch.zeros_like(values), torch.zeros_like(values), ks.empty(X.shape, X.dtype)
    ks.fft.fft(source, out=out)
    with torch.cuda.graph(graph):
        side.wait_stream(torch.cuda.current_stream())
        torch.cuda._sleep(50_000_000)
        source.copy_(values)
        with ks.device(side):
            ks.fft.fft(source, out=out)
        with pytest.raises(ks.DeviceError, match=r"ks\.device"):
            ks.fft.fft(source, out=own)
    graph.replay()
    assert_transform(out.cpu().numpy(), X)


def test_a_wrapped_tensors_memory_stays_when_the_tensor_moves_on():
    tensor = torch.tensor(X, device="cuda")
    wrapped = ks.asarray(tensor)
    tensor.data = torch.empty(0, dtype=tensor.dtype, device="cuda")
    torch.zeros(X.shape, dtype=tensor.dtype, device="cuda")
    assert np.array_equal(wrapped.numpy(), X)


def test_capture_runs_what_is_loaded_and_explains_the_rest():
    x = random((30, 30))
    a, own, stream = cupy.array(x), ks.asarray(x), cupy.cuda.Stream(non_blocking=True)
    out, fresh = ks.matmul(own, own), cupy.zeros((3, 1859), "complex64")
    ks.copy(np.zeros_like(x), out)
    ks.synchronize()
    with stream, ks.device(stream):
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        try:
            ks.matmul(a, own, out)
            with pytest.raises(ks.DeviceError, match="make the plan first"):
                ks.fft.ifft(fresh, norm="ortho", out=fresh)
            with pytest.raises(ks.DeviceError, match="host"):
                ks.matmul(a, x, out)
            with pytest.raises(ks.DeviceError, match="out="):
                ks.matmul(own, own)
        finally:
            graph = stream.end_capture()
    assert not out.numpy().any()
    graph.launch(stream)
    stream.synchronize()
    assert_product(out.numpy(), x, x)


def test_an_array_may_be_dropped_while_a_blocking_stream_is_captured():
    source, out, stream = cupy.array(X), cupy.zeros(X.shape, X.dtype), cupy.cuda.Stream()
    plan, unrelated = ks.plan(ks.copy, source, out), ks.empty(1 << 22, "float32")
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        try:
            plan(source, out)
            del unrelated
        finally:
            graph = stream.end_capture()
    graph.launch(stream)
    stream.synchronize()
    assert np.array_equal(out.get(), X)


def test_a_producer_that_names_no_stream_outlives_the_work_on_it():
    producer, out = InterfaceOnly(cupy.array(X)), ks.empty(X.shape, X.dtype)
    producer.__cuda_array_interface__["stream"], alive = None, weakref.ref(producer)
    ks.copy(producer, out)
    stall()
    ks.copy(producer, out)
    del producer
    assert alive()
    ks.synchronize()
    gc.collect()
    ks.synchronize()
    assert not alive()


@pytest.mark.parametrize(
    "consume",
    [cupy.asarray, cupy.from_dlpack, torch.from_dlpack, lambda x: torch.as_tensor(x, device="cuda")],
)
def test_exports_share_memory(consume):
    array = ks.asarray(np.zeros((4, 6), "float32"))
    consume(array[1:, ::2])[...] = 1
    assert array.numpy().sum(axis=0).tolist() == [3, 0] * 3


def test_bfloat16_crosses_dlpack():
    x = random((4, 6), "bfloat16")
    assert np.array_equal(torch.from_dlpack(ks.asarray(x)).float().cpu().numpy(), x.astype("float32"))


def test_a_thread_with_no_context_or_another():
    from cuda.bindings import driver

    source, out = ks.asarray(X), ks.empty(X.shape, X.dtype)
    plan = ks.plan(ks.fft.fft, source, out=out)

    def work(own_context):
        context = own_context and driver.cuCtxCreate(None, 0, 0)[1]
        ks.copy(np.zeros_like(X), out)
        result = plan(source, out=out).numpy()
        if own_context:
            assert int(driver.cuCtxGetCurrent()[1]) == int(context)
            driver.cuCtxDestroy(context)
        return result

    for own_context in (False, True):
        with ThreadPoolExecutor(1) as pool:
            assert_transform(pool.submit(work, own_context).result(), X)


def test_pinned_host_input_may_be_reused_at_once():
    import cupyx

    pinned, out = cupyx.empty_like_pinned(X), cupy.empty(X.shape, X.dtype)
    ks.copy(pinned, out)
    pinned[...] = X
    stall()
    ks.copy(pinned, out)
    pinned[...] = 0
    assert np.array_equal(out.get(), X)


def repeated(call):
    for _ in range(replay.REPEATS + 2):
        result = call()
    return result


@pytest.mark.parametrize("split", [1, 4])
def test_a_repeated_call_becomes_a_graph(split):
    a, b = random((40, 4000)), random((4000, 24), seed=1)
    x, y, outs = cupy.array(a), cupy.array(b), cupy.zeros((20, 40, 24), "float32")
    plan = ks.plan(ks.blas.gemm, x, y, outs[0], config={"SPLIT": split})
    for number, out in enumerate(outs):  # more than are kept
        for alpha in (2, number + 3):
            repeated(lambda: plan(x, y, out, alpha=alpha))  # noqa: B023
    assert len(plan._binding.schedule(None)._chain.inline.constants["graphs"]) == replay.MOST_KEPT
    for number, out in enumerate(outs):
        assert_product(out.get(), a, b, number + 3)
    x *= 2
    assert_product(plan(x, y, outs[-1], alpha=22).get(), 2 * a, b, 22)


def test_a_repeated_call_keeps_to_its_stream_and_can_be_captured():
    values, source, stream = cupy.array(X), cupy.zeros(X.shape, X.dtype), cupy.cuda.Stream(non_blocking=True)
    plan, out = ks.plan(ks.fft.fft, source, config=WITH_SCRATCH), cupy.zeros_like(source)
    cupy.cuda.Device().synchronize()
    with stream:
        repeated(lambda: plan(source, out=out))
        stall()
        source[...] = values
        assert_transform(plan(source, out=out).get(), X)
        stream.begin_capture()
        repeated(lambda: plan(source, out=out))
        graph = stream.end_capture()
        source *= 2
        graph.launch()
        assert_transform(out.get(), 2 * X)
