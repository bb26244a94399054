"""The matrix-matrix routines, against NumPy in a higher precision."""

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from drawn import one_of
from drawn_level3 import CHECKS, Call, check_convgemm
from hypothesis import given, settings
from hypothesis import strategies as st
from support import THOROUGH, assert_product, random, roundoff
from test_gemm_tensor import DOUBLES, HOPPER, WARPS, with_tensor_cores

import kernsmith as ks
from kernsmith.bench import Spec
from kernsmith.cli.explain import plan_for
from kernsmith.explain.targets import absent
from kernsmith.kernels.gemm import problem

FEW = settings(max_examples=100 if THOROUGH else 6)


@pytest.mark.parametrize("name", CHECKS)
@FEW
@given(data=st.data())
def test_any_options_and_layouts(any_limits, name, data):
    CHECKS[name](data.draw, any_limits)


@pytest.mark.parametrize("engine", [WARPS, HOPPER, HOPPER + 1, DOUBLES])
@pytest.mark.parametrize("name", ["rank update", "trmm"])
@settings(max_examples=50 if THOROUGH else 3)
@given(data=st.data())
def test_triangles_on_tensor_cores(device, name, engine, data):
    def forced(gemm, limits):
        return problem.Offer(
            0, None, gemm.configure(limits, {"ENGINE": engine, "MWG": 32, "NWG": 64, "SPLIT": split})
        )

    split = one_of(data.draw, 1, 1, 2)
    with pytest.MonkeyPatch.context() as patch, ks.device(with_tensor_cores(device, engine)) as chosen:
        patch.setattr(problem, "_fastest", forced)
        patch.setattr(problem, "_MOST_SCRATCH", one_of(data.draw, 1 << 30, 1))
        types = ["float64", "complex128"] if engine == DOUBLES else ["float16", "float32", "complex64"]
        CHECKS[name](data.draw, chosen, (72, 272) if name == "trmm" else (40, 72, 272), types)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_trsm_is_backward_stable_on_an_ill_conditioned_triangle(dtype):
    """Such a random triangle's condition number grows like 2^n."""
    a = np.tril(random((300, 300), dtype) / 2, -1) + np.eye(300, dtype=dtype)
    b = (a.astype(complex) @ random((300, 70), dtype, 1)).view(float)[:, :: 1 + (dtype == "float32")]
    b = b.astype("float32").view(dtype)
    x = ks.blas.trsm(a, b.copy(), uplo="L").astype(complex)
    assert abs(scipy.linalg.solve_triangular(a.astype(complex), np.ones(300), lower=True)).max() > 1e9
    assert (abs(a @ x - b) <= 30 * roundoff(dtype) * (abs(a) @ abs(x))).all()


@settings(max_examples=200 if THOROUGH else 20)
@given(data=st.data())
def test_trmm_with_a_small_triangle(any_limits, data):
    CHECKS["trmm"](data.draw, any_limits, (1, 3, 8, 13, 20))


@pytest.mark.parametrize("name", CHECKS)
@settings(max_examples=100 if THOROUGH else 10)
@given(data=st.data())
def test_large_batches_of_tiny_matrices(any_limits, name, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Call, "batches", [(32 * any_limits.limits.compute_units + 3,)])
        CHECKS[name](data.draw, any_limits, (1, 2, 5, 8, 16))


@pytest.mark.parametrize(
    "words", ["trsv 3", "tpsv 9", "trsm 4x4", "trmm 3x3", "symm 4x4", "syrk 3x5", "ger 4x4"]
)
def test_a_gpus_group_takes_many_tiny_matrices(words):
    steps = plan_for(Spec.read(f"{words} --batch 1000000"), absent("sm_90")).steps
    assert max(step.groups for step in steps) < 100_000


def test_a_small_trmm_is_one_launch():
    a, b = ks.asarray(random((20, 20))), ks.asarray(random((20, 9)))
    assert len(ks.plan(ks.blas.trmm, a, b).steps) == 1


@pytest.mark.parametrize("n", [32, 70])
def test_an_infinity_meets_only_the_triangle(n):
    a, b = abs(random((n, n))), random((n, 9), seed=1)
    b[30, 4] = np.inf
    for routine in (ks.blas.trmm, ks.blas.trsm):
        result = routine(a + n * np.eye(n, dtype="float32"), b.copy(), uplo="L")
        assert np.isfinite(np.delete(result, 4, axis=1)).all()
        assert np.isfinite(result[:30]).all()
        assert result[30, 4] == np.inf


