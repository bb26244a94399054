"""How the routines take their arguments: kinds, scalars, several outputs, overlap, plans, and refusals."""

import numpy as np
import pytest
from drawn_blas import assert_within, wide
from support import random

import kernsmith as ks
from kernsmith import blas


def whole(*shape, seed=0):
    """Small whole numbers, with which every result here is exact."""
    return np.round(random(shape, seed=seed) * 3)


def test_every_kind_of_array(kind):
    a, x, y = whole(6, 6), whole(6, seed=1), whole(6, seed=2)
    there = [kind.put(each) for each in (a, x, y)]
    for _ in range(2):  # the second call takes the warm path
        product = blas.dot(*there[1:])
        assert (type(product), tuple(product.shape), kind.get(product)) == (kind.result_type, (), x @ y)
        assert blas.scal(there[1], alpha=-1) is there[1]
        assert blas.gemv(*there, alpha=product, beta=1) is there[2]
        first, second = blas.swap(*there[1:])
        assert first is there[1]
        assert second is there[2]
        x, y = (x @ y) * (a @ -x) + y, -x
        np.testing.assert_allclose([kind.get(each) for each in there[1:]], [x, y], rtol=1e-6)
    assert kind.get(blas.iamax(there[1])) == abs(x).argmax()
    *_, c, s = blas.rotg(*(kind.put(np.array([each], "float32")) for each in (3, 4)))
    assert type(c) is kind.result_type
    np.testing.assert_allclose([kind.get(c), kind.get(s)], [[0.6], [0.8]], rtol=1e-6)


def test_numbers_make_a_rotation():
    assert np.allclose(blas.rotg(np.float32(3), 4), [5, 1 / 0.6, 0.6, 0.8])


def test_a_scalar_for_each_item():
    x, y = whole(2, 3, 5), whole(2, 3, 5, seed=1)
    for alpha in ([1, 0, -2], np.array([[2], [3]], "int8"), ks.asarray(whole(2, 3))):
        assert np.array_equal(blas.axpy(x, y.copy(), alpha=alpha), np.asarray(alpha)[..., None] * x + y)
    assert np.array_equal(blas.scal(x[0, 0].copy(), alpha=ks.asarray(np.float32([2]))), 2 * x[0, 0])


def test_a_plan_takes_numbers_and_arrays_as_scalars(kind):
    x, two, three = whole(8), kind.put(np.array(2, "float32")), kind.put(np.array(3, "float32"))
    for planned in (2, two):
        y = kind.put(np.zeros(8, "float32"))
        plan, total = ks.plan(blas.axpy, kind.put(x), y, alpha=planned), 0
        for changes, alpha in [({}, 2), ({"alpha": three}, 3), ({"alpha": 5}, 5), ({}, 2)] * 2:
            total += alpha
            assert plan(kind.put(x), y, **changes) is y
            assert np.array_equal(kind.get(y), total * x)
    with pytest.raises(TypeError, match=r"takes the arrays x, y, not 1"):
        plan(kind.put(x))


def test_plans_with_no_input_or_several_outputs():
    x, y = ks.asarray(whole(8)), ks.asarray(whole(8, seed=1))
    scale, turn = ks.plan(blas.scal, x, alpha=2), ks.plan(blas.rotm, x, y, np.zeros(5, "float32"))
    assert scale(x) is scale(x, alpha=3) is scale(out=x) is x
    assert turn(x, y, np.float32([-1, 0, 1, 1, 0])) == (x, y)
    assert np.array_equal([x.numpy(), y.numpy()], [whole(8, seed=1), 12 * whole(8)])
    with pytest.raises(ValueError, match=r"param is .* but this plan was made for"):
        turn(x, y, param=np.zeros((1, 5), "float32"))


