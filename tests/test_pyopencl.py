import weakref
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from support import assert_product, assert_transform, random

import kernsmith as ks
from kernsmith.runtime import shedding
from kernsmith.runtime.opencl.context import OpenCLContext
from kernsmith.runtime.opencl.queue import OpenCLQueue, wrap_queue


@pytest.fixture
def context(opencl):
    return cl.Context([opencl.handle])


def test_offsets_and_strides_in_the_users_own_context(context):
    queue, x = cl.CommandQueue(context), random((9, 33), "complex64")
    result = ks.fft.fft(cl_array.to_device(queue, x)[np.int64(1) :: 2, 1:])
    assert (result.queue, result.context) == (queue, context)
    assert_transform(result.get(), x[1::2, 1:])


@pytest.mark.parametrize("earlier", [0, 2])
def test_work_waits_on_events_and_adds_its_own(context, earlier):
    queue, other, x = cl.CommandQueue(context), cl.CommandQueue(context), random((8, 16), "complex64")
    source, gate = cl_array.zeros(queue, x.shape, x.dtype), cl.UserEvent(context)
    plan = ks.plan(ks.fft.fft, source)
    for _ in range(earlier):
        plan(source)
    queue.finish()
    source.add_event(cl.enqueue_copy(other, source.data, x, wait_for=[gate], is_blocking=False))
    other.flush()
    try:
        results = [plan(source) for _ in range(20)]  # none of these may wait on the host
        event = results[-1].events[-1]
        assert event in source.events
        assert event.command_execution_status != cl.command_execution_status.COMPLETE
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert_transform(results[0].get(other), x)


def test_a_repeated_call_notices_what_changes(context):
    queue, other, x = cl.CommandQueue(context), cl.CommandQueue(context), random(64)
    source, target = cl_array.to_device(queue, x), cl_array.zeros(queue, 8, x.dtype)
    for view in (slice(8), slice(8), slice(4, 12), slice(5, 13), slice(0, 16, 2), slice(8)):
        assert np.array_equal(ks.copy(source[view], target).get(), x[view])
    locked = cl_array.Array(queue, 8, x.dtype, data=cl.Buffer(context, cl.mem_flags.READ_ONLY, 32))
    with pytest.raises(ValueError, match="read-only"):
        ks.copy(source[:8], locked)
    ks.copy(source[:8], target)
    assert ks.copy(source[:8].with_queue(other), target.with_queue(other)).events[-1].command_queue == other


def test_a_chosen_queue_takes_uploads_and_arrays_without_a_queue(context):
    queue, x = cl.CommandQueue(context), random((5, 5))
    homeless = cl_array.to_device(queue, x).with_queue(None)
    assert_product(ks.matmul(homeless, x).get(), x, x)
    with ks.device(queue):
        exported = ks.asarray(x)[1:].to_pyopencl()
        assert ks.copy(homeless).queue == exported.queue == queue
    assert np.array_equal(exported.get(), x[1:])


def test_an_out_of_order_queue_keeps_steps_in_order(context, opencl):
    flag = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if not opencl.handle.queue_properties & flag:
        pytest.skip("needs out-of-order queues")
    x = random((64, 240), "complex64")
    source = cl_array.to_device(cl.CommandQueue(context, properties=flag), x)
    plan = ks.plan(ks.fft.fft, source, config={"SPLIT": (4, 6, 10)})
    for result in [plan(source) for _ in range(5)]:
        assert_transform(result.get(), x)


def test_overlap_is_seen_through_a_sub_buffer(context):
    queue, x = cl.CommandQueue(context), random(1 << 16)
    whole = cl_array.to_device(queue, x)
    later = cl_array.Array(queue, (60000,), x.dtype, data=whole.data.get_sub_region(4096, 240000))
    assert ks.plan(ks.copy, whole[:60000], later).scratch_bytes
    assert np.array_equal(ks.copy(whole[:60000], later).get(), x[:60000])


