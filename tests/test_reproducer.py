"""The exported reproducer: run as users run it, and its references against every operation."""

import json
import re

import numpy as np
import pytest
from support import THOROUGH, python, random
from typer.testing import CliRunner

import kernsmith as ks
from kernsmith.bench import Spec
from kernsmith.bench.routines import ROUTINES
from kernsmith.cli.commands import app
from kernsmith.cli.explain import plan_for
from kernsmith.explain.manifest import manifest, table_key
from kernsmith.explain.sites import sites_of
from kernsmith.explain.standalone import arrays, check, reference_blas, reference_fft

ALONE = (
    "import runpy, sys; sys.modules['kernsmith'] = None; sys.argv.pop(0); "
    "sys.path[0] = sys.argv[0].removesuffix('run.py'); runpy.run_path(sys.argv[0], run_name='__main__')"
)
CALLS = {
    "gemm": "gemm 70x50x90 transa=T alpha=2 beta=0.5 lda=75 offb=3 SPLIT=2",
    "trsm": "trsm 40x9 uplo=L transa=T alpha=2 ROWS=4 BLOCKS=4",
    "fft": "fft 1200 --batch 3 SPLIT=30x40",
}


def export(problem, folder):
    return CliRunner().invoke(app, ["explain", *problem.split(), "--export", str(folder)])


def run(folder, *options):
    """In a process that cannot import kernsmith."""
    return python("-c", ALONE, str(folder / "run.py"), "--runs", "1", *options)


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count
    path.write_text(text)


def verdict(plan, pattern="random", spoil=lambda call, after: None):
    """The reproducer's check of what the plan's own launches do with the reproducer's data."""
    subject, queue = plan._subject, plan.device.queue
    sites = sites_of(subject)
    tables = {table_key(table): "" for site in sites for table in site.step.tables}
    call = json.loads(json.dumps(manifest(subject, sites, {site.kernel: "" for site in sites}, tables)))
    before = arrays.make_blocks(
        call["operation"], call["options"], call["operands"], call["block_bytes"], pattern, 1
    )
    memory, after = [queue.upload(each) for each in before], [np.empty_like(each) for each in before]
    addresses = [memory[each["block"]].address + each["offset"] for each in call["operands"]]
    subject.schedule.launch(queue, addresses, subject.scalars)
    for block, into in zip(memory, after, strict=True):
        queue.download(block.address, into)
    spoil(call, after)
    return check.verdict(call, before, after)


@pytest.mark.parametrize("name", CALLS)
def test_it_passes_and_fails_once_a_kernel_is_broken(name, tmp_path):
    assert export(CALLS[name], tmp_path).exit_code == 0
    steps, done = json.loads((tmp_path / "call.json").read_text())["steps"], run(tmp_path)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "passed"), done.stdout + done.stderr
    assert len(re.findall(r"step \d+: +[\d.]+ us", done.stdout)) == len(steps) > 1

    kernel = tmp_path / next(each["kernel"] for each in reversed(steps) if each["title"].endswith("compute"))
    assert re.match(rf"// {name} .*\n(//.*\n)*//   Step \d+: .*compute\n", kernel.read_text())
    edit(kernel, r"(float\d* t_\d+ = \S+ \* \S+) \+ ", r"\1 - ")
    done = run(tmp_path)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "FAILED"), done.stdout + done.stderr


