"""Random calls of the vector and matrix-vector routines, each checked against its definition.

Operands lie among NaNs, and so does everything in them that a routine must not read.
"""

from itertools import product
from random import Random

import ml_dtypes
import numpy as np
from support import FLOATS, Placement, random, roundoff, usable

import kernsmith as ks
from kernsmith import blas

MAPS = ["swap", "scal", "copy", "axpy", "had", "rot", "rotm", "omatcopy"]
REDUCTIONS = ["dot", "dotc", "sdsdot", "dsdot", "nrm2", "asum", "sum", "iamax", "iamin", "imax", "imin"]
PRODUCTS = ["gemv", "gbmv", "symv", "sbmv", "spmv", "hemv", "hbmv", "hpmv", "trmv", "tbmv", "tpmv"]
SOLVES = ["trsv", "tbsv", "tpsv"]
UPDATES = ["ger", "gerc", "syr", "spr", "syr2", "spr2", "her", "hpr", "her2", "hpr2"]


def wide(x):
    x = np.asarray(x)
    x = x.astype(np.float32) if x.dtype == ks.bfloat16 else x
    return x.astype(np.clongdouble if x.dtype.kind == "c" else np.longdouble)


def assert_within(result, exact, size, roundings):
    """Of so many roundings of `size` in the arithmetic, and one of the result when it is stored."""
    u, tiny = roundoff(result.dtype), float(ml_dtypes.finfo(result.dtype).smallest_subnormal)
    bound = (
        roundings * (3 if result.dtype.kind == "c" else 1) * min(u, 2.0**-24) * size + u * abs(exact) + tiny
    )
    assert result.shape == np.shape(exact)
    assert (abs(wide(result) - exact) <= bound).all()


def band_mask(m, n, kl, ku):
    rows, columns = np.indices((m, n))
    return (rows - columns <= kl) & (columns - rows <= ku)


def stored(dense, storage, kl, ku, layout="col"):
    """By the definitions of the reference BLAS and of CBLAS, with NaN wherever no element goes."""
    *batch, m, n = dense.shape
    nan, mask = np.array(np.nan, dense.dtype), band_mask(m, n, kl, ku)
    if storage == "dense":
        return np.where(mask, dense, nan)
    if storage == "packed":
        return dense[..., mask] if layout == "row" else dense.mT[..., mask.T]
    i, j = np.nonzero(mask)
    band = np.full((*batch, m, kl + ku + 1) if layout == "row" else (*batch, kl + ku + 1, n), nan)
    band[(..., i, kl + j - i) if layout == "row" else (..., ku + i - j, j)] = dense[..., i, j]
    return band


def op(a, trans):
    return a if trans == "N" else a.mT if trans == "T" else a.mT.conj()


