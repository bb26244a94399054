"""The user's own tests, from a config file or the command line."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..kernels.transfer import TransferConfig
from .grammar import Census, Line
from .machine import Machine
from .method import Method, read_config
from .settings import Settings
from .survey import Case, Survey, limit, sized

MOST_FILE_BYTES = 16 << 20
MOST_LINE_LENGTH = 1 << 18
MOST_LINES = 500_000


class Script(NamedTuple):
    tests: list[Case]
    closing_remarks: list[str]


def read_file(path: Path, census: Census) -> Script:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MOST_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MOST_FILE_BYTES >> 20} MiB")
    # Only comments may hold more than ASCII, so their encoding does not matter.
    return read_text(data.decode(json.detect_encoding(data), errors="replace"), str(path), census)


def read_text(text: str, name: str, census: Census) -> Script:
    tests, remarks, total = list[Case](), list[str](), 0
    if len(lines := re.split(r"\r\n|\r|\n", text, maxsplit=MOST_LINES)) > MOST_LINES:
        raise ValueError(f"{name} has more than the limit of {MOST_LINES:,} lines")
    # Files that were joined may each have brought a byte-order mark.
    for number, line in enumerate((each.lstrip("\ufeff") for each in lines), 1):
        origin = f"{name}, line {number}"
        if len(line) > MOST_LINE_LENGTH:
            raise ValueError(
                f"{origin}: the line is longer than the limit of {MOST_LINE_LENGTH:,} characters"
            )
        if line.lstrip().startswith("##"):
            remarks.append("".join(each if each.isprintable() else " " for each in line.strip()))
        elif line and (transfers := Line(line, origin, census).test()):
            tests.append(Case(transfers, number=len(tests) + 1, remarks=remarks))
            remarks, total = [], total + len(transfers)
            limit(len(tests), total, f"split {name} before line {number}")
    if not tests:
        raise ValueError(f'{name} holds no test; one looks like "1 4 (G0->G0->G0)"')
    return Script(tests, remarks)


def survey(script: Script, nbytes: int, settings: Settings, machine: Machine) -> Survey:
    """With no size, each test that leaves one open runs at every size of a sweep."""
    tests = script.tests
    for test in tests:
        for transfer in test.transfers:
            machine.check_route(transfer)
    kernels = {each.executor for test in tests for each in test.transfers if each.executor.letter == "G"}
    config = read_config(settings) if kernels else TransferConfig()
    for executor in kernels:
        config.threads(machine.endpoints[executor.index].device.limits)
    sweep = [nbytes] if nbytes else _sizes(settings)
    sizes = [sweep[:1] if all(each.nbytes for each in test.transfers) else sweep for test in tests]
    total = sum(len(test.transfers) * len(its) for test, its in zip(tests, sizes, strict=True))
    limit(sum(map(len, sizes)), total, "sweep fewer sizes")
    cases = [
        replace(test, transfers=sized(test.transfers, size), config=config, remarks=() if i else test.remarks)
        for test, its in zip(tests, sizes, strict=True)
        for i, size in enumerate(its)
    ]
    method = Method.read(settings, machine, [test.transfers for test in tests])
    return Survey.checked(cases, machine, method, closing_remarks=script.closing_remarks)


def _sizes(settings: Settings) -> Sequence[int]:
    low, high, steps = map(settings.number, ("SWEEP_MIN_POW2", "SWEEP_MAX_POW2", "SAMPLING_FACTOR"))
    if high < low:
        raise settings.fault("SWEEP_MAX_POW2", f"is less than SWEEP_MIN_POW2, {low}")
    between = (((steps + i) << power) // steps // 4 * 4 for power in range(low, high) for i in range(steps))
    return sorted({*between, 1 << high})
