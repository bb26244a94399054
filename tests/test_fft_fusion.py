"""Planar arrays, scales and callbacks."""

import numpy as np
import pytest
import scipy.fft
from support import assert_close, assert_transform, random

import kernsmith as ks
from kernsmith.fft import Planar

m = ks.math
CONFIGS = [None, {"SPLIT": (3, 4, 5)}, {"PADDED": 128}, {"PADDED": 128, "SPLIT": (16, 8)}]


def on_host(function, values, *arguments):
    return function(values.astype(np.result_type(values, float)), tuple(np.indices(values.shape)), *arguments)


def test_samples_to_power_in_one_pass(kind):
    iq, window = random((40, 96, 2), "int8"), random(96, seed=1)
    plan = ks.plan(
        ks.fft.fft,
        planar := Planar(kind.put(iq[..., 0].copy()), kind.put(iq[..., 1].copy())),
        dtype="complex64",
        load=(lambda v, i, w: v * w[i[-1]], kind.put(window)),
        store=lambda v, i: m.abs(v) ** 2,
    )
    result = plan(planar)
    assert (len(plan.steps), plan.scratch_bytes, type(result)) == (1, 0, kind.result_type)
    assert kind.get(result).dtype == np.float32
    assert_close(kind.get(result), abs(np.fft.fft((iq @ [1, 1j]) * window)) ** 2, 96, 2)


@pytest.mark.parametrize("config", CONFIGS)
def test_a_planar_output(kind, config):
    x = random((9, 60), "complex64")
    out = Planar(kind.put(x.real * np.nan), kind.put(x.real * np.nan))
    assert ks.plan(ks.fft.fft, x, out=out, config=config)(x, out=out) is out
    assert_transform(kind.get(out.real) + 1j * kind.get(out.imag), x, factor=3)


@pytest.mark.parametrize("put", [np.array, ks.asarray])
@pytest.mark.parametrize("order", [1, -1])
def test_planes_in_place_and_exchanged(put, order):
    x = random((700, 60, 2))
    array = put(x)
    planes = array[..., 0], array[..., 1]
    out = Planar(*planes[::order])
    assert ks.fft.fft2(Planar(*planes), out=out) is out
    assert_close(
        np.asarray(out.real) + 1j * np.asarray(out.imag), np.fft.fft2(x.astype(float) @ [1, 1j]), 42000
    )


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "dct"])
def test_the_order_is_load_pad_transform_scale_store(any_limits, name, config):
    x, w = random((4, 23, 5), "complex64" if name == "irfft" else "float32"), random((4, 23), seed=1)
    options = {"n": 60, "axis": 1, "norm": "ortho"}

    def load(v, i, w, offset):
        return v * w[i[:2]] + i[2] + offset

    def store(v, i):
        return v + (i[0] - i[1]) / 8 * i[-1]

    plan = ks.plan(
        getattr(ks.fft, name), x, **options, scale=-3, load=(load, w, 0.5), store=store, config=config
    )
    exact = on_host(store, -3 * getattr(scipy.fft, name)(on_host(load, x, w, 0.5), **options))
    assert_close(plan(x), exact, 60, 3)
    assert any_limits.limits.fp64 or all("double" not in s.source(any_limits.limits).text for s in plan.steps)


@pytest.mark.parametrize("config", [None, {"INNER": 1}])
@pytest.mark.parametrize("name", ["ifftn", "rfftn", "irfftn"])
def test_callbacks_see_each_axis_of_many(name, config):
    x, axes = random((6, 3, 10)), (2, 0)

    def mix(v, i):
        return v * (-1) ** (i[0] + i[2]) + i[1] * i[0] / 4

    result = ks.plan(getattr(ks.fft, name), x, axes=axes, load=mix, store=mix, config=config)(x)
    assert_close(result, on_host(mix, getattr(scipy.fft, name)(on_host(mix, x), axes=axes)), 60, 2)