class Draw:
    """One call's choices."""

    def __init__(self, name, seed, device, sizes=(1, 2, 7, 16, 33, 64, 130)):
        self.name, self.device, self._sizes, self._random = name, device, sizes, Random(f"{name} {seed}")
        types = ["complex64", "complex128"] * 3 if name[0] == "h" and name != "had" else []
        self.dtype = np.dtype(self.one_of(*usable([*FLOATS, "float32", "complex64", *types], device)))
        self.batch, self._inputs = self.one_of((), (), (), (3,), (2, 3)), []

    def one_of(self, *choices):
        return self._random.choice(choices)

    def size(self):
        return self.one_of(*self._sizes)

    def output(self, *shape):
        return random((*self.batch, *shape), self.dtype, self._random.randrange(1000))

    def input(self, *shape):
        """Perhaps shared by the batch, and perhaps of a narrower type."""
        batch = self.one_of(self.batch, self.batch, self.batch[1:])
        dtype = self.one_of(*[self.dtype] * 3, "float32" if self.dtype.itemsize > 2 else self.dtype)
        return random((*batch, *shape), dtype, self._random.randrange(1000))

    def scalar(self, *numbers, real=False, axes=1):
        """What to pass, and its value with so many more axes."""
        is_complex = self.dtype.kind == "c" and not real
        value = self.one_of(*numbers, *[0.5 - 2j] * is_complex)
        form = self.one_of("number", "number", "0-d", "per item")
        if form == "per item":
            value = np.resize([value, 0, -1.5], self.batch)
        array = np.asarray(value, "complex64" if is_complex else "float32")
        return value if form == "number" else ks.asarray(array), wide(array)[(..., *[None] * axes)]

    def place(self, values):
        axes = range(values.ndim)
        order = self.one_of(list(axes), list(axes), self._random.sample(axes, len(axes)))
        steps = [self.one_of(1, 1, 1, 1, 1, -1, 2, -3) for _ in axes]
        margins = [self.one_of((0, 0), (0, 0), (0, 1), (1, 2), (4, 4)) for _ in axes]
        return Placement(order, steps, margins).put(np.asarray(values))

    def call(self, inputs, outputs, config=None, **options):
        """Returns the outputs' values, having checked that nothing else was written."""
        placed = [self.place(each) for each in (*inputs, *outputs)]
        arrays, function = [each.array for each in placed], getattr(blas, self.name)
        for _ in range(100):
            try:
                plan = ks.plan(
                    function, *arrays, **options, config=config and self.one_of(config, config, dict)()
                )
                break
            except ks.ConfigError:
                continue
        returned = plan(*arrays)
        assert (list(returned) if len(outputs) > 1 else [returned]) == arrays[len(inputs) :]
        for each in placed[: len(inputs)]:
            each.assert_unchanged()
        return [each.result() for each in placed[len(inputs) :]]

    def settings(self, **choices):
        return lambda: {name: self.one_of(*each) for name, each in choices.items()}

    def tiles(self, **more):
        return self.settings(
            DIMX=(1, 2, 8, 32), DIMY=(1, 2, 4), VW=(1, 2, 4), WPT=(1, 2), ROWS=(1, 2), STEPS=(1, 3), **more
        )

    def triangle(self):
        """Its order, options, storage, and its limits below and above the diagonal."""
        n, storage = self.size(), {"b": "band", "p": "packed"}.get(self.name[1], "dense")
        k, uplo = self.one_of(0, 1, 5, 40) if storage == "band" else n, self.one_of("U", "L")
        options = {"uplo": uplo} | ({} if storage == "dense" else {"layout": self.one_of("col", "row")})
        limits = (0, k) if uplo == "U" else (k, 0)
        return (
            n,
            options,
            lambda a: stored(a, storage, *limits, options.get("layout")),
            band_mask(n, n, *limits),
        )


def spoilt(old, beta):
    """NaN where it must not be read."""
    return np.where(beta == 0, np.array(np.nan, old.dtype), old)


