"""What holds for any operation, whichever library its arrays come from."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from support import assert_product, assert_transform, random

import kernsmith as ks

SIDE = 24


@dataclass
class Op:
    function: object
    inputs: int
    check: object

    def __call__(self, x, **options):
        return self.function(*[x] * self.inputs, **options)

    def plan(self, x, **options):
        return ks.plan(self.function, *[x] * self.inputs, **options)


OPS = {
    "copy": Op(ks.copy, 1, np.testing.assert_array_equal),
    "transpose": Op(ks.transpose, 1, lambda result, x: np.testing.assert_array_equal(result, x.T)),
    "matmul": Op(ks.matmul, 2, lambda result, x: assert_product(result, x, x)),
    "fft": Op(ks.fft.fft, 1, assert_transform),
}


@pytest.fixture(params=OPS)
def op(request):
    return OPS[request.param]


@pytest.fixture
def x():
    return random((SIDE, SIDE), "complex64")


def test_the_result_is_of_the_kind_given(op, kind, x):
    array = kind.put(x)
    result = op(array)
    assert type(result) is kind.result_type
    op.check(kind.get(result), x)
    assert np.array_equal(kind.get(array), x)


def test_out_is_written_and_returned(op, kind, x):
    out = kind.put(x * np.nan)
    assert op(kind.put(x), out=out) is out
    op.check(kind.get(out), x)


def test_the_output_decides_among_mixed_kinds(op, kind, x):
    out, host = kind.put(x * np.nan), x * np.nan
    assert op(x, out=out) is out
    assert op(kind.put(x), out=host) is host
    op.check(kind.get(out), x)
    op.check(host, x)


def test_the_first_device_operand_decides_otherwise(kind, x):
    result = ks.matmul(x, kind.put(x))
    on_host = kind.name == "torch-cpu" or (kind.name == "dlpack" and kind.put(x).__dlpack_device__()[0] == 1)
    assert type(result) is (np.ndarray if on_host else kind.result_type)
    assert_product(kind.get(result), x, x)


def test_in_place(op, kind, x):
    array = kind.put(x)
    op(array, out=array)
    op.check(kind.get(array), x)


def test_in_place_over_many_groups(op, any_limits):
    x = random((520, 520), "complex64")
    array = ks.asarray(x)
    op.check(op(array, out=array).numpy(), x)


@pytest.mark.parametrize("put", [np.array, ks.asarray])
@pytest.mark.parametrize("out", [np.s_[1:-1, 1:-1], np.s_[:SIDE, 1:-1], np.s_[SIDE - 1 :: -1, :SIDE]])
def test_an_output_that_overlaps_an_input(op, put, out):
    x = random((SIDE + 2, SIDE + 2), "complex64")
    base = put(x)
    op(base[:SIDE, :SIDE], out=base[out])
    op.check(np.asarray(base[out]), x[:SIDE, :SIDE])


@pytest.mark.parametrize(
    ("source", "target"), [(np.s_[:, :SIDE], np.s_[:, SIDE:]), (np.s_[:, ::2], np.s_[:, 1::2])]
)
def test_disjoint_blocks_cost_no_copy(op, source, target):
    x = random((SIDE, 2 * SIDE), "complex64")
    base = ks.asarray(x)
    assert op.plan(base[source], out=base[target]).scratch_bytes == 0
    op(base[source], out=base[target])
    op.check(base[target].numpy(), x[source])


def test_zero_strides_and_new_axes(op, x):
    repeated = np.broadcast_to(x[3], x.shape)
    op.check(op(repeated), repeated)
    op.check(op(ks.asarray(x)[:, None, 0][:1]).numpy(), x[:1, :1])


def test_complex_numbers_aligned_only_as_their_parts(op, x):
    parts = np.concatenate([[0], x.view("float32").ravel(), [0]], dtype="float32")
    source, target = (ks.asarray(parts)[1:-1].view("complex64").reshape(x.shape) for _ in range(2))
    op.check(op(source, out=target).numpy(), x)
    op.check(op(parts[1:-1].view("complex64").reshape(x.shape)), x)


@pytest.mark.parametrize("put", [np.array, ks.asarray])
def test_empty_arrays(put):
    empty = put(np.empty((0, 6), "float32"))
    assert ks.copy(empty).shape == (0, 6)
    assert ks.transpose(empty).shape == (6, 0)
    assert ks.matmul(empty, random((6, 2))).shape == (0, 2)
    assert (ks.fft.fft(empty).shape, ks.fft.fft(empty).dtype) == ((0, 6), np.complex64)
    with pytest.raises(ValueError, match="invalid number of data points"):
        ks.fft.fft(empty, axis=0)


def test_unusual_numpy_arrays(op, x):
    big_endian, record = x.astype(">c8"), np.zeros(x.shape, [("pad", "u1"), ("value", "c8")])
    record["value"], big_endian.flags.writeable = x, False
    for source in (big_endian, record["value"], x.tolist()):
        op.check(op(source), x)
    for out in (np.zeros(x.shape, ">c8"), record["value"][:, ::-1], np.zeros_like(x).T[::-1]):
        op.check(op(x, out=out).astype("complex64"), x)
    assert not record["pad"].any()


def test_a_wider_output_is_fine(op, x):
    op.check(op(x, out=np.empty(x.shape, "complex128")), x)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.broadcast_to(np.zeros((SIDE, SIDE), "complex64"), (SIDE, SIDE)), ValueError, "read-only"),
        (
            np.ndarray((SIDE, SIDE), "complex64", bytearray(1 << 14), 0, (16, 24)),
            ValueError,
            "overlaps itself",
        ),
        (np.zeros((SIDE, 1), "complex64"), ValueError, "shape"),
        (np.zeros((SIDE, SIDE), "float32"), TypeError, "cannot hold"),
        ([[0j] * SIDE] * SIDE, TypeError, "must be an array"),
    ],
)
def test_bad_outputs_are_refused_untouched(op, x, out, error, message):
    with pytest.raises(error, match=message):
        op(ks.asarray(x), out=out)
    assert not np.any(out)


@pytest.mark.parametrize("bad", ["text", None, np.zeros(3, object), np.zeros(3, "M8[s]"), np.ma.zeros(3)])
def test_bad_inputs_are_refused(op, bad):
    with pytest.raises(TypeError, match=r"array of numbers|not supported|mask"):
        op(bad)


def test_the_same_call_gives_the_same_bits(op, x):
    assert op(x).tobytes() == op(x).tobytes()


def test_threads(op):
    def work(seed):
        x = random((SIDE, SIDE), "complex64", seed)
        array = ks.asarray(x)
        results = [call(array) for _ in range(20) for call in (op, lambda array: plan(*[array] * op.inputs))]
        for result in results:
            op.check(result.numpy(), x)

    plan = op.plan(ks.empty((SIDE, SIDE), "complex64"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


def test_more_than_65535_batches():
    x = random((70001, 2, 4), "complex64")
    assert_product(ks.matmul(x, x.mT), x, x.mT)
    assert_transform(ks.fft.fft(x), x)
    assert np.array_equal(ks.transpose(x, (0, 2, 1)), x.mT)


def test_offsets_beyond_32_bits(op, x, device):
    """Rows so far apart that their offsets need 64 bits. The memory between them is never touched."""
    try:
        spread = ks.empty((SIDE, (1 << 32) // 8 // 11), "complex64")
    except ks.OutOfMemoryError:
        pytest.skip("needs 9 GB in one array")
    source, target = spread[:, :SIDE], spread[::-1, -SIDE:]
    ks.copy(x, source)
    assert op.plan(source, out=target).steps[-1].wide
    op.check(op(source, out=target).numpy(), x)


def test_more_than_2_to_the_31_elements(device):
    if device.type != "gpu" or device.memory < 1 << 35:
        pytest.skip("needs a GPU with 32 GB")
    row = random(1000, "float16")
    many = ks.copy(np.broadcast_to(row, (2_200_000, 1000)), ks.empty((2_200_000, 1000), "float16"))
    assert np.array_equal(ks.transpose(many)[:, -2:].numpy(), np.stack([row, row], axis=1))
    assert np.array_equal(ks.copy(many)[-1].numpy(), row)
    assert_product(ks.matmul(many, row)[-3:].numpy(), np.stack([row] * 3), row)
    assert_transform(ks.fft.fft(many)[-1].numpy(), row)


def test_running_out_of_memory_names_the_bytes(x):
    huge = np.broadcast_to(np.float32(1), (1 << 20, 1 << 20))
    with pytest.raises(
        ks.OutOfMemoryError, match=r"4,398,046,511,104 bytes are needed, and .*[\d,]+ are free"
    ):
        ks.matmul(ks.asarray(huge[:, :1]), huge[:1])
    assert_transform(ks.fft.fft(x), x)


def test_double_precision_is_refused_where_it_is_missing(op, device, x):
    with ks.device(device.restricted(fp64=False)), pytest.raises(ks.DeviceError, match="double precision"):
        op(x.astype("complex128"))


def test_arrays_on_different_devices_are_refused(device, x):
    with ks.device(device.restricted(max_threads=64)):
        elsewhere = ks.asarray(x)
    with pytest.raises(ks.DeviceError, match="does not move"):
        ks.matmul(ks.asarray(x), elsewhere)
