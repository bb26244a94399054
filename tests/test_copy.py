from itertools import permutations

import numpy as np
import pytest
from drawn import check_copy
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, plain, random

import kernsmith as ks


@given(data=st.data())
def test_any_layout_and_config(any_limits, data):
    check_copy(data.draw, any_limits)


@pytest.mark.parametrize("axes", list(permutations(range(3))))
@pytest.mark.parametrize("shape", [(3, 130, 70), (64, 2, 128)])
def test_every_axis_order(any_limits, shape, axes):
    x = random(shape)
    result = ks.transpose(ks.asarray(x), axes)
    assert result.strides == np.empty(result.shape, x.dtype).strides
    assert np.array_equal(result.numpy(), x.transpose(axes))


@pytest.mark.parametrize("dtype", [*FLOATS, "bool", "int16", "uint64"])
def test_every_bit_pattern_survives(dtype):
    bits = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, (67, 80 * 16), np.uint8)
    x = bits.view(dtype)
    assert ks.transpose(x).tobytes() == x.T.tobytes()
    assert ks.copy(x[:, 1:]).tobytes() == x[:, 1:].tobytes()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_half_widens_exactly(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    assert np.array_equal(ks.copy(x, np.empty(x.shape, "float32")), x.astype("float32"), equal_nan=True)


def test_clblast_parameters_set_the_launch():
    x, config = random((256, 512)), {"COPY_DIMX": 16, "COPY_DIMY": 8, "COPY_VW": 4, "COPY_WPT": 2}
    source, target = ks.asarray(x)[:, :256], plain(2).put(np.zeros((256, 256), "float32"))
    plan = ks.plan(ks.copy, source, target.array, config=config)
    (step,) = plan.steps
    assert (step.threads, step.groups) == (16 * 8, 256 // (16 * 4) * 256 // (8 * 2))
    assert plan.scratch_bytes == 0
    plan(source, target.array)
    assert np.array_equal(target.result(), x[:, :256])


def test_many_short_axes():
    x, axes = random((2, 3) * 5), (3, 7, 0, 9, 1, 5, 8, 2, 6, 4)
    assert np.array_equal(ks.transpose(x, axes), x.transpose(axes))


@pytest.mark.parametrize(
    ("axes", "error", "message"),
    [
        ((0,), ValueError, "each of the 2 axes"),
        ((0, 0), ValueError, "repeated"),
        ((0, 2), IndexError, "out of bounds"),
        ((0.0, 1), TypeError, "integers"),
    ],
)
def test_bad_axes(axes, error, message):
    with pytest.raises(error, match=message):
        ks.transpose(random((2, 3)), axes)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_skewed_tiles(any_limits, dtype):
    x, target = random((2, 131, 70), dtype), plain(3).put(np.zeros((2, 70, 131), dtype))
    config = {"COPY_DIMX": 64, "COPY_VW": 4, "TILE_X": 32, "TILE_Y": 16, "SKEW": 1}
    ks.plan(ks.transpose, x, (0, 2, 1), target.array, config=config)(x, target.array)
    assert np.array_equal(target.result(), x.mT)
