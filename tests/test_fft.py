import gc
from dataclasses import replace

import numpy as np
import pytest
import scipy.fft
from drawn import check_fft
from hypothesis import given
from hypothesis import strategies as st
from support import THOROUGH, assert_close, assert_transform, random

import kernsmith as ks
from kernsmith.bench.suites import SMOOTH_LENGTHS
from kernsmith.kernels.fft import passes

SAMPLE = {1, 2, 3146, 3718, 4095, 4096, *np.random.default_rng(0).choice(SMOOTH_LENGTHS, 16).tolist()}


def test_there_are_489_lengths():
    assert len(SMOOTH_LENGTHS) == 489


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("length", SMOOTH_LENGTHS if THOROUGH else sorted(SAMPLE))
def test_one_kernel_and_no_scratch(length, dtype):
    x = random((37 + 8192 // length, length), dtype, length)
    plan = ks.plan(ks.fft.fft, x)
    assert (len(plan.steps), plan.scratch_bytes) == (1, 0)
    assert_transform(plan(x), x)


@pytest.mark.parametrize("part", range(2))
@given(data=st.data())
def test_any_layout_and_config(any_limits, part, data):
    check_fft(data.draw, any_limits, longest=(200, 4096)[part])


ROUGH = [17, 61, 67, 149, 257, 289, 846, 1021, 2006, 3127, 4093, 4394, 10007, 67 * 1024]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("length", ROUGH)
def test_lengths_with_large_primes(length, dtype):
    x = random((3 + 2048 // length, length), dtype, length)
    assert_transform(ks.fft.fft(x), x)


@pytest.mark.parametrize("length", [4096, 4394, 3 * 5 * 7 * 11 * 13, 100000, 1 << 20, 100003])
def test_long_transforms(any_limits, length):
    x = random((2, length), "complex64")
    assert_transform(ks.fft.ifft(x), x, inverse=True)
    assert_transform(ks.fft.fft(x.T[:-5], length, axis=0), x.T[:-5], n=length, axis=0)


@pytest.mark.parametrize("split", [(6, 10), (3, 4, 5), (2, 2, 3, 5)])
@pytest.mark.parametrize("extent", [60, 50])
def test_passes_of_a_split(split, extent):
    x = random((7, extent), "complex128")
    plan = ks.plan(ks.fft.fft, x, 60, config={"SPLIT": split})
    assert (len(plan.steps), plan.scratch_bytes) == (len(split), 0)
    assert_transform(plan(x), x, n=60)


def test_a_split_in_place_takes_no_more_passes():
    x = random((7, 360), "complex64")
    array = ks.asarray(x)
    plan = ks.plan(ks.fft.fft, array, out=array, config={"SPLIT": (6, 6, 10)})
    assert (len(plan.steps), plan.scratch_bytes) == (3, x.nbytes)
    assert_transform(plan(array, out=array).numpy(), x)


@pytest.mark.parametrize("config", [{"SPLIT": (17, 2)}, {"PADDED": 72, "SPLIT": (8, 9)}])
def test_a_large_batch_is_chunked(monkeypatch, config):
    monkeypatch.setattr(passes, "MOST_SCRATCH", 3000)
    x, row = random((3, 40, 34), "complex64")[:, 1:], np.arange(39)[:, None]
    array = ks.asarray(x)
    plan = ks.plan(ks.fft.fft, array, out=array, store=lambda v, i: v * i[1], config=config)
    assert 0 < plan.scratch_bytes <= 3000
    assert_close(plan(array, out=array).numpy(), np.fft.fft(x.astype(complex)) * row, 34, 3)


def test_large_tables_do_not_pile_up(device):
    with ks.device(replace(device.restricted(), memory=32 << 20)) as small:
        for length in (40009, 40013, 40031, 40037, 40039):
            ks.fft.fft(random(length, "complex64"))
        gc.collect()
        assert sum(table.nbytes for table in small.queue.context._tables._alive.values()) < 3 << 20


def test_a_middle_axis_takes_one_kernel_and_no_copy():
    x = random((13, 256, 1024), "complex64")
    plan = ks.plan(ks.fft.fft, x, axis=1)
    assert (len(plan.steps), plan.scratch_bytes) == (1, 0)
    assert_transform(plan(x), x, axis=1)


def test_in_place_needs_no_scratch():
    x = random((50, 360), "complex64")
    array = ks.asarray(x)
    assert ks.plan(ks.fft.fft, array, out=array).scratch_bytes == 0
    assert ks.fft.fft(array, out=array) is array
    assert_transform(array.numpy(), x)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16", "bool"])
def test_real_input_gives_scipys_type(dtype):
    x = random((40, 12), dtype)
    result = ks.fft.fft(x)
    assert result.dtype == scipy.fft.fft(x).dtype
    assert_transform(result, x)


def test_an_impulse_and_a_constant_are_exact():
    assert np.array_equal(ks.fft.fft([1.0] + [0.0] * 63), np.ones(64))
    assert np.array_equal(ks.fft.ifft(np.ones(64)), np.eye(64)[0])


def test_a_nan_stays_in_its_row():
    x = random((21, 45), "complex64")
    x[20, 3] = x[4, 44] = np.nan
    result, others = ks.fft.fft(x), [row for row in range(20) if row != 4]
    assert np.isnan(result[[4, 20]]).all()
    assert_transform(result[others], x[others])


def test_a_length_is_read_at_each_call():
    x, n = ks.asarray(random(8)), np.array(8)
    assert ks.fft.fft(x, n).shape == (8,)
    n += 8
    assert ks.fft.fft(x, n).shape == (16,)
    with pytest.raises(TypeError, match="integer"):
        ks.fft.fft(x, 16.0)


def test_nothing_is_padded_to_zeros():
    assert np.array_equal(ks.fft.fft(np.empty((3, 0), "complex64"), n=4), np.zeros((3, 4)))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"workers": 0}, ValueError, "workers"),
        ({"plan": 1}, NotImplementedError, "plan"),
        ({"n": 0}, ValueError, "invalid number of data points"),
        ({"n": 2**70}, ValueError, "past the limit"),
        ({"n": 2.5}, TypeError, "n must be an integer"),
        ({"axis": 2}, IndexError, "out of bounds"),
        ({"axis": [0]}, TypeError, "axis must be an integer"),
        ({"norm": "none"}, ValueError, "norm"),
        ({"config": {"RADICES": (4, 4)}}, ks.ConfigError, "product of RADICES"),
        ({"config": {"RADICES": (2, 1, 4)}}, ks.ConfigError, "first or last"),
        ({"config": {"RADICES": (2, 4), "ROWS": 65536}}, ks.ConfigError, "local memory"),
        ({"config": {"SPLIT": (2, 2)}}, ks.ConfigError, "product of SPLIT"),
        ({"config": {"PADDED": 12}}, ks.ConfigError, "PADDED is from 14"),
        ({"config": {"PADDED": 17}}, ks.ConfigError, "no prime factor"),
        ({"config": {"RADICES": (1, 8, 1), "RADER": (7,)}}, ks.ConfigError, "odd prime"),
        ({"config": {"INNER": 1}}, ks.ConfigError, "INNER"),
        ({"config": {"CLUSTER": 9}}, ks.ConfigError, "CLUSTER"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        ks.plan(ks.fft.fft, random((2, 8), "complex64"), **options)


@pytest.mark.parametrize("lanes", [2, 8])
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_columns_side_by_side_in_a_cpus_lanes(device, lanes, order):
    """Some vectors straddle the end of the inner axis, and the input's may be another than the output's."""
    if not device.limits.is_cpu:
        pytest.skip("needs a CPU")
    x = np.ascontiguousarray(random((24, 5, 11), "complex64").transpose(order)).transpose(order)
    source, out = ks.asarray(x), ks.empty((24, 5, 12), "complex64")[..., :11]
    ks.plan(ks.fft.fft, source, axis=0, out=out, config={"LANES": lanes})(source, out=out)
    assert_transform(out.numpy(), x, axis=0)
