"""Calls on NumPy arrays alone, whose second and later calls take a shorter path than the first."""

import numpy as np
import pytest
from support import assert_product, random

import kernsmith as ks
from kernsmith.plans import ferry, forget_bindings
from kernsmith.plans.ferry import Ferry

VIEWS = {
    "dense": lambda x: x[:6, :6].copy(),
    "by columns": lambda x: x[:6, :6].copy("F"),
    "padded": lambda x: x[:6, :6],
    "strided and turned": lambda x: x[::2, ::2].T,
    "reversed": lambda x: x[:6, :6].copy()[::-1],
    "reversed with gaps": lambda x: x[::-2, ::-2],
    "swapped bytes": lambda x: x[:6, :6].astype(">f4"),
}


@pytest.fixture(params=["together", "singly", "some of each"])
def carried(request, any_limits, monkeypatch):
    """The results of the short path. No device borrows host memory, as a GPU does not."""
    results, carry = [], Ferry.carry
    monkeypatch.setattr(type(any_limits.queue), "borrow", lambda *each: None)
    if request.param != "together":
        monkeypatch.setattr(ferry, "_MOST_DOCKED", 0 if request.param == "singly" else 120)
    forget_bindings()
    monkeypatch.setattr(Ferry, "carry", lambda *each: results.append(carry(*each)) or results[-1])
    return results


@pytest.mark.parametrize("view", VIEWS)
def test_repeated_calls_see_new_values_and_scalars(carried, view):
    for seed, beta in enumerate((0, 2, 0)):
        bases = [random((12, 12), seed=3 * seed + i) for i in range(3)]
        a, b, c = map(VIEWS[view], bases)
        old, untouched = c.astype("float32"), bases[2][1::2, 6::2].copy()
        assert ks.blas.gemm(a, b, c, alpha=seed + 1, beta=beta) is c
        a, b = a.astype("float32"), b.astype("float32")
        assert_product(c.astype("float32"), a, b, seed + 1, beta, old)
        assert np.array_equal(bases[2][1::2, 6::2], untouched)
    assert carried


def test_repeated_calls_return_new_results(carried):
    inputs = [random((5, 7), seed=seed) for seed in range(3)]
    for a, result in [(a, ks.blas.syrk(a, uplo="L")) for a in inputs]:
        assert np.allclose(result, np.tril(a.astype(float) @ a.T), atol=1e-5)
    assert len(carried) == 2


@pytest.mark.parametrize("routine", ["gemv", "ger"])
def test_repeated_calls_with_large_and_small_operands(carried, routine):
    for seed in range(3):
        a, x, y = random((7, 9), seed=seed), random(9, seed=seed + 3), random(7, seed=seed + 6)
        if routine == "gemv":
            old = y.copy()
            assert_product(ks.blas.gemv(a, x, y, beta=2)[:, None], a, x[:, None], 1, 2, old[:, None])
        else:
            old = a.copy()
            assert_product(ks.blas.ger(y, x, a), y[:, None], x[None], 1, 1, old)
    assert len(carried) == 2


def test_repeated_calls_are_still_checked(carried):
    x, y, a = np.arange(8.0, dtype="float32"), np.zeros(8, "float32"), random((4, 4))
    for _ in range(3):
        ks.blas.swap(x, y)
        ks.blas.gemm(a, a)
    assert np.array_equal([x, y], [np.zeros(8), np.arange(8)])
    with pytest.raises(ValueError, match="x overlaps y"):
        ks.blas.swap(x, x)
    with pytest.raises(ValueError, match="c is needed"):
        ks.blas.gemm(a, a, beta=1)
    y.flags.writeable = False
    with pytest.raises(ValueError, match="y is read-only"):
        ks.blas.swap(x, y)
    assert len(carried) == 6


LARGE_VIEWS = {
    "padded": lambda x: x[:, 3:-4],
    "every other, turned and reversed": lambda x: x[::-1, ::2].T,
    "long rows": lambda x: x.reshape(3, -1)[:, 1::2],
    "swapped bytes": lambda x: x.view(">i4"),
}


@pytest.mark.parametrize("rows", [60, 1500])
@pytest.mark.parametrize("view", LARGE_VIEWS)
def test_large_views_arrive_whole_and_leave_their_gaps_alone(carried, view, rows):
    for first in range(2):
        source = np.arange(first, first + rows * 4001, dtype="int32").reshape(rows, -1)
        target, expected = np.full_like(source, -1), np.full_like(source, -1)
        ks.copy(LARGE_VIEWS[view](source), LARGE_VIEWS[view](target))
        LARGE_VIEWS[view](expected)[...] = LARGE_VIEWS[view](source)
        assert np.array_equal(target, expected)


def test_windows_that_overlap_are_not_written_out(carried, any_limits, monkeypatch):
    x, weights, sent = random(3000), random(500, seed=1), []
    gather = type(any_limits.queue).gather
    monkeypatch.setattr(type(any_limits.queue), "gather", lambda *each: sent.append(each[1]) or gather(*each))
    windows = np.lib.stride_tricks.sliding_window_view(x, weights.size)
    for _ in range(2):
        assert_product(ks.matmul(windows, weights[:, None]), windows, weights[:, None])
    assert max(each.nbytes for each in sent) == x.nbytes
