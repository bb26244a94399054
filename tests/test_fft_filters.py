import numpy as np
import pytest
import scipy.fft
import scipy.signal
from drawn import check_convolve, check_filter
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, assert_convolution, is_smooth, random

import kernsmith as ks


def filtered(x, response, axes=-1):
    return scipy.fft.ifftn(scipy.fft.fftn(x.astype(complex), axes=axes) * response, axes=axes)


@given(data=st.data())
def test_a_filter_with_any_layout_and_config(any_limits, data):
    check_filter(data.draw, any_limits, longest=1000)


@given(data=st.data())
def test_a_convolution_with_any_layout_and_config(any_limits, data):
    check_convolve(data.draw, any_limits)


def test_a_filter_on_both_sides_of_where_passes_begin(any_limits):
    counts = set()
    for length in (1, 67, 2048, 2187, 4096, 4116, 8191, 32768, 33075, 1 << 18, 300000):
        x, response = random((2 + 99 // length, length), "complex64"), random(length, "complex64", 1)
        plan = ks.plan(ks.fft.filter, x, response)
        counts.add(len(plan.steps))
        assert_close(plan(x, response), filtered(x, response), length**2, 1 if is_smooth(length) else 3)
    assert {1, 3} <= counts


def test_a_bank_of_filters_with_callbacks():
    x, bank = random((6, 40)), random((3, 1, 40), "complex64", 1)
    result = ks.fft.filter(x, bank, load=lambda v, i: v + i[0], store=lambda v, i: v.real * i[0])
    exact = filtered(x + np.arange(6)[:, None], bank).real * np.arange(3)[:, None, None]
    assert_close(result, exact, 40**2)


def test_a_filter_in_place(kind):
    x, response = random((30, 36), "complex64"), random((30, 1), seed=1)
    array = kind.put(x)
    assert ks.fft.filter(array, kind.put(response), axes=(0, 1), out=array) is array
    assert_close(kind.get(array), filtered(x, response, (0, 1)), x.size**2)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((200000,), (129,)),
        ((30,), (50000,)),
        ((70000,), (60000,)),
        ((500, 700), (9, 11)),
        ((300, 200), (150, 199)),
    ],
)
def test_large_convolutions(first, second, mode):
    a, b = random(first), random(second, seed=1)
    assert_convolution(ks.fft.convolve(a, b, mode), a, b, mode)


def test_a_short_filter_takes_one_pass_and_little_scratch():
    plan = ks.plan(ks.fft.convolve, ks.empty(1 << 22, "float32"), ks.empty(101, "float32"))
    assert (len(plan.steps), plan.scratch_bytes < 1 << 16) == (2, True)


@pytest.mark.parametrize(("a", "b"), [(2.0, 3), ([], [1.0]), ([1, 2, 3], [0, 1]), ([[1j]], [[1, 2], [3, 4]])])
def test_degenerate_convolutions(a, b):
    result, expected = ks.fft.convolve(a, b), scipy.signal.fftconvolve(a, b)
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result, expected, atol=1e-15)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((3,), {}, "dimensionality"),
        ((3, 6), {"mode": "valid"}, "at least as large"),
        ((3, 6), {"mode": "FULL"}, "mode"),
        ((3, 6), {"axes": 1}, "incompatible"),
        ((3, 6), {"axes": ()}, "empty"),
        ((3, 6), {"axes": (0, 0)}, "unique"),
        ((3, 6), {"axes": 2}, "exceeds"),
    ],
)
def test_bad_convolutions_raise_what_scipy_raises(shape, options, message):
    for convolve in (scipy.signal.fftconvolve, ks.fft.convolve):
        with pytest.raises(ValueError, match=f"(?i){message}"):
            convolve(random((4, 5)), random(shape), **options)


@pytest.mark.parametrize(("own", "other"), [((4, 5), (4,)), ((4, 1), (5,))])
def test_a_response_must_fit_the_spectrum(own, other):
    with pytest.raises(ValueError, match="does not broadcast"):
        ks.fft.filter(random(own), random(other))


@pytest.mark.parametrize("batch", [(1, 11), (2, 1)])
def test_many_filters_are_done_a_few_at_a_time(monkeypatch, batch):
    monkeypatch.setattr("kernsmith.kernels.fft.passes.MOST_SCRATCH", 2000)
    a, b = random((*batch, 90)), random((2, 11, 40), seed=1)
    plan = ks.plan(ks.fft.convolve, a, b, axes=2)
    assert plan.scratch_bytes <= 2000
    assert_convolution(plan(a, b), a, b, axes=2)
