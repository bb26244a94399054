"""Random calls of the matrix-matrix routines. What must not be referenced is NaN."""

import numpy as np
from drawn import one_of
from numpy.lib.stride_tricks import sliding_window_view
from support import FLOATS, assert_product, mostly_dense, placements, random, roundoff, usable

import kernsmith as ks

SIZES = (1, 5, 16, 37, 150)


class Call:
    batches = (), (), (2,)

    def __init__(self, draw, device, sizes, types):
        self.draw, self.dtype = draw, one_of(draw, *usable(types, device))
        self.is_complex = "complex" in self.dtype
        self.n, self.k, self.batch = one_of(draw, *sizes), one_of(draw, *sizes), one_of(draw, *self.batches)
        self.alpha = one_of(draw, 1, -0.5, 2 - 1j if self.is_complex else 2)
        self.beta, self.uplo = one_of(draw, 0, 1, 0.25), one_of(draw, "U", "L")
        self.mask = (np.triu if self.uplo == "U" else np.tril)(np.ones((self.n, self.n), bool))

    def random(self, rows, columns, seed, shared=False):
        return random((*(() if shared else self.batch), rows, columns), self.dtype, seed)

    def spoilt(self, values, where):
        return np.where(where, np.array(np.nan, self.dtype), values)

    def run(self, name, *arrays, **options):
        placed = [self.draw(mostly_dense(each.ndim)).put(each) for each in arrays]
        ks.plan(getattr(ks.blas, name), *(each.array for each in placed), **options)(
            *(each.array for each in placed)
        )
        for each in placed[:-1]:
            each.assert_unchanged()
        return placed[-1].result()


def op(matrix, letter):
    return matrix if letter == "N" else matrix.mT.conj() if letter == "C" else matrix.mT


def check_symm(draw, device, sizes=SIZES, types=FLOATS):
    call, side, name = Call(draw, device, sizes, types), one_of(draw, "L", "R"), one_of(draw, "symm", "hemm")
    a, b, c = (
        call.random(call.n, call.n, 1, one_of(draw, True, False)),
        *(call.random(call.n, call.k, i) for i in (2, 3)),
    )
    b, c = (b, c) if side == "L" else (b.mT, c.mT)
    whole = np.where(call.mask, a, op(a, "C" if name == "hemm" else "T"))
    if name == "hemm":
        whole = np.where(np.eye(call.n, dtype=bool), a.real, whole)
    arrays = call.spoilt(a, ~call.mask), b, call.spoilt(c, not call.beta)
    result = call.run(name, *arrays, alpha=call.alpha, beta=call.beta, side=side, uplo=call.uplo)
    assert_product(result, *((whole, b) if side == "L" else (b, whole)), call.alpha, call.beta, c)


def check_rank_update(draw, device, sizes=SIZES, types=FLOATS):
    call, name = Call(draw, device, sizes, types), one_of(draw, "syrk", "herk", "syr2k", "her2k", "gemmt")
    a, b, c = call.random(call.n, call.k, 1), call.random(call.n, call.k, 2), call.random(call.n, call.n, 3)
    flip, alpha = "C" if name[0] == "h" else "T", call.alpha.real if name == "herk" else call.alpha
    trans, diagonal = one_of(draw, "N", flip), np.eye(call.n, dtype=bool) & (name[0] == "h")
    options = {"alpha": alpha, "beta": call.beta, "uplo": call.uplo}
    if name == "gemmt":
        stored, left, right = (op(a, trans), b), a, b.mT
        options |= {"transa": trans, "transb": "T"}
    elif "2" in name:
        other = np.conj(alpha) / alpha if name[0] == "h" else 1
        stored, right = (op(a, trans), op(b, trans)), op(np.concatenate([b, a], -1), flip)
        left = np.concatenate(
            [
                a.astype(complex if call.is_complex else float),
                b.astype(complex if call.is_complex else float) * other,
            ],
            -1,
        )
    else:
        stored, left, right = (op(a, trans),), a, op(a, flip)
    options |= {} if name == "gemmt" else {"trans": trans}
    old = np.where(call.mask, call.spoilt(c, not call.beta), c)
    result = call.run(name, *stored, old, **options)
    assert np.array_equal(result[..., ~call.mask], c[..., ~call.mask])
    assert not result[..., diagonal].imag.any()
    assert_product(result, left, right, alpha, call.beta, np.where(diagonal, c.real, c), where=call.mask)


