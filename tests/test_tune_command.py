"""kernsmith tune: interruptions, --program and bad arguments."""

import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
from support import python
from tuner_support import (
    SMALL_SPACE,
    descendants,
    is_gone,
    measured,
    reported,
    run,
    start,
    trial_count,
    wait_until,
)

import kernsmith as ks
from kernsmith.cli import tune_tasks
from kernsmith.plans import recording

pytestmark = pytest.mark.usefixtures("database")

PROGRAM = """
import os, kernsmith as ks
print("the program's own output", flush=True)
rare, frequent, alike = (ks.empty(size, "float32") for size in (70_000, 5000, 4999))
ks.plan(ks.copy, ks.empty(1 << 20, "float32"))
ks.copy(rare)
plan = ks.plan(ks.copy, frequent)
for _ in range(30):
    plan(frequent)
    ks.copy(alike)
ks.synchronize()
os._exit(0)
"""


def program(source):
    return shlex.join([sys.executable, "-c", source])


def test_a_run_resumes_after_ctrl_c_and_kill_9_and_leaves_nothing_behind(database, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    known = {}

    def leftovers():
        return list(temporary.glob("kernsmith*"))

    for ending, folders in ((signal.SIGINT, 0), (signal.SIGKILL, 1)):
        with start(*SMALL_SPACE, stall_after=3, TMPDIR=temporary) as process:
            try:
                enough = len(known) + 3
                wait_until(lambda enough=enough: trial_count(database) >= enough)
                workers = descendants(process.pid)
                process.send_signal(ending)
                assert process.wait(120) != 0
            finally:
                process.kill()
        assert workers
        wait_until(lambda workers=workers: all(map(is_gone, workers)))
        assert len(leftovers()) == folders
        (section,) = measured(database)
        assert known.items() < section.trials.items()
        known = section.trials

    (row,) = json.loads(python("-m", "kernsmith", "tune", *SMALL_SPACE, TMPDIR=temporary).stdout)
    (section,) = measured(database)
    assert known.items() < section.trials.items()
    assert (row["resumed"], row["resumed"] + row["trials"], row["failed"]) == (len(known), 21, 0)
    assert len(section.times) == 21
    assert not leftovers()


def test_a_programs_problems_are_tuned_costliest_first(database, monkeypatch):
    monkeypatch.setattr(tune_tasks, "LEAST_SECONDS", 0)
    rows = reported(run("--program", program(PROGRAM), "--budget", 0.5, "--json"))
    assert [row["problem"].split(", ")[-1] for row in rows] == ["60 calls", "1 call"]
    assert [(each.key.shape[0], json.loads(each.choice)) for each in measured(database)] == [
        (5, rows[0]["config"]),
        (69, rows[1]["config"]),
    ]


def test_a_short_budget_goes_to_the_costliest_problem(device, capsys):
    tasks = tune_tasks.program_tasks(program(PROGRAM), device.id, 2)
    assert [(task.name.split(", ")[-1], task.budget) for task in tasks[device.id]] == [("60 calls", 2)]
    assert "leaves out the 1 cheapest of 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "message"),
    [("raise SystemExit(3)", "ended with code 3"), ("pass", "ran no kernsmith operation")],
)
def test_a_program_that_fails_or_calls_nothing(source, message, database):
    done = run("--program", program(source))
    assert (done.exit_code, done.stdout, measured(database)) == (1, "", [])
    assert message in done.stderr


def test_recording_carries_any_problem_and_never_fails_the_program(tmp_path, monkeypatch):
    (folder := tmp_path / "records").mkdir()
    monkeypatch.setenv(recording.VARIABLE, str(folder))
    x = ks.empty((6, 10), "float32")
    plans = [
        ks.plan(ks.matmul, x, x.T),
        ks.plan(ks.transpose, x),
        ks.plan(ks.fft.rfft, x, n=12, axis=0, store=lambda v, i: v * i[0]),
        ks.plan(ks.fft.filter, x, x[0]),
        ks.plan(ks.fft.dct, x),
    ]
    problems = [plan._binding.problem for plan in plans]
    recording.Recorder("cuda:0", problems).count()
    (folder / "cut short").write_bytes(max(map(Path.read_bytes, folder.iterdir()), key=len)[:40])
    monkeypatch.setenv(recording.VARIABLE, str(tmp_path / "removed"))
    recording.Recorder("cuda:0", problems).count()
    records = list(recording.read_records(folder))
    assert records == [("cuda:0", problem.standalone(), 1) for problem in problems]
    assert [each.problem.key for each in records] == [problem.key for problem in problems]


def test_a_damaged_database_stops_the_run_and_is_left_alone(database):
    database.write_bytes(junk := b"not a database" * 100)
    done = run("copy", 8)
    assert (done.exit_code, database.read_bytes()) == (1, junk)
    assert str(database) in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("copy 8 --budget 0", "budget"),
        ("copy 8 --budget nan", "budget"),
        ("copy 8 --seed -1", "seed"),
        ("svd 8", "unknown operation"),
        ("copy 8 colour=3", "unknown parameter COLOUR"),
        ("copy 8 COPY_VW=3", "COPY_VW"),
        ("copy 8 --device cuda:77", "no device"),
        ("copy 8 --json --csv", "either --json"),
        ("--batch 4", "describe a problem"),
        ("copy 8 --program true", "only one of"),
        ("copy 8 --evaluations 5", "go with --replay"),
        ("copy 8 --prior x", "go with --replay"),
        ("--program ''", "empty"),
        ("--program 'python \"'", "cannot be read"),
        (f"--program {Path(os.devnull, 'absent')}", "cannot be run"),
        ("copy 8 --cluster ''", "scheduler's address"),
        ("--replay x --cluster 127.0.0.1:1", "--cluster goes with neither"),
        ("--replay x --evaluations 0", "at least 1"),
        ("--replay absent.json", "absent.json"),
    ],
)
def test_bad_arguments_exit_with_2_and_name_the_cause(words, message):
    done = run(*shlex.split(words))
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
