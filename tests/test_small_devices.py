"""Every family on GPUs unlike NVIDIA's: 16 KB of local memory, no fp64, and groups of one narrow warp.

A CPU runs a group's work-items one after another between barriers, as if a warp had only one.
"""

import re

import pytest
from support import THOROUGH
from test_bandwidth_kernel import MIXED, check, drawn

import kernsmith as ks
from kernsmith.bench import Spec
from kernsmith.bench.case import Case
from kernsmith.core.limits import Limits
from kernsmith.explain.targets import AbsentDevice
from kernsmith.kernels import FAMILIES
from kernsmith.kernels.family import Arena
from kernsmith.kernels.transfer import config, kernel
from kernsmith.plans.tree import choose, resolve

WIDTHS = 8, 16, 64
PROBLEMS = [
    "transpose 130x70",
    "axpy 5000",
    "nrm2 70000",
    "iamax 300 --batch 5",
    "gemv 300x200 trans=T",
    "symv 300",
    "sbmv 300 k=9",
    "syr2 150",
    "trsv 200",
    "col2im 3x20x30 kernel=3x2",
    "gemm 150x130x70",
    "gemm 5x5x5 --batch 300",
    "gemm 9x9x9000",
    "convgemm 2x3x12x12x5x3",
    "trsm 150x40",
    "trmm 150x40",
    "syrk 150x40",
    "fft 1000 --batch 3",
    "fft 8192",
    "fft 149",
    "rfft 60x90",
    "dct 100 --batch 9",
    "convolve 3000 taps=31",
]
CASES = [
    (problem, width)
    for number, problem in enumerate(PROBLEMS)
    for width in (WIDTHS if THOROUGH else [WIDTHS[number % 3]])
]


def tree_of(problem, architecture, threads):
    limits = Limits("opencl", architecture, 4, threads, 16384, fp64=False)
    device = AbsentDevice("opencl:0", "small", "", "gpu", architecture, "", 1 << 30, limits)
    posed = Spec.read(problem).posed()[0]
    return resolve(posed, choose(posed, device), device, Arena()), limits


def test_the_problems_reach_every_family():
    met = {node.problem.family for each in PROBLEMS for node in tree_of(each, "generic", 64)[0].nodes}
    assert met >= FAMILIES.keys()


@pytest.mark.parametrize(("problem", "width"), CASES)
def test_the_default_is_right_in_groups_of_any_width(problem, width, device):
    small = device.restricted(
        max_threads=width, shared_bytes=16384, fp64=False, simd_bytes=0, architecture="generic"
    )
    with ks.device(small):
        case = Case(Spec.read(problem))
        assert case.error(case.run) <= 1
    assert max(step.threads for step in case.plan.steps) <= width


@pytest.mark.parametrize("architecture", ["gfx942", "Adreno(TM) 730"])
def test_portable_kernels_ask_only_what_opencl_promises(architecture):
    """No warp-wide instruction, no exchange without a barrier, no fp64, and 1024 bytes of parameters."""
    many_axes = f"transpose {'x'.join(['2'] * 28)}"
    for problem in (*PROBLEMS, many_axes):
        tree, limits = tree_of(problem, architecture, 256)
        for step in {each.identity: each for each in tree.steps}.values():
            text = step.source(limits).text
            assert not re.search(r"\basm\b|sub_group|volatile|double", text), problem
            parameters = text.partition(f" {step.name}(\n")[2].partition(") {")[0].splitlines()
            narrow = sum(each.split()[0] == "index" and not step.wide for each in parameters)
            assert 0 < 8 * len(parameters) - 4 * narrow <= 1024, problem


@pytest.mark.parametrize("width", WIDTHS)
def test_transfers_take_any_warp(width, device, monkeypatch):
    for module in (config, kernel):
        monkeypatch.setattr(module, "warp_size", lambda limits: width)
    small = device.restricted(max_threads=256, simd_bytes=0, compute_units=width)  # which keeps kernels apart
    check(small, MIXED, *drawn(2))