def check_map(draw):
    n, name = draw.size() * draw.one_of(1, 9), draw.name
    x, y = draw.output(n), draw.output(n)
    (alpha, a), (beta, b) = draw.scalar(1, -0.75, real=name == "rot"), draw.scalar(0, 0.25)
    config = draw.settings(COPY_DIMX=(1, 8, 32), COPY_DIMY=(1, 3), COPY_VW=(1, 2, 4), COPY_WPT=(1, 2))
    inputs, outputs, options = [], [x, y], {}
    if name == "swap":
        terms = [[wide(y)], [wide(x)]]
    elif name == "rot":
        options, terms = (
            {"c": alpha, "s": beta},
            [[a * wide(x), b * wide(y)], [a * wide(y), -b.conj() * wide(x)]],
        )
    elif name == "rotm":
        param = random((*draw.batch, 5))
        param[..., 0] = np.resize(np.roll([-1, 0, 1, -2], draw.one_of(0, 1, 2, 3)), draw.batch)
        h = np.empty((*draw.batch, 2, 2, 1))
        for item in np.ndindex(draw.batch):
            flag, p, q, r, s = param[item]
            h[(*item, ..., 0)] = {
                -1: [[p, r], [q, s]],
                0: [[1, r], [q, 1]],
                1: [[p, 1], [-1, s]],
                -2: np.eye(2),
            }[flag]
            param[item][{-1: [], 0: [1, 4], 1: [2, 3], -2: [1, 2, 3, 4]}[flag]] = np.nan
        options = {"param": draw.place(param).array}
        terms = [[h[..., row, 0, :] * wide(x), h[..., row, 1, :] * wide(y)] for row in (0, 1)]
    elif name == "scal":
        outputs, options, terms = [x], {"alpha": alpha}, [[a * wide(x)]]
    elif name == "copy":
        inputs, outputs, terms = [x], [y], [[wide(x)]]
    elif name == "axpy":
        x = draw.input(n)
        inputs, outputs, options, terms = [x], [y], {"alpha": alpha}, [[a * wide(x), wide(y)]]
    elif name == "had":
        inputs, outputs, options = [draw.input(n), x], [spoilt(y, b)], {"alpha": alpha, "beta": beta}
        terms = [[a * wide(inputs[0]) * wide(x), b * wide(y)]]
    else:
        matrix, trans, config = draw.output(draw.size(), draw.size()), draw.one_of(*"NTC"), None
        inputs, outputs, options = [matrix], [spoilt(op(matrix, trans), 0)], {"alpha": alpha, "trans": trans}
        terms = [[a[..., None] * op(wide(matrix), trans)]]
    for result, each in zip(draw.call(inputs, outputs, config, **options), terms, strict=True):
        assert_within(result, sum(each), sum(map(abs, each)), 0 if name in ("swap", "copy") else 3)


def check_reduction(draw):
    n, name = draw.size() * draw.one_of(1, 37), draw.name
    if name in ("sdsdot", "dsdot"):
        draw.dtype = np.dtype("float32")
    x, y = draw.output(n), draw.input(n)
    config = draw.settings(
        THREADS=(1, 8, 64), LANES=(1, 2, 8, 64), VW=(1, 2, 4), WPT=(1, 2), SPLIT=(1, 1, 3, 20)
    )
    if name[0] == "i":
        x = np.round(wide(x) * 2).astype(x.dtype)  # which makes many ties
        keys = abs(wide(x).real) + abs(wide(x).imag) if name[1] == "a" or x.dtype.kind == "c" else wide(x)
        (result,) = draw.call([x], [np.full(draw.batch, -1)], config)
        assert np.array_equal(result, keys.argmin(-1) if name.endswith("min") else keys.argmax(-1))
        return
    sb, addend = draw.scalar(0, 2.5, axes=0) if name == "sdsdot" else (None, 0)
    terms = {
        "nrm2": abs(wide(x)) ** 2,
        "asum": abs(wide(x).real) + abs(wide(x).imag),
        "sum": wide(x),
        "dotc": wide(x).conj() * wide(y),
    }.get(name, wide(x) * wide(y))
    dtype = "float64" if name == "dsdot" else x.real.dtype if name in ("nrm2", "asum") else x.dtype
    options = {"sb": sb} if name == "sdsdot" else {}
    (result,) = draw.call(
        [x, y][: 1 + ("dot" in name)], [np.full(draw.batch, np.nan, dtype)], config, **options
    )
    exact, size = terms.sum(-1) + addend, abs(terms).sum(-1)
    exact, size = (np.sqrt(exact), np.sqrt(size)) if name == "nrm2" else (exact, size)
    assert_within(result, exact, size, n * 2.0**-29 if name == "sdsdot" else min(n, 64) + 1)


def whole_matrix(draw, a, mask, diag="N"):
    """What a triangle stands for, and the triangle with NaN for what its diagonal leaves unread."""
    full, a, eye = wide(a) * mask, a.copy(), np.eye(len(mask), dtype=bool)
    if draw.name[0] == "h" and a.dtype.kind == "c":
        full, a.imag[..., eye] = np.where(eye, full.real, full + full.mT.conj()), np.nan
    elif draw.name[0] in "sh":
        full = np.where(eye, full, full + full.mT)
    elif diag == "U":
        full, a[..., eye] = np.where(eye, 1, full), np.nan
    return full, a


