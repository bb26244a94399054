"""The vector and matrix-vector routines' results."""

from itertools import product

import numpy as np
import pytest
import scipy.linalg.blas
from drawn_blas import (
    CHECKS,
    SOLVES,
    Draw,
    assert_solves,
    assert_within,
    band_mask,
    check,
    check_solve,
    op,
    stored,
    wide,
)
from support import THOROUGH, random, roundoff, usable

import kernsmith as ks
from kernsmith import blas
from kernsmith.bench import Spec
from kernsmith.explain.targets import absent

TYPES = ["float32", "float64", "complex64", "complex128"]


@pytest.mark.parametrize("name", CHECKS)
def test_any_options_strides_types_and_configs(name, any_limits):
    first = 0 if any_limits.limits.fp64 else 1000
    for seed in range(first, first + (40 if THOROUGH else 2)):
        check(name, seed, any_limits)


@pytest.mark.parametrize("name", SOLVES)
def test_groups_that_wait_for_each_other(name, device):
    """A group waits only for those that have started, which is safe on a CPU too."""
    with ks.device(
        device if device.limits.waits else device.restricted(architecture="sm_0", simd_bytes=0)
    ) as chosen:
        for seed in range(2000, 2040 if THOROUGH else 2002):
            check(name, seed, chosen, sizes=(130, 300))


def scipy_call(name, a, x, y, options):
    """With m = n = 9, one diagonal below and two above in a general band, and two in a triangular one."""
    function = getattr(scipy.linalg.blas, ("z" if a.dtype.kind == "c" else "d") + name)
    codes = {"uplo": ("lower", "UL"), "trans": ("trans", "NTC"), "diag": ("diag", "NU")}
    flags = {codes[key][0]: codes[key][1].index(value) for key, value in options.items() if key in codes}
    sizes = {"b": (9, 9, 1, 2) if name == "gbmv" else (2,), "p": (9,)}.get(name[1], ())
    if name[0] == "t":
        return function(*sizes, a, x, **flags)
    if name[-1] == "v":
        return function(*sizes, 0.5, a, x, beta=-2, y=y, **flags)
    vectors = (x, y) if name[0] == "g" or name[-1] == "2" else (x,)
    return function(*sizes, 0.5, *vectors, **({"ap": a} if sizes else {"a": a}), **flags)


@pytest.mark.parametrize("name", [name for name in CHECKS if name[-1] == "v" or "r" in name[2:4]][1:])
def test_every_option_against_scipy(name, device):
    """In both memory orders, and with negative strides."""
    dtype = "complex64" if name[0] == "h" or name in ("gerc", "gbmv", "trsv", "tpmv") else "float32"
    x, y = random(9, dtype, 1), random(9, dtype, 2)
    choices = {"uplo": "UL" * (name[0] != "g"), "trans": "NTC" * (name[0] in "gt" and name[-1] == "v")}
    choices = {key: each for key, each in (choices | {"diag": "NU" * (name[0] == "t")}).items() if each}
    for values, order, step in product(product(*choices.values()), "CF", (1, -1) if THOROUGH else (-1,)):
        options = dict(zip(choices, values, strict=True))
        k, storage = 2 if name[1] == "b" else 9, {"b": "band", "p": "packed"}.get(name[1], "dense")
        limits = {"U": (0, k), "L": (k, 0)}.get(options.get("uplo"), (1, 2) if name == "gbmv" else (9, 9))
        a = np.nan_to_num(stored(random((9, 9), dtype) / 4 + 2 * np.eye(9, dtype=dtype), storage, *limits))
        exact = scipy_call(name, *(each.astype(np.result_type(dtype, "d")) for each in (a, x, y)), options)
        a, x_there, y_there = (
            ks.asarray(np.array(a, order=order)),
            *(ks.asarray(v[::step].copy())[::step] for v in (x, y)),
        )
        options = {key: value.lower() for key, value in options.items()} | (
            {"kl": 1, "ku": 2} if name == "gbmv" else {}
        )
        if name[0] == "t":
            result = getattr(blas, name)(a, x_there, **options)
        elif name[-1] == "v":
            result = getattr(blas, name)(a, x_there, y_there, alpha=0.5, beta=-2, **options)
        else:
            vectors = (x_there, y_there)[: 1 + (name[0] == "g" or name[-1] == "2")]
            result = getattr(blas, name)(*vectors, a, alpha=0.5, **options)
        assert np.linalg.norm(result.numpy() - exact) <= 8 * roundoff(dtype) * np.linalg.norm(exact)


