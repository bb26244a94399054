"""What the tuner's tests share."""

import json
import signal
import time
from pathlib import Path

import pytest
from support import python
from typer.testing import CliRunner

from kernsmith.cli.commands import app
from kernsmith.database import Store
from kernsmith.database.records import MEASURED
from kernsmith.tuning.session import Session

SMALL_SPACE = ["copy", "5000", "COPY_DIMX=8", "COPY_DIMY=1", "--exhaustive", "--json"]
"""Of 20 configs, besides the one in use."""


def run(*words):
    return CliRunner().invoke(app, ["tune", *map(str, words)])


def after_trials(count, action):
    """A stand-in for Session._record that acts once so many trials are stored, however fast the device is."""
    record, seen = Session._record, []

    def recording(session, config, trial):
        record(session, config, trial)
        seen.append(config)
        if len(seen) == count:
            action()

    return recording


def start(*words, stall_after=None, **environment):
    """The command in a new process, which after so many trials waits for a signal."""
    main = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import {__name__}"
    return python("-c", f"{main}; {__name__}._main({stall_after})", "tune", *words, wait=False, **environment)


def _main(stall_after):
    def wait_for_a_signal():
        while True:
            time.sleep(0.02)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    Session._record = after_trials(stall_after, wait_for_a_signal)
    app()


def reported(done):
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def measured(path):
    """The tuner's sections in a database, with their trials."""
    with Store(path) as store:
        return [store.loaded(each) for each in store.sections("origin = ?", MEASURED)]


def trial_count(path):
    return sum(len(each.trials) for each in measured(path))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def descendants(pid):
    return pytest.importorskip("psutil").Process(pid).children(recursive=True)


def is_gone(process):
    """Where nothing reaps orphans, they stay as zombies."""
    psutil = pytest.importorskip("psutil")
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
