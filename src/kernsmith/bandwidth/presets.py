"""The presets that compare places: p2p, a2a, scaling and schmoo."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from .machine import Machine
from .method import Method, read_config
from .settings import Settings
from .survey import Case, Cell, Conclusion, Outcome, Survey, Table, limit
from .transfers import MOST_ENDS, NODE_MEMORIES, Place, Transfer


def device_letter(settings: Settings, name: str) -> str:
    return "GFUM"[settings.number(name)]


def indices(settings: Settings, machine: Machine, letter: str, executes: bool = False) -> Sequence[int]:
    """The nodes or devices that a preset may use."""
    on_host = letter == "C" if executes else letter in NODE_MEMORIES
    name, present = (
        "NUM_CPU_DEVICES" if on_host else "NUM_GPU_DEVICES",
        machine.census("CG"[not on_host], False),
    )
    if (count := settings.number(name, len(present))) > len(present):
        raise settings.fault(name, f"is {count}, but this machine has {len(present)}")
    return [index for index in present[:count] if index in machine.census(letter, executes)]


def obstacle(machine: Machine, transfer: Transfer) -> str | None:
    try:
        machine.check_route(transfer)
    except ValueError as error:
        return str(error)
    return None


def p2p(nbytes: int, settings: Settings, machine: Machine) -> Survey:
    """Copies between each pair of NUMA nodes and devices, one way and both ways at once."""
    places, mode = _places(settings, machine), settings.number("P2P_MODE")
    letter, remote = "D" if settings.switch("USE_GPU_DMA") else "G", settings.switch("USE_REMOTE_READ")
    threads = settings.number("NUM_CPU_SE")
    blocks = settings.number("NUM_GPU_SE", machine.units(Place("G", 0))) if letter == "G" else 1

    def route(source: Place, target: Place) -> Transfer | None:
        """Run by the end that the settings choose or, if that cannot, by the other."""
        first_reason = None
        for end in (target, source) if remote else (source, target):
            executor, workers = ("C", threads) if end.letter in NODE_MEMORIES else (letter, blocks)
            transfer = Transfer((source,), Place(executor, end.index), (target,), workers, nbytes)
            if not (reason := obstacle(machine, transfer)):
                if first_reason:
                    machine.note(f"{source} to {target} is run by {transfer.executor}, since {first_reason}")
                return transfer
            first_reason = first_reason or reason
        machine.note(f"{source} to {target} is left out, since {first_reason}")
        return None

    def cells(outcome: Outcome) -> Iterator[Cell]:
        case, result, _ = outcome
        ways = ["one way"] if len(case.transfers) == 1 else ["two ways, out", "two ways, back"]
        for i, way in enumerate(ways):
            yield Cell({"Direction": way, **case.row}, case.column, outcome.speed(i))
        if len(ways) > 1:
            total = sum(each.speed for each in result.each) if result else None
            yield Cell({"Direction": "two ways, sum", **case.row}, case.column, total)

    routes = {pair: transfer for pair in product(places, repeat=2) if (transfer := route(*pair))}
    tests = [[transfer] for transfer in routes.values() if mode != 2]
    tests += [
        [out, routes[b, a]] for (a, b), out in routes.items() if mode != 1 and a != b and (b, a) in routes
    ]
    cases = [Case(test, row={"Source": test[0].parts[0]}, column=test[0].parts[2]) for test in tests]
    title = f"Copies of {nbytes} bytes from each source to each destination, in GB/s"
    return _survey(cases, Table([title], list(map(str, places)), cells), settings, machine)


def a2a(nbytes: int, settings: Settings, machine: Machine) -> Survey:
    """Runs a transfer between every pair of devices, all at once."""
    devices, letter = indices(settings, machine, "G"), device_letter(settings, "MEM_TYPE")
    local, remote, dma = map(settings.switch, ("A2A_LOCAL", "USE_REMOTE_READ", "USE_DMA_EXEC"))
    mode = settings.text("A2A_MODE").strip()
    mode = {"0": "1:1", "1": "1:0", "2": "0:1"}.get(mode, mode)
    if not re.fullmatch(f"[0-{MOST_ENDS}]:[0-{MOST_ENDS}]", mode):
        raise settings.fault("A2A_MODE", f"takes 0, 1, 2 or SOURCES:DESTINATIONS, each up to {MOST_ENDS}")
    reads, writes = map(int, mode.split(":"))
    workers = 1 if dma else settings.number("NUM_SUB_EXEC")
    if not (pairs := [(a, b) for a, b in product(devices, repeat=2) if local or a != b]):
        raise ValueError(
            f"a2a needs two devices, and has {len(devices)}; A2A_LOCAL=1 lets one copy to itself"
        )
    transfers = [
        Transfer(
            (Place(letter, a),) * reads,
            Place("D" if dma else "G", b if remote else a),
            tuple(Place(letter, a if i else b) for i in range(writes)),  # only the first write is remote
            workers,
            nbytes,
        )
        for a, b in pairs
    ]

    def cells(outcome: Outcome) -> Iterator[Cell]:
        result = outcome.result
        speeds = {pair: result.each[i].speed if result else 0 for i, pair in enumerate(pairs)}
        for source, target in product([*devices, None], repeat=2):
            if chosen := [
                speed for (a, b), speed in speeds.items() if source in (a, None) and target in (b, None)
            ]:
                row, column = ("Total" if end is None else f"{letter}{end}" for end in (source, target))
                yield Cell({"Source": row}, column, sum(chosen) if result else None)

    def conclude(outcomes: Sequence[Outcome]) -> Conclusion:
        totals = [result.total.speed for _, result, _ in outcomes if result]
        return Conclusion({}, [f"All together: {total:.2f} GB/s (CPU-timed)" for total in totals])

    title = f"All to all, {nbytes} bytes from each source to each destination at once, in GB/s"
    table = Table([title], [*(f"{letter}{i}" for i in devices), "Total"], cells, conclude)
    return _survey([Case(transfers)], table, settings, machine, unroll=2)


def scaling(nbytes: int, settings: Settings, machine: Machine) -> Survey:
    """Copies from one device to each NUMA node and device, with more and more sub-executors."""
    local = settings.number("LOCAL_IDX")
    source, executor = Place(device_letter(settings, "GPU_MEM_TYPE"), local), Place("G", local)
    columns = {str(target): Transfer((source,), executor, (target,)) for target in _places(settings, machine)}
    title = f"Copies of {nbytes} bytes by {executor} from {source} to each destination, in GB/s"
    return _by_workers(title, columns, nbytes, settings, machine)


def schmoo(nbytes: int, settings: Settings, machine: Machine) -> Survey:
    """Reads, writes and copies local and remote device memory, with more and more sub-executors."""
    letter, index = device_letter(settings, "GPU_MEM_TYPE"), settings.number("LOCAL_IDX")
    here, executor, columns = (Place(letter, index),), Place("G", index), {}
    sides = {"Local": here, "Remote": (Place(letter, settings.number("REMOTE_IDX", int(not index))),)}
    if "REMOTE_IDX" in settings.given:
        machine.check_place(sides["Remote"][0], executes=False)
    for side, there in sides.items():
        for action, ends in {"Read": (there, ()), "Write": ((), there), "Copy": (here, there)}.items():
            columns[f"{side} {action}"] = Transfer(ends[0], executor, ends[1])
    title = f"Transfers of {nbytes} bytes by {executor}, with {sides['Remote'][0]} as remote memory, in GB/s"
    return _by_workers(title, columns, nbytes, settings, machine)


def _by_workers(
    title: str, columns: Mapping[str, Transfer], nbytes: int, settings: Settings, machine: Machine
) -> Survey:
    machine.check_place(next(iter(columns.values())).executor, executes=True)
    machine.check_place(next(iter(columns.values())).sources[0], executes=False)
    if not (counts := range(settings.number("SWEEP_MIN"), settings.number("SWEEP_MAX") + 1)):
        raise settings.fault("SWEEP_MAX", f"is less than SWEEP_MIN, {counts.start}")
    tests = len(counts) * len(columns)
    limit(tests, tests, "lower SWEEP_MAX")
    cases = []
    for column, transfer in columns.items():
        if reason := obstacle(machine, transfer):
            machine.note(f"{column} is left out, since {reason}")
            continue
        for count in counts:
            cases.append(
                Case([replace(transfer, workers=count, nbytes=nbytes)], row={"SE": count}, column=column)
            )

    def cells(outcome: Outcome) -> list[Cell]:
        return [Cell(outcome.case.row, outcome.case.column, outcome.speed())]

    def conclude(outcomes: Sequence[Outcome]) -> Conclusion:
        best: dict[str, dict[str, float]] = {}
        for case, result, _ in outcomes:
            if result and result.each[0].speed > best.get(case.column, {}).get("GB/s", 0):
                best[case.column] = {"GB/s": result.each[0].speed, "SE": case.transfers[0].workers}
        lines = [f"Best {name}: {each['GB/s']:.2f} GB/s at SE {each['SE']}" for name, each in best.items()]
        return Conclusion({"best": best}, lines)

    return _survey(cases, Table([title], list(columns), cells, conclude), settings, machine)


def _places(settings: Settings, machine: Machine) -> list[Place]:
    letters = NODE_MEMORIES[settings.number("CPU_MEM_TYPE")], device_letter(settings, "GPU_MEM_TYPE")
    places = [Place(letter, index) for letter in letters for index in indices(settings, machine, letter)]
    for place in places:
        machine.check_place(place, executes=False)
    if not places:
        raise ValueError("NUM_CPU_DEVICES and NUM_GPU_DEVICES leave nothing to measure")
    return places


def _survey(
    cases: Sequence[Case], table: Table, settings: Settings, machine: Machine, unroll: int | None = None
) -> Survey:
    if not cases:
        raise ValueError("; ".join(["nothing is left to measure", *machine.notes]))
    if any(each.executor.letter == "G" for case in cases for each in case.transfers):
        config = read_config(settings, unroll=settings.number("GFX_UNROLL", unroll))
        cases = [replace(case, config=config) for case in cases]
    method = Method.read(settings, machine, [case.transfers for case in cases])
    return Survey.checked(cases, machine, method, table=table)
