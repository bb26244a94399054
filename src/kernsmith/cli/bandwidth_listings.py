"""The forms of kernsmith bandwidth that run nothing."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..bandwidth import PRESETS, Machine, records, text
from ..bandwidth.survey import Case
from ..bandwidth.variables import VARIABLES, WITHOUT_EFFECT, flag
from .devices import described
from .output import Report

_USAGE = """\
kernsmith bandwidth FILE [SIZE]           run each line of a config file
kernsmith bandwidth PRESET [SIZE]         run a preset; "presets" lists them, and "envvars" their settings
kernsmith bandwidth cmdline SIZE TEXT...  run one line
kernsmith bandwidth dryrun SIZE TEXT...   list what a line expands to

SIZE is in bytes, or ends in K, M or G. It is 256M unless given, and 0 sweeps sizes.

A line's transfers run at the same time:
   COUNT SE (SOURCES->EXECUTOR->DESTINATIONS)...            2 4 (C0->G0->G0) (G0->D0->C0)
  -COUNT (SOURCES->EXECUTOR->DESTINATIONS SE SIZE)...      -1 (G0G0->G0->G0 64 16M)

Memory     G device, M managed, C pinned, P pinned near a device, H pageable, N none
Executor   G kernel, D copy engine, C CPU threads. SE counts blocks or threads; 0 searches for the best
Index      a number, * for all, or a list such as [0,2..3]
"""


def devices_of(machine: Machine) -> list[dict[str, Any]]:
    return [
        {"index": f"G{i}", **described(endpoint.device), "numa_node": machine.nearest(i).number}
        for i, endpoint in enumerate(machine.endpoints)
    ]


def list_expansion(report: Report, cases: Sequence[Case]) -> None:
    rows = [
        {"test": case.number, "transfer": i, **records.described(transfer)}
        for case in cases
        for i, transfer in enumerate(case.transfers)
    ]
    _print(report, rows, (line for case in cases for line in text.expansion(case)))


def _usage(report: Report, machine: Machine) -> None:
    _print(report, devices_of(machine), [_USAGE, *text.topology(machine)])


def _presets(report: Report, _: Machine) -> None:
    rows = [{"preset": name, "meaning": preset.__doc__} for name, preset in PRESETS.items()]
    _print(report, rows, ("{preset:10}{meaning}".format_map(row) for row in rows))


def _variables(report: Report, _: Machine) -> None:
    def spelled(default: object) -> object:
        return (
            ",".join(map(str, default)) if isinstance(default, tuple) else "" if default is None else default
        )

    rows = [
        {"variable": name, "flag": flag(name), "default": spelled(each.default), "meaning": each.meaning}
        for name, each in VARIABLES.items()
    ]
    lines = ["{variable:20}{default!s:18}{meaning}".format_map(row) for row in rows]
    _print(report, rows, [*lines, "", f"Recognised, but without effect: {', '.join(WITHOUT_EFFECT)}"])


def _print(report: Report, rows: Sequence[dict[str, Any]], lines: Iterable[str]) -> None:
    report.print(rows, rows, lambda _: print(*lines, sep="\n"))


LISTINGS: dict[str, Callable[[Report, Machine], None]] = {
    "help": _usage,
    "presets": _presets,
    "envvars": _variables,
}
