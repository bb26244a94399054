"""What explain says, against what is known of the same calls by other means."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from results import copying, keep, measured
from support import assert_transform, random
from typer.testing import CliRunner

import kernsmith as ks
from kernsmith.bench import Spec
from kernsmith.bench.routines import ROUTINES
from kernsmith.cli.commands import app
from kernsmith.cli.explain import plan_for
from kernsmith.database import Target
from kernsmith.explain import resources
from kernsmith.explain.targets import absent, double_of


def run(command):
    return CliRunner().invoke(app, ["explain", *command.split()])


def facts(command, compiler="--no-compiler"):
    done = run(f"{command} {compiler} --json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_a_plan_explains_the_steps_that_it_runs(device):
    a, b = ks.asarray(random((90, 70), "complex64")), ks.asarray(random((90, 64), "complex64"))
    plan = ks.plan(
        ks.blas.gemm, a, b, transa="c", config={"MWG": 16, "NWG": 8, "KWG": 8, "SPLIT": 2, "PACKA": 1}
    )
    explained = plan.explain(compiler=False).to_dict(source=True)
    steps, (tree,) = explained["steps"], explained["tree"]
    launches = [(each["kernel"], each["launch"]["groups"], each["launch"]["threads"]) for each in steps]
    assert launches == [(each.name, each.groups, each.threads) for each in plan.steps]
    assert (tree["config"], tree["source"], explained["scratch_bytes"]) == (
        plan.config,
        "caller",
        plan.scratch_bytes,
    )
    assert [steps[i]["role"] for i in (0, -2, -1)] == ["prepare A", "compute", "reduce"]

    product = steps[-2]
    assert product["source"] == plan.steps[-2].source(device.limits).text
    assert product["decomposition"]["group"] == {"M": 16, "N": 8, "K": 8}
    assert (product["flops"], product["dtype"]) == (8 * 70 * 64 * 90, "complex64")
    expected = {"transposed": ["a"], "tails": ["N", "K"], "beta_zero": True, "fused_multiply_add": True}
    assert {name: product["flags"][name] for name in expected} == expected
    assert ["a"] in [each["flags"]["conjugated"] for each in steps]
    json.dumps(explained)


def test_the_command_agrees_with_a_real_plan(device):
    plan = ks.plan(ks.fft.fft, ks.empty((3, 1200), "complex64"), config={"SPLIT": (30, 40)})
    ours = json.loads(json.dumps(plan.explain(compiler=False).to_dict()))
    assert facts("fft 1200 --batch 3 SPLIT=30x40") == ours | {
        "problem": "fft 1200 --dtype complex64 --batch 3 SPLIT=30x40"
    }


@pytest.mark.parametrize(
    ("problem", "paths"),
    [
        ("gemm 512x512x512 SA=1 SB=0", {"a": "staged in local memory", "b": "read through the caches"}),
        ("gemm 512x512x512 --dtype float16 ENGINE=1", {"a_tiles": "staged in local memory by cp.async"}),
        ("gemm 512x512x512 --dtype float16 ENGINE=2", {"b_map": "staged in local memory by TMA"}),
        ("transpose 512x512", {"source": "staged in local memory", "target": "staged in local memory"}),
        ("copy 4096", {"source": "read through the caches", "target": "written from registers"}),
        ("fft 1024", {"source": "staged in registers, and results exchanged through local memory"}),
    ],
)
def test_the_memory_pattern(problem, paths):
    step = next(each for each in facts(f"{problem} --target sm_90a")["steps"] if each["role"] == "compute")
    assert {name: step["operands"][name]["path"] for name in paths} == paths


def test_vector_widths_and_hints_follow_the_kernel():
    widths = [
        facts(f"copy 64x256 COPY_VW=4 {words} --target {target}")["steps"][0]["operands"]["source"][
            "vector_width"
        ]
        for target in ("sm_80", "opencl:sm_80")
        for words in ("", "ldsrc=258", "offsrc=1")
    ]
    assert widths == [4, 2, 1] * 2
    for ahead in (0, 1024):
        (step,) = facts(f"fft 1024 --batch 9999 AHEAD={ahead} --target sm_90a")["steps"]
        assert any("prefetched to L2" in each["hints"] for each in step["operands"].values()) == bool(ahead)


@pytest.mark.parametrize("target", [None, "sm_90a"])
def test_every_routine_is_explained_with_what_it_reads_and_writes(target, device):
    for name, routine in ROUTINES.items():
        spec = Spec.read(f"{name} {'x'.join('796853'[: len(routine.sizes.split())])}")
        explanation = plan_for(spec, absent(target) if target else double_of(device)).explain(compiler=False)
        explained = explanation.to_dict()
        operands = [each for step in explained["steps"] for each in step["operands"].values()]
        *inputs, output = explained["operands"]
        assert {each["of"] for each in operands if each["reads"]} >= set(inputs), name
        assert output in {each["of"] for each in operands if each["writes"]}, name
        assert f"Step {len(explained['steps'])}: " in str(explanation)


def test_generators_geometry_and_placeness():
    rough = facts("fft 1009 PADDED=2048 --batch 7 --target sm_80")["steps"]
    assert {each["generator"] for each in rough} == {"Bluestein, by Stockham"}
    for words, in_place in (("ostrides=3 odist=200", False), ("inplace=1", True)):
        (step,) = facts(f"fft 64 --batch 5 istrides=2 idist=130 RADICES=8x8 {words} --target sm_80")["steps"]
        source = step["arrays"]["source"]
        assert (step["lengths"], step["batch"], source["strides"], source["distances"]) == (
            [64],
            [5],
            [2],
            [130],
        )
        assert (step["in_place"], step["flags"]["unit_strides"], step["flops"]) == (
            in_place,
            False,
            5 * 5 * 64 * 6,
        )
        assert step["decomposition"]["item"]["radices"] == [8, 8]
    flags = facts("dtrsm 40x9 side=right uplo=lower diag=unit order=column --target sm_80")["steps"][0][
        "flags"
    ]
    assert [flags[each] for each in ("side", "triangle", "unit_diagonal")] == ["right", "lower", True]
    assert flags["order"] == {"a": "column", "b": "column"}


def test_registers_and_spills_come_from_the_compiler():
    pytest.importorskip("cuda.bindings")
    tight, free = (
        facts(f"fft 1024 RADICES=32x32 ROWS=8 THREADS=256 RESIDENTS={count} --target sm_80", "--compiler")[
            "steps"
        ][0]["resources"]
        for count in (8, 1)
    )
    assert tight["registers"] == 32 < free["registers"]
    assert tight["spill_store_bytes"] > 0 == free["spill_store_bytes"]
    assert 0 < free["occupancy"]["share"] < 1


def test_a_quick_answer_marks_what_it_leaves_out_and_uses_the_cache(monkeypatch):
    pytest.importorskip("cuda.bindings")
    monkeypatch.setattr(resources, "_PATIENCE", -1)
    quick, waited, again = (
        facts("copy 77 --target sm_75", option)["steps"][0]["resources"] for option in ("", "--compiler", "")
    )
    assert (quick["registers"], "--compiler" in quick["note"]) == (None, True)
    assert again == waited
    assert waited["registers"] > 0


def test_the_command_exits_without_a_compiler_that_is_late(tmp_path):
    program = """if True:
        import sys, threading
        sys.argv = "kernsmith explain copy 77 --target sm_75".split()
        import kernsmith.cli, kernsmith.explain.resources as resources
        resources._report = lambda *_: threading.Event().wait()
        resources.Reports._seconds_left = lambda self: 0.1
        kernsmith.cli.main()
    """
    environment = {**os.environ, "KERNSMITH_CACHE": str(tmp_path), "PYTHONUNBUFFERED": ""}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"--compiler" in done.stdout
    assert b"out of place" in done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("threads", "registers", "shared_bytes", "groups", "limit"),
    [
        (256, 32, 0, 8, "work-items"),
        (32, 16, 0, 32, "groups"),
        (96, 168, 0, 4, "registers"),
        (128, 32, 76800, 3, "local memory"),
        (128, 32, 76801, 2, "local memory"),
    ],
)
def test_occupancy(threads, registers, shared_bytes, groups, limit):
    found = resources.occupancy(threads, registers, shared_bytes, absent("sm_90").limits)
    assert (found["groups"], found["limit"]) == (groups, limit)


def test_occupancy_is_the_drivers(cuda):
    from cuda.bindings import driver as cu

    for problem in (
        "gemm 2048x2048x2048",
        "gemm 999x999x999 --dtype float64",
        "fft 1001 --batch 9999",
        "transpose 999x999",
    ):
        plan = plan_for(Spec.read(problem), cuda)
        for step, told in zip(plan.steps, plan.explain(compiler=True).to_dict()["steps"], strict=True):
            with (context := cuda.queue.context).current():
                program = context._program(step)
                asked = program.function, step.threads, program.shared_bytes
                status, groups = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(*asked)
            assert (status, groups) == (0, told["resources"]["occupancy"]["groups"])


def test_the_level_is_the_one_that_answered_when_the_plan_was_made(database, device):
    x = ks.empty((1024, 1024), "float32")
    before = ks.plan(ks.copy, x)
    keep(measured(Target.of(device), (copying(3), 1.0)))
    old, new = (plan.explain(compiler=False).to_dict()["tree"][0] for plan in (before, ks.plan(ks.copy, x)))
    assert old["source"] in ("model", "shipped")
    assert (new["level"], new["source"], new["config"]["COPY_WPT"]) == ("device", "tuned", 3)
    assert str(database) in new["why"]


def test_a_smaller_problems_config_is_set_by_its_number():
    x = random((3, 1200), "complex64")
    plan = ks.plan(ks.fft.fft, x, config={"SPLIT": (30, 40), "3.radices": (2, 20)})
    assert_transform(plan(x), x)
    first, second = plan.explain(compiler=False).to_dict()["tree"][0]["parts"]
    assert (first["source"] == "caller", second["source"], second["config"]["RADICES"]) == (
        False,
        "caller",
        (2, 20),
    )
    again = ks.plan(ks.fft.fft, x, config=plan.config)
    assert [each.identity for each in again.steps] == [each.identity for each in plan.steps]


def test_a_plan_is_explained_for_another_target_and_when_it_is_empty():
    plan = ks.plan(ks.copy, random(100))
    assert 'extern "C" __global__' in plan.explain(target="SM_80", compiler=False).sources["1_copy_lines.cu"]
    empty = ks.plan(ks.copy, np.empty(0))
    assert "the result is empty" in str(empty.explain())
    with pytest.raises(ValueError, match="nothing to time"):
        empty.profile()


def test_source_is_headed_by_its_step():
    assert re.match(
        r"// copy on .*\n//\n//   Step 1: copy .*\n(//.*\n)+\ntypedef", run("copy 99 --source").stdout
    )


def test_a_devices_name_stays_text(device):
    named = double_of(replace(device, name="<script>x</script>\n#error \x1b[2J"))
    explanation = plan_for(Spec.read("copy 9"), named).explain(compiler=False)
    (source,) = explanation.sources.values()
    assert "&lt;script&gt;" in explanation._repr_html_()
    assert "<script>" not in explanation._repr_html_()
    assert not re.search("\n#error|\x1b", source + str(explanation))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "name a problem"),
        ("gemm 64x64x64 KWG=8 KWI=3", "KWI"),
        ("gemm 64x64x64 ENGINE=2 --target sm_80", "needs an sm_90 GPU"),
        ("fft 64 RADICES=8x4", "breaks the constraint"),
        ("fft 1200 SPLIT=30x40 2.RADICES=7", "in problem 2, the config breaks"),
        ("fft 64 2.ROWS=1", "no problem 2"),
        ("fft 64 x.ROWS=1", "a problem's number"),
        ("fft 64 --target gfx90a", "unknown target"),
        ("fft 64 --target sm_90 --device cpu", "--device"),
        ("fft 64 --data unit", "go with --export"),
        ("fft 64 --export unused --data noise", "random, unit, sawtooth"),
        ("fft 64 --export unused --seed -1", "seed"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(command, message):
    done = run(command)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