def test_shared_virtual_memory(context, opencl):
    if "OpenCL 1" in opencl.handle.version or not opencl.handle.svm_capabilities:
        pytest.skip("needs shared virtual memory")
    queue, x = cl.CommandQueue(context), random((6, 8))
    array = cl_array.to_device(queue, x, allocator=cl.tools.SVMAllocator(context, queue=queue))
    assert np.array_equal(ks.transpose(array[1:]).get(), x[1:].T)
    assert np.array_equal(ks.asarray(array)[2:].numpy(), x[2:])


def test_two_contexts_are_refused(context):
    with pytest.raises(ks.DeviceError, match="another OpenCL context"):
        ks.copy(cl_array.zeros(cl.CommandQueue(context), 4, "float32"), ks.empty(4, "float32"))


@pytest.mark.parametrize("kept", [False, True])
def test_contexts_are_let_go_if_the_program_drops_them(opencl, monkeypatch, kept):
    monkeypatch.setattr(shedding, "TOLERATED", 1)
    monkeypatch.setattr(shedding, "_survivors", 0)
    seen, queues, x = [], [], random(50)
    for _ in range(4):
        context = cl.Context([opencl.handle])
        queues = [*queues * kept, (cl.CommandQueue(context), context)]
        with ks.device(queues[-1][0]):
            assert np.array_equal(ks.transpose(x), x)
        assert np.array_equal(ks.copy(cl_array.to_device(queues[-1][0], x)).get(), x)
        seen.append(weakref.ref(wrap_queue(queues[-1][0]).context))
        shedding._survivors *= kept
    assert [each() is not None for each in seen] == [kept] * 3 + [True]


def failure(code):
    return cl.RuntimeError(cl._cl._ErrorRecord("a command", code, ""))


@pytest.mark.parametrize(
    ("code", "error"),
    [("MEM_OBJECT_ALLOCATION_FAILURE", ks.OutOfMemoryError), ("OUT_OF_RESOURCES", ks.DeviceError)],
)
def test_a_launch_that_fails_raises_by_its_code_and_waits_for_the_hosts_arrays(
    opencl, monkeypatch, code, error
):
    x, enqueue, events = random((4096, 240), "complex64"), cl.enqueue_nd_range_kernel, []
    plan = ks.plan(ks.fft.fft, x, config={"SPLIT": (12, 20)})

    def fail_second(*arguments):
        if events:
            raise failure(getattr(cl.status_code, code))
        events.append(enqueue(*arguments))
        return events[0]

    with monkeypatch.context() as patch, pytest.raises(error, match=code) as raised:
        patch.setattr(cl, "enqueue_nd_range_kernel", fail_second)
        plan(x)
    assert (raised.type, events[0].command_execution_status) == (error, cl.command_execution_status.COMPLETE)
    assert_transform(plan(x), x)


def test_every_queues_pool_is_emptied_before_memory_runs_out(context, monkeypatch):
    queue, other, make = cl.CommandQueue(context), cl.CommandQueue(context), cl.Buffer
    with ks.device(other):
        pool = ks.empty(1000, "float32")._storage.queue.pool

    def scarce(*arguments, **keywords):
        if pool.held_blocks:
            raise failure(cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE)
        return make(*arguments, **keywords)

    assert pool.held_blocks
    monkeypatch.setattr(cl, "Buffer", scarce)
    with ks.device(queue):
        assert ks.asarray([1.0, 2.0]).shape == (2,)


@pytest.mark.filterwarnings("error")
def test_a_queue_of_nvidias_takes_its_memory_without_a_warning(opencl):
    handle = opencl.queue.handle
    context = OpenCLContext(replace(opencl, vendor="NVIDIA"), handle.context, handle.device)
    queue, data = OpenCLQueue(context, handle), np.arange(100, dtype="uint8")
    block, sent = queue.allocate(data.nbytes), queue.upload(data)
    queue.copy(sent.address, block.address, data.nbytes)
    queue.download(block.address, found := np.zeros_like(data))
    assert np.array_equal(found, data)
