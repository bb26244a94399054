"""Real, cosine and many-dimensional transforms, and the helpers."""

import inspect
from math import prod

import numpy as np
import pytest
import scipy.fft
from drawn import check_fft
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, assert_like_scipy, random

import kernsmith as ks

GROUPS = [
    "rfft ihfft",
    "irfft hfft",
    "dct idct dst idst",
    "fftn ifftn",
    "rfftn irfftn hfftn ihfftn",
    "dctn idstn",
]
NAMES = [
    name for name in ks.fft.__all__ if getattr(getattr(ks.fft, name), "__module__", "").endswith("transforms")
]


@pytest.mark.parametrize("names", GROUPS)
@given(data=st.data())
def test_any_layout_and_config(any_limits, names, data):
    check_fft(data.draw, any_limits, longest=1000, names=names.split())


@pytest.mark.parametrize("name", NAMES)
def test_each_has_scipys_signature_type_and_values(name):
    ours, theirs = (inspect.signature(getattr(each, name)).parameters for each in (ks.fft, scipy.fft))
    assert [(each.name, each.default) for each in ours.values()][: len(theirs)] == [
        (each.name, each.default) for each in theirs.values()
    ]
    x = random((5, 9, 12), "complex64" if name.startswith(("irfft", "hfft")) else "float32")
    result = getattr(ks.fft, name)(x)
    assert result.dtype == getattr(scipy.fft, name)(x).dtype
    assert_like_scipy(name, result, x)