def check_product(draw):
    name, trans = draw.name, "N" if draw.name[0] in "sh" else draw.one_of(*"NTC")
    config = draw.tiles(METHOD=(0, 1, 1, 2, 2), LANES=(1, 2, 8), UNROLL=(1, 3), ALIGN=(1, 4))
    if name[0] == "g":
        m, n = draw.size(), draw.size()
        kl, ku = (m, n) if name == "gemv" else (draw.one_of(0, 1, 5, 40), draw.one_of(0, 2, 17))
        options = {} if name == "gemv" else {"kl": kl, "ku": ku, "layout": draw.one_of("col", "row")}
        a = draw.input(m, n)
        full = wide(a) * band_mask(m, n, kl, ku)
        a = a if name == "gemv" else stored(a, "band", kl, ku, options["layout"])
    else:
        n, options, store, mask = draw.triangle()
        options |= {"diag": draw.one_of("N", "U")} if name[0] == "t" else {}
        full, a = whole_matrix(draw, draw.input(n, n), mask, options.get("diag"))
        a = store(a)
    full, options = op(full, trans), options | ({} if name[0] in "sh" else {"trans": trans})
    x, y = draw.output(full.shape[-1]), draw.output(full.shape[-2])
    if name[0] == "t":
        (result,), factor, kept = draw.call([a], [x], config, **options), 1, 0
    else:
        (alpha, factor), (beta, b) = draw.scalar(1, -0.75), draw.scalar(0, 1, 0.25)
        (result,), kept = (
            draw.call([a, x], [spoilt(y, b)], config, alpha=alpha, beta=beta, **options),
            b * wide(y),
        )
    terms = full * wide(x)[..., None, :]
    assert_within(
        result, factor * terms.sum(-1) + kept, abs(factor) * abs(terms).sum(-1) + abs(kept), x.shape[-1] + 3
    )


def assert_solves(full, solution, right):
    """The solution is that of a matrix whose every element is within a few roundings of this one's."""
    terms, n = full * wide(solution)[..., None, :], right.shape[-1]
    u, tiny = roundoff(solution.dtype), float(ml_dtypes.finfo(solution.dtype).smallest_subnormal)
    share = (n + 3) * (3 if solution.dtype.kind == "c" else 1) * min(u, 2.0**-24) + u
    assert (abs(terms.sum(-1) - wide(right)) <= share * abs(terms).sum(-1) + tiny * abs(full).sum(-1)).all()


def check_solve(draw, **choices):
    n, options, store, mask = draw.triangle()
    options |= {"diag": draw.one_of("N", "U"), "trans": draw.one_of(*"NTC")}
    a, x = draw.input(n, n), draw.output(n)
    a = (wide(a) / np.sqrt(4 * n) + 3 * np.eye(n)).astype(a.real.dtype if a.dtype.kind != "c" else a.dtype)
    full, a = whole_matrix(draw, a, mask, options["diag"])
    chains = (0, 1) if draw.device.limits.waits else (0,)
    groups = {
        "BLOCK": (4, 8, 16),
        "THREADS": (4, 16, 32),
        "LANES": (1, 2, 8),
        "ROUND": (1, 4),
        "CHAIN": chains,
    }
    config = draw.settings(**choices or groups | {"SPAN": (1, 3, 99)})
    (result,) = draw.call([store(a)], [x], config, **options)
    assert_solves(op(full, options["trans"]), result, x)


def check_solve_by_strips(name, seed, device, **options):
    """A CPU's kernel, in one launch and in several."""
    check_solve(Draw(name, seed, device, **options), BLOCK=(4, 8), ROUND=(1, 2, 4, 8, 16), SPAN=(1, 3, 5, 99))


