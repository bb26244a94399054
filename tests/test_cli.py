import csv
import io
import json

import pytest
from support import python
from typer.testing import CliRunner

from kernsmith.bench import SUITES, Spec, measure
from kernsmith.bench.case import Entrant
from kernsmith.cli.commands import app
from kernsmith.plans import forget_bindings


@pytest.fixture(autouse=True)
def quick_and_private(monkeypatch, tmp_path):
    monkeypatch.setattr(measure, "array_bytes", lambda device: 1 << 22)
    monkeypatch.setattr(
        measure, "race", lambda queue, rivals, **_: {name: queue.time(run, 1) for name, run in rivals.items()}
    )
    monkeypatch.setenv("KERNSMITH_CACHE", str(tmp_path))
    yield
    forget_bindings()


def run(command):
    return CliRunner().invoke(app, command.split())


def test_devices_in_each_form(device):
    listed = json.loads(python("-m", "kernsmith", "devices", "--json").stdout)
    assert [row["id"] for row in listed if row["default"]] == [device.id]
    assert [row["id"] for row in csv.DictReader(io.StringIO(run("devices --csv").stdout))] == [
        row["id"] for row in listed
    ]
    assert f"{device.id} *" in run("devices").stdout


@pytest.mark.parametrize(
    "problem",
    [
        "gemm 40x30x20 transa=t alpha=2 beta=0.5 --batch 3",
        "MATMUL 33X65x9 --dtype BFLOAT16",
        "fft 60 --batch 50",
        "ifft 12x50 axis=0 norm=ortho --dtype complex128",
        "fft 64 radices=4x16 --batch 9",
        "rfft 12x30 --batch 8",
        "rfft 600",
        "irfft 600 n=500",
        "irfft2 4x6x9 --batch 3",
        "idst 20x7 type=3 norm=ortho --batch 9",
        "dct 67 --dtype complex64 --batch 9",
        "filter 96 --batch 7",
        "convolve 50x60 taps=5x7 mode=same --batch 2",
        "copy 1000",
        "transpose 5x6x7 axes=1,0,2 --batch 2",
    ],
)
def test_bench_checks_and_times_a_problem(problem):
    done = run(f"bench {problem} --json")
    (result,) = json.loads(done.stdout)["results"]
    failed = result["failed_peers"]
    if failed.get("clFFT") == "clFFT failed with status -44":
        del failed["clFFT"]  # Intel's runtime cannot build some of its kernels
    assert (done.exit_code, result["correct"], failed) == (0, True, {})
    assert min(result["speed"], result["ceiling"], *result["peers"].values()) > 0


def test_a_wrong_result_fails_the_bench(monkeypatch):
    monkeypatch.setattr(Entrant, "__call__", lambda entrant: None)
    done = run("bench copy 100")
    assert done.exit_code == 1
    assert "WRONG" in done.stdout


def test_tune_reports_a_config_that_bench_takes(database):
    (row,) = csv.DictReader(io.StringIO(run("tune fft 13 --batch 99 --budget 1 --csv").stdout))
    assert float(row["seconds"]) <= float(row["default_seconds"])
    assert run(f"bench {row['problem']} {row['config']}").exit_code == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("bench svd 4", "unknown operation 'svd'"),
        ("bench gemm 4x4", "m x n x k"),
        ("bench fft", "comes a shape"),
        ("bench fft 0", "comes a shape"),
        ("bench fft 4xfour", "comes a shape"),
        ("bench fft 8x8 axis=2", "no axis 2"),
        ("bench convolve 99", "taps="),
        ("bench fft 8 --dtype int3", "unknown type"),
        ("bench fft 8 --batch 0", "at least 1"),
        ("bench fft 8 norm", "name=value"),
        ("bench fft 8 colour=3", "unknown parameter COLOUR"),
        ("bench gemm 4x4x4 transa=Q", "transa"),
        ("bench --suite all", "unknown suite"),
        ("bench fft 8 --suite gemm", "either a problem"),
        ("bench --batch 4", "describe a problem"),
        ("devices --json --csv", "either --json"),
        ("tune copy 8 --budget -1", "budget"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(command, message):
    done = run(command)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_only_debug_shows_a_traceback():
    plain, debug = (
        python("-m", "kernsmith", "bench", "--device", "cuda:77", *extra) for extra in ((), ("--debug",))
    )
    assert (plain.returncode, debug.returncode) == (2, 1)
    assert ("Traceback" in plain.stderr, "Traceback" in debug.stderr) == (False, True)


def test_every_suites_problems_can_be_spelled(device):
    for suite in SUITES.values():
        for spec in suite(device):
            assert Spec.read(str(spec)) == spec
