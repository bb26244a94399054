"""The tensor-core engines, on the device if it has tensor cores and else on the emulator."""

import shutil

import numpy as np
import pytest
from drawn import check_gemm, one_of
from emulator import emulated
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, assert_product, mostly_dense, random

import kernsmith as ks
from kernsmith.kernels.gemm import problem

WARPS, HOPPER, TURNED, DOUBLES = 1, 2, 3, 5
SINGLE = ["float32", "complex64"]


def with_tensor_cores(device, engine):
    limits = device.limits
    if limits.capability >= 80 and (engine == WARPS or (limits.is_hopper and limits.backend == "cuda")):
        return device
    return emulated() if shutil.which("g++") else pytest.skip("needs tensor cores, or g++ to emulate them")


@pytest.fixture(params=[WARPS, HOPPER], ids=["warps", "hopper"])
def engine(request, device):
    with ks.device(with_tensor_cores(device, request.param)):
        yield request.param


@pytest.fixture
def hopper(device):
    with ks.device(with_tensor_cores(device, HOPPER)) as chosen:
        yield chosen


def multiplied(a, b, engine, precision="highest", **config):
    """With one tile, so that few kernels serve all the tests."""
    tile = {"MWG": 32, "NWG": 32, "MWARPS": 2, "NWARPS": 2, "KWG": 32, "STAGES": 2}
    if engine == HOPPER:
        tile = {"MWG": 32, "NWG": 64, "CLUSTER": 1, "PLANES": {"highest": 3, "high": 2, "tf32": 1}[precision]}
    config = {"ENGINE": engine, "SPLIT": 1, **tile, **config}
    return ks.plan(ks.matmul, a, b, precision=precision, config=config)(a, b)


def by_fmas(a, b):
    return ks.plan(ks.matmul, a, b, config={"MWG": 32, "NWG": 32, "DOUBLE": 0, "SPLIT": 1})(a, b)


def exactly(a, b):
    return a.astype(complex if a.dtype.kind == "c" else float) @ b


def relative_error(result, a, b):
    return np.linalg.norm(result - exactly(a, b)) / np.linalg.norm(exactly(a, b))


def common_config(draw):
    config = {"SPLIT": one_of(draw, 1, 1, 2, 3), "STAGES": one_of(draw, 2, 3), "BAND": one_of(draw, 1, 2, 8)}
    return config | one_of(draw, {}, {}, {}, {"PACKA": 1}, {"PACKB": 1})


def warp_config(draw, dtype):
    across, down, rows = one_of(draw, 1, 2, 4), one_of(draw, 1, 2), 8 if "complex" in dtype else 16
    tile = {"MWG": 8 * across * one_of(draw, 1, 2, 3), "NWG": rows * down * one_of(draw, 1, 2)}
    return (
        common_config(draw)
        | tile
        | {
            "ENGINE": WARPS,
            "MWARPS": across,
            "NWARPS": down,
            "DOUBLE": one_of(draw, 0, 1),
            "KWG": one_of(draw, 16, 32),
        }
    )