def test_large_matrices_under_the_defaults(any_limits):
    n = 1100
    a, x, upper = random((n, n)) / 64 + np.eye(n, dtype="float32"), random(n, seed=1), band_mask(n, n, 0, n)

    def assert_product(result, full):
        assert_within(result, wide(full) @ wide(x[: full.shape[1]]), abs(full) @ abs(x[: full.shape[1]]), 64)

    assert_product(blas.gemv(a[:, :-1], x[:-1]), a[:, :-1])
    assert_product(blas.gemv(a, x, trans="T"), a.T)
    assert_product(blas.spmv(stored(a, "packed", 0, n), x), np.where(upper, a, a.T))
    for k in (20, 400):
        band = np.asfortranarray(stored(a, "band", 0, k))
        assert_product(blas.sbmv(band, x), np.where(upper, a, a.T) * band_mask(n, n, k, k))
    assert_solves(wide(a * upper), blas.trsv(stored(a, "dense", 0, n), x.copy()), x)
    term, packed = np.outer(wide(x), wide(x)), stored(a, "packed", 0, n)
    assert_within(
        blas.spr(x, packed.copy()),
        *(stored(each, "packed", 0, n) for each in (a + term, abs(a) + abs(term))),
        2,
    )


def test_a_wide_bands_product_is_repeatable(any_limits):
    band, x = ks.asarray(np.asfortranarray(random((401, 1100)))), ks.asarray(random(1100, seed=1))
    assert len({blas.sbmv(band, x).numpy().tobytes() for _ in range(100)}) == 1


def test_a_long_reduction_is_accurate_and_repeatable():
    x = abs(random(3_000_001))
    there, exact = ks.asarray(x), x.sum(dtype="float64")
    sums = {float(blas.sum(there).numpy()) for _ in range(5)}
    assert len(sums) == 1
    assert abs(sums.pop() - exact) <= 16 * roundoff("float32") * exact
    x[[2_000_003, 2_900_000]] = 99
    assert blas.iamax(x) == 2_000_003


def test_more_than_two_billion_elements(cuda):
    torch = pytest.importorskip("torch")
    if cuda.memory < 16 << 30:
        pytest.skip("needs 16 GiB")
    n = 47001
    a, x = (
        torch.zeros((n, n), dtype=torch.float16, device=cuda.id),
        torch.ones(n, dtype=torch.float16, device=cuda.id),
    )
    a[-1, -2] = 3
    blas.scal(a.view(-1), alpha=-2)
    assert (blas.iamax(a.view(-1)), blas.nrm2(a.view(-1))) == (n * n - 2, 6)
    assert (blas.gemv(a, x)[-1], blas.symv(a, x, uplo="L")[-2:].tolist()) == (-6, [-6, -6])
    assert blas.trsv(a, x.clone(), uplo="L", diag="U")[-2:].tolist() == [1, 7]
    assert blas.ger(x, x, a)[-1, -3:].tolist() == [1, -5, 1]


def test_which_index_wins():
    assert blas.iamax(np.arange(27, dtype="float32")[::2]) == 13
    for values, expected in {
        (0, 0, 0, 0, 0): (0, 0, 0, 0),
        (1, -3, 3, -1, -3): (1, 0, 2, 1),
        (1, np.inf, np.nan, 0, np.nan): (2, 2, 2, 2),
        (-np.inf,) * 5: (0, 0, 0, 0),
    }.items():
        x = np.array(values, "float32")
        assert tuple(each(x) for each in (blas.iamax, blas.iamin, blas.imax, blas.imin)) == expected
    assert blas.iamax(np.array([5, 3 + 3j], "complex64")) == 1


@pytest.mark.parametrize("dtype", TYPES)
def test_the_norm_neither_overflows_nor_underflows(dtype, device):
    if dtype not in usable(TYPES, device):
        pytest.skip("needs double precision")
    limits = np.finfo(dtype)
    scales = [*2.0 ** np.arange(limits.minexp, limits.maxexp - 8, 7), 1e30, 1e-30, limits.max / 8]
    x = (np.array([[3, 0, 4j if "complex" in dtype else -4]]) * np.array(scales)[:, None]).astype(dtype)
    exact = np.sqrt((abs(wide(x)) ** 2).sum(-1))
    assert_within(blas.nrm2(x), exact, exact, 4)
    odd = np.array([[np.inf, 1, 0], [np.nan, np.inf, 1], [0, 0, 0], [limits.max, limits.tiny, 1]], dtype)
    np.testing.assert_allclose(blas.nrm2(odd), [np.inf, np.nan, 0, limits.max], rtol=4 * roundoff(dtype))


