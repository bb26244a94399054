import gc
import weakref

import numpy as np
import pytest
from support import assert_product, assert_transform, random

import kernsmith as ks


def test_planning_runs_nothing_and_keeps_nothing(kind):
    x, out = kind.put(random((4, 8), "complex64")), kind.put(np.zeros((4, 8), "complex64"))
    plan, alive = ks.plan(ks.fft.fft, x, out=out), weakref.ref(x)
    assert not kind.get(out).any()
    del x
    gc.collect()
    assert alive() is None
    other = random((4, 8), "complex64", seed=1)
    assert plan(kind.put(other), out=out) is out
    assert_transform(kind.get(out), other)
    assert_transform(kind.get(plan(kind.put(other))), other)


def test_scalars_change_for_one_call():
    a, b, c = random((5, 6)), random((6, 7)), random((5, 7))
    plan = ks.plan(ks.blas.gemm, a, b, c, alpha=2, beta=1)
    assert_product(plan(a, b, out=c.copy(), alpha=np.float32(-3)), a, b, -3, 1, c)
    assert_product(plan(a, b, c.copy()), a, b, 2, 1, c)
    assert_product(plan(a, b, beta=0), a, b, 2)
    with pytest.raises(ValueError, match="c is needed"):
        plan(a, b)
    with pytest.raises(TypeError, match="not transa"):
        plan(a, b, c, transa="T")
    with pytest.raises(TypeError, match=r"takes the arrays a, b|missing 1 required"):
        plan(a)


@pytest.mark.parametrize("put", [np.asarray, ks.asarray])
def test_other_shapes_types_and_strides_are_refused(put):
    x = random((6, 6))
    plan = ks.plan(ks.copy, put(x))
    for other in (put(x)[:5], put(x.astype("float16")), put(x).T):
        with pytest.raises(ValueError, match=r"src is .* but this plan was made for"):
            plan(other)
    with pytest.raises(ValueError, match=r"out is .* but this plan was made for"):
        plan(put(x), out=put(x).T)


def test_another_alignment_or_an_overlap_is_handled():
    x = random(3 * 32 * 32 + 8)
    base = ks.asarray(x)
    plan = ks.plan(ks.matmul, base[:1024].reshape(32, 32), base[:1024].reshape(32, 32))
    for start, target in ((1, 2050), (2, 2051), (3, 500)):
        a, expected = base[start : start + 1024].reshape(32, 32), x[start : start + 1024].reshape(32, 32)
        assert_product(
            plan(a, a, out=base[target : target + 1024].reshape(32, 32)).numpy(), expected, expected
        )


def test_a_plan_stays_on_its_device(device):
    x = random((3, 8), "complex64")
    with ks.device(device.restricted(max_threads=32)) as other:
        plan = ks.plan(ks.fft.fft, x)
    assert plan.device == other
    assert_transform(plan(x), x)
    with pytest.raises(ks.DeviceError, match="plan was made for"):
        plan(ks.asarray(x))


@pytest.mark.parametrize(("operation", "count"), [(ks.transpose, 1), (ks.matmul, 2), (ks.fft.ifft, 1)])
def test_a_plans_config_makes_the_same_plan(operation, count):
    arrays = [random((48, 48))] * count
    plan = ks.plan(operation, *arrays)
    again = ks.plan(operation, *arrays, config={name.lower(): value for name, value in plan.config.items()})
    assert [step.identity for step in again.steps] == [step.identity for step in plan.steps]


def test_new_sizes_reuse_a_kernel():
    def plan(operation, *shapes, config=None):
        return ks.plan(operation, *(ks.empty(shape, "complex64") for shape in shapes), config=config)

    def identity(*args, **kwargs):
        return plan(*args, **kwargs).steps[-1].identity

    assert identity(ks.fft.fft, (30000, 60)) == identity(ks.fft.fft, (41234, 60))
    first = plan(ks.matmul, (2048, 512), (512, 2048))  # a product's default config follows its sizes
    assert first.steps[-1].identity == identity(ks.matmul, (2044, 520), (520, 2040), config=first.config)


def test_only_operations_can_be_planned():
    with pytest.raises(TypeError, match="kernsmith's operations"):
        ks.plan(np.matmul, random((2, 2)), random((2, 2)))
