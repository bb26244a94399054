import csv
import io
import json
import re
import shlex
import signal
from pathlib import Path

import pytest
from bandwidth_support import document, run, several_devices

from kernsmith.bandwidth import Machine, lanes
from kernsmith.bandwidth.buffers import Buffers
from kernsmith.bandwidth.rig import Rig
from kernsmith.bandwidth.variables import VARIABLES

SWEEP = "gfxsweep 64K --blocksizes 256,128 --unrolls 4 --num-sub-execs 4,1,16"


def rows_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def routes(test):
    return ["{source}->{executor}->{destination}".format_map(each) for each in test["transfers"]]


def test_without_arguments_it_shows_usage_and_topology(device):
    assert "cmdline SIZE TEXT" in run("").stdout
    assert f"G0  {device}" in run("").stdout
    assert [row["variable"] for row in rows_of(run("envvars --csv"))] == list(VARIABLES)
    assert "gfxsweep" in run("presets").stdout


def test_a_gpu_counts_once(device):
    devices = [each.device for each in Machine().endpoints]
    assert devices[0].id == device.id
    assert {(each.limits.backend, each.type) for each in devices} == {(device.limits.backend, device.type)}


def test_dryrun_checks_no_device():
    assert "Transfer     1: (G9->I0->F7)  4 SE  1024 bytes" in run("dryrun 1K 1 4 'G[8,9]->I0->F7'").stdout
    assert rows_of(run("dryrun 1K -1 G0 D0 C0 1 2M --csv"))[0]["bytes"] == "2097152"


def test_a_file_in_each_form(tmp_path):
    path = tmp_path / "tests.cfg"
    path.write_text("## =first\n2 2 (G0->G0->G0) (C0->D0->G0)\n  -1 (H0->C0->N 2 8K)\n")
    text = run(f"{path} 16K", SHOW_PERCENTILES="50", SHOW_ITERATIONS=1).stdout
    assert re.search(
        r"once per transfer.*## =first\nTest 1:\n  Executor G0.*p50.*run 2.*Test 2:", text, re.DOTALL
    )
    rows = rows_of(run(f"{path} 16K", OUTPUT_TO_CSV=1))
    assert [(row["test"], row["executor"], row["bytes"]) for row in rows] == [
        ("1", "G0", "16384"),
        ("1", "D0", "16384"),
        ("2", "C0", "8192"),
    ]
    for row in rows:
        assert float(row["GB/s"]) == pytest.approx(int(row["bytes"]) / float(row["ms"]) / 1e6, rel=1e-4)
    first, second = document(f"{path} 16K")["tests"]
    assert (first["bytes"], first["verified"], routes(second)) == (32768, True, ["H0->C0->N"])


def test_size_0_sweeps_sizes():
    rows = rows_of(run("cmdline 0 1 1 H0 C0 H0 --csv", SWEEP_MAX_POW2=12, SAMPLING_FACTOR=2))
    assert [int(row["bytes"]) for row in rows] == [1024, 1536, 2048, 3072, 4096]