def test_sums_in_double_precision(device):
    x, y = np.array([1e8, 1, -1e8], "float32"), np.ones(3, "float32")
    with ks.device(device.restricted(fp64=False)), pytest.raises(ks.DeviceError, match="double precision"):
        blas.sdsdot(x, y)
    if device.limits.fp64:
        single, double = blas.sdsdot(x, y, sb=0.5), blas.dsdot(x, y)
        assert (single, single.dtype, double, double.dtype) == (1.5, "float32", 1, "float64")


def test_a_zero_scalar_keeps_nan_out():
    nan, ones = np.full((3, 3), np.nan, "float32"), np.ones(3, "float32")
    assert (blas.gemv(nan, nan[0], ones.copy(), alpha=0, beta=2) == 2).all()
    assert (blas.symv(nan, nan[0], nan[0].copy(), alpha=0) == 0).all()
    assert (blas.axpy(nan[0], ones.copy(), alpha=0) == 1).all()
    assert (blas.had(nan[0], nan[0], ones.copy(), alpha=0, beta=1) == 1).all()
    assert (blas.omatcopy(nan, alpha=0) == 0).all()
    assert (blas.ger(nan[0], nan[0], np.ones((3, 3), "float32"), alpha=0) == 1).all()
    assert np.isnan(blas.scal(nan[0].copy(), alpha=0)).all()


@pytest.mark.parametrize("method", [0, 1, 2])
def test_an_infinity_reaches_only_the_sums_that_hold_it(method):
    band, x = np.ones((2, 40), "float32"), np.ones(40, "float32")
    x[20] = np.inf
    for trans, reached in (("N", [19, 20]), ("T", [20, 21])):
        result = ks.plan(blas.tbmv, band, x, trans=trans, config={"METHOD": method, "DIMX": 8})(
            band, x.copy()
        )
        assert (np.flatnonzero(~np.isfinite(result)).tolist(), result[20]) == (reached, np.inf)
    assert np.array_equal(blas.tbsv(band[:1], x.copy()), x)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_an_ill_conditioned_solve_is_backward_stable(dtype):
    n = 300
    _, a = np.linalg.qr(np.vander(np.linspace(0, 1, n)).astype(dtype) + random((n, n), dtype) * 1e-6)
    assert np.linalg.cond(a.astype(complex)) > 1e7
    for trans in "NC":
        right = op(a, trans) @ random(n, dtype)
        assert_solves(op(wide(a), trans), blas.trsv(a, right.copy(), trans=trans), right)
    extreme = np.diag(np.array([3e38, 2e-38, 1e-40], dtype))
    np.testing.assert_allclose(blas.trsv(extreme, extreme.sum(0)), 1, rtol=8 * roundoff(dtype))


def test_empty_sizes():
    none, three, flat = np.ones(0, "float32"), np.ones(3, "float32"), np.ones((3, 0), "float32")
    assert [blas.dot(none, none), blas.nrm2(none), blas.asum(none), blas.iamax(none)] == [0] * 4
    assert blas.gemv(flat, none).tolist() == [0] * 3
    assert blas.gemv(flat, none, three.copy(), beta=2).tolist() == [2] * 3
    assert blas.gemv(flat, three, trans="T").shape == (0,)
    assert blas.nrm2(flat.T).shape == (0,)
    assert (
        blas.axpy(none, none)
        is blas.trsv(flat[:0], none)
        is blas.tpmv(none, none)
        is blas.spr(none, none)
        is none
    )
    assert blas.ger(three, none, flat) is flat


