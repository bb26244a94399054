"""Every family on a simulator that reports data races and accesses out of bounds."""

import shutil
import subprocess
import sys
from functools import partial
from itertools import product

import pytest
from drawn import check_convolve, check_copy, check_fft, check_filter, check_gemm, one_of, tiny_config
from drawn_blas import SOLVES, check_solve_by_strips
from drawn_level3 import CHECKS, Call, check_trmm, check_trsm_by_panels
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import assert_product, assert_transform, mostly_dense, random

import kernsmith as ks
from kernsmith.codegen import Buffer, Step

pytestmark = pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind")


def drawn(check):
    @settings(derandomize=True, deadline=None, database=None, max_examples=30, phases=[Phase.generate])
    @given(st.data())
    def run(data):
        check(data.draw, ks.devices()[-1])

    return run


def tiny_batches(draw, device):
    Call.batches = [(32 * device.limits.compute_units + 3,)]
    one_of(draw, *CHECKS.values())(draw, device, (1, 3, 5))


def defaults():
    x = random((70, 301))
    assert (ks.transpose(x.T.copy()) == x).all()
    assert (ks.transpose(x[:64, :128].copy()) == x[:64, :128].T).all()
    assert_product(ks.matmul(x[:40], x.T[:, :33]), x[:40], x.T[:, :33])
    for length in (30, 1001, 4096, 4394):  # the last two take slices and passes in Oclgrind's 32 KB
        points = random((3, length), "complex128")
        assert_transform(ks.fft.fft(points), points)


def as_cpu(device):
    return ks.device(device.restricted(simd_bytes=32))


def panels(draw, device):
    with as_cpu(device) as cpu:
        check_trsm_by_panels(draw, cpu, (19, 1, 7, 26))


def strips():
    with as_cpu(ks.devices()[-1]) as cpu:
        for name, seed in product(SOLVES, range(10)):
            check_solve_by_strips(name, seed, cpu, sizes=(1, 7, 33, 61))


def planted_race():
    def racing(k, data):
        data[0] = data[k.thread] + 1.0

    array = ks.asarray(random(8))
    queue = array.device.queue
    queue.context.prepare([Step(racing, (Buffer.of("data", array._layout),), 1, 8)], 1, queue)[0](
        queue, [array._address], ()
    )
    queue.finish()


CASES = {
    "copy": drawn(check_copy),
    "gemm": drawn(partial(check_gemm, sizes=(1, 7, 11, 16, 20))),
    "tiny gemm": drawn(partial(check_gemm, sizes=(1, 3, 4, 8), configs=tiny_config, placed_by=mostly_dense)),
    "fft": drawn(partial(check_fft, longest=300)),
    "real fft": drawn(
        partial(check_fft, longest=200, names=("rfft", "irfft", "dct", "idst", "rfftn", "irfftn"))
    ),
    "filter": drawn(partial(check_filter, longest=200)),
    "convolve": drawn(partial(check_convolve, longest=21)),
    "small trmm": drawn(partial(check_trmm, sizes=(3, 8, 13))),
    "tiny batches": drawn(tiny_batches),
    "trsm on a CPU": drawn(panels),
    "trsv on a CPU": strips,
    "defaults": defaults,
    "planted race": planted_race,
}


def findings(case, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNSMITH_DEVICE", "opencl:0")
    log = tmp_path / "log"
    # Oclgrind 21.10 miscomputes the 2-bit integers that the optimiser makes of a guard such as 0 < i % 4 < 3.
    options = ["--data-races", "--max-errors", "3", "--build-options", "-cl-opt-disable"]
    command = ["oclgrind", *options, "--log", log, sys.executable, __file__, case]
    subprocess.run(command, check=True, timeout=500)
    return log.read_text()


@pytest.mark.parametrize("case", [case for case in CASES if case != "planted race"])
def test_no_race_and_no_stray_access(case, tmp_path, monkeypatch):
    assert findings(case, tmp_path, monkeypatch) == ""


def test_a_race_would_be_seen(tmp_path, monkeypatch):
    assert "data race" in findings("planted race", tmp_path, monkeypatch)


if __name__ == "__main__":
    assert "Oclgrind" in ks.devices()[-1].name
    CASES[sys.argv[1]]()