REAL = [
    lambda v, i: m.sin(v) + m.cos(v) * m.tan(v / 8) - m.tanh(v) + m.sinh(v) / m.cosh(v / 2),
    lambda v, i: m.log(abs(v)) + m.log2(v * v) - m.log10(m.exp(v)) + m.sqrt(abs(v)) + abs(v) ** 1.3 + 2**v,
    lambda v, i: m.arctan2(v, i[0] + 1) + m.hypot(v, 2) + m.angle(v) + m.sign(v) + m.imag(v) + m.conj(v),
    lambda v, i: m.floor(v) + m.ceil(v) * m.rint(3 * v) + v // 0.3 + v % -0.7 + m.clip(v, -0.5, 1),
    lambda v, i: (
        (i[0] - 20) // 3 + (i[0] - 20) % -7 + i[0] ** 3 + abs(5 - i[0]) + (i[0] * 10**9) % 11 + (i[0] & 5)
    ),
    lambda v, i: m.where((v > 0) & ~(i[0] == 3) | (i[0] >= 30), v**-2, m.maximum(i[0], 4)) + (v <= 0) * 2,
    lambda v, i: np.float32(2) * np.exp(-v) + np.where(m.isnan(v) ^ m.isfinite(v), np.square(v), 0) + v**0,
    lambda v, i: m.exp(2j * m.pi * i[0] / 64) * v,
    lambda v, i: m.where(~((i[0] > 0) * (i[0] < 9)), v, 2) + ((v > 0) + (v > -2)) + ~m.minimum(v > 0, True),
    lambda v, i: (i[0] << 3) - (-99 >> i[0] % 7) + sum(divmod(i[0], -4)) + m.clip(v, None, 1) + v // np.inf,
    lambda v, i: 7,
]
COMPLEX = [
    lambda v, i: m.exp(v) + m.log(v) * m.sqrt(v) - m.sin(v) / m.cos(v) + 1 / v,
    lambda v, i: v**3 + v**-1 + v**0.7 + 2**v + v.conj() * v.imag - v / (i[0] + 1) + (1 - 2j) * v.real,
    lambda v, i: m.where(v == v, m.abs(v), 1j) + m.angle(v) + (v != 0) + m.where(m.isfinite(v), 0, v),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("function", REAL + COMPLEX)
def test_operations_mean_what_they_do_in_numpy(function, dtype):
    """A transform of one point leaves it as it is. OpenCL allows its functions 16 units of round-off."""
    x = random((50, 1), np.result_type(dtype, "complex64") if function in COMPLEX else dtype)
    exact = np.broadcast_to(on_host(function, x), x.shape)
    tolerance = 16 * np.finfo(dtype).eps
    np.testing.assert_allclose(ks.fft.fft(x, load=function), exact, tolerance, 8 * tolerance)


def test_a_changed_captured_value_is_not_served_stale():
    x, state = ks.asarray(random((9, 8))), {"gain": 2.0, "shift": 0}

    def store(v, i):
        return v * state["gain"] + state["shift"]

    plan, exact = ks.plan(ks.fft.fft, x, store=store), np.fft.fft(x.numpy().astype(float))
    for gain, shift in ((2.0, 0), (0.25, 0), (0.25, 5), (1j, 5)):
        state.update(gain=gain, shift=shift)
        for result in (plan(x), ks.fft.fft(x, store=store)):
            assert_close(result.numpy(), exact * gain + shift, 8, 2)


def test_new_numbers_and_arrays_compile_nothing():
    x = random((9, 8))
    plans = [
        ks.plan(
            ks.fft.fft,
            x,
            scale=gain,
            load=(lambda v, i, w, n, g=gain: v * w[i[1] + n] * g, random(size), size - 8),
        )
        for gain, size in ((0.5, 8), (3.0, 11))
    ]
    assert plans[0].steps[0].identity == plans[1].steps[0].identity


def test_a_plan_takes_new_values():
    x, w = random((9, 8)), random(8, seed=1)
    plan = ks.plan(ks.fft.rfft, x, scale=2.0, load=(lambda v, i, w, offset: v * w[i[1]] + offset, w, 1.0))

    def exact(w, offset, scale):
        return scale * np.fft.rfft(x.astype(float) * w + offset)

    assert_close(plan(x, -w), exact(-w, 1, 2), 8, 2)
    assert_close(plan(x, offset=0.25, scale=-1.5), exact(w, 0.25, -1.5), 8, 2)
    assert_close(plan(x), exact(w, 1, 2), 8, 2)
    with pytest.raises(TypeError, match="no number named gain"):
        plan(x, gain=1)
    with pytest.raises(TypeError, match="Planar"):
        plan(Planar(x, x))
    with pytest.raises(ValueError, match="array 1 of load"):
        plan(x, random(9))


def test_a_scale_may_be_complex_or_on_the_device():
    x = random((9, 8), "complex64")
    for scale, value in ((1 - 2j, 1 - 2j), (ks.asarray(np.float32(0.5)), 0.5)):
        assert_close(np.asarray(ks.fft.fft(x, scale=scale)), np.fft.fft(x.astype(complex)) * value, 8, 2)


def test_an_array_beside_a_callback_may_be_the_output():
    x = random((3000, 16), "complex64")
    array = ks.asarray(x)
    ks.fft.fft(array, out=array, store=(lambda v, i, old: v + old[old.shape[0] - 1 - i[0], i[1]], array))
    assert_close(array.numpy(), np.fft.fft(x.astype(complex)) + x[::-1], 16, 2)


def test_an_index_that_only_the_device_knows_reads_nan_outside_its_array():
    table, places = np.float32([1, 2, 3]), np.int32([0, -1, 3, -4, 2**30])
    result = ks.fft.fft(np.zeros((5, 1), "f"), load=(lambda v, i, t, p: t[p[i[0]]], table, places))
    np.testing.assert_array_equal(result.real.ravel(), [1, 3, np.nan, np.nan, np.nan])


WINDOW = np.ones(8, "float32")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"load": "v * 2"}, TypeError, "load must be a function"),
        ({"load": lambda v, i: v if i[0] else 0}, TypeError, "where"),
        ({"load": lambda v, i: v * WINDOW[i[1]]}, TypeError, "beside"),
        ({"load": lambda v, i: v * WINDOW}, TypeError, "beside"),
        ({"load": lambda v, i: None}, TypeError, "returns one number"),
        ({"load": lambda v, i: float(v)}, TypeError, "ks.math"),
        ({"load": lambda v, i: np.cumsum(v)}, TypeError, "cumsum"),
        ({"load": (lambda v, i, w: w[i], WINDOW)}, IndexError, "1 axes"),
        ({"load": (lambda v, i, w: w[v], WINDOW)}, IndexError, "integers"),
        ({"load": (lambda v, i, w: w[2 * i[1] + 1], WINDOW)}, IndexError, "load reaches index 15"),
        ({"store": (lambda v, i, w: w[i[1]], WINDOW), "n": 9}, IndexError, "store reaches index 8"),
        ({"store": lambda v, i: v > 0}, TypeError, "complex"),
        ({"scale": "2"}, TypeError, "scale"),
        ({"scale": WINDOW}, TypeError, "scale"),
        ({"dtype": "int8"}, TypeError, "floating-point"),
        ({"out": np.empty((2, 8), "f")}, TypeError, "cannot hold"),
        ({"out": Planar(*np.empty((2, 2, 8), "F"))}, TypeError, "must be real"),
        ({"out": Planar(np.empty((2, 8), "f"), np.empty((2, 7), "f"))}, ValueError, "shape"),
        ({"out": Planar(*np.empty((2, 2, 8), "f")), "store": lambda v, i: v.real}, TypeError, "real"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        ks.fft.fft(random((2, 8)), **options)


@pytest.mark.parametrize("put", [np.array, ks.asarray])
def test_planes_of_an_output_may_not_overlap(put):
    plane = put(random((2, 8)))
    with pytest.raises(ValueError, match="overlaps"):
        ks.fft.fft(random((2, 8)), out=Planar(plane, plane[::-1]))


def test_a_phase_stays_exact_at_any_length(device):
    if not device.limits.fp64:
        pytest.skip("needs float64")
    x, times = random(1 << 18, "complex64"), 1e9 + np.arange(1 << 18) / 10

    def mix(v, i, times, rate):
        return v * m.exp(2j * m.pi * 0.1234 * i[0] + 1j * rate * (times[i[0]] - 1e9))

    result = ks.fft.fft(x, load=(mix, times, 0.7))
    assert_close(result, np.fft.fft(on_host(mix, x, times, 0.7)), len(x), 2)


def test_a_plan_reads_a_0_d_array_anew():
    x, gain = random((9, 8)), np.array(2.0)
    plan, exact = ks.plan(ks.fft.fft, x, scale=gain), np.fft.fft(x.astype(float))
    for gain[()] in (2, 3):
        assert_close(plan(x), exact * gain, 8, 2)


def test_a_name_that_two_numbers_share_is_refused():
    plan = ks.plan(ks.fft.fft, WINDOW, scale=2.0, load=(lambda v, i, scale: v * scale, 3.0))
    with pytest.raises(TypeError, match="several numbers named scale"):
        plan(WINDOW, scale=5.0)


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_planes_are_shifted(name):
    x, shift = random((5, 6), "complex64"), getattr(ks.fft, name)
    planes, exact = Planar(ks.asarray(x.real), ks.asarray(x.imag)), getattr(np.fft, name)(x)
    np.testing.assert_array_equal(shift(planes).numpy(), exact, strict=True)
    for source in (planes, x):
        assert shift(source, out=planes) is planes
        np.testing.assert_array_equal(planes.real.numpy() + 1j * planes.imag.numpy(), exact)
