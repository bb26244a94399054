"""Random problems with random legal configs, each run and checked. Oclgrind runs these too."""

from math import prod

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from support import FLOATS, assert_product, assert_transform, placements, random, usable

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


def gemm_config(draw):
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


def check_gemm(draw, device, sizes=(1, 7, 11, 15, 16, 40, 64, 65)):
    m, n, k = (one_of(draw, *sizes) for _ in "mnk")
    batch_a, batch_b = one_of(draw, ((), ()), ((), ()), ((3,), (3,)), ((3,), ()), ((), (2,)), ((2, 1), (3,)))
    dtype = one_of(draw, *usable(FLOATS, device))
    other = one_of(draw, dtype, dtype, dtype, "float32")
    result = dtype if other == dtype or dtype not in ("float16", "bfloat16") else other
    transa, transb = one_of(draw, *"NTC"), one_of(draw, *"NTC")
    alpha, beta = one_of(draw, 1, -0.5, 2 - 1j if "complex" in dtype else 2), one_of(draw, 0, 1, 0.25)
    a, b = random((*batch_a, m, k), dtype, 1), random((*batch_b, k, n), other, 2)
    old = random((*np.broadcast_shapes(batch_a, batch_b), m, n), result, 3)
    stored = [x if t == "N" else x.mT.conj() if t == "C" else x.mT for x, t in ((a, transa), (b, transb))]
    placed = [
        draw(placements(x.ndim)).put(x) for x in (*stored, old if beta else old * np.array(np.nan, result))
    ]
    arrays = [each.array for each in placed]
    config = gemm_config(draw) if one_of(draw, True, True, True, False) else None
    planned(ks.blas.gemm, *arrays, alpha=alpha, beta=beta, transa=transa, transb=transb, config=config)(
        *arrays
    )
    assert_product(placed[2].result(), a, b, alpha, beta, old)
    placed[0].assert_unchanged()
    placed[1].assert_unchanged()


def check_fft(draw, device, longest=4096):
    radix = st.sampled_from([2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 16, 21, 25, 32])
    radices = draw(st.lists(radix, min_size=1, max_size=4).filter(lambda chosen: prod(chosen) <= longest))
    length, lanes = prod(radices), one_of(draw, 1, 2, 8) if device.limits.is_cpu else 1
    config = {
        "RADICES": (1,) * one_of(draw, 0, 1) + tuple(radices) + (1,) * one_of(draw, 0, 1),
        "ROWS": lanes * one_of(draw, 1, 1, 2, 3, 8),
        "THREADS": one_of(draw, 1, 7, 32, 96, 256),
        "LANES": lanes,
        "SLICES": one_of(draw, 1, 1, 2),
        "POWERS": one_of(draw, 0, 1),
    }
    config = one_of(draw, config, config, config, None, {"SPLIT": radices} if len(radices) > 1 else None)
    batch = list(one_of(draw, (5,), (17,), (2, 3), (3, 1, 4)))
    batch[0] += 64 // length  # the error bound is for a batch, over which chance evens out
    axis, extent = draw(st.integers(0, len(batch))), max(1, length + one_of(draw, 0, 0, 0, -3, 2))
    dtype = one_of(draw, *usable(["complex64", "complex64", "complex128", "float32"], device))
    x, inverse = random((*batch[:axis], extent, *batch[axis:]), dtype), draw(st.booleans())
    source = draw(placements(x.ndim)).put(x)
    if dtype != "float32" and extent == length and draw(st.booleans()):
        target = source
    else:
        blank = np.full((*batch[:axis], length, *batch[axis:]), np.nan, np.result_type(dtype, "complex64"))
        target = draw(placements(x.ndim)).put(blank)
    options = {"n": length, "axis": axis, "norm": one_of(draw, None, "ortho", "forward")}
    plan = planned(
        ks.fft.ifft if inverse else ks.fft.fft, source.array, out=target.array, config=config, **options
    )
    plan(source.array, out=target.array)
    assert_transform(target.result(), x, inverse, **options)
    if target is not source:
        source.assert_unchanged()