def test_a_flag_overrides_its_variable_and_idle_variables_are_reported():
    found = document("cmdline 4K 1 1 H0 C0 H0 --num-iterations 3", CU_MASK="0-3", GFX_UNROLL=2, VERBOSE="x")
    assert found["tests"][0]["iterations"] == 3
    idle = [note.split()[0] for note in found["notes"] if "has no effect" in note]
    assert sorted(idle) == ["CU_MASK", "GFX_UNROLL", "VERBOSE"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cmdline 1K 1 4 G0 G0 G99", "line 1, column 11: there is no memory G99"),
        ("cmdline 1K 1 4 G0 I0.1 G0", "column 8: I0.1 is a NIC"),
        ("cmdline 1K 1 4 R1G0 G0 G0", "rank 1"),
        ("cmdline 1K 1 4 F0 G0 G0", "fine-grained"),
        ("cmdline 1K 1 4 G0 D0.1 G0", "engine"),
        ("cmdline 1K 1 1 G0G0 D0 G0", "exactly one source"),
        ("cmdline 1K 1 4 N G0 N", "neither a source nor a destination"),
        ("cmdline 1K 1 0 H0 C0 H0", "search"),
        ("cmdline 1K -2 G0 G0 G0 0 0 G0 G0 G0 1 0", "search"),
        ("cmdline 1K 1 5000 H0 C0 H0", "4,096 CPU threads"),
        ("cmdline 99999G 1 4 G0 G0 G0", "are free"),
        ("cmdline 1001 1 4 G0 G0 G0", "multiple of 4"),
        ("cmdline 1K", "give a size and a test"),
        ("cmdline 1K 1 4 G0 G0 G0 --unrols 2", "no option --unrols"),
        ("cmdline 1K 1 4 G0 G0 G0 --fill-pattern abc", "--fill-pattern takes pairs"),
        ("gfxsweep 0", "needs one size"),
        ("gfxsweep 1K 2K", "unexpected argument"),
        ("gfxsweep --blocksizes 256,100", "multiples of 64 from 64 to 1,024, not '100'"),
        ("gfxsweep --gfx-transfer 'C0->D0->G0'", "column 5: gfxsweep needs G executors"),
        ("gfxsweep --num-transfers 2", "differs"),
        (f"gfxsweep --num-sub-execs {','.join(map(str, range(1, 9000)))}", "limit of 100,000 tests"),
        ("gfxsweep --plot absent/sweep.png", "--plot"),
        ("a2a --num-gpu-devices 1", "A2A_LOCAL"),
        ("a2a --a2a-local --mem-type 2", "uncached"),
        ("rsweep", "SWEEP_TEST_LIMIT"),
        ("sweep --sweep-exe GI", "NIC"),
        ("nicp2p", "NICs"),
        ("absent.cfg", "neither a file nor"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_is_refused(command, cause):
    done = run(command)
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_bad_last_line_stops_the_first_from_running(tmp_path):
    (path := tmp_path / "tests.cfg").write_text("1 1 H0 C0 H0\n\n-1 (H0 C0 H0 1 99999G)\n")
    done = run(f"{path} 1K")
    assert (done.exit_code, done.stdout) == (2, "")
    assert f"{path}, line 3, column 5: the test needs" in done.stderr


def test_gfxsweep_has_the_layout_that_scripts_read_and_its_winner_reruns():
    text = run(SWEEP, BYTE_OFFSET=4).stdout
    assert "BLOCKSIZES           =            2 : 256,128\n" in text
    assert "65536 bytes per Transfer" in text
    assert "Transfer     0: (G0->G0->G0)\n" in text
    header, *rows = text[text.index(" WvO") :].splitlines()[:3]
    assert header == " WvO   WSz   TpM   BlkS   UnR   SE 004  SE 001  SE 016"
    assert [row[:30] for row in rows] == ["  0     4     0     256     4 ", "  0     4     0     128     4 "]
    assert {len(row) for row in rows} == {len(header)}
    best = re.search(r"Highest bandwidth found: +([\d.]+) GB/s \(CPU-timed\)", text)[1]
    assert float(best) == max(float(cell) for row in rows for cell in row[30:].split())
    winner = dict(re.findall(r"^ +(\w[\w ]*\w) +: +(\d+)$", text, re.MULTILINE))
    assert list(winner) == ["WaveOrder", "WordSize", "Temporal Mode", "BlockSize", "Unroll", "NumSubExec"]

    variables, command = text.splitlines()[-1].split(" kernsmith bandwidth ")
    again = document(command, **dict(each.split("=") for each in shlex.split(variables)))
    (test,) = again["tests"]
    assert test["kernel"]["block_size"] == int(winner["BlockSize"])
    assert test["transfers"][0]["sub_executors"] == int(winner["NumSubExec"])
    assert (test["bytes"], again["settings"]["BYTE_OFFSET"]) == (65536, 4)


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_gfxsweep_over_several_transfers_in_each_timing_mode(mode):
    found = document(f"{SWEEP} --verbose", GFX_TRANSFER="G0->G0->G0 (g0:g0:g0)", TIMING_MODE=mode)
    test, (figure, *each) = found["tests"][0], [row["SE 004"] for row in found["table"][:3]]
    assert [row["Transfer"] for row in found["table"]] == ["all", 0, 1] * 2
    assert each == pytest.approx([transfer["GB/s"] for transfer in test["transfers"]], rel=1e-5)
    assert figure == pytest.approx([test["GB/s"], test["executors"][0]["GB/s"], max(each)][mode], rel=1e-5)
    assert (found["timing"] == "CPU-timed") == (mode == 0)


def test_a_failing_cell_is_marked_and_the_sweep_goes_on(monkeypatch):
    verify, calls = Buffers.verify, []

    def spoil_every_sixth(buffers, checksum):
        calls.append(None)
        if len(calls) % 6 == 2:
            buffers.targets[0].fill(0)
        verify(buffers, checksum)

    monkeypatch.setattr(Buffers, "verify", spoil_every_sixth)
    assert re.search(r"256 +4 +[\d.]+ +FAIL +[\d.]+\n.*128.*Highest", run(SWEEP).stdout, re.DOTALL)
    done = run(f"{SWEEP} --csv")
    assert done.exit_code == 1
    assert "SE 001: transfer 0 (G0->G0->G0): destination G0 is wrong" in done.stderr
    header, *rows = csv.reader(io.StringIO(done.stdout))
    assert header == ["WvO", "WSz", "TpM", "BlkS", "UnR", "SE 004", "SE 001", "SE 016"]
    assert rows[0].pop(6) == ""
    assert all(float(cell) >= 0 for row in rows for cell in row)


def test_a_cpu_says_that_it_cannot_honour_non_temporal_loads(device):
    notes = document("cmdline 4K 1 1 G0 G0 G0", GFX_TEMPORAL=1)["notes"]
    assert any("cannot honour non-temporal loads" in note for note in notes) == device.limits.is_cpu


def test_ctrl_c_ends_an_endless_test_which_is_then_reported(monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    start, runs = lanes.Crew.start, []

    def interrupt_the_fifth(crew):
        runs.append(start(crew))
        if len(runs) == 5:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(lanes.Crew, "start", interrupt_the_fifth)
    (test,) = document("cmdline 4K 1 1 H0 C0 H0", NUM_SUBITERATIONS=0)["tests"]
    assert (test["iterations"], test["verified"]) == (5, True)
    runs.clear()
    done = run("cmdline 0 1 1 H0 C0 H0 --json")
    assert (done.exit_code, len(json.loads(done.stdout)["tests"])) == (130, 2)


def test_negative_iterations_are_seconds(monkeypatch):
    ticks, record = [0.0], Rig._record
    monkeypatch.setattr("kernsmith.bandwidth.rig.perf_counter", lambda: ticks[-1])
    monkeypatch.setattr(Rig, "_record", lambda *each: (record(*each), ticks.append(ticks[-1] + 0.5)))
    assert document("cmdline 4K 1 1 H0 C0 H0", NUM_ITERATIONS=-3)["tests"][0]["iterations"] == 6


def test_p2p():
    rows = rows_of(run("p2p 16K --csv", NUM_GPU_DEVICES=1, NUM_CPU_DEVICES=1, USE_GPU_DMA=1))
    found = {(row["Direction"], row["Source"]): row for row in rows}
    assert all(float(found["one way", a][b]) > 0 for a in ("C0", "G0") for b in ("C0", "G0"))
    out, back, both = (float(found[f"two ways, {way}", "C0"]["G0"]) for way in ("out", "back", "sum"))
    assert both == pytest.approx(out + back, rel=1e-4)


def test_presets_between_two_devices():
    several_devices()
    found = document("a2a 16K", NUM_GPU_DEVICES=2, USE_REMOTE_READ=1)
    assert routes(found["tests"][0]) == ["G0->G1->G1", "G1->G0->G0"]
    first, second, total = found["table"]
    assert (first["G0"], total["Total"]) == (None, pytest.approx(first["G1"] + second["G0"], rel=1e-4))
    tests = document("schmoo 16K", SWEEP_MAX=1)["tests"]
    assert [routes(test)[0] for test in tests[3:]] == ["G1->G0->N", "N->G0->G1", "G0->G0->G1"]


def test_scaling_schmoo_a2a_and_hbm_on_one_device():
    found = document("scaling 16K", SWEEP_MIN=2, SWEEP_MAX=4, NUM_GPU_DEVICES=1)
    assert [row["SE"] for row in found["table"]] == [2, 3, 4]
    assert found["best"]["G0"]["GB/s"] == pytest.approx(max(row["G0"] for row in found["table"]), rel=1e-5)
    assert re.search(r"SE +Local Read +Local Write +Local Copy", run("schmoo 16K", SWEEP_MAX=1).stdout)
    (test,) = document("a2a 16K", NUM_GPU_DEVICES=1, A2A_LOCAL=1, A2A_MODE="2:1")["tests"]
    assert (routes(test), test["kernel"]["unroll"]) == (["G0G0->G0->G0"], 2)
    found = document("hbm 16K", GPU_INDICES=0, BLOCKSIZES=256, UNROLLS=4, ELEM_BYTES=16, CRITERIA=1)
    assert [(routes(test), test["TpM"]) for test in found["tests"]] == [
        (["G0->G0->N"], 0),
        (["G0->G0->N"], 1),
    ]
    assert found["best"]["G0"]["GB/s"] == max(test["transfers"][0]["GB/s"] for test in found["tests"])


def test_sweep_runs_each_combination_and_saves_a_file_that_runs(tmp_path):
    choice = {"SWEEP_EXE": "C", "SWEEP_SRC": "HN", "SWEEP_DST": "hn", "NUM_CPU_DEVICES": 1}
    tests = document("sweep 4K", SWEEP_FILE=tmp_path / "saved.cfg", **choice)["tests"]
    assert [len(test["transfers"]) for test in tests] == [1, 1, 1, 2, 2, 2, 3]
    assert list(map(routes, document(f"{tmp_path}/saved.cfg")["tests"])) == list(map(routes, tests))
    first, second = (
        [
            (routes(test), test["bytes"])
            for test in document("rsweep 4K --sweep-rand-bytes", **choice)["tests"]
        ]
        for choice in [choice | {"SWEEP_SEED": 5, "SWEEP_TEST_LIMIT": 4}] * 2
    )
    assert first == second
    assert len({nbytes for _, nbytes in first}) == 4


@pytest.mark.parametrize(
    ("command", "label"),
    [(SWEEP, "SE 016"), ("cmdline 0 1 1 H0 C0 H0", "Bytes per transfer"), ("cmdline 4K 1 1 H0 C0 N", "GB/s")],
)
def test_plots(command, label, tmp_path):
    pytest.importorskip("matplotlib")
    assert run(f"{command} --plot {tmp_path}/plot.svg", SWEEP_MAX_POW2=12).exit_code == 0
    assert label in (tmp_path / "plot.svg").read_text()


def test_the_docs_name_every_variable():
    page = (Path(__file__).parent.parent / "docs/bandwidth.md").read_text()
    assert [name for name in VARIABLES if f"`{name}`" not in page] == []
