import numpy as np
import pytest
from drawn import check_gemm, tiny_config
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, assert_product, mostly_dense, random, usable

import kernsmith as ks

NAMES = [
    "MWG",
    "NWG",
    "KWG",
    "KWI",
    "MDIMC",
    "NDIMC",
    "MDIMA",
    "NDIMB",
    "VWM",
    "VWN",
    "STRM",
    "STRN",
    "SA",
    "SB",
]
CLBLAST = [
    dict(zip(NAMES, values, strict=True))
    for values in [
        (128, 128, 32, 2, 16, 8, 32, 16, 4, 2, 0, 1, 1, 1),
        (64, 64, 32, 2, 16, 16, 16, 16, 4, 4, 0, 0, 0, 0),
        (32, 64, 16, 2, 8, 8, 16, 32, 1, 2, 1, 0, 0, 1),
    ]
]


@pytest.fixture
def unvectorised(any_limits, monkeypatch):
    """PoCL 3.1's vectoriser miscompiles some GPU kernels with DOUBLE=1 and a KWI that leaves rows over."""
    if any_limits.driver.startswith("Portable") and not any_limits.limits.is_cpu:
        monkeypatch.setattr(
            "kernsmith.runtime.opencl.context.compiler_options", lambda *_: ["-w", "-cl-opt-disable"]
        )


@pytest.mark.usefixtures("unvectorised")
@pytest.mark.parametrize("part", range(2))
@given(data=st.data())
def test_any_layout_and_config(any_limits, part, data):
    check_gemm(data.draw, any_limits, sizes=[(1, 7, 11, 15, 64), (16, 40, 65, 128)][part])


@given(data=st.data())
def test_tiny_matrices_in_any_layout_and_config(any_limits, data):
    check_gemm(data.draw, any_limits, (1, 2, 3, 4, 7, 8, 16), tiny_config, placed_by=mostly_dense)


@given(data=st.data())
def test_a_row_or_column_in_any_layout(any_limits, data):
    check_gemm(data.draw, any_limits, (1, 1, 33, 300), lambda draw, dtype: None, (2, 17, 200))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("m", "n", "family"), [(1, 1, "reduce"), (70, 1, "matvec"), (1, 70, "matvec")])
def test_a_row_or_column_runs_on_the_vector_kernels(device, dtype, m, n, family):
    if not usable([dtype], device):
        pytest.skip("no double precision")
    a, b = random((2, m, 900), dtype), random((2, 900, n), dtype, 1)
    plan = ks.plan(ks.matmul, a, b)
    assert [node.problem.family for node in plan._binding.schedule(None).trees[0].nodes] == ["gemm", family]
    assert_product(plan(a, b), a, b)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(2, 2, 2), (3, 3, 3), (4, 1, 4), (13, 5, 9), (24, 24, 24), (33, 33, 33)]
)
def test_default_for_a_large_batch_of_tiny_matrices(m, n, k):
    a, b = random((70001 // m, m, k)), random((70001 // m, k, n), seed=1)
    assert_product(ks.matmul(a, b), a, b)


@pytest.mark.parametrize("dtype", FLOATS)
def test_default_for_a_larger_ragged_product(any_limits, dtype):
    if not usable([dtype], any_limits):
        pytest.skip("no double precision")
    a, b = random((301, 130), dtype), random((130, 259), dtype, 1)
    result = ks.matmul(a, b)
    assert result.dtype == a.dtype
    assert_product(result, a, b)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(1281, 1283, 1319), (1536, 1536, 1024), (9, 17, 70001), (3000, 1, 700)]
)
def test_default_for_a_large_product(m, n, k):
    a, b = (np.random.default_rng(size).integers(-3, 4, (size, k)).astype("float32") for size in (m, n))
    assert np.array_equal(ks.matmul(a, b.T.copy()), a.astype(float) @ b.T)


@pytest.mark.parametrize("config", CLBLAST)
@pytest.mark.parametrize(("transa", "transb"), ["NT", "TN"])
def test_clblast_configs_carry_over(config, transa, transb):
    a, b = random((7, 64)), random((64, 271), seed=1)
    stored = [np.array(x if trans == "N" else x.T, order="C") for x, trans in ((a, transa), (b, transb))]
    plan = ks.plan(
        ks.blas.gemm, *stored, transa=transa, transb=transb, config=config | {"GEMMK": 0, "KREG": 1}
    )
    assert config.items() <= plan.config.items()
    # M runs along the rows of a C-ordered result.
    assert (plan.steps[-1].threads, plan.steps[-1].groups) == (
        config["MDIMC"] * config["NDIMC"],
        -(-271 // config["MWG"]),
    )
    assert_product(plan(*stored), a, b)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"KWI": 3}, "KWI divides KWG"),
        ({"MWG": 96}, "MDIMC \\* VWM divides MWG"),
        ({"NDIMB": 2}, "NDIMB divides KWG"),
        ({"SA": 0, "DOUBLE": 1}, "DOUBLE needs SA and SB"),
        ({"VWM": 0}, "VWM is one of"),
        ({"KWG": 1024, "MWG": 1024}, "stages at most"),
        ({"GEMMK": 1}, "second kernel"),
        ({"MWG": 1.5}, "whole number"),
    ],
)
def test_an_illegal_config_names_its_constraint(change, message):
    with pytest.raises(ks.ConfigError, match=message):
        ks.plan(ks.matmul, random((8, 8)), random((8, 8)), config=CLBLAST[0] | change)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((3, 5), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((4, 1, 3, 5), (2, 5, 1)),
        ((6, 1, 5), (5, 4)),
    ],
)
def test_numpy_shape_rules(left, right):
    a, b = random(left), random(right, seed=1)
    assert_product(ks.matmul(a, b), a, b)


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("float16", "float32", "float32"),
        ("float16", "bfloat16", "float32"),
        ("int8", "bfloat16", "bfloat16"),
        ("int32", "float32", "float64"),
        ("float64", "complex64", "complex128"),
    ],
)
def test_types_promote(left, right, result):
    a, b = random((9, 6), left), random((6, 5), right)
    product = ks.matmul(a, b)
    assert product.dtype == result
    assert_product(product, a, b)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_sum_in_float32_and_round_to_even(dtype):
    assert ks.matmul(np.ones(4096, dtype), np.ones(4096, dtype)) == 4096
    a = np.stack([np.ones(9), np.arange(9) * float(np.spacing(np.array(1, dtype))) / 4], axis=1).astype(dtype)
    assert np.array_equal(ks.matmul(a, np.ones(2, dtype)), a.astype("float32").sum(axis=1).astype(dtype))


