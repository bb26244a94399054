"""The routines' families under bench, the tuner, NVRTC and Oclgrind."""

import json
import re
import shutil
import subprocess
import sys
from random import Random

import numpy as np
import pytest
from drawn_blas import CHECKS, check
from support import FLOATS, THOROUGH, random
from test_cli import quick_and_private, run  # noqa: F401
from test_nvrtc import GPUS, steps_of

import kernsmith as ks
from kernsmith.bench import Spec
from kernsmith.bench.case import Case
from kernsmith.bench.routines import ROUTINES
from kernsmith.cli.tune_tasks import given_tasks
from kernsmith.core.limits import Limits
from kernsmith.kernels.family import Arena
from kernsmith.plans import recording
from kernsmith.tuning.errands import Job
from kernsmith.tuning.rig import Rig

PROBLEMS = [
    "rot 999",
    "had 999 beta=2 --dtype float16",
    "omatcopy 70x90 trans=C --dtype complex64",
    "nrm2 99999",
    "iamin 300 --batch 5",
    "gemv 300x200 trans=T beta=0.5 order=F",
    "gbmv 90x70 kl=3 ku=5 layout=row",
    "hpmv 200 uplo=L",
    "tbmv 99 k=7 diag=U",
    "trsv 200 trans=T",
    "her2 70 --batch 2",
    "col2im 3x20x30 kernel=3x2 stride=2 padding=1",
]
EVERY = [f"{name} {'x'.join(['40'] * len(each.sizes.split()))}" for name, each in ROUTINES.items()]


@pytest.mark.parametrize("problem", PROBLEMS + EVERY if THOROUGH else PROBLEMS[3:8:2] + PROBLEMS[:1])
def test_bench_checks_and_times_a_routine(problem):
    done = run(f"bench {problem} --json")
    (result,) = json.loads(done.stdout)["results"]
    failed = {} if problem.startswith("dsdot") else result["failed_peers"]  # OpenBLAS rounds its products
    assert (done.exit_code, result["correct"], failed) == (0, True, {})


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ("gemv 4", "m x n"),
        ("symv 4 order=Z", "order"),
        ("sbmv 4 k=-1", "k must"),
        ("axpy 4 lanes=2", "LANES"),
        ("axpy 4 alpha=1,2 --batch 2", "alpha must be a number"),
        ("cgemm 4x4x4 beta=1,2", "such as 2 or 1+2j"),
    ],
)
def test_a_bad_spelling_exits_with_2(problem, message):
    done = run(f"bench {problem}")
    assert (done.exit_code, message in done.stderr) == (2, True)


@pytest.mark.parametrize(("dtype", "diag"), [("float16", "N"), ("bfloat16", "N"), ("bfloat16", "U")])
def test_bench_allows_for_the_rounding_of_a_half_solution(dtype, diag):
    case = Case(Spec.read(f"trsm 70x33 --dtype {dtype} --batch 3 diag={diag}"))
    assert case.error(case.run) <= 1


def test_only_the_elements_that_exist_count_as_traffic():
    for problem, elements in {
        "symv 10": 55 + 20,
        "syr 10": 110 + 10,
        "tbmv 10 k=1": 19 + 20,
        "swap 10": 40,
    }.items():
        assert Spec.read(problem).posed()[0].traffic == 4 * elements


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_tuner_passes_a_right_result_and_no_other(problem, device):
    job = Job.of(Spec.read(problem).posed()[0], reads_output=True)
    config = job.problem.configure(device.limits)
    assert all(name in config.settings for name in job.problem.space(device.limits))
    for case in job.cases()[:: 1 if THOROUGH else 2]:
        rig = Rig(case.problem, case.scalars, device.queue)
        assert rig.fault(rig.runner(config)) is None
    rig = Rig(job.problem, (0.75, -0.5)[: len(job.scalars)], device.queue)
    assert "times the error allowed" in rig.fault(lambda: None)


def test_a_winner_serves_later_calls(database):
    a, x = random((200, 300)), random(300)
    tuning = ks.tune(ks.blas.gemv, a, x, budget=1, config={"STEPS": 3})
    assert ks.plan(ks.blas.gemv, a, x).config == tuning.config
    with pytest.raises(ValueError, match="rotg has no parameters"):
        ks.tune(ks.blas.rotg, x[:1], x[1:2])


def test_the_command_says_when_there_is_nothing_to_tune():
    done = run("tune trsm 8x8 --budget 1")
    assert (done.exit_code, "no parameters to tune" in done.stderr) == (2, True)


@pytest.mark.filterwarnings("error")
def test_parameters_that_the_tuner_cannot_hold_are_reported(device, capsys):
    given_tasks(Spec.read("trsm 1200x9 ROWS=4"), device.limits, 1)
    assert "ROWS has no effect" in capsys.readouterr().err
    with pytest.raises(UserWarning, match="config has no effect"):
        ks.tune(ks.blas.syrk, random((9, 4)), config={"2.SPLIT": 1})


