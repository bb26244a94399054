import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import DLPackOnly, random

import kernsmith as ks
from kernsmith.arrays import dlpack


@pytest.mark.parametrize(
    "take",
    [
        lambda a: a[::2, 1:],
        lambda a: a[::-1, None, ..., -1],
        lambda a: a[2, 3, 4],
        lambda a: a[5:2],
        lambda a: a.T,
        lambda a: a.transpose(1, 0, 2)[1],
        lambda a: a.reshape(-1, 8),
        lambda a: a[1:].reshape((5, 2, -1)),
        lambda a: a[:, 1].view("complex64"),
    ],
)
def test_views_follow_numpy(take):
    x = random((6, 5, 8))
    view, expected = take(ks.asarray(x)), take(x)
    assert (view.shape, view.dtype, view.ndim, view.nbytes) == (
        expected.shape,
        expected.dtype,
        expected.ndim,
        expected.nbytes,
    )
    assert np.array_equal(view.numpy(), expected)


def test_a_sparse_view_is_read_in_pieces():
    x = random((300, 5000))
    assert np.array_equal(ks.asarray(x)[::-1, 7:9].numpy(), x[::-1, 7:9])


@pytest.mark.parametrize(
    ("take", "error", "message"),
    [
        (lambda a: a[[0, 1]], IndexError, "not by list"),
        (lambda a: a[True], IndexError, "not by bool"),
        (lambda a: a[4], IndexError, "out of bounds"),
        (lambda a: a.T.reshape(-1), ValueError, "ks.copy"),
        (lambda a: a.reshape(5), ValueError, "cannot reshape"),
        (lambda a: ks.empty((2, -1), "float32"), ValueError, "negative"),
        (lambda a: ks.copy(a.reshape(-1).view("uint8")[1:5].view("float32")), ValueError, "multiple of 4"),
    ],
)
def test_bad_views(take, error, message):
    with pytest.raises(error, match=message):
        take(ks.empty((4, 6), "float32"))


def test_an_upload_is_a_snapshot():
    x = random((9, 4))
    array, expected = ks.asarray(x[::-1, ::2]), x[::-1, ::2].copy()
    product = ks.matmul(x.T, array)
    original, x[...] = x.copy(), 0
    assert np.array_equal(array.numpy(), expected)
    assert np.allclose(product.numpy(), original.T @ expected, atol=1e-5)


def test_device_arrays_are_wrapped_without_a_copy(kind):
    original = kind.put(np.zeros((3, 4), "float32"))
    if kind.name in ("numpy", "torch-cpu") or (
        kind.name == "dlpack" and original.__dlpack_device__()[0] == 1
    ):
        pytest.skip("these are in host memory")
    ks.copy(np.ones(4, "float32"), ks.asarray(original)[1])
    ks.synchronize()
    assert kind.get(original).sum(axis=1).tolist() == [0, 4, 0]


def test_empty_like(kind):
    result = ks.empty((2, 3), "float16", like=kind.put(random(4)))
    assert type(result) is kind.result_type
    assert (kind.get(result).shape, kind.get(result).dtype) == ((2, 3), np.float16)


def test_dlpack_to_the_host():
    x = random((4, 6), "complex64")
    assert np.array_equal(np.from_dlpack(ks.asarray(x)[1:, ::2], device="cpu"), x[1:, ::2])


def test_dlpack_keeps_memory_alive_and_knows_bfloat16():
    x = random((4, 600), "bfloat16")
    wrapped = ks.asarray(DLPackOnly(ks.asarray(x)[::-1, 3:]))
    gc.collect()
    ks.asarray(np.zeros_like(x))
    assert np.array_equal(wrapped.numpy(), x[::-1, 3:])


def test_a_cpu_device_shares_its_memory_with_numpy(device):
    if device.type != "cpu":
        pytest.skip("needs a CPU device")
    array = ks.asarray(np.zeros(8, "float32"))
    np.from_dlpack(array[2:])[0] = 5
    assert array.numpy()[2] == 5
    x = random((600, 600))
    array = ks.asarray(x)
    assert np.array_equal(ks.transpose(array, out=np.from_dlpack(array)), x.T)


class Producer:
    """Of one capsule of host memory."""

    def __init__(self, capsule):
        self.__dlpack__, self.__dlpack_device__ = lambda **_: capsule, lambda: (1, 0)


def test_a_dlpack_copy_is_marked_and_lies_apart():
    x = random((4, 6))
    array = ks.asarray(x)[::-1, 1::2]
    capsules = [array.__dlpack__(max_version=(1, 0), copy=copy) for copy in (False, True)]
    assert [dlpack.open_capsule(each).flags.value for each in capsules] == [0, 2]
    duplicate = array._duplicate()
    ks.copy(np.zeros(3, "float32"), array[0])
    assert np.array_equal(duplicate.numpy(), x[::-1, 1::2])


def test_an_empty_array_is_exported_as_a_null_pointer():
    array = ks.empty((4, 6), "float32")[:, :0]
    capsule = array.__dlpack__()
    assert dlpack.open_capsule(capsule).tensor.data == 0
    assert ks.asarray(DLPackOnly(array)).shape == (4, 0)


def test_capsules_that_cannot_serve_are_refused():
    x = random(5)
    copy, used, newer = (x.__dlpack__(max_version=(1, 0)) for _ in range(3))
    dlpack.open_capsule(copy).mark_copied()
    with pytest.raises(ValueError, match="read-only"):
        ks.copy(x, Producer(copy))
    kept = np.from_dlpack(Producer(used))
    ctypes.c_uint32.from_address(dlpack._pointer_in(newer, b"dltensor_versioned")).value = 2
    for capsule, message in ((used, "not yet used"), (kept, "capsule"), (newer, "version 2")):
        with pytest.raises(BufferError, match=message):
            ks.copy(Producer(capsule))


def test_rocm_memory_is_refused_by_name():
    class Rocm:
        __dlpack__ = None

        def __dlpack_device__(self):
            return 10, 0

    with pytest.raises(ks.DeviceError, match="ROCm"):
        ks.copy(Rocm())


@pytest.mark.parametrize("nbytes", [(32 << 20) + 4, 70_000_004])
def test_large_host_arrays_arrive_whole_from_several_threads(device, nbytes):
    def round_trip(first):
        values = np.arange(first, first + nbytes // 4, dtype="int32")
        with ks.device(device):
            array, expected = ks.asarray(values), values.copy()
        values[:] = 0
        return np.array_equal(array.numpy(), expected)

    assert round_trip(0)
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(round_trip, range(1, 5)))