@pytest.mark.parametrize("options", ["--dtype bfloat16 CLUSTER=2", "PLANES=3", "precision=tf32 transb=T"])
def test_tensor_maps_and_clusters(options, cuda, tmp_path):
    if not cuda.limits.is_hopper:
        pytest.skip("needs Hopper")
    assert export(f"gemm 520x400x264 ENGINE=2 {options}", tmp_path).exit_code == 0
    done = run(tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_callbacks_planes_and_a_kernel_that_does_not_compile(tmp_path):
    samples, window = random((5, 48, 2), "int8"), random(48)
    plan = ks.plan(
        ks.fft.fft,
        ks.fft.Planar(samples[..., 0], samples[..., 1]),
        dtype="complex64",
        scale=0.5,
        load=(lambda v, i, w, turn: v * w[i[-1]] * turn, window, 1j),
        store=lambda v, i: ks.math.abs(v) ** 2 + i[0],
    )
    assert plan.export(tmp_path, data="sawtooth") == tmp_path / "run.py"
    done = run(tmp_path)
    assert (done.returncode, "sawtooth data" in done.stdout) == (0, True), done.stdout + done.stderr
    edit(kernel := next(tmp_path.glob("1_*")), "typedef int index;", "")
    done = run(tmp_path)
    assert (done.returncode, kernel.name in done.stdout, "Traceback" in done.stderr) == (1, True, False)


def test_every_operation_has_a_reference():
    functions = [getattr(module, name) for module in (ks, ks.blas, ks.fft) for name in module.__all__]
    names = {each.__name__ for each in functions if hasattr(each, "describe")}
    assert len(names) > 80
    assert not {name for name in names - reference_blas.ROUTINES.keys() if not reference_fft.knows(name)}


SAMPLE = [
    "gbmv 9x13 kl=1 ku=3 trans=C beta=2 layout=row incx=-2 --dtype complex64",
    "tbsv 30 k=3 uplo=L trans=T diag=U --batch 2",
    "hpr2 11 uplo=L alpha=1+2j",
    "her2k 9x5 trans=C uplo=L beta=2 alpha=2j --dtype complex64",
    "iamax 300 --batch 3",
    "col2im 2x7x9 kernel=3x2 stride=2 padding=1 mode=convolution",
    "irfft 6x10 inplace=1 --batch 4 norm=ortho",
    "idst 12 type=3 n=15 norm=ortho --batch 5",
    "convolve 30 taps=7 mode=valid",
]
EVERY = [f"{name} {'x'.join('796853'[: len(each.sizes.split())])}" for name, each in ROUTINES.items()]


@pytest.mark.parametrize("problem", SAMPLE + EVERY * THOROUGH)
def test_the_references_agree_with_the_kernels(problem, device):
    plan = plan_for(Spec.read(problem), device)
    assert [verdict(plan, pattern) for pattern in arrays.PATTERNS] == [0, 0, 0]


def test_one_wrong_element_or_stray_byte_fails(device, capsys):
    def nudge(call, after):
        arrays.view(call["operands"][-1], after)[3, 4] += 0.01

    def stray(call, after):
        after[call["operands"][-1]["block"]][call["operands"][-1]["offset"] - 1] = 0

    plan = plan_for(Spec.read(CALLS["gemm"]), device)
    assert [verdict(plan, spoil=spoil) for spoil in (nudge, stray)] == [1, 1]
    assert re.search(r"(?s)1 of 3500 are wrong; at \(3, 4\).*1 bytes changed", capsys.readouterr().out)


def test_operands_that_overlap_do_so_there_too():
    whole = ks.asarray(random((24, 20)))
    plan = ks.plan(ks.transpose, whole[:20], out=whole[4:])
    assert [step["role"] for step in plan.explain(compiler=False).to_dict()["steps"]] == [
        "prepare A",
        "compute",
    ]
    assert verdict(plan) == 0


def test_an_export_never_replaces_or_removes_an_edited_file(tmp_path):
    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    assert export(CALLS["fft"], tmp_path).exit_code == 0
    first, second = sorted(tmp_path.glob("?_*"))
    edit(first, "typedef", "// mine\ntypedef")
    edited, refused = contents(), export(CALLS["fft"], tmp_path)
    assert (refused.exit_code, first.name in refused.stderr, contents()) == (2, True, edited)

    assert export("copy 100", tmp_path).exit_code == 0
    assert (first.read_bytes(), second.exists(), [*tmp_path.glob("*.npy")]) == (edited[first.name], False, [])
    (tmp_path / ".exported.json").write_text("[")
    assert "call.json" in export("copy 200", tmp_path).stderr
    assert "is a file" in export("copy 200", first).stderr


def test_a_reproducer_for_an_absent_gpu_compiles_as_it_says(tmp_path):
    pytest.importorskip("cuda.bindings")
    from kernsmith.runtime.cuda.nvrtc import compile_cubin

    assert (
        export("gemm 256x256x128 --dtype float16 ENGINE=2 --target sm_90a --no-compiler", tmp_path).exit_code
        == 0
    )
    call = json.loads((tmp_path / "call.json").read_text())
    for step in call["steps"]:
        source = (tmp_path / step["kernel"]).read_text()
        parameters = re.search(r"void \w+\(\n(.*?)\) \{", source, re.DOTALL)[1].split(",")
        assert [each.split()[-1] for each in parameters] == [each["name"] for each in step["arguments"]]
        assert compile_cubin(source, "sm_90").cubin
    assert sum("map" in each for step in call["steps"] for each in step["arguments"]) == 2
    assert "-arch=sm_90a" in call["compiler_options"]