def check_update(draw):
    name = draw.name
    if name[0] == "g":
        m, n, options, store = draw.size(), draw.size(), {}, np.array
    else:
        n, options, store, _ = draw.triangle()
        m = n
    a, x, y = draw.output(m, n), draw.input(m), draw.input(n)
    alpha, factor = draw.scalar(1, -0.75, real=name in ("her", "hpr"), axes=2)
    mirror = np.conj if name[0] == "h" or name == "gerc" else np.asarray
    inputs = [x, y] if name[0] == "g" or name[-1] == "2" else [x]
    terms = [wide(a), factor * wide(x)[..., None] * mirror(wide(inputs[-1]))[..., None, :]]
    terms += [mirror(terms[1].mT)] if name[-1] == "2" else []
    exact, size = sum(terms), sum(map(abs, terms))
    if name[0] == "h":
        exact = np.where(np.eye(n, dtype=bool) & (factor != 0), exact.real, exact)
        exact = exact if a.dtype.kind == "c" else exact.real
    (result,), before = (
        draw.call(inputs, [store(a)], draw.tiles(SKEW=(0, 1, 1)), alpha=alpha, **options),
        store(a),
    )
    written = ~np.isnan(wide(before))
    assert result[~written].tobytes() == before[~written].tobytes()
    assert_within(result[written], store(exact)[written], store(size)[written], 4)
    if name[0] == "h":
        assert not wide(result).imag[store(wide(np.eye(n) * (abs(factor) + 0 * size))) > 0].any()


def check_patches(draw):
    channels, size = draw.one_of(1, 3), (draw.one_of(5, 8), draw.one_of(5, 16))
    options = {
        name: (draw.one_of(*each), draw.one_of(*each))
        for name, each in {
            "kernel": (1, 2, 3),
            "stride": (1, 2, 3),
            "padding": (0, 1, 3),
            "dilation": (1, 2),
        }.items()
    }
    mode, axes = draw.one_of("correlation", "convolution"), []
    for extent, taps, stride, padding, dilation in zip(size, *options.values(), strict=True):
        starts = range(-padding, extent + padding - dilation * (taps - 1), stride)
        order = range(taps)[:: 1 if mode == "correlation" else -1]
        axes.append([[start + tap * dilation for start in starts] for tap in order])
    # Where each element of the columns comes from, or -1 for the padding.
    source = np.array(
        [
            [
                (channel * size[0] + y) * size[1] + x if 0 <= y < size[0] and 0 <= x < size[1] else -1
                for y, x in product(down, across)
            ]
            for channel, down, across in product(range(channels), *axes)
        ]
    )
    image, columns = draw.output(channels, *size), draw.output(*source.shape)
    pixels, config = wide(image).reshape(*draw.batch, -1), draw.settings(THREADS=(1, 32), RUN=(1, 3))
    if draw.name == "im2col":
        (result,) = draw.call([image], [columns], config, mode=mode, **options)
        assert np.array_equal(wide(result), np.where(source < 0, 0, pixels[..., source]))
        return
    (result,), sizes = draw.call([columns], [image], config, mode=mode, **options), abs(pixels)
    for total, terms in ((pixels, wide(columns)), (sizes, abs(wide(columns)))):
        np.add.at(total, (..., source[source >= 0]), terms[..., source >= 0])
    assert_within(result, pixels.reshape(image.shape), sizes.reshape(image.shape), 9)


CHECKS = {
    name: check
    for names, check in (
        (MAPS, check_map),
        (REDUCTIONS, check_reduction),
        (PRODUCTS, check_product),
        (SOLVES, check_solve),
        (UPDATES, check_update),
        (["im2col", "col2im"], check_patches),
    )
    for name in names
}


def check(name, seed, device, **options):
    if device.limits.fp64 or name not in ("sdsdot", "dsdot"):
        CHECKS[name](Draw(name, seed, device, **options))