@pytest.mark.parametrize("routine", [ks.blas.trmm, ks.blas.trsm])
@pytest.mark.parametrize("n", [7, 300])
def test_with_alpha_zero_nothing_is_read(routine, n):
    nans = np.full((n, n), np.nan, "float32")
    assert not routine(nans, nans[:, :5].copy(), alpha=0).any()


def test_a_row_of_nans_reaches_only_what_depends_on_it():
    a, b = random((200, 200)), random((200, 40), seed=1)
    b[120, 3:] = np.nan
    result = ks.blas.trmm(a, b.copy())
    assert np.isnan(result[:121, 3:]).all()
    assert_product(result[121:], np.triu(a)[121:, 121:], b[121:])
    assert_product(result[:, :3], np.triu(a), b[:, :3])


def test_a_real_triangle_solves_complex_columns(device):
    a, b = np.eye(20, dtype="float32") * 2, random((20, 3), "complex64")
    with ks.device(with_tensor_cores(device, WARPS)):
        assert np.array_equal(ks.blas.trsm(a, b.copy()), b / 2)


def test_a_real_triangle_multiplies_complex_columns_with_an_alpha_for_each_item():
    a, b, alpha = random((6, 6)), random((3, 6, 5), "complex64", 1), np.array([2, 0, 1j], "complex64")
    result = ks.blas.trmm(a, b.copy(), alpha=alpha)
    for item in range(3):
        assert_product(result[item], np.triu(a), b[item], complex(alpha[item]))


def test_a_new_result_has_zeros_in_the_other_triangle(kind):
    a = random((9, 4))
    result = kind.get(ks.blas.syrk(kind.put(a), uplo="L"))
    assert not np.triu(result, 1).any()
    assert_product(result + np.tril(result, -1).T, a, a.T)


def test_a_host_output_keeps_its_other_triangle():
    a, c = random((9, 4)), np.full((18, 9), 7, "float32")[::2]
    assert (ks.blas.syrk(a, c)[np.tril_indices(9, -1)] == 7).all()


@pytest.mark.parametrize("n", [20, 70])
def test_the_same_array_may_be_both_operands(n):
    a = random((n, n))
    both = ks.asarray(a)
    assert_product(ks.blas.trmm(both, both).numpy(), np.triu(a), a)


def test_empty_sizes():
    empty, c = np.empty((5, 0), "float32"), np.ones((5, 5), "float32")
    assert np.array_equal(ks.blas.syr2k(empty, empty, c.copy(), beta=3), 1 + 2 * np.triu(c))
    assert ks.blas.trsm(c, empty).shape == ks.blas.symm(c, empty).shape == (5, 0)


@pytest.mark.parametrize("name", ["herk", "her2k"])
@pytest.mark.parametrize("depth", [0, 2])
def test_a_hermitian_update_that_changes_nothing_leaves_the_diagonal(any_limits, name, depth):
    factors = [np.ones((37, depth), "complex64")] * (1 + (name == "her2k"))
    alphas, betas = np.float32([0, 0, 2, 0, 2]), np.float32([1, 3, 1, 0, 0])
    c, expected = np.full((5, 37, 37), 1 + 2j, "complex64"), []
    for alpha, beta in zip(alphas, betas, strict=True):
        added = alpha * depth * len(factors)
        expected.append([added + beta if added or beta != 1 else 1 + 2j] * 37)
        result = getattr(ks.blas, name)(*factors, c[0].copy(), alpha=float(alpha), beta=float(beta))
        assert np.array_equal(result.diagonal(), expected[-1])
    batch = getattr(ks.blas, name)(*(np.stack([each] * 5) for each in factors), c, alpha=alphas, beta=betas)
    assert np.array_equal(batch.diagonal(axis1=1, axis2=2), expected)


def test_a_square_is_filled_within_little_local_memory(device):
    a, b = random((40, 40), "complex128"), random((40, 9), "complex128", seed=1)
    with ks.device(
        device.restricted(max_threads=64, shared_bytes=4096, simd_bytes=0, architecture="generic")
    ):
        assert_product(ks.blas.symm(a, b), np.triu(a) + np.triu(a, 1).T, b)


@pytest.mark.parametrize("size", [3, 70])
def test_gemm_takes_scalars_for_each_item(size):
    a, b, c = random((4, size, size)), random((size, size), seed=1), random((4, size, size), seed=2)
    alpha, beta = np.float32([2, 0, -1, 1]), np.float32([1, 3, 0, 0.5])
    spoilt = a.copy(), b, c.copy()
    spoilt[0][1] = spoilt[2][2] = np.nan
    for config in (None, {"SPLIT": 2}, {"ENGINE": 4, "STAGED": 1})[: 2 + (size < 64)]:
        plan = ks.plan(ks.blas.gemm, *spoilt, alpha=ks.asarray(alpha), beta=beta, config=config)
        for i, result in enumerate(plan(*spoilt[:2], spoilt[2].copy())):
            assert_product(result, a[i], b, alpha[i], beta[i], c[i])