@pytest.mark.parametrize("put", [np.array, ks.asarray])
def test_overlap_gives_the_result_for_separate_arrays(put):
    a = whole(70, 70)
    for call, expected in (
        (lambda a: blas.axpy(a[0, :-1], a[0, 1:]), a[0, :-1] + a[0, 1:]),
        (lambda a: blas.axpy(a[0], a[0], alpha=2), 3 * a[0]),
        (lambda a: blas.scal(a[0], alpha=a[0, 3:4]), a[0, 3] * a[0]),
        (lambda a: blas.gemv(a, a[0], a[0]), a @ a[0]),
        (lambda a: blas.ger(a[:, 0], a[0], a), a + np.outer(a[:, 0], a[0])),
        (lambda a: blas.omatcopy(a, a, trans="T"), a.T),
        (lambda a: blas.swap(a[:, 0], a[:, 1])[0], a[:, 1]),
    ):
        assert np.array_equal(call(put(a)), expected)


def test_types_promote():
    x, z = random(40, "float16"), random(40, "complex64")
    dtypes = [
        each.dtype for each in (blas.dot(x, x), blas.dot(x, z), blas.nrm2(z), blas.sum(z), blas.iamax(x))
    ]
    assert dtypes == ["float16", "complex64", "float32", "complex64", "int64"]
    many = np.full(5000, 0.1, "float16")  # whose sum in float16 would stop growing at 256
    assert_within(blas.sum(many), wide(many).sum(), 500, 64)
    assert np.array_equal(blas.axpy(np.arange(4, dtype="int8"), np.ones(4, "float32")), [1, 2, 3, 4])


def test_a_band_takes_its_other_size_from_the_vectors():
    band, ones = np.ones((2, 4), "float32"), np.ones(9, "float32")
    assert blas.gbmv(band, ones[:4], kl=1, ku=0).tolist() == [1, 2, 2, 2]
    assert blas.gbmv(band, ones[:4], kl=1, ku=0, m=6).tolist() == [1, 2, 2, 2, 1, 0]
    assert blas.gbmv(band, ones[:4], ones[:3].copy(), kl=1, ku=0).tolist() == [1, 2, 2]
    assert blas.gbmv(band, ones[:2], kl=1, ku=0, trans="T").tolist() == [2, 1, 0, 0]


def test_a_graph_reads_a_device_scalar_when_it_runs(cuda):
    torch = pytest.importorskip("torch")
    a, x = torch.eye(300, device=cuda.id) * 2, torch.ones(300, device=cuda.id)
    total, graph = blas.dot(x, x), torch.cuda.CUDAGraph()

    def work():
        blas.trsv(a, blas.scal(x, alpha=blas.dot(x, x, total)))

    work()
    with torch.cuda.graph(graph):
        work()
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert (x == 150 * value**3).all()


