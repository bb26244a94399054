"""What the tests of kernsmith bandwidth share."""

import json
import shlex
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from kernsmith.bandwidth import Machine
from kernsmith.bandwidth.grammar import Line
from kernsmith.bandwidth.method import Method
from kernsmith.bandwidth.survey import Case, Survey, sized
from kernsmith.bandwidth.variables import VARIABLES, WITHOUT_EFFECT
from kernsmith.cli.commands import app
from kernsmith.kernels.transfer import TransferConfig

ONCE = Method(iterations=1, warmups=0)


def run(command, **variables):
    """With two timed runs, and none of the variables of the shell that started the tests."""
    clean = dict.fromkeys([*VARIABLES, *WITHOUT_EFFECT]) | {"NUM_ITERATIONS": 2, "NUM_WARMUPS": 0} | variables
    environment = {name: value if value is None else str(value) for name, value in clean.items()}
    return CliRunner().invoke(app, ["bandwidth", *shlex.split(command)], env=environment)


def document(command, **variables):
    done = run(f"{command} --json", **variables)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def outcome(machine, line, nbytes=40_004, config=None, **method):
    case = Case(sized(Line(line, "test", machine.census).test(), nbytes), config or TransferConfig())
    (only,) = Survey.checked([case], machine, replace(ONCE, **method)).run(machine)
    return only


def needs(machine, line):
    """Skip where this machine cannot run a line, and says so."""
    try:
        machine.check(Line(line, "test", machine.census).test(), 0)
    except ValueError as error:
        if not any(words in str(error) for words in ("cannot r", "is managed memory, but")):
            raise
        pytest.skip(str(error))


def several_devices():
    if len((machine := Machine()).endpoints) < 2:
        pytest.skip("needs two devices of one kind, such as two CPU runtimes for OpenCL")
    needs(machine, "2 1 G0 G0 G1 G1 G1 G0")
    return machine