@pytest.mark.parametrize("length", [1, 2, 3, 34, 67, 149, 1000, 4095, 3 * 10007, 1 << 17, 3**11])
def test_real_lengths(any_limits, length):
    x, half = random((2 + 300 // length, length)), random((2 + 300 // length, length // 2 + 1), "complex64")
    assert_like_scipy("rfft", ks.fft.rfft(x), x)
    assert_like_scipy("irfft", ks.fft.irfft(half, length), half, n=length)


@pytest.mark.parametrize("name", ["dct", "dst"])
@pytest.mark.parametrize("number", [1, 2, 3, 4])
@pytest.mark.parametrize("length", [2, 7, 64, 101, 40000])
def test_cosine_lengths(name, number, length):
    x = random((2 + 300 // length, length), "float64")
    options = {"type": number, "norm": "ortho" if length % 2 else None}
    assert_like_scipy(name, getattr(ks.fft, name)(x, **options), x, **options)


def test_a_cosine_transform_of_complex_points_in_place():
    x = random((6, 10, 12), "complex64")
    array = ks.asarray(x)
    assert ks.plan(ks.fft.dctn, array, out=array).scratch_bytes == 0
    assert_like_scipy("dctn", ks.fft.dctn(array, out=array).numpy(), x)


@pytest.mark.parametrize(
    "shape", [(40, 134, 168), (143, 143), (32, 32, 32), (2, 3, 2, 5, 2, 4), (1, 7, 1), (3, 20000)]
)
def test_all_axes(any_limits, shape):
    x = random((2, *shape), "complex64")
    axes = tuple(range(1, x.ndim))
    assert_like_scipy("fftn", ks.fft.fftn(x, axes=axes), x, axes=axes)
    assert_like_scipy("rfftn", ks.fft.rfftn(x.real, axes=axes), x.real, axes=axes)


@pytest.mark.parametrize("shape", [(16, 16), (8, 8, 8)])
def test_small_transforms_stay_on_chip(shape):
    x, axes = ks.empty((99, *shape), "float32"), range(1, len(shape) + 1)
    assert [len(ks.plan(each, x, axes=axes).steps) for each in (ks.fft.fftn, ks.fft.rfftn)] == [1, 1]


def test_two_real_points():
    assert np.array_equal(ks.fft.rfft([0.1, 0.7]), [0.1 + 0.7, 0.1 - 0.7])


def test_the_last_of_the_axes_is_halved():
    x = random((3, 2))
    result = ks.fft.rfftn(x, s=(3, 2), axes=(1, 0))
    assert result.shape == (2, 3)
    assert_like_scipy("rfftn", result, x, 3, s=(3, 2), axes=(1, 0))


@pytest.mark.parametrize("config", [None, {"INNER": 1}, {"RADICES": (3, 4, 10)}])
def test_a_spectrum_that_is_not_hermitian_is_read_as_scipy_reads_it(config):
    x = random((9, 12, 6), "complex64")
    array = ks.asarray(x)
    assert_like_scipy("irfft2", ks.plan(ks.fft.irfft2, array, config=config)(array).numpy(), x)
    assert np.array_equal(array.numpy(), x)


@pytest.mark.parametrize("length", [16, 46, 134])
def test_the_imaginary_parts_of_the_ends_are_not_used(length):
    x = random((9, length // 2 + 1), "complex64")
    x.imag[:, [0, -1]] = np.nan
    assert_like_scipy("irfft", ks.fft.irfft(x), np.nan_to_num(x))


@pytest.mark.parametrize("name", ["rfft", "dct"])
@pytest.mark.parametrize("length", [45, 67])
def test_a_nan_stays_in_its_row(name, length):
    x = random((21, length))
    x[5, 3] = np.nan
    result = getattr(ks.fft, name)(x)
    assert np.isnan(result[5]).all()
    assert_like_scipy(name, np.delete(result, 5, 0), np.delete(x, 5, 0))


@pytest.mark.parametrize(
    ("name", "shape"), [("rfft", (300, 90)), ("rfft", (3, 1 << 17)), ("rfft2", (3, 600, 500))]
)
def test_real_transforms_in_padded_rows(any_limits, name, shape):
    *outer, n = shape
    x = random((*outer, n + 2))
    padded = ks.asarray(x)
    points, spectrum = padded[..., :n], padded.view("complex64")
    there, back = (
        ks.plan(getattr(ks.fft, each), source, out=target)
        for each, source, target in ((name, points, spectrum), ("i" + name, spectrum, points))
    )
    assert not any("copy" in step.name for step in there.steps + back.steps)
    assert max(there.scratch_bytes, back.scratch_bytes) <= 1.1 * x.nbytes * (len(back.steps) > 1)
    assert_like_scipy(name, half := there(points, out=spectrum).numpy(), x[..., :n])
    assert_like_scipy("i" + name, back(spectrum, out=points).numpy(), half)


def test_a_large_real_transform_in_place_needs_no_more_than_its_array():
    padded = ks.empty((8192, 8194), "float32")
    assert (
        ks.plan(ks.fft.rfft2, padded[:, :8192], out=padded.view("complex64")).scratch_bytes <= padded.nbytes
    )


def test_padding_makes_no_copy_and_skips_rows_of_zeros():
    x = random((3, 20, 30), "complex64")
    plan = ks.plan(ks.fft.fft2, x, (400, 500), config={"INNER": 1})
    assert (len(plan.steps), plan.scratch_bytes) == (2, 0)
    assert plan.steps[0].groups <= 3 * 20
    assert_like_scipy("fft2", plan(x), x, s=(400, 500))


def test_no_axes_and_no_rows():
    x = random((3, 4))
    assert np.array_equal(ks.fft.fftn(x, axes=()), x)
    assert ks.fft.rfft2(np.empty((0, 4, 6), "float32")).shape == (0, 4, 4)


@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("rfft", "complex64", {}),
        ("irfft", "complex64", {"axis": 1}),
        ("irfftn", "complex64", {"axes": ()}),
        ("fftn", "float32", {"axes": (0, -3)}),
        ("fftn", "float32", {"axes": (3,)}),
        ("fftn", "float32", {"axes": (0.5,)}),
        ("fftn", "float32", {"s": (2, 2, 2, 2)}),
        ("fft2", "float32", {"s": (2,)}),
        ("fft2", "float32", {"s": (2, -2)}),
        ("fft", "float32", {"axis": 3}),
        ("dct", "float32", {"type": 5}),
        ("dct", "float32", {"type": 1, "axis": 1}),
        ("dstn", "float32", {"norm": "unit"}),
        ("fftshift", "float32", {"axes": 3}),
    ],
)
def test_bad_arguments_raise_what_scipy_raises(name, dtype, options):
    x = random((4, 1, 6), dtype)
    with pytest.raises(Exception) as theirs:
        getattr(scipy.fft, name)(x, **options)
    with pytest.raises(theirs.type):
        getattr(ks.fft, name)(x, **options)


@pytest.mark.parametrize("axes", [None, 1, (0, 2), (-1, -1), ()])
@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_shifts(name, axes):
    x = random((5, 6, 7, 1, 4), "int16")[:, ::-1]
    array, expected = ks.asarray(x), np.roll(x, 0) if axes == () else getattr(np.fft, name)(x, axes)
    assert np.array_equal(getattr(ks.fft, name)(x, axes), expected)
    assert np.array_equal(getattr(ks.fft, name)(array, axes, out=array).numpy(), expected)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(name, kind):
    result = getattr(ks.fft, name)(9, 0.1, like=kind.put(random(2)))
    assert type(result) is kind.result_type
    assert np.array_equal(kind.get(result), getattr(np.fft, name)(9, 0.1))


@pytest.mark.parametrize("real", [False, True])
def test_fast_lengths(real):
    for target in [*range(300), 10**9 + 7, 2**40 + 1]:
        assert ks.fft.next_fast_len(target, real) == scipy.fft.next_fast_len(target, real)
        assert ks.fft.prev_fast_len(target, real) == scipy.fft.prev_fast_len(target, real)


def test_half_storage():
    x = random((20, 33), "float16")
    result = ks.fft.irfft(ks.fft.Planar(x, x[::-1]), dtype="float16")
    assert result.dtype == np.float16
    assert_close(result, scipy.fft.irfft(x.astype(float) + 1j * x[::-1]), 1)
    with pytest.raises(TypeError, match="Planar"):
        ks.fft.fft(x, dtype="float16")


@pytest.mark.parametrize("name", ["rfft", "ihfft", "irfft", "dct", "idct", "dst", "idst"])
@pytest.mark.parametrize(("radices", "rows", "threads"), [((12, 5), 3, 32), ((15,), 7, 4), ((1, 9, 7), 1, 8)])
def test_gathered_results_in_packed_rows(any_limits, name, radices, rows, threads):
    x, n = random((20, 64)), prod(radices)
    config = {"RADICES": radices, "ROWS": rows, "THREADS": threads, "GATHER": 1}
    plan = ks.plan(getattr(ks.fft, name), x, n=n, config=config)
    assert "tile" in plan.steps[0].source(any_limits.limits).text
    assert_like_scipy(name, plan(x), x, n=n)


def test_long_rows_need_little_scratch_beside_the_spectrum():
    spectrum = ks.empty((64, 2**18 + 1), "complex64")
    assert ks.plan(ks.fft.irfft2, spectrum).scratch_bytes <= 1.1 * spectrum.nbytes


def test_half_a_spectrum_of_one_column():
    x = random((64, 1), "complex64")
    assert_like_scipy("irfft2", ks.fft.irfft2(x), x)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "ihfftn"])
@pytest.mark.parametrize(
    ("s", "inner", "split"), [((12, 9), 1, (3, 4)), ((6, 10, 8), 1, (5, 2)), ((15, 4, 7), 2, (3, 5))]
)
def test_two_passes_share_a_dimension(any_limits, name, s, inner, split):
    x = random((3, 7, 11, 8))
    options = {"s": s, "axes": range(4 - len(s), 4), "norm": "ortho"}
    weigh, config = (lambda v, i: v * (1 + i[-2] % 2)), {"INNER": inner, "SPLIT": split}
    plan = ks.plan(getattr(ks.fft, name), x, **options, load=weigh, store=weigh, config=config)
    assert (len(plan.steps), plan.scratch_bytes) == (2, 0)
    result = plan(x)
    result = result / (1 + np.arange(s[-2], dtype="f")[:, None] % 2)
    assert_like_scipy(name, result, weigh(x, np.indices(x.shape)), **options)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_cube_takes_two_passes_on_a_small_device(device, in_place):
    x = random((48, 96, 96), "complex64")
    with ks.device(
        device.restricted(max_threads=256, shared_bytes=16384, simd_bytes=0, architecture="generic")
    ):
        array = ks.asarray(x)
        out = array if in_place else ks.empty(x.shape, x.dtype)
        plan = ks.plan(ks.fft.fftn, array, out=out)
        assert (len(plan.steps), plan.scratch_bytes) == (2, in_place * x.nbytes)
        assert_like_scipy("fftn", plan(array, out=out).numpy(), x)
