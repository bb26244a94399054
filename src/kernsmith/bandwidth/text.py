"""Reports for people, as lines of plain text. Scripts read gfxsweep's, so nothing here wraps or folds."""

from collections.abc import Iterator, Sequence

from .machine import Machine
from .records import Detail, grid
from .results import Times
from .settings import Settings
from .survey import Case, Labels, Outcome, Table
from .variables import VARIABLES

_FAILED, _ABSENT = "FAIL", "N/A"


def topology(machine: Machine) -> Iterator[str]:
    for number, node in machine.nodes.items():
        yield f"C{number}  NUMA node {number}, {len(node.cores)} usable cores"
    for index, endpoint in enumerate(machine.endpoints):
        device = endpoint.device
        yield (
            f"G{index}  {device}, {device.limits.compute_units} compute units, "
            f"{device.memory / 2**30:.1f} GiB, nearest C{machine.nearest(index).number}"
        )


def settings_in(settings: Settings) -> Iterator[str]:
    """A list shows its length and its values, and anything else its value and its meaning."""
    for name, variable in VARIABLES.items():
        if (value := settings.used.get(name)) not in (None, "", []):
            if isinstance(value, list):
                yield f"{name:20} = {len(value):>12} : {','.join(map(str, value))}"
            else:
                yield f"{name:20} = {' '.join(str(value).split()):>12} : {variable.meaning}"


def expansion(case: Case) -> Iterator[str]:
    yield f"Test {case.number}:"
    for i, transfer in enumerate(case.transfers):
        size = f"{transfer.nbytes} bytes" if transfer.nbytes else "every size"
        yield f"Transfer {i:5}: ({transfer})  {transfer.workers} SE  {size}"


def in_full(outcome: Outcome, detail: Detail) -> Iterator[str]:
    case, result, error = outcome
    yield from case.remarks
    yield f"Test {name_of(case)}:"
    if not result:
        yield f"  {_FAILED}: {error}"
        return
    for executor, times in result.executors.items():
        yield _line(f"  Executor {executor}", times)
        for i, (transfer, own) in enumerate(zip(result.transfers, result.each, strict=True)):
            if transfer.executor == executor:
                workers = "" if executor.letter == "D" else f", {transfer.workers} SE"
                yield _line(f"    Transfer {i}", own) + f" | {transfer}{workers}"
                for name, seconds in detail.of(own).items():
                    yield _timed(f"      {name}", own, seconds)
    yield _line("  Aggregate (CPU)", result.total)
    if result.search:
        yield f"  {result.transfers[0].workers} SE is best of {min(result.search)} to {max(result.search)}"


def name_of(case: Case) -> str:
    labels = [f"{name} {value}" for name, value in case.row.items()]
    return ", ".join([*labels, case.column]) if case.column else str(case.number or 1)


def tabulated(table: Table, outcomes: Sequence[Outcome]) -> Iterator[str]:
    rows = grid(table, outcomes)
    names = rows[0][0] if rows else {}
    widths = {name: max(len(name), *(len(str(labels[name])) for labels, _ in rows)) for name in names}

    def plain_stub(labels: Labels | None) -> str:
        return "".join(f" {labels[name] if labels else name:>{width}} " for name, width in widths.items())

    def line(labels: Labels | None, texts: Sequence[str]) -> str:
        least = 7 if table.stub else 9
        pairs = zip(texts, table.columns, strict=True)
        return stub(labels) + "".join(f" {text:>{max(least, len(column) + 1)}}" for text, column in pairs)

    stub = table.stub or plain_stub
    yield from table.heading
    yield line(None, table.columns)
    for labels, figures in rows:
        texts = {column: _FAILED if speed is None else f"{speed:.2f}" for column, speed in figures.items()}
        yield line(labels, [texts.get(column, _ABSENT) for column in table.columns])
    yield from table.conclude(outcomes).lines


def _line(name: str, times: Times) -> str:
    return f"{_timed(name, times, times.mean)} | {times.nbytes:12} bytes"


def _timed(name: str, times: Times, seconds: float) -> str:
    return f"{name:18} | {times.speed_at(seconds):9.3f} GB/s | {1000 * seconds:9.4f} ms"