@pytest.mark.parametrize("dtype", TYPES)
def test_rotg_against_scipy(dtype, device):
    if dtype not in usable(TYPES, device):
        pytest.skip("needs double precision")
    values = [*random(4, dtype), 0, 1, -1]
    a, b = np.array(list(product(values, values)), dtype).T
    reference = getattr(scipy.linalg.blas, "zrotg" if "complex" in dtype else "drotg")
    c, s = np.array([reference(*pair) for pair in zip(a, b, strict=True)]).T
    c = c.real
    if "complex" in dtype:  # libraries differ here, and this is the reference BLAS's rule
        s = np.where((a == 0) & (b != 0), b.conj() / np.where(b == 0, 1, abs(b)), s)
    z = np.where(b == 0, 0, np.where(abs(a) > abs(b), s, 1 / np.where(c == 0, 1, c)))
    for scale in (1.0, 2.0 ** (np.finfo(dtype).maxexp - 4), 2.0 ** (np.finfo(dtype).minexp + 30)):
        exact = (c * a + s * b) * scale, b * scale if "complex" in dtype else z, c, s
        for result, each in zip(blas.rotg(a * scale, b * scale), exact, strict=True):
            assert_within(result, wide(each), abs(wide(each)), 8)


def test_rotmg_zeroes_the_second_element_and_keeps_its_weights_in_range():
    weights, values = [1, 0.3, 7, 1e-12, 1e13], [2, -0.5, 1e-3]
    d1, d2, x1, y1 = np.array(list(product(weights, weights, values, values)), "float32").T
    e1, e2, x, y, param = blas.rotmg(d1.copy(), d2.copy(), x1.copy(), y1.copy())
    assert ({*param[:, 0]}, y.tolist()) == ({-1, 0, 1}, y1.tolist())
    assert (abs(np.log2([e1, e2])) <= 24).all()
    first, second = (each[:, 0] for each in blas.rotm(x1[:, None].copy(), y1[:, None].copy(), param))
    length = np.sqrt(wide(d1) * wide(x1) ** 2 + wide(d2) * wide(y1) ** 2)
    for found, exact in ((abs(first), length), (abs(x), length)):
        assert_within(found * np.sqrt(e1), exact, exact, 8)
    assert (abs(second) * np.sqrt(e2) <= 8 * roundoff("float32") * length).all()

    cases = np.array([[1, 2, 3, 1], [1, 2, 1, 3], [1, 2, 3, 0], [-1, 2, 3, 1], [1, -9, 1, 3]], "float32")
    expected = [scipy.linalg.blas.drotmg(*each) for each in cases]
    np.testing.assert_allclose(blas.rotmg(*cases.T.copy())[-1], expected, rtol=4 * roundoff("float32"))


@pytest.mark.parametrize(("m", "n"), [(8, 3), (2, 2), (5, 5)])
def test_many_tiny_updates_share_groups(any_limits, m, n):
    count = 8 * any_limits.limits.compute_units + 13
    x, y, a = random((count, m)), random((count, n), seed=1), random((count + 1, m, n), seed=2)
    alpha, result = random(count, seed=3), ks.asarray(a)
    arrays = ks.asarray(x), ks.asarray(y), result[:count]
    plan = ks.plan(blas.ger, *arrays, alpha=ks.asarray(alpha))
    plan(*arrays)
    terms = np.einsum("b,bi,bj->bij", *map(wide, (alpha, x, y)))
    assert_within(result.numpy()[:count], a[:count] + terms, abs(a[:count]) + abs(terms), 4)
    assert np.array_equal(result.numpy()[count], a[count])
    assert any_limits.limits.is_cpu or plan.steps[0].groups < count / 2


@pytest.mark.parametrize("name", ["trsv", "tpsv"])
def test_a_work_item_for_each_system(name, any_limits):
    for seed in range(60 if THOROUGH else 8):
        check_solve(Draw(name, seed, any_limits, (1, 2, 7, 16)), BLOCK=(1,), THREADS=(1, 4, 64))


def test_settings_and_tuned_results_keep_a_large_batch_on_work_items():
    limits = absent("sm_90").limits
    few, many = (Spec.read(f"trsv 4 --batch {count}").posed()[0] for count in (2000, 1000000))
    assert [many.configure(limits, each).BLOCK for each in ({"THREADS": 64}, {"CHAIN": 0}, {"ROUND": 2})] == [
        1,
        1,
        4,
    ]
    assert {1, 4} <= {*few.space(limits)["BLOCK"]} & {*many.space(limits)["BLOCK"]}
    with pytest.raises(ks.ConfigError, match="the other kernel"):
        many.adopt(few.configure(limits).settings, few.key, limits)


def test_a_work_item_takes_no_large_system():
    with pytest.raises(ks.ConfigError, match="up to 16 unknowns"):
        ks.plan(blas.trsv, random((17, 17)), random(17), config={"BLOCK": 1})
