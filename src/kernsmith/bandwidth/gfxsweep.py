"""The presets that sweep the kernel's settings: gfxsweep and hbm."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod

from ..runtime.selection import find_device
from .grammar import Line
from .machine import Machine
from .method import KERNEL_VARIABLES, Method, read_config
from .presets import device_letter
from .results import Result
from .settings import Settings
from .survey import Case, Cell, Conclusion, Labels, Outcome, Survey, Table, limit, sized
from .transfers import Place, Transfer

_AXES = {
    "wave_order": ("WAVE_ORDERS", "WvO", "WaveOrder"),
    "word_size": ("WORDSIZES", "WSz", "WordSize"),
    "temporal": ("TEMPORAL_MODES", "TpM", "Temporal Mode"),
    "block_size": ("BLOCKSIZES", "BlkS", "BlockSize"),
    "unroll": ("UNROLLS", "UnR", "Unroll"),
}
"""Each field's variable, column and name in the verdict. The first is the outermost loop."""

_TIMINGS: Sequence[tuple[str, str, Callable[[Result], float]]] = (
    ("CPU-timed", "all transfers together", lambda result: result.total.speed),
    (
        "event-timed",
        "the fastest executor",
        lambda result: max(each.speed for each in result.executors.values()),
    ),
    ("GPU wallclock-timed", "the fastest transfer", lambda result: max(each.speed for each in result.each)),
)
_RULE = "=" * 87
_CARRIED = (
    "NUM_ITERATIONS NUM_WARMUPS NUM_SUBITERATIONS USE_SINGLE_STREAM USE_HIP_EVENTS ALWAYS_VALIDATE "
    "VALIDATE_SOURCE FILL_PATTERN BYTE_OFFSET BLOCK_BYTES GFX_SINGLE_TEAM GFX_SE_TYPE GFX_BLOCK_ORDER"
)
"""What a rerun of the winner needs too, if it was given."""


def gfxsweep(nbytes: int, settings: Settings, machine: Machine) -> Survey:
    """Sweeps the kernel's settings and sub-executors over GFX_TRANSFER, and names the best."""
    axes = {field: settings.numbers(variable) for field, (variable, _, _) in _AXES.items()}
    counts = settings.numbers("NUM_SUB_EXECS")
    origin = f"{settings.spelled('GFX_TRANSFER')}, line 1"
    triples, transfers = Line(settings.text("GFX_TRANSFER"), origin, machine.census).triples()
    if settings.number("NUM_TRANSFERS", triples) != triples:
        raise settings.fault("NUM_TRANSFERS", f"differs from the {triples} in GFX_TRANSFER")
    for transfer in transfers:
        if transfer.executor.letter != "G":
            raise transfer.executor.fault(f"gfxsweep needs G executors, not {transfer.executor}")
        machine.check_route(transfer)
    transfers, method = sized(transfers, nbytes), Method.read(settings, machine, [transfers])
    if (mode := settings.number("TIMING_MODE")) < 0:
        mode = 2 if len(transfers) == 1 else 1 if len({each.executor for each in transfers}) == 1 else 0
    timing, subject, figure = _TIMINGS[mode]
    if mode == 2 and not machine.has_clocks:
        machine.note("kernels have no clock on this device, so TIMING_MODE=2 times whole launches")
        timing = _TIMINGS[1][0]
    if timing == _TIMINGS[1][0] and not method.events:
        timing = _TIMINGS[0][0]
    verbose = settings.switch("VERBOSE")

    def cells(outcome: Outcome) -> Iterator[Cell]:
        case, result, _ = outcome
        yield Cell(
            {**case.row, "Transfer": "all"} if verbose else case.row,
            case.column,
            figure(result) if result else None,
        )
        for i in range(len(transfers)) if verbose else ():
            yield Cell({**case.row, "Transfer": i}, case.column, outcome.speed(i))

    def conclude(outcomes: Sequence[Outcome]) -> Conclusion:
        best, lines = _verdict(outcomes, figure, timing, settings, machine)
        return Conclusion({"timing": timing, "best": best}, [_RULE, *lines])

    heading = [
        f"GFX sweep: {nbytes} bytes per Transfer. All values are {timing} GB/s of {subject}",
        _RULE,
        *(f"Transfer {i:5}: ({transfer})" for i, transfer in enumerate(transfers)),
        _RULE,
    ]
    table = Table(heading, [_column(count) for count in counts], cells, conclude, _stub)
    cases = _grid(transfers, axes, counts, settings)
    return Survey.checked(cases, machine, replace(method, stamped=mode == 2), table=table)


