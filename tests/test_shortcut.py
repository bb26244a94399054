"""The straight-line code of a warm call, on the device and, if that is not CUDA's, on the emulator."""

import shutil

import numpy as np
import pytest
from emulator import emulated
from support import assert_product, random

import kernsmith as ks
from kernsmith.plans.binding import Binding


@pytest.fixture(autouse=True, params=["the device", "emulated CUDA"])
def cold(request, device, monkeypatch):
    """The calls that no shortcut took."""
    is_emulated = request.param != "the device"
    if is_emulated and (device.limits.backend == "cuda" or not shutil.which("g++")):
        pytest.skip("needs g++, and a device that is not CUDA's")
    calls, run = [], Binding.run
    monkeypatch.setattr(Binding, "run", lambda *each: calls.append(each[0]) or run(*each))
    with ks.device(emulated() if is_emulated else device):
        yield calls


@pytest.mark.parametrize("planned", [False, True])
def test_numbers_and_arrays_take_turns_as_scalars(cold, planned):
    host, old = random((8, 8), "complex64"), random((8, 8), "complex64", 1)
    a, three = ks.asarray(host), ks.asarray(np.array(3, "complex64"))
    gemm = ks.plan(ks.blas.gemm, a, a, ks.asarray(old)) if planned else ks.blas.gemm
    turns = [(2j, 1), (np.float32(2), 0.5), (three, 1j), (three, 0), (2, three), (three, three), (1.5, 0)]
    for alpha, beta in turns:
        for _ in range(2):
            c, before = ks.asarray(old), len(cold)
            assert gemm(a, a, c, alpha=alpha, beta=beta) is c
            numbers = (3 if each is three else each for each in (alpha, beta))
            assert_product(c.numpy(), host, host, *numbers, old)
        assert len(cold) == before or planned


def test_options_that_are_arrays_count_by_their_values():
    a, x = ks.asarray(np.arange(16, dtype="float32").reshape(4, 4)), ks.asarray(np.ones(4, "float32"))
    kl, ku = np.array(0), np.array(3)
    plan, first = ks.plan(ks.blas.gbmv, a, x, m=4, kl=kl, ku=ku), ks.blas.gbmv(a, x, m=4, kl=0, ku=3).numpy()
    for _ in range(3):
        found = ks.blas.gbmv(a, x, m=4, kl=kl, ku=ku).numpy()
        assert np.array_equal(found, ks.plan(ks.blas.gbmv, a, x, m=4, kl=int(kl), ku=int(ku))(a, x).numpy())
        assert np.array_equal(plan(a, x).numpy(), first)
        kl += 1
        ku -= 1
    with pytest.raises(TypeError, match="kl must be a whole number"):
        ks.blas.gbmv(a, x, m=4, kl=np.arange(2), ku=1)


def test_scalars_are_still_checked():
    a = ks.asarray(random((8, 8)))
    for _ in range(2):
        ks.blas.gemm(a, a, alpha=2)
    with pytest.raises(TypeError, match="alpha is complex"):
        ks.blas.gemm(a, a, alpha=2j)
    with pytest.raises(TypeError, match="alpha must be a number"):
        ks.blas.gemm(a, a, alpha="2")
    with pytest.raises(ValueError, match="c is needed"):
        ks.blas.gemm(a, a, beta=1)


def test_two_outputs_are_both_returned_and_may_not_overlap(cold):
    x, y = ks.asarray(np.float32([1, 2])), ks.asarray(np.float32([3, 4]))
    exchange = ks.asarray(np.float32([-1, 0, 1, 1, 0]))
    for call in (lambda: ks.blas.swap(x, y), lambda: ks.blas.rotm(x, y, exchange)):
        call()
        cold.clear()
        assert [id(each) for each in call()] == [id(x), id(y)]
        assert not cold
        assert [x.numpy().tolist(), y.numpy().tolist()] == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match="x overlaps y"):
        ks.blas.swap(x, x)


def test_a_plan_takes_its_array_scalars_as_made_by_name_or_after_the_arrays(cold):
    x, y, two, five = (ks.asarray(np.float32(each)) for each in ([1, 2], [0, 0], [2], [5]))
    plan = ks.plan(ks.blas.axpy, x, y, alpha=two)
    plan(x, y)
    cold.clear()
    for returned in (plan(x, y), plan(x, y, alpha=five), plan(x, y, five), plan(x, out=y), plan(x, y)):
        assert returned is y
    assert not cold
    plan(x, y, alpha=100)
    plan(x, y)
    assert y.numpy().tolist() == [120, 240]
    with pytest.raises(TypeError, match="not 4 arrays"):
        plan(x, y, two, two)