@pytest.mark.parametrize("split", [1, 3])
def test_what_a_zero_scalar_multiplies_is_not_read(split):
    a, b, c = random((20, 96)), random((96, 9)), random((20, 9))
    plan = ks.plan(ks.blas.gemm, a, b, c, config={"SPLIT": split})
    assert_product(plan(a, b, c * np.nan, alpha=2), a, b, 2)
    assert np.array_equal(plan(a * np.nan, b * np.inf, c.copy(), alpha=0, beta=2), 2 * c)
    assert not plan(a * np.nan, b, c * np.nan, alpha=0).any()


def test_special_values_stay_in_their_rows():
    a, b = random((37, 21)), abs(random((21, 19), seed=1))
    a[1, 20], a[2, 0], a[3], a[4] = np.inf, np.nan, 0, 0
    a[3, 5], a[4, 6], b[5], b[6] = 3e38, 1e-42, 1, 1
    a[5] *= np.logspace(-30, 30, 21, dtype="float32")
    result = ks.matmul(a, b)
    assert (result[1] == np.inf).all()
    assert np.isnan(result[2]).all()
    assert (result[3:5] == a[[3, 4], [5, 6]][:, None]).all()
    assert_product(result[[0, *range(5, 37)]], a[[0, *range(5, 37)]], b)


def test_real_scalars_leave_infinities_alone():
    c = np.array([[np.inf, 1]], "complex64")
    result = ks.blas.gemm(np.ones((1, 1), "float32"), np.array([[1, np.inf]], "float32"), c, alpha=2, beta=1)
    assert result.tolist() == [[np.inf, np.inf]]


@pytest.mark.parametrize(
    "config", [{"MWG": 32}, {"DOUBLE": 1}, {"MDIMC": 4, "NDIMC": 4, "NWG": 8, "MWG": 16}]
)
def test_other_parameters_suit_those_given(config):
    a = random((40, 40))
    plan = ks.plan(ks.matmul, a, a, config=config)
    assert config.items() <= plan.config.items()
    assert_product(plan(a, a), a, a)


def test_an_empty_sum_is_zero():
    a, b, c = np.empty((5, 0), "float32"), np.empty((0, 4), "float32"), random((5, 4))
    assert np.array_equal(ks.matmul(a, b, c * np.nan), np.zeros((5, 4)))
    assert np.array_equal(ks.blas.gemm(a, b, c.copy(), beta=3), 3 * c)


def test_scratch_is_one_packed_copy_of_each_operand():
    a, b = ks.empty((5, 256, 64), "float32"), ks.empty((5, 64, 128), "float32")[:1]
    config = CLBLAST[1] | {"PACKA": 1, "PACKB": 1, "SPLIT": 1}
    assert ks.plan(ks.matmul, a, b, config=config).scratch_bytes == a.nbytes + b.nbytes


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ks.matmul(x, x), ValueError, "3 columns, but b .* has 2 rows"),
        (lambda x: ks.matmul(x, 2.0), ValueError, "b has no axes"),
        (lambda x: ks.matmul(np.stack([x] * 2), np.stack([x.T] * 3)), ValueError, "batch axes"),
        (lambda x: ks.matmul(x.astype(int), x.T.astype(int)), TypeError, "floating-point"),
        (lambda x: ks.matmul(x, x.T, precision="low"), ValueError, "precision"),
        (lambda x: ks.blas.gemm(x, x, transb="X"), ValueError, "transb"),
        (lambda x: ks.blas.gemm(x[0], x.T), ValueError, "a must be a matrix"),
        (lambda x: ks.blas.gemm(x, x.T, beta=1), ValueError, "c is needed"),
        (lambda x: ks.blas.gemm(ks.asarray(x), x.T, beta=1), ValueError, "c is needed"),
        (lambda x: ks.blas.gemm(x, x.T, alpha=1j), TypeError, "alpha is complex"),
        (lambda x: ks.blas.gemm(x, x.T, alpha="2"), TypeError, "alpha must be a number"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(random((2, 3)))


def test_an_empty_sum_ignores_alpha():
    a, c = np.zeros((3, 0), "float32"), random((3, 3))
    assert np.array_equal(ks.blas.gemm(a, a.T, c.copy(), alpha=np.inf, beta=2), 2 * c)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128"])
def test_a_result_too_large_for_the_cache(device, dtype):
    if not usable([dtype], device):
        pytest.skip("no double precision")
    shapes = ((48 << 20) // 2048 // np.dtype(dtype).itemsize, 32), (32, 2048)
    a, b = (np.random.default_rng(0).integers(-3, 4, shape).astype("float32") for shape in shapes)
    assert np.array_equal(ks.matmul(a.astype(dtype), b.astype(dtype)), a @ b)
