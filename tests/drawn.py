"""Random problems with random legal configs, each run and checked. Oclgrind runs these too."""

from math import prod

import numpy as np
import scipy.fft
import scipy.signal
from hypothesis import assume
from hypothesis import strategies as st
from support import (
    FLOATS,
    assert_close,
    assert_convolution,
    assert_like_scipy,
    assert_product,
    is_smooth,
    placements,
    plain,
    precisely,
    random,
    usable,
)

import kernsmith as ks


def one_of(draw, *choices):
    return draw(st.sampled_from(choices))


def planned(operation, *arrays, **options):
    try:
        return ks.plan(operation, *arrays, **options)
    except ks.ConfigError:
        assume(False)


def check_copy(draw, device):
    shape = draw(
        st.lists(st.sampled_from([1, 2, 3, 7, 16, 33, 64, 130]), max_size=4).filter(lambda s: prod(s) < 40000)
    )
    dtype = one_of(draw, *usable([*FLOATS, "int8"], device))
    wider = one_of(draw, dtype, dtype, "complex128" if dtype in ("float64", "complex128") else "complex64")
    values = random(shape, dtype)
    source = draw(placements(len(shape))).put(values)
    target = draw(placements(len(shape))).put(np.full(shape, -1, wider))
    config = {
        "COPY_DIMX": one_of(draw, 1, 8, 16, 32),
        "COPY_DIMY": one_of(draw, 1, 3, 8),
        "COPY_VW": one_of(draw, 1, 2, 4, 8),
        "COPY_WPT": one_of(draw, 1, 2, 4, 8),
    }
    if ks.plan(ks.copy, source.array, target.array).config["TILE_X"]:
        config |= {
            "TILE_X": one_of(draw, 16, 24, 32),
            "TILE_Y": one_of(draw, 8, 16, 24),
            "SKEW": one_of(draw, 0, 1),
        }
    planned(ks.copy, source.array, target.array, config=one_of(draw, config, config, None))(
        source.array, target.array
    )
    assert np.array_equal(target.result(), values.astype(wider))
    source.assert_unchanged()