REFUSALS = [
    (lambda a, x: blas.axpy(x[:3], x), ValueError, "y has 4 elements, but x has 3"),
    (lambda a, x: blas.axpy(a, x), ValueError, r"y has the shape \(4,\)"),
    (lambda a, x: blas.axpy(a[:3], a), ValueError, "batch axes of x"),
    (lambda a, x: blas.axpy(np.ones(4), x), TypeError, "y is float32, which cannot hold"),
    (lambda a, x: blas.axpy(x, [1.0] * 4), TypeError, "y must be an array"),
    (lambda a, x: blas.axpy(x, x, alpha=1j), TypeError, "alpha is complex"),
    (lambda a, x: blas.axpy(x, x, alpha=np.ones(1, "complex64")), TypeError, "alpha is complex"),
    (lambda a, x: blas.axpy(x, x, alpha="2"), TypeError, "alpha must be a number or an array"),
    (lambda a, x: blas.axpy(x, x, alpha=a[0]), ValueError, "alpha has the shape"),
    (lambda a, x: blas.axpy(x, a, alpha=x[:3]), ValueError, "alpha has the shape"),
    (lambda a, x: blas.scal(np.broadcast_to(np.float32(1), 4)), ValueError, "x is read-only"),
    (lambda a, x: blas.scal(a[0, 0, ...]), ValueError, "x must be a vector"),
    (lambda a, x: blas.swap(x[:3], x[1:]), ValueError, "x overlaps y"),
    (lambda a, x: blas.swap(x, np.ones(4)), TypeError, "x is float32, which cannot hold"),
    (lambda a, x: blas.swap(x, a), ValueError, "y has the shape"),
    (lambda a, x: blas.rot(*np.ones((2, 4), "complex64"), c=1j, s=0), TypeError, "c is complex"),
    (lambda a, x: blas.rotm(x, a[0], a[1]), ValueError, "param has 4 elements"),
    (lambda a, x: blas.rotm(x, a[0], 1), TypeError, "param must be an array"),
    (lambda a, x: blas.rotg(x, a), ValueError, "b has the shape"),
    (lambda a, x: blas.dot(x, x[1:]), ValueError, "y has 3 elements"),
    (lambda a, x: blas.nrm2(np.arange(3)), TypeError, "x is int64"),
    (lambda a, x: blas.nrm2(a, x[:3]), ValueError, "out has the shape"),
    (lambda a, x: blas.dsdot(x, np.ones(4)), TypeError, "x and y must be float32"),
    (lambda a, x: blas.gemv(a, x[:3]), ValueError, "x has 3 elements"),
    (lambda a, x: blas.gemv(x, x), ValueError, "a must be a matrix"),
    (lambda a, x: blas.gemv(a, x, trans="X"), ValueError, "trans must be"),
    (lambda a, x: blas.gemv(a, x, trans=[]), ValueError, "trans must be"),
    (lambda a, x: blas.gemv(a, x, beta=1), ValueError, "y is needed"),
    (lambda a, x: blas.gemv(a, x, beta=x[:1]), ValueError, "y is needed"),
    (lambda a, x: blas.gbmv(a, x, kl=1, ku=1), ValueError, "a holds 4 diagonals"),
    (lambda a, x: blas.gbmv(a, x, kl=-1, ku=4), ValueError, "kl must not be negative"),
    (lambda a, x: blas.gbmv(a, x, kl=1.5, ku=2), TypeError, "kl must be a whole number"),
    (lambda a, x: blas.gbmv(a, x, kl=1, ku=2, n=5), ValueError, "n is 5"),
    (lambda a, x: blas.symv(a[:3], x), ValueError, "a must be square"),
    (lambda a, x: blas.symv(a, x, uplo="upper"), ValueError, "uplo must be"),
    (lambda a, x: blas.sbmv(a, x, k=2), ValueError, r"k \+ 1 is 3"),
    (lambda a, x: blas.tpsv(x, x), ValueError, "ap has 4 elements"),
    (lambda a, x: blas.tbsv(a, x, layout="F"), ValueError, "layout must be"),
    (lambda a, x: blas.trsv(a, x, diag="X"), ValueError, "diag must be"),
    (lambda a, x: blas.trmv(np.ones((4, 4), "complex64"), x), TypeError, "x is float32"),
    (lambda a, x: blas.ger(x, x[:3], a), ValueError, "y has 3 elements, but a is 4 x 4"),
    (lambda a, x: blas.ger(a, x, a), ValueError, "a has the shape"),
    (lambda a, x: blas.her(x, np.ones((4, 4), "complex64"), alpha=1j), TypeError, "alpha is complex"),
    (lambda a, x: blas.omatcopy(a[:3], a[:3], trans="T"), ValueError, "b has the shape"),
    (lambda a, x: blas.im2col(a, kernel=1), ValueError, "im must be an image"),
    (lambda a, x: blas.im2col(a[None], kernel=5), ValueError, "kernel"),
    (lambda a, x: blas.im2col(a[None], kernel=(1, 2, 3)), TypeError, "kernel must be"),
    (lambda a, x: blas.im2col(a[None], kernel=2, stride=0), ValueError, "stride must be at least 1"),
    (lambda a, x: blas.im2col(a[None], kernel=2, mode="same"), ValueError, "mode must be"),
    (lambda a, x: blas.col2im(a, a[None], kernel=2), ValueError, "col has the shape"),
]


@pytest.mark.parametrize("put", [np.array, ks.asarray])
@pytest.mark.parametrize(("call", "error", "message"), REFUSALS)
def test_a_bad_argument_is_named_and_nothing_is_written(call, error, message, put):
    a, x = put(whole(4, 4)), put(whole(4))
    with pytest.raises(error, match=message):
        call(a, x)
    assert np.array_equal(a, whole(4, 4))
    assert np.array_equal(x, whole(4))