def hbm(nbytes: int, settings: Settings, machine: Machine) -> Survey:
    """Reads each device's own memory under several kernel settings, and names the best."""
    mask, letter = settings.number("TEMPORAL_MASK"), device_letter(settings, "MEM_TYPE")
    axes = {
        "word_size": [size // 4 for size in settings.numbers("ELEM_BYTES")],
        "temporal": [mode for mode in (0, 1) if mask >> mode & 1],
        "block_size": settings.numbers("BLOCKSIZES", (256, 512)),
        "unroll": settings.numbers("UNROLLS", (16, 8, 4)),
    }
    indices = settings.numbers("GPU_INDICES", machine.census("G", True))
    reads = [Transfer((Place(letter, i),), Place("G", i), (), 1, nbytes) for i in indices]
    for read in reads:
        machine.check_route(read)
    counts = settings.numbers("NUM_SUB_EXECS", [machine.units(read.executor) for read in reads])
    tests = len(reads) * len(counts) * prod(map(len, axes.values()))
    limit(tests, tests, "shorten the lists")
    cases = [
        replace(case, row={"Device": str(read.executor), **case.row})
        for read in reads
        for case in _grid([read], axes, counts, settings)
    ]
    method = Method.read(settings, machine, [[read] for read in reads], iterations=100)
    run, seconds = [("best", "least"), ("mean", "mean"), ("worst", "most")][settings.number("CRITERIA")]

    def figure(result: Result) -> float:
        return result.each[0].speed_at(getattr(result.each[0], seconds))

    def conclude(outcomes: Sequence[Outcome]) -> Conclusion:
        winners, lines = {}, []
        for name in (str(read.executor) for read in reads):
            own = [each for each in outcomes if each.case.row["Device"] == name]
            winners[name], verdict = _verdict(own, figure, f"{name}, {run} run", settings, machine)
            lines += ["", *verdict]
        return Conclusion({"best": winners}, lines)

    table = Table(
        [f"Local reads of {nbytes} bytes, in GB/s of the {run} run"],
        [_column(count) for count in counts],
        lambda outcome: [
            Cell(outcome.case.row, outcome.case.column, figure(outcome.result) if outcome.result else None)
        ],
        conclude,
    )
    return Survey.checked(cases, machine, method, table=table)


def _grid(
    transfers: Sequence[Transfer],
    axes: Mapping[str, Sequence[int]],
    counts: Sequence[int],
    settings: Settings,
) -> list[Case]:
    tests = len(counts) * prod(map(len, axes.values()))
    limit(tests, tests * len(transfers), "shorten the lists")
    columns = {_column(count): [replace(each, workers=count) for each in transfers] for count in counts}
    cases = []
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        config, row = read_config(settings, **chosen), {_AXES[field][1]: chosen[field] for field in axes}
        cases += [Case(test, config, row, column) for column, test in columns.items()]
    return cases


def _column(count: int) -> str:
    return f"SE {count:03}"


def _stub(row: Labels | None) -> str:
    if row is None:
        return " WvO   WSz   TpM   BlkS   UnR "
    if row.get("Transfer", "all") != "all":
        return f"transfer {row['Transfer']} ".rjust(30)
    return "  {WvO}     {WSz}     {TpM}    {BlkS:4}    {UnR:2} ".format_map(row)


def _verdict(
    outcomes: Sequence[Outcome],
    figure: Callable[[Result], float],
    how: str,
    settings: Settings,
    machine: Machine,
) -> tuple[dict[str, object] | None, list[str]]:
    """The first of the fastest, and the command that reruns it."""
    rated = [(speed, case) for case, result, _ in outcomes if result and (speed := figure(result)) > 0]
    if not rated:
        return None, ["No cell gave a figure, so there is no winner"]
    speed, case = max(rated, key=lambda pair: pair[0])
    first, device = case.transfers[0], machine.endpoints[0].device
    named = {name: getattr(case.config, field) for field, (_, _, name) in _AXES.items()}
    named["NumSubExec"] = first.workers
    variables = {name: getattr(case.config, field) for field, name in KERNEL_VARIABLES.items()}
    variables |= {
        name: settings.used[name]
        for name in _CARRIED.split()
        if name in settings.given and name in settings.used
    }
    test = " ".join([str(len(case.transfers)), str(first.workers), *(f"({each})" for each in case.transfers)])
    choice = [] if device.id == find_device("").id else ["--device", device.id]
    command = " ".join(
        [
            *(f"{name}={shlex.quote(str(value))}" for name, value in variables.items()),
            shlex.join(["kernsmith", "bandwidth", "cmdline", str(first.nbytes), test, *choice]),
        ]
    )
    lines = [
        f"Highest bandwidth found: {speed:7.2f} GB/s ({how})",
        *(f"          {name:13} : {value:7}" for name, value in named.items()),
        "To run it again:",
        command,
    ]
    return {"GB/s": speed, **named, "command": command}, lines
