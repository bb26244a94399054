"""The wide suite: its problems, its peers and its report."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from test_cli import quick_and_private, run  # noqa: F401

from kernsmith.bench import Bench, Spec, interfaces, measure, peers, suites, wide
from kernsmith.bench.case import Case, Entrant
from kernsmith.bench.spec import _OPERATIONS
from kernsmith.bench.stock import PERIOD
from kernsmith.core.dtypes import FLOATS
from kernsmith.core.limits import Limits

GPU = Limits("cuda", "sm_90", 132, 1024, 232448)


@pytest.fixture
def few(monkeypatch):
    """Small problems, and no peers that take seconds to compile."""
    specs = [Spec.read("transpose 30x50 lda=57"), Spec.read("axpy 99 incx=-2 --dtype float16 --batch 2")]
    monkeypatch.setattr(suites.wide, "drawn", lambda *arguments: specs)


def test_a_seed_draws_every_operation_at_every_scale():
    specs = wide.drawn(GPU, 1 << 28, 4096, seed=3)
    assert specs == wide.drawn(GPU, 1 << 28, 4096, seed=3) != wide.drawn(GPU, 1 << 28, 4096, seed=4)
    assert {spec.op for spec in specs} == {*_OPERATIONS}
    assert {spec.dtype for spec in specs} == {*FLOATS}
    assert 40 < sum(bool(spec.placement) for spec in specs) < 120
    sizes = sorted(max(each.nbytes for each, *_ in spec.operands.values()) for spec in specs)
    assert sizes[0] < 1 << 10 and 1 << 26 < sizes[-1] < 1 << 30
    assert all(spec.posed()[0].traffic > 0 and Spec.read(str(spec)) == spec for spec in specs)


def test_the_report_lists_every_call_worst_first(few, device):
    done = run("bench --suite wide --seed 5 --json")
    document = json.loads(done.stdout)
    calls = document["calls"]
    assert (done.exit_code, document["seed"], document["failures"]) == (0, 5, [])
    assert all(call["correct"] and call["share"] > 0 for call in calls)
    assert {(call["interface"], call["form"]) for call in calls} >= {
        (interface, form) for interface in ("ks.Array", "NumPy") for form in ("function", "plan")
    }
    ratios = [call["ratio"] for call in calls if call["ratio"]]
    assert ratios == sorted(ratios)
    if ours := [each["ratio"] for each in calls if each["ratio"] and not each["on_host"]]:
        (mean,) = (each["peer"]["mean"] for each in document["means"] if each["name"] == "all on the device")
        assert mean == pytest.approx(np.exp(np.mean(np.log(ours))))
    assert len(list(csv.DictReader(io.StringIO(run("bench --suite wide --csv").stdout)))) == len(calls)


def test_failures_are_reported_and_the_run_goes_on(few, monkeypatch):
    def through(case, interface, convert, plain):
        entrant = interfaces.call_through(case, interface, convert, plain)
        if (interface, case.spec.op) == ("NumPy", "transpose"):
            return replace(entrant, call=lambda: 1 / 0 if plain else None)
        return entrant

    monkeypatch.setattr(measure, "call_through", through)
    monkeypatch.setattr(peers, "_sources", lambda case: {"Broken": lambda case, every: iter([1 / 0])})
    done = run("bench --suite wide")
    assert (done.exit_code, done.stdout.count("WRONG")) == (1, 1)
    assert "1 of 2 problems are right" in done.stdout
    assert "FAILED in NumPy, function: ZeroDivisionError" in done.stderr
    assert "Broken is left out" in done.stderr


def test_each_form_races_its_own_peers(monkeypatch):
    seconds = {"raw": 2, "wrapper": 6, "other": 4, "other's plan": 1}
    found = [
        Entrant(name, int, plain=name in ("wrapper", "other"), vendor=name in ("raw", "wrapper"))
        for name in seconds
    ]
    bench = Bench()
    assert bench.bandwidth > 0
    monkeypatch.setattr(measure, "peers_of", lambda *arguments: (found, {}))
    monkeypatch.setattr(
        measure, "race", lambda queue, rivals, **_: {each: seconds.get(each, 2) for each in rivals}
    )
    function, plan = bench.survey(Spec.read("copy 100")).ways[:2]
    assert (function.peer, function.ratio, function.vendor, function.vendor_ratio) == (
        "other",
        2,
        "wrapper",
        3,
    )
    assert (plan.peer, plan.ratio, plan.vendor, plan.vendor_ratio) == ("other's plan", 0.5, "raw", 1)


@pytest.mark.parametrize("problem", ["transpose 30x50 lda=57", "axpy 99 incx=-2 incy=2 --dtype bfloat16"])
def test_the_round_trip_brings_back_the_output(problem):
    case = Case(Spec.read(problem))
    (out,) = case.host_outputs.values()
    out[...] = 1
    trip = interfaces.round_trip(case, plain=False)
    out[...] = 0
    assert len(trip()) == len(case.host) - (case.spec.op == "transpose")
    assert (out == 1).all()


@pytest.mark.parametrize("problem", [f"rot {3 * PERIOD}", "syr 700 uplo=L", "gbmv 900x900 kl=2 ku=1"])
def test_one_wrong_element_anywhere_is_found(problem):
    case = Case(Spec.read(problem))
    assert case.error(case.run) <= 1
    right = {name: case.arrays[name].numpy() for name in case.outputs}
    for share in (0.01, 0.4, 0.83):

        def spoil(share=share):
            for name, values in right.items():
                case.host_outputs[name][...] = values
            case.host_outputs[name].flat[int(share * values.size)] += 0.01

        assert case.error(Entrant("spoiled", spoil, case.host_outputs)) > 1


@pytest.mark.parametrize(
    "problem",
    [
        "gemm 9x8x7 transa=C alpha=-1 beta=0.5 --dtype complex64 --batch 2",
        "transpose 30x50 lda=57",
        "irfft 6x10 norm=ortho",
        "gemv 20x30 trans=T beta=1 --batch 3",
        "trsm 20x30 side=R transa=T",
        "iamin 99 --batch 3",
        "col2im 2x9x8 padding=1",
    ],
)
def test_pytorchs_equivalents_compute_the_same(problem):
    pytest.importorskip("torch")
    from kernsmith.bench.torch_peers import torch_entrants

    case = Case(Spec.read(problem))
    tensors = {name: interfaces.as_tensor(each) for name, each in (case.host | case.host_outputs).items()}
    entrants = [replace(each, own=case.host_outputs) for each in torch_entrants(case, tensors, True)]
    assert entrants and all(map(case.accepts, entrants))
    assert not case.accepts(Entrant("idle", int))


@pytest.mark.parametrize("command", ["bench copy 9 --seed 1", "bench --suite wide --count 0"])
def test_the_options_are_checked(command):
    done = run(command)
    assert (done.exit_code, "--count" in done.stderr) == (2, True)