def test_a_programs_problems_are_recorded(tmp_path, monkeypatch):
    alpha = np.ones(3, "float32")
    problems = [Spec.read(each).posed()[0] for each in PROBLEMS]
    problems.append(ks.plan(ks.blas.axpy, random((3, 4)), random((3, 4)), alpha=alpha)._binding.problem)
    (folder := tmp_path / "records").mkdir()
    monkeypatch.setenv(recording.VARIABLE, str(folder))
    recording.Recorder("device", problems).count()
    assert [each.problem for each in recording.read_records(folder)] == [
        each.standalone() for each in problems
    ]


@pytest.mark.parametrize("limits", [(32, 8192, 0), (128, 1 << 17, 0), (1024, 49136, 0), (4096, 32768, 64)])
def test_every_default_is_legal(limits):
    threads, shared, simd = limits
    limits, draw = Limits("opencl", "generic", 20, threads, shared, True, simd), Random(threads).choice
    for name, routine in list(ROUTINES.items()) * (50 if THOROUGH else 5):
        level3 = name.endswith(("mm", "mmt", "rk", "r2k", "trsm"))  # more steps, the larger
        sizes = [3, 9, 64, 101, 1000, 5000, 70001][: 4 if name == "convgemm" else 5 if level3 else 7]
        shape = [draw(sizes) for _ in routine.sizes.split()]
        batch = draw([1, 1, 50])
        if name == "convgemm":  # its images are its batch, and its kernel fits them
            batch, shape[-1] = 1, 3
        choices = {"order": "CF", "trans": "NC" if name in ("herk", "her2k") else "NT", "uplo": "UL"}
        choices |= dict.fromkeys(("k", "kl", "ku"), (0, 5, 50, 600))
        options = {key: draw(each) for key, each in choices.items() if key in ("order", *routine.keywords)}
        dtype = np.dtype("float32" if "sdot" in name else draw(FLOATS))
        problem, _ = Spec(name, tuple(shape), dtype, batch, options).posed()
        assert all(step.groups > 0 and step.threads <= threads for step in steps_of(problem, limits, Arena()))


LARGE = [
    "axpy 5000000000 --dtype bfloat16",
    "rotm 99999",
    "omatcopy 999x999 trans=T",
    "dotc 9999999",
    "nrm2 9999999 --dtype float16",
    "iamax 5000000000",
    "gemv 8192x8192",
    "gemv 70001x70001 trans=T --dtype float16",
    "hemv 8192 --dtype complex128",
    "spmv 8192",
    "sbmv 999999 k=32 order=F",
    "sbmv 999999 k=32 --dtype float64",
    "spr2 8192",
    "trsv 8192",
    "tbsv 8192 k=300 --dtype complex128",
    "im2col 9x99x99",
    "col2im 9x99x99",
]


@pytest.mark.parametrize("target", GPUS if THOROUGH else ["sm_90a"])
@pytest.mark.parametrize("problem", [*LARGE, "rotg", "rotmg"])
def test_the_default_compiles_for_cuda_and_hardly_spills(problem, target):
    pytest.importorskip("cuda.bindings")
    from kernsmith.runtime.cuda.nvrtc import compile_cubin

    if problem.startswith("rot") and " " not in problem:
        posed = ks.plan(
            getattr(ks.blas, problem), *np.ones((2 if problem == "rotg" else 4, 3), "float32")
        )._binding.problem
    else:
        posed = Spec.read(problem).posed()[0]
    for step in steps_of(posed, GPUS[target], Arena()):
        _, log = compile_cubin(step.source(GPUS[target]).text, GPUS[target].architecture)
        assert int(re.search(r"(\d+) bytes spill stores", log)[1]) <= 64


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind")
def test_no_race_and_no_stray_access(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNSMITH_DEVICE", "opencl:0")
    options = ["--data-races", "--max-errors", "3", "--build-options", "-cl-opt-disable"]
    subprocess.run(
        ["oclgrind", *options, "--log", tmp_path / "log", sys.executable, __file__], check=True, timeout=550
    )
    assert (tmp_path / "log").read_text() == ""


if __name__ == "__main__":
    simulator = ks.devices()[-1]
    assert "Oclgrind" in simulator.name
    for name in CHECKS:
        for seed in range(3000, 3012 if THOROUGH else 3002):
            check(name, seed, simulator, sizes=(1, 7, 20, 33))
    with ks.device(simulator.restricted(simd_bytes=32)) as as_cpu:
        for name in ("gbmv", "hpmv", "trmv", "her2", "spr", "omatcopy"):
            check(name, 3000, as_cpu, sizes=(7, 20, 33))