@FEW
@given(data=st.data())
def test_convgemm(any_limits, data):
    check_convgemm(data.draw, any_limits)


def test_convgemm_is_tuned(database):
    im, weights = random((2, 3, 12, 10)), random((8, 3, 3, 3), seed=1)
    before = ks.blas.convgemm(im, weights)
    tuning = ks.tune(ks.blas.convgemm, im, weights, budget=2)
    assert {trial.status for trial in tuning.trials} == {"ok"}
    assert ks.plan(ks.blas.convgemm, im, weights).config == tuning.config
    assert np.allclose(ks.blas.convgemm(im, weights), before, rtol=0, atol=1e-5)


def test_convgemm_convolves_without_scratch():
    im, weights = random((2, 1, 30, 20)), random((3, 1, 4, 5), seed=1)
    plan = ks.plan(ks.blas.convgemm, im, weights, padding=(3, 4), mode="convolution")
    expected = scipy.signal.convolve(im.astype(float), weights[None, :, 0].astype(float))
    assert np.allclose(plan(im, weights), expected, rtol=0, atol=1e-5)
    assert plan.scratch_bytes < im.nbytes


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ks.blas.trsm(x, x), ValueError, "a must be square"),
        (lambda x: ks.blas.trmm(x[:, :2], x, side="R"), ValueError, "b has 3 columns, but a is 2 x 2"),
        (lambda x: ks.blas.trsm(x[:, :2], x, diag="X"), ValueError, "diag must be"),
        (lambda x: ks.blas.trsm(x[:, :2] * 1j, x), TypeError, "b is float32"),
        (lambda x: ks.blas.symm(x[:, :2], x, side=0), ValueError, "side must be"),
        (lambda x: ks.blas.syrk(x * 1j, trans="C"), ValueError, 'trans must be "N" or "T"'),
        (lambda x: ks.blas.herk(x * 1j, alpha=1j), TypeError, "alpha is complex"),
        (lambda x: ks.blas.syrk(x, beta=1), ValueError, "c is needed"),
        (lambda x: ks.blas.syr2k(x, x.T), ValueError, "b is of shape"),
        (lambda x: ks.blas.gemmt(x[:, :2], x), ValueError, "must be square"),
        (lambda x: ks.blas.gemm(x, x.T, alpha=x[0]), ValueError, "alpha has the shape"),
        (lambda x: ks.plan(ks.blas.syrk, x, config={"MWG": 8}), ks.ConfigError, "takes none.*2.MWG"),
        (lambda x: ks.blas.convgemm(x, x), ValueError, "im must have the axes"),
        (lambda x: ks.blas.convgemm(x[None, None], x.T[None, None]), ValueError, "larger than im"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(random((2, 3)))


@pytest.mark.parametrize("dtype", ["float16", "complex64"])
@pytest.mark.parametrize(("side", "uplo", "transa"), ["LLN", "LUC", "RUN"])
def test_trsm_of_a_few_sides_singly(any_limits, dtype, side, uplo, transa):
    a = (random((2, 150, 150), dtype) / 150 + np.eye(150)).astype(dtype)
    b, alpha = random((2, 150, 3) if side == "L" else (2, 3, 150), dtype, 1), np.float32([2, 0])
    whole = (np.tril if uplo == "L" else np.triu)(a[0]).astype(complex)
    whole, a[1], b[1] = whole.conj().T if transa == "C" else whole, np.nan, np.inf
    x, options = b.copy(), {"side": side, "uplo": uplo, "transa": transa}
    ks.plan(ks.blas.trsm, a, x, alpha=alpha, **options, config={"SINGLY": 1})(a, x)
    left, right = (whole, x[0].astype(complex))[:: 1 if side == "L" else -1]
    assert (abs(left @ right - 2 * b[0]) <= 30 * roundoff(dtype) * (abs(left) @ abs(right))).all()
    assert not x[1].any()


@pytest.mark.parametrize("size", [1e-42, 3e38])
def test_trsm_divides_by_a_complex_diagonal_at_the_ends_of_the_range(size):
    a = np.eye(20, dtype="complex64") * np.complex64(size * (0.6 + 0.8j))
    assert np.allclose(ks.blas.trsm(a, a.copy()), np.eye(20), rtol=0, atol=1e-2 if size < 1 else 1e-6)