def triangular_call(name, draw, device, sizes, types, config=None):
    """The call, then op(a), b and the result as if a stood on the left."""
    call = Call(draw, device, sizes, types)
    side, transa, diag = one_of(draw, "L", "R"), one_of(draw, *"NTC"), one_of(draw, "N", "U")
    a, eye = (
        (call.random(call.n, call.n, 1, one_of(draw, True, False)) / call.n).astype(call.dtype),
        np.eye(call.n, dtype=bool),
    )
    a, b = np.where(eye, a + np.array(1.5, call.dtype), a), call.random(call.n, call.k, 2)
    whole = op(
        np.where(eye & (diag == "U"), np.ones_like(a), np.where(call.mask, a, np.zeros_like(a))), transa
    )
    options = {"alpha": call.alpha, "side": side, "uplo": call.uplo, "transa": transa, "diag": diag}
    turn = "N" if side == "L" else "T"
    result = call.run(
        name, call.spoilt(a, ~call.mask | eye & (diag == "U")), op(b, turn), config=config, **options
    )
    return call, op(whole, turn), b, op(result, turn)


def check_trmm(draw, device, sizes=SIZES, types=FLOATS):
    call, a, b, result = triangular_call("trmm", draw, device, sizes, types)
    assert_product(result, a, b, call.alpha)


def check_trsm(draw, device, sizes=(*SIZES, 300), types=FLOATS, config=None):
    call, *arrays = triangular_call("trsm", draw, device, sizes, types, config)
    assert_solves_all(*arrays, call.alpha)


def assert_solves_all(a, b, x, alpha):
    dtype, (a, b, x) = x.dtype.name, (each.astype(np.clongdouble) for each in (a, b, x))
    roundings = (a.shape[-1] + 3) * (3 if "complex" in dtype else 1) * min(roundoff(dtype), 2.0**-24)
    bound = (roundings + roundoff(dtype)) * (abs(a) @ abs(x)) + 2.0**-24 * (dtype == "float16")
    assert (abs(a @ x - alpha * b) <= bound).all()


def check_trsm_by_panels(draw, device, sizes=SIZES):
    """A CPU's kernel. The least depth leaves part of the work to products."""
    choices = {
        "ROWS": (4, 1, 3, 6),
        "VECTORS": (2, 1, 3),
        "LANES": (4, 1, 2),
        "DEPTH": (150, 20),
        "PACK": (1, 0),
    }
    config = {name: one_of(draw, *each) for name, each in choices.items()}
    config["LANES"] = min(config["LANES"], device.limits.lanes(np.dtype("float64")))
    check_trsm(draw, device, sizes, config=config)


def check_convgemm(draw, device):
    dtype, mode = one_of(draw, *usable(FLOATS, device)), one_of(draw, "correlation", "convolution")
    stride, padding, dilation, kernel = (
        (one_of(draw, *each), one_of(draw, *each)) for each in ((1, 2), (0, 2), (1, 2), (1, 3))
    )
    count, channels, kernels = one_of(draw, 1, 3), one_of(draw, 1, 5), one_of(draw, 1, 4, 19)
    im, weights = random((count, channels, 9, 14), dtype), random((kernels, channels, *kernel), dtype, 1)
    padded = np.pad(im, [(0, 0), (0, 0), *((each, each) for each in padding)])
    spans = [gap * (taps - 1) + 1 for gap, taps in zip(dilation, kernel, strict=True)]
    windows = sliding_window_view(padded, spans, (2, 3))[
        :, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]
    ]
    out = np.full((count, kernels, *windows.shape[2:4]), np.nan, dtype)
    placed = [draw(placements(4)).put(each) for each in (im, weights, out)]
    ks.blas.convgemm(
        *(each.array for each in placed), stride=stride, padding=padding, dilation=dilation, mode=mode
    )
    rows = (weights[..., ::-1, ::-1] if mode == "convolution" else weights).reshape(kernels, -1)
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(count, rows.shape[1], -1)
    assert_product(placed[2].result().reshape(count, kernels, -1), rows, columns)


CHECKS = {"symm": check_symm, "rank update": check_rank_update, "trmm": check_trmm, "trsm": check_trsm}
