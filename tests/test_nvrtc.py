"""Every family's CUDA compiles, for the GPUs that are not there."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS
from test_fft_fusion import COMPLEX, REAL

import kernsmith as ks
from kernsmith.bench import Spec
from kernsmith.codegen import Step
from kernsmith.core.layout import Layout
from kernsmith.core.limits import Limits
from kernsmith.kernels.copy import Copy
from kernsmith.kernels.family import Arena
from kernsmith.kernels.gemm import Gemm

pytest.importorskip("cuda.bindings")

GPUS = {
    "sm_80": Limits("cuda", "sm_80", 108, 1024, 166912),
    "sm_90a": Limits("cuda", "sm_90", 132, 1024, 232448),
}


def array(slot, dtype, *shape):
    return Layout.contiguous(np.dtype(dtype), shape, slot)


def product(dtype, m, n, k):
    return Gemm.of(
        array(0, dtype, m, k), array(1, dtype, k, n), array(2, dtype, m, n), weights=("alpha", "beta")
    )


def call(function, *arrays, **options):
    """The problem of a call on arrays of these types and shapes."""
    layouts = [array(slot, *each) for slot, each in enumerate(arrays)]
    operation, options, _, _ = function.describe(*layouts, **options)
    dtype, shape = operation.result(*layouts, *options)
    return operation.pose(*layouts, array(len(layouts), dtype, *shape), *options)


PROBLEMS = {
    "copy with conversion": Copy.of(array(0, "int8", 99, 77), array(1, "bfloat16", 99, 77)),
    "copy of 2^32 elements": Copy.of(array(0, "float16", 1 << 32), array(1, "float16", 1 << 32)),
    "transposition": Copy.of(array(0, "float32", 8192, 8192).move_last(0), array(1, "float32", 8192, 8192)),
    "skewed transposition": Copy.of(
        array(0, "float64", 999, 999).move_last(0), array(1, "float64", 999, 999)
    ),
    **{f"{dtype} product": product(dtype, 512, 512, 512) for dtype in FLOATS},
    "large product": product("float32", 4096, 4096, 4096),
    "packed product": product("float32", 2047, 2049, 2045),
    "split product": product("float32", 64, 64, 1 << 18),
    "large half product": product("float16", 4096, 4096, 4096),
    "skinny product": product("float32", 32, 16384, 4096),
    "scaled product": call(ks.matmul, ("float32", 4096, 4096), ("float32", 4096, 4096), precision="high"),
    "tf32 product": call(ks.matmul, ("complex64", 999, 999), ("complex64", 999, 999), precision="tf32"),
    "tiny products": call(ks.matmul, ("float32", 9999, 13, 13), ("float32", 9999, 13, 13)),
    "symm": call(ks.blas.symm, ("float32", 99, 99), ("float32", 99, 99)),
    "herk": call(ks.blas.herk, ("complex128", 999, 999)),
    "convgemm": call(ks.blas.convgemm, ("float16", 8, 16, 32, 32), ("float16", 32, 16, 3, 3)),
    **{name: Spec.read(f"{name} 300x300").posed()[0] for name in ("trmm", "trsm")},
    "short transform": call(ks.fft.fft, ("float16", 999, 6)),
    "transform": call(ks.fft.fft, ("complex64", 999, 4096)),
    "odd transform": call(ks.fft.fft, ("complex128", 999, 1001)),
    "long transform": call(ks.fft.fft, ("complex64", 99, 65536)),
    "split transform": call(ks.fft.fft, ("complex64", 2, 10**6)),
    "transform by Rader": call(ks.fft.fft, ("complex64", 999, 6 * 257)),
    "transform by Bluestein": call(ks.fft.fft, ("complex64", 999, 719)),
    "real transform": call(ks.fft.irfft2, ("complex64", 99, 256, 129)),
    "cosine transform": call(ks.fft.dct, ("float32", 999, 1000)),
    "convolution": call(ks.fft.convolve, ("float32", 1 << 22), ("float32", 99)),
}


def steps_of(problem, limits, arena):
    for part in problem.lower(problem.configure(limits), limits, arena):
        yield from [part] if isinstance(part, Step) else steps_of(part, limits, arena)


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_default_compiles_and_hardly_spills(name, target):
    from kernsmith.runtime.cuda.nvrtc import compile_cubin

    for step in steps_of(PROBLEMS[name], GPUS[target], Arena()):
        cubin, log = compile_cubin(step.source(GPUS[target]).text, GPUS[target].architecture)
        assert cubin.startswith(b"\x7fELF")
        assert f"for '{target}'" in log
        assert int(re.search(r"(\d+) bytes spill stores", log)[1]) <= 64


@pytest.mark.parametrize("target", GPUS)
@given(st.sampled_from(FLOATS), st.lists(st.floats(0, 14), min_size=3, max_size=3))
def test_a_product_takes_at_most_twice_its_operands_in_scratch(target, dtype, octaves):
    gemm, arena = product(dtype, *(round(2**each) for each in octaves)), Arena()
    assert list(steps_of(gemm, GPUS[target], arena))
    assert arena.nbytes <= 2 * (gemm.a.nbytes + gemm.b.nbytes)


def test_a_huge_product_takes_at_most_2_gib_of_scratch():
    steps = list(steps_of(product("float32", 40001, 40001, 40001), GPUS["sm_90a"], arena := Arena()))
    assert steps[-1].name == "gemm_hopper"
    assert arena.nbytes <= 2 << 30


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_operation_of_a_callback_compiles(dtype):
    from kernsmith.runtime.cuda.nvrtc import compile_cubin

    def load(value, index):
        return sum(each(value, index) for each in REAL) + sum(each(value * 1j, index) for each in COMPLEX)

    (step,) = steps_of(call(ks.fft.fft, (dtype, 99, 1), load=load), GPUS["sm_90a"], Arena())
    assert compile_cubin(step.source(GPUS["sm_90a"]).text, "sm_90").cubin.startswith(b"\x7fELF")


def test_doubles_finish_their_loads_before_they_give_a_stage_back():
    *_, step = steps_of(product("float64", 4096, 4096, 4096), GPUS["sm_90a"], Arena())
    before, _ = step.source(GPUS["sm_90a"]).text.split('"mbarrier.arrive.shared')
    assert "fence.proxy.async" in before.rpartition("mma.sync")[2]
