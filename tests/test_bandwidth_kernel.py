"""The transfer kernel against NumPy, on the device and under Oclgrind, and as NVRTC compiles it."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import product
from random import Random

import numpy as np
import pytest

import kernsmith as ks
from kernsmith.core.limits import Limits
from kernsmith.kernels.transfer import (
    Job,
    Launching,
    TransferConfig,
    TransferStep,
    in_launches,
    share,
    warp_size,
)

MIXED = [Job(0, 2, 777, 2), Job(1, 0, 3001, 3), Job(1, 1, 5003, 3), Job(1, 1, 2, 5), Job(3, 2, 2500, 1)]
UNTOUCHED = np.float32(-1)
H100 = Limits("cuda", "sm_90", 132, 1024, 232448)


def launch(device, jobs, config, launching, groups=None):
    """Each job's sources and targets, and the checksums, after one launch."""
    plan = TransferStep(jobs, config, launching, device.limits, stamped=False)
    random, queue, arrays = np.random.default_rng(0), device.queue, []
    for job in jobs:
        length = launching.offset + job.floats + 8
        arrays += [random.random(length, np.float32) for _ in range(job.sources)]
        arrays += [np.full(length, UNTOUCHED) for _ in range(job.targets)]
    arrays += [np.ones(extra.layout.shape, extra.dtype) for extra in plan.extras]
    held = [queue.upload(array.view("u1")) for array in arrays]
    step = replace(plan.step, groups=groups or plan.step.groups)
    queue.context.prepare([step], len(held), queue)[0](queue, [each.address for each in held], ())
    for array, each in zip(arrays, held, strict=True):
        queue.download(each.address, array.view("u1"))
    rest = iter(arrays)
    ends = [[[next(rest) for _ in range(count)] for count in job[:2]] for job in jobs]
    return ends, [sums[part].sum(dtype="u4") for sums in rest for part in plan.blocks]


def check(device, jobs, config, launching):
    ends, checksums = launch(device, jobs, config, launching)
    for i, (job, (sources, targets)) in enumerate(zip(jobs, ends, strict=True)):
        data = slice(launching.offset, launching.offset + job.floats)
        for target in targets:
            expected = np.full_like(target, UNTOUCHED)
            expected[data] = sum(each[data] for each in sources) if sources else np.frombuffer(b"KKKK", "f4")
            np.testing.assert_array_equal(target, expected, err_msg=f"{job} {config} {launching}")
        if not targets:
            total = sum(int(each[data].view("u4").sum()) for each in sources) * launching.repeats
            assert checksums[i] == total % 2**32, (job, config, launching)


def drawn(seed):
    """Six seeds in a row have every wave order, word size, temporal mode and kind of team and worker."""
    pick = Random(seed).choice
    config = TransferConfig(
        seed % 6,
        (1, 2, 4)[seed % 3],
        seed % 4,
        pick((64, 128, 192)),
        pick((2, 3)),
        seed % 5 < 3,
        seed % 4 == 2,
    )
    return config, Launching(pick((0, 1, 3, 6)), pick((1, 3, 64)), pick((1, 2)), seed % 3)


@pytest.mark.parametrize("seed", range(6))
def test_one_launch_fills_reads_copies_and_adds(seed, any_limits):
    check(any_limits, MIXED, *drawn(seed))


@pytest.mark.parametrize(("order", "axes"), list(enumerate(["UWC", "UCW", "WUC", "WCU", "CUW", "CWU"])))
def test_a_block_moves_the_tiles_that_its_wave_order_gives_it(order, axes, device):
    warp = warp_size(device.limits)
    extents = {"U": 3, "W": 128 // warp, "C": 5}
    owners = np.indices([2] + [extents[axis] for axis in axes[::-1]])[3 - axes.index("C")].ravel()
    config = TransferConfig(order, word_size=2, block_size=128, unroll=3)
    [(_, [target])], _ = launch(device, [Job(1, 1, owners.size * warp * 2, 5)], config, Launching(), groups=2)
    np.testing.assert_array_equal(target[:-8] != UNTOUCHED, np.repeat(owners < 2, warp * 2))


def test_slices_are_even_and_cover_the_array():
    assert [share(1000, 3, 64, worker) for worker in range(3)] == [(0, 384), (384, 704), (704, 1000)]
    assert [share(70, 3, 64, worker) for worker in range(3)] == [(0, 64), (64, 70), (70, 70)]


@pytest.mark.parametrize(
    "limits", [H100, Limits("opencl", "gfx942", 304, 1024, 65536)], ids=["CUDA", "OpenCL"]
)
def test_every_setting_changes_the_source(limits):
    configs = [TransferConfig(*each) for each in product(range(6), (1, 2, 4), range(4), (256, 512), (2, 4))]
    steps = [TransferStep([Job(1, 1, 1 << 20, 4)], each, Launching(), limits, False).step for each in configs]
    assert len({step.source(limits).text for step in steps}) == len(configs)


def test_a_launch_stays_within_the_parameters_that_every_device_takes():
    jobs, limits = [Job(8, 8, 1 << 31, 1), Job(1, 0, 9, 1)] * 20, Limits("opencl", "sm_90", 1, 1024, 49152)
    groups = list(in_launches(jobs, limits))
    assert sorted(i for group in groups for i in group) == list(range(40))
    for group in groups:
        step = TransferStep(
            [jobs[i] for i in group], TransferConfig(), Launching(block_order=1), limits, True
        ).step
        assert 16 * len(step.buffers) + 8 * len(step.tables + step.sizes) <= 1024


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("jobs", "config", "stamped"),
    [
        ([Job(1, 1, 1 << 32, 132)], TransferConfig(block_size=1024, unroll=8), False),
        (MIXED, TransferConfig(temporal=3, single_team=False), True),
        (MIXED[:3], TransferConfig(5, 1, 3, warp_workers=True), True),
    ],
    ids=["copy", "slices", "warps"],
)
def test_cuda_compiles_without_spills(jobs, config, stamped, architecture):
    pytest.importorskip("cuda.bindings")
    from kernsmith.runtime.cuda.nvrtc import compile_cubin

    limits = replace(H100, architecture=architecture)
    source = TransferStep(jobs, config, Launching(block_order=2), limits, stamped).step.source(limits).text
    assert ("ld.global.cs" in source) == ("st.global.cs" in source) == (config.temporal == 3)
    cubin, log = compile_cubin(source, architecture)
    assert cubin.startswith(b"\x7fELF")
    assert re.search(r"(\d+) bytes spill stores", log)[1] == "0"


def test_cuda_takes_hints_whatever_its_architecture_is_called():
    limits = replace(H100, architecture="generic")
    step = TransferStep([Job(1, 1, 64, 1)], TransferConfig(temporal=1), Launching(), limits, False).step
    assert "ld.global.cs" in step.source(limits).text


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind")
def test_no_race_and_no_stray_access(tmp_path):
    options = ["--data-races", "--uniform-writes", "--max-errors", "3", "--build-options", "-cl-opt-disable"]
    command = ["oclgrind", *options, "--log", tmp_path / "log", sys.executable, __file__]
    subprocess.run(command, check=True, timeout=300)
    assert (tmp_path / "log").read_text() == ""


if __name__ == "__main__":
    simulator = ks.devices()[-1]
    assert "Oclgrind" in simulator.name
    for seed in range(6):
        check(simulator, MIXED, *drawn(seed))