def gemm_config(draw, dtype):
    config = {
        "MDIMC": one_of(draw, 1, 2, 4, 8),
        "NDIMC": one_of(draw, 1, 2, 4, 8),
        "KWI": one_of(draw, 1, 2, 4),
    }
    threads, depth = config["MDIMC"] * config["NDIMC"], one_of(draw, 4, 8, 16)
    for axis, operand in ("MA", "NB"):
        width, computing = one_of(draw, 1, 2, 4, 8 if axis == "M" else 1), config[f"{axis}DIMC"]
        loaders = one_of(
            draw, *(n for n in (1, 2, 4, 8, 16) if threads // depth <= n <= min(threads, 4 * computing))
        )
        config[f"{axis}WG"] = max(computing, loaders) * width * (one_of(draw, 1, 2, 3) if width < 4 else 1)
        config |= {f"VW{axis}": width, f"{axis}DIM{operand}": loaders, f"STR{axis}": one_of(draw, 0, 1)}
        config |= {f"S{operand}": one_of(draw, 1, 1, 0), f"PACK{operand}": one_of(draw, 0, 0, 1)}
    double = one_of(draw, 0, min(config["SA"], config["SB"]), min(config["SA"], config["SB"]))
    return config | {
        "KWG": depth,
        "DOUBLE": double,
        "SPLIT": one_of(draw, 1, 1, 2, 5),
        "BAND": one_of(draw, 1, 2, 8),
    }


def tiny_config(draw, dtype):
    blocks = {name: one_of(draw, 1, 2, 3, 4) for name in ("MWI", "NWI")}
    return blocks | {"ENGINE": 4, "MATRICES": one_of(draw, 1, 2, 4), "STAGED": one_of(draw, 1, 1, 0)}


def check_gemm(draw, device, sizes, configs=gemm_config, depths=None, types=FLOATS, placed_by=placements):
    m, n, k = (one_of(draw, *each) for each in (sizes, sizes, depths or sizes))
    batch_a, batch_b = one_of(draw, ((), ()), ((3,), (3,)), ((3,), ()), ((), (2,)), ((2, 1), (3,)))
    dtype = one_of(draw, *usable(types, device))
    other = one_of(draw, dtype, dtype, dtype, "float32")
    result = dtype if other == dtype or dtype not in ("float16", "bfloat16") else other
    transa, transb = one_of(draw, *"NTC"), one_of(draw, *"NTC")
    alpha, beta = one_of(draw, 1, -0.5, 2 - 1j if "complex" in dtype else 2), one_of(draw, 0, 1, 0.25)
    a, b = random((*batch_a, m, k), dtype, 1), random((*batch_b, k, n), other, 2)
    old = random((*np.broadcast_shapes(batch_a, batch_b), m, n), result, 3)
    stored = [x if t == "N" else x.mT.conj() if t == "C" else x.mT for x, t in ((a, transa), (b, transb))]
    placed = [
        draw(placed_by(x.ndim)).put(x) for x in (*stored, old if beta else old * np.array(np.nan, result))
    ]
    arrays = [each.array for each in placed]
    config = configs(draw, result) if one_of(draw, True, True, True, False) else None
    planned(ks.blas.gemm, *arrays, alpha=alpha, beta=beta, transa=transa, transb=transb, config=config)(
        *arrays
    )
    assert_product(placed[2].result(), a, b, alpha, beta, old)
    placed[0].assert_unchanged()
    placed[1].assert_unchanged()


RADICES = st.sampled_from([2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 16, 17, 21, 25, 32])


def kernel_config(draw, device, radices, movers=(True, True), gathers=False):
    lanes = one_of(draw, 1, 2, 8) if device.limits.is_cpu else 1
    head, tail = ((1,) * one_of(draw, 0, int(allowed)) for allowed in movers)
    cluster = one_of(draw, 1, *(size for size in (1, 2, 3, 4) if size <= device.limits.cluster))
    return {
        "RADICES": head * (cluster == 1) + tuple(radices) + tail,
        "ROWS": lanes * one_of(draw, 1, 1, 2, 3, 8),
        "THREADS": one_of(draw, 1, 7, 32, 96, 256),
        "LANES": lanes,
        "SLICES": one_of(draw, 1, 1, 2) if cluster == 1 else 1,
        "POWERS": one_of(draw, 0, 1),
        "CLUSTER": cluster,
        "AHEAD": one_of(draw, 0, 1),
        "GATHER": one_of(draw, 0, 1) * (gathers and lanes == cluster == 1),
    }


def fourier_config(draw, device, name, ndim, longest):
    """The lengths, a config for them, and how many times the usual bound it is allowed."""
    most = round(longest ** (1 / ndim))
    factors = st.lists(RADICES, min_size=1, max_size=4 if ndim == 1 else 2)
    groups = [draw(factors.filter(lambda chosen: prod(chosen) <= most)) for _ in range(ndim)]
    lengths, radices = [prod(each) for each in groups], [radix for each in groups for radix in each]
    ways = ["kernel"] * 3 + ["default"] + (["inner"] if ndim > 1 else ["split"] * (len(radices) > 1))
    ways += ["chirp", "long chirp"] * (ndim == 1 and name != "filter") + ["rader"] * 2 * (
        name in ("fft", "ifft")
    )
    way = one_of(draw, *ways)
    if way == "rader":
        prime, *rader = one_of(draw, (3, 2), (17, 16), (19, 3, 6), (37, 4, 9), (47, 23, 2), (61, 3, 4, 5))
        radices = one_of(draw, 1, 2, 5), prime, one_of(draw, 1, 3, 4)
        config = kernel_config(draw, device, radices) | {"SLICES": 1, "CLUSTER": 1}
        return [prod(radices)], config | {"RADICES": radices, "RADER": rader}, 3
    if way.endswith("chirp"):
        config = {"SPLIT": radices} if way == "long chirp" and len(radices) > 1 else None
        config = config or kernel_config(draw, device, radices, (True, False), gathers=True)
        assume(is_smooth(lengths[0]))
        return [max(1, lengths[0] // 2 - one_of(draw, 0, 1))], config | {"PADDED": lengths[0]}, 3
    if way == "kernel":
        return lengths, kernel_config(draw, device, radices, (True, name != "filter"), ndim == 1), 1
    return (
        lengths,
        {"inner": {"INNER": one_of(draw, 1, max(1, ndim - 1))}, "split": {"SPLIT": radices}}.get(way),
        None,
    )


def check_fft(draw, device, longest=4096, names=("fft", "ifft")):
    name = one_of(draw, *names)
    ndim, cosine = one_of(draw, 2, 2, 3) if name.endswith("n") else 1, "fft" not in name
    lengths, config, factor = fourier_config(draw, device, name, ndim, longest)
    batch = list(one_of(draw, (5,), (17,), (2, 3), (3, 1, 4)))
    batch[0] += 64 // prod(lengths)  # the error bound is for a batch, over which chance evens out
    order = draw(st.permutations(range(len(batch) + ndim)))
    axes, halved = [order.index(len(batch) + i) for i in range(ndim)], name.startswith(("irfft", "hfft"))
    extents = [*lengths[:-1], lengths[-1] // 2 + 1 if halved else lengths[-1]]
    shape = batch + [max(1, extent + one_of(draw, 0, 0, 0, -3, 2)) for extent in extents]
    types = ["float32", "float32", "float64"] if cosine or name.startswith(("rfft", "ihfft")) else []
    dtype = one_of(draw, *usable(types or ["complex64", "complex64", "complex128", "float32"], device))
    x = random([shape[i] for i in order], dtype)
    options = {"s": lengths, "axes": axes} if ndim > 1 else {"n": lengths[0], "axis": axes[0]}
    options |= {"norm": one_of(draw, None, "ortho", "forward")}
    if cosine:
        options |= {
            "type": one_of(draw, 1, 2, 2, 3, 4),
            "orthogonalize": one_of(draw, None, None, True, False),
        }
        assume(options["type"] > 1 or min(lengths) > 1)
        config, factor = (None, None) if options["type"] == 1 or ndim > 1 else (config, factor)

    source, blank = draw(placements(x.ndim)).put(x), getattr(scipy.fft, name)(x, **options) * np.nan
    same = (blank.shape, blank.dtype) == (x.shape, x.dtype) and draw(st.booleans())
    target = source if same else draw(placements(x.ndim)).put(blank)
    if ndim > 1 and config and "RADICES" in config:  # the radices go by the axes' order in memory
        strides = [abs(target.array.strides[axis]) for axis in axes]
        assume(
            strides[:-1] == sorted(strides, reverse=True)[:-1]
            or (ndim == 2 and name not in ("fftn", "ifftn"))
        )
    plan = planned(getattr(ks.fft, name), source.array, out=target.array, config=config, **options)
    plan(source.array, out=target.array)
    assert_like_scipy(name, target.result(), x, factor, **options)
    if not same:
        source.assert_unchanged()


def check_filter(draw, device, longest=4096):
    ndim = one_of(draw, 1, 1, 2)
    lengths, config, _ = fourier_config(draw, device, "filter", ndim, longest)
    dtype = one_of(draw, *usable(["complex64", "complex128"], device))
    x = random((5 + 64 // prod(lengths), *lengths), dtype)
    response = random(one_of(draw, x.shape, lengths, lengths[-1:]), dtype, 1)
    arrays = [draw(placements(x.ndim)).put(x), draw(placements(response.ndim)).put(response)]
    target, axes = plain(x.ndim).put(x * np.nan), range(1, x.ndim)
    inputs = [each.array for each in arrays]
    planned(ks.fft.filter, *inputs, axes, out=target.array, config=config)(*inputs, out=target.array)
    exact = scipy.fft.ifftn(scipy.fft.fftn(precisely(x, x), axes=axes) * response, axes=axes)
    assert_close(target.result(), exact, prod(lengths) ** 2, 1 if all(map(is_smooth, lengths)) else 3)


def check_convolve(draw, device, longest=301):
    ndim, mode = one_of(draw, 1, 1, 2, 2, 3), one_of(draw, "full", "same", "valid")
    axes = draw(st.lists(st.integers(0, ndim - 1), min_size=1, unique=True))
    sizes, shapes = [size for size in (1, 2, 3, 8, 21, 50, 301)[: 8 - ndim] if size <= longest], []
    for axis in range(ndim):
        pair = one_of(draw, *sizes), one_of(draw, *sizes)
        pair = pair if axis in axes else one_of(draw, (4, 4), (4, 1), (1, 4))
        shapes.append(sorted(pair, reverse=True) if mode == "valid" else pair)
    dtype = one_of(draw, *usable(["float32", "float32", "float64", "complex64"], device))
    shapes = list(zip(*shapes, strict=True))[:: one_of(draw, 1, -1)]
    a, b = random(shapes[0], dtype), random(shapes[1], one_of(draw, dtype, "float32"), 1)
    blank = scipy.signal.fftconvolve(a, b, mode, axes) * np.nan
    *arrays, target = (draw(placements(ndim)).put(each) for each in (a, b, blank))
    inputs = [each.array for each in arrays]
    count = len(ks.plan(ks.fft.convolve, *inputs, mode, axes).config["BLOCK"])
    config = one_of(draw, None, {"BLOCK": [one_of(draw, 8, 15, 24, 64) for _ in range(count)]})
    planned(ks.fft.convolve, *inputs, mode, axes, out=target.array, config=config)(*inputs, out=target.array)
    assert_convolution(target.result(), a, b, mode, axes)
