"""Every family's CUDA compiles, for the GPUs that are not there."""

import re

import numpy as np
import pytest
from support import FLOATS

from kernsmith.codegen import Step
from kernsmith.core.layout import Layout
from kernsmith.core.limits import Limits
from kernsmith.kernels.copy import Copy
from kernsmith.kernels.family import Arena
from kernsmith.kernels.fft import Fft
from kernsmith.kernels.gemm import Gemm

pytest.importorskip("cuda.bindings")

GPUS = {
    "sm_80": Limits("cuda", "sm_80", 108, 1024, 166912),
    "sm_90a": Limits("cuda", "sm_90", 132, 1024, 232448),
}


def array(slot, dtype, *shape):
    return Layout.contiguous(np.dtype(dtype), shape, slot)


def product(dtype, m, n, k):
    return Gemm.of(array(0, dtype, m, k), array(1, dtype, k, n), array(2, dtype, m, n), scaled=True)


def transform(dtype, batch, length, source=None):
    return Fft.of(array(0, source or dtype, batch, length), array(1, dtype, batch, length), False, 1.0)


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
    "short transform": transform("complex64", 999, 6, "float16"),
    "transform": transform("complex64", 999, 4096),
    "odd transform": transform("complex128", 999, 1001),
    "split transform": transform("complex64", 2, 100000),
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
