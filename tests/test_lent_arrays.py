"""Repeated calls on NumPy arrays that a CPU device works on where they lie."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_product, random

import kernsmith as ks
from kernsmith.plans import forget_bindings
from kernsmith.plans.loan import Loan

N = 40
VIEWS = {
    "dense": lambda x: x[:N, :N].copy(),
    "padded": lambda x: x[1 : N + 1, 3 : N + 3],
    "strided and turned": lambda x: x[::2, ::2].T,
    "reversed with gaps": lambda x: x[::-2, ::-2],
}


@pytest.fixture
def served(device, monkeypatch):
    """For each call that tried the short path, whether that served it."""
    if not device.limits.is_cpu:
        pytest.skip("only a CPU works in the host's memory")
    outcomes, carry = [], Loan.carry

    def watched(*arguments):
        result = carry(*arguments)
        outcomes.append(result is not None)
        return result

    forget_bindings()
    monkeypatch.setattr(Loan, "carry", watched)
    return outcomes


@pytest.mark.parametrize("view", VIEWS)
def test_views_get_new_values_and_scalars_and_keep_their_gaps(served, view):
    for seed, beta in enumerate((0, 2, 0)):
        bases = [random((2 * N, 2 * N), seed=3 * seed + i) for i in range(3)]
        a, b, c = map(VIEWS[view], bases)
        old, whole = c.copy(), bases[2].copy()
        assert ks.blas.gemm(a, b, c, alpha=seed + 1, beta=beta) is c
        assert_product(c, a, b, seed + 1, beta, old)
        VIEWS[view](whole)[...] = c
        assert np.array_equal(bases[2], whole)
    assert served == [True, True]


def test_results_are_new_and_zero_where_nothing_is_written(served):
    inputs = [random((N, N), seed=seed) for seed in range(3)]
    for a, result in [(a, ks.blas.syrk(a, uplo="L")) for a in inputs]:
        assert np.allclose(result, np.tril(a.astype(float) @ a.T), atol=1e-4)
    assert served == [True, True]


def test_each_alignment_is_learnt_once(served):
    rows = random((12, 2001))
    for row in rows:
        assert np.array_equal(ks.copy(row), row)
    assert served == [False] * 3 + [True] * 8


def test_an_unaligned_array_of_a_known_shape_is_copied(served):
    values = random(2001)
    crooked = np.zeros(values.nbytes + 1, np.uint8)[1:].view("float32")
    crooked[...] = values
    for array in (values, values, crooked, values):
        assert np.array_equal(ks.copy(array), values)
    assert served == [True, False, True]


def test_an_output_may_overlap_an_input_of_a_known_call(served):
    a, b, c = (random((N, N), seed=seed) for seed in range(3))
    old = a.copy()
    ks.matmul(a, b, out=c)
    assert_product(ks.matmul(a, b, out=a), old, b)
    line = np.arange(9000, dtype="float32")
    ks.copy(line[:-4], np.empty(8996, "float32"))
    assert np.array_equal(ks.copy(line[:-4], line[4:]), np.arange(8996))
    assert served == [True, True]


def test_both_outputs_arrive_and_calls_are_still_checked(served):
    x, y = np.arange(2000, dtype="float32"), np.zeros(2000, "float32")
    for _ in range(3):
        ks.blas.swap(x, y)
    with pytest.raises(ValueError, match="x overlaps y"):
        ks.blas.swap(x, x)
    y.flags.writeable = False
    with pytest.raises(ValueError, match="y is read-only"):
        ks.blas.swap(x, y)
    assert np.array_equal([x, y], [np.zeros(2000), np.arange(2000)])
    assert served == [True, True, False, False]


def test_an_interrupted_call_waits_for_its_kernels(served, device, monkeypatch):
    a, c = np.ones((700, 700), "float32"), np.empty((700, 700), "float32")
    ks.matmul(a, a, out=c)
    c[...] = 0

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(type(device.queue), "download", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ks.matmul(a, a, out=c)
    assert c[-1, -1] == c.min() == 700


def test_no_array_outlives_its_call(served):
    for _ in range(2):
        x = random(5000)
        alive = [weakref.ref(x), weakref.ref(ks.copy(x))]
    del x
    gc.collect()
    assert [each() for each in alive] == [None, None]
    assert served == [True]


def test_threads_share_one_plan(served):
    plan = ks.plan(ks.matmul, b := random((N, N)), b)
    plan(b, b)
    inputs = [random((N, N), seed=seed) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for a, result in zip(inputs, pool.map(lambda a: plan(a, b), inputs), strict=True):
            assert_product(result, a, b)
    assert served == [True] * 200