def hopper_config(draw, dtype):
    tile = {"MWG": one_of(draw, 16, 32, 80), "NWG": one_of(draw, 64, 128) // (1 + ("complex" in dtype))}
    depth = one_of(draw, 32, 64) if tile["MWG"] < 80 else 32
    return (
        common_config(draw)
        | tile
        | {"ENGINE": one_of(draw, HOPPER, HOPPER, TURNED), "KWG": depth, "CLUSTER": one_of(draw, 1, 2)}
    )


def doubles_config(draw, dtype):
    (across, down), unit = one_of(draw, (2, 4), (4, 2), (2, 2), (1, 4)), 8 if "complex" in dtype else 16
    tile = {"MWG": unit * across * one_of(draw, 1, 2, 3), "NWG": unit * down * one_of(draw, 16 // unit, 2)}
    shape = {"MWARPS": across, "NWARPS": down, "KWG": one_of(draw, unit, 2 * unit)}
    return common_config(draw) | tile | shape | {"ENGINE": DOUBLES}


@given(data=st.data())
def test_warps_in_any_layout_and_config(device, data):
    with ks.device(with_tensor_cores(device, WARPS)) as chosen:
        check_gemm(data.draw, chosen, (1, 7, 16, 40, 50), warp_config, (32, 35, 72, 98), FLOATS, mostly_dense)


@given(data=st.data())
def test_hopper_in_any_layout_and_config(device, data):
    with ks.device(with_tensor_cores(device, HOPPER)) as chosen:
        types = ["float16", "bfloat16", *SINGLE]
        check_gemm(data.draw, chosen, (1, 7, 40, 72), hopper_config, (32, 35, 136), types, mostly_dense)


@given(data=st.data())
def test_doubles_in_any_layout_and_config(device, data):
    with ks.device(with_tensor_cores(device, DOUBLES)) as chosen:
        types = ["float64", "complex128"]
        check_gemm(data.draw, chosen, (1, 7, 40, 72), doubles_config, (1, 16, 35, 70), types, mostly_dense)


def test_double_precision_before_hopper(device):
    chosen = with_tensor_cores(device, WARPS)
    older = emulated("sm_80") if chosen.name == "emulator" else chosen
    a, b = random((37, 50), "complex128"), random((50, 21), "complex128", 1)
    with ks.device(older):
        assert_product(multiplied(a, b, WARPS, KWG=16), a, b)


@pytest.mark.parametrize("dtype", SINGLE)
def test_planes_are_more_accurate_than_fmas(engine, dtype):
    a, b = abs(random((24, 1536))).astype(dtype), random((1536, 16), dtype, 1) + 3
    assert relative_error(multiplied(a, b, engine), a, b) < relative_error(by_fmas(a, b), a, b) / 2


def test_the_identity_changes_nothing(engine):
    a, eye = random((64, 64)) * np.logspace(-25, 30, 64, dtype="float32"), np.eye(64, dtype="float32")
    a[0, :3] = np.nextafter(np.float32([2, 4, -8]), np.float32(0))
    assert np.array_equal(multiplied(a, eye, engine), a)
    assert np.array_equal(multiplied(eye, a, engine), a)


@pytest.mark.parametrize(("left", "right"), [(500, 500), (1 << 17, 1), (1, 1 << 17)])
def test_small_integers_multiply_exactly(engine, left, right):
    a, b = (np.random.default_rng(n).integers(-n, n + 1, (64, 64)).astype("float32") for n in (left, right))
    assert np.array_equal(multiplied(a, b, engine), exactly(a, b))


LARGEST = np.finfo("float32").max
HAZARDS = {
    "infinity": (np.inf, 1),
    "infinity times zero": (np.inf, 0),
    "nan": (np.nan, 1),
    "the largest float": (LARGEST, 0.5),
    "just short of overflow": (np.nextafter(np.float32(2**64), np.float32(0)), 2.0**64),
    "overflow": (1e30, -1e30),
    "a subnormal": (1e-42, 1e38),
    "bits below the least bfloat16": (1.2345678e-37, 1e37),
    "a subnormal product": (1.2345678e-21, 1e-21),
}


@pytest.mark.parametrize("hazard", HAZARDS)
@pytest.mark.parametrize("flipped", [False, True])
def test_what_planes_cannot_hold_goes_to_the_fma_units(engine, hazard, flipped):
    a, b = random((128, 64)), random((64, 128), seed=1)
    a[70], a[:, 9], b[9] = 0, 0, 0
    a[70, 9], b[9, 5] = HAZARDS[hazard]
    a, b = (b.T.copy(), a.T.copy()) if flipped else (a, b)
    for precision in ("highest", "high")[:engine]:
        result, expected = (
            each.T if flipped else each for each in (multiplied(a, b, engine, precision), by_fmas(a, b))
        )
        assert np.array_equal(result[70], expected[70], equal_nan=True)
        assert np.allclose(result[:64], expected[:64], rtol=0, atol=1e-4)
        assert not np.array_equal(result[:64], expected[:64])  # other tiles stayed on the tensor cores


def test_sums_that_overflow_do_not_cancel(engine):
    a, b = np.full((64, 64), 1e19, "float32"), np.full((64, 64), 1e19, "float32")
    a[:, 32:] *= -1
    assert not np.isfinite(multiplied(a, b, engine)).any()


def test_zero_scalars_keep_nans_out(engine):
    a, c = random((64, 64)) * np.nan, random((64, 64))
    plan = ks.plan(ks.blas.gemm, a, a, c, config={"ENGINE": engine})
    assert np.array_equal(plan(a, a, c.copy(), alpha=0, beta=2), 2 * c)
    assert_product(plan(c, c, a.copy(), alpha=2), c, c, 2)


@pytest.mark.parametrize("dtype", SINGLE)
def test_high_precision_scales_each_line(hopper, dtype):
    a = random((70, 96), dtype) * np.logspace(-12, 18, 70, dtype="float32")[:, None]
    b = random((96, 40), dtype, 1) * np.logspace(-12, 12, 40, dtype="float32")
    a[3], a[4, 7], b[5, 6] = 0, a[4, 7] * 1e-9, b[5, 6] * 1e-9  # harmless among so many larger elements
    result = multiplied(a, b, HOPPER, "high")
    assert (abs(result - exactly(a, b)) <= 2.0**-21 * exactly(abs(a), abs(b))).all()
    assert np.mean(result == by_fmas(a, b)) < 0.3


def test_high_precision_falls_back_where_the_range_is_too_wide(hopper):
    a, eye = random((64, 64)) * np.logspace(-5, 5, 64, dtype="float32"), np.eye(64, dtype="float32")
    for left, right in ((a, eye), (eye, a.T.copy()), (a, a.T[::-1].copy())):
        assert_product(multiplied(left, right, HOPPER, "high"), left, right)


@pytest.mark.parametrize("transposed", [False, True])
def test_tf32_rounds_its_operands_to_nearest(engine, transposed):
    a, eye = random((64, 64)), np.eye(64, dtype="float32")
    result = multiplied(a.T.copy().T if transposed else a, eye, engine, "tf32")
    assert (abs(result - a) <= 2.0**-11 * abs(a)).all()
    assert not (result.view("u4") % (1 << 13)).any()


@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_product_with_too_much_scratch_runs_in_panels(hopper, monkeypatch, batch):
    a, b = random((*batch, 40, 32)), random((*batch, 32, 300), seed=1)
    config = {"ENGINE": HOPPER, "MWG": 32, "NWG": 64, "CLUSTER": 1}
    most = ks.plan(ks.matmul, a, b, config=config).scratch_bytes - 1
    monkeypatch.setattr(problem, "_MOST_SCRATCH", most)
    plan = ks.plan(ks.matmul, a, b, config=config)
    assert plan.scratch_bytes <= most
    assert_product(plan(a, b), a, b)


@pytest.mark.parametrize(("engine", "dtype"), [(HOPPER, "float32"), (DOUBLES, "float64")])
def test_a_last_panel_of_one_row(hopper, monkeypatch, engine, dtype):
    """The copy engine reads the whole factor where it lies, but could not read a single row of it."""
    columns, b = random((128, 260), dtype), random((128, 32), dtype, 1)
    a, on_device = columns[:, :257].T, (ks.asarray(columns)[:, :257].T, ks.asarray(b))
    config = {"ENGINE": engine, "SPLIT": 2, "PACKB": 0}
    monkeypatch.setattr(
        problem, "_MOST_SCRATCH", ks.plan(ks.matmul, *on_device, config=config).scratch_bytes - 1
    )
    assert_product(ks.plan(ks.matmul, *on_device, config=config)(*on_device).numpy(), a, b)


@pytest.mark.parametrize(
    ("dtype", "k", "config", "message"),
    [
        ("float32", 31, {"ENGINE": WARPS}, "k of at least 32"),
        ("float32", 64, {"ENGINE": HOPPER, "PLANES": 2}, "PLANES is one of \\(3,\\)"),
        ("float32", 64, {"ENGINE": HOPPER, "PACKA": 0}, "needs PACKA"),
        ("float32", 64, {"ENGINE": HOPPER, "MWG": 256}, "up to 192"),
        ("float32", 64, {"ENGINE": WARPS, "MWARPS": 0}, "MWARPS is one of"),
        ("float32", 64, {"ENGINE": WARPS, "VWM": 4}, "unknown parameter VWM"),
        ("float64", 64, {"ENGINE": WARPS, "MWG": 8, "NWG": 16, "MWARPS": 1, "NWARPS": 1}, "more than 128"),
        ("float64", 64, {"ENGINE": HOPPER}, "single or half precision"),
        ("float32", 64, {"ENGINE": DOUBLES}, "needs double precision"),
        ("float64", 64, {"ENGINE": DOUBLES, "MWARPS": 1, "NWARPS": 1}, "is 4 or 8"),
        ("float16", 65, {"ENGINE": 4}, "from 1 to 64"),
        ("float16", 64, {"ENGINE": 9}, "ENGINE is one of"),
    ],
)
def test_an_illegal_config_names_its_constraint(hopper, dtype, k, config, message):
    with pytest.raises(ks.ConfigError, match=message):
        ks.plan(ks.matmul, random((64, k), dtype), random((k, 64), dtype), config=config)
