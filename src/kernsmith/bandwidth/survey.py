"""A series of tests, which is what a file or a preset comes to, and the running of it."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from ..core.errors import ConfigError, DeviceError
from ..kernels.transfer import TransferConfig
from .buffers import Mismatch
from .machine import Machine
from .method import Method
from .results import Result
from .rig import Rig
from .transfers import MOST_IN_ALL, MOST_TESTS, Transfer

Labels: TypeAlias = Mapping[str, int | str]

_COMPILED_AHEAD = 256
"""Tests whose kernels are compiled together."""


@dataclass(frozen=True)
class Case:
    transfers: Sequence[Transfer]
    config: TransferConfig = field(default_factory=TransferConfig)
    row: Labels = field(default_factory=dict)
    column: str = ""
    """With `row`, its place in a preset's table."""
    number: int = 0
    """Of its test, which a size sweep runs many times."""
    remarks: Sequence[str] = ()
    """Lines to echo before it."""


class Outcome(NamedTuple):
    case: Case
    result: Result | None
    error: str = ""

    def speed(self, transfer: int = 0) -> float | None:
        return self.result.each[transfer].speed if self.result else None


class Cell(NamedTuple):
    row: Labels
    column: str
    speed: float | None
    """None where the test failed."""


class Conclusion(NamedTuple):
    data: dict[str, Any]
    lines: list[str]


@dataclass(frozen=True)
class Table:
    """How a preset lays its figures out."""

    heading: Sequence[str]
    """Lines above it. The first is its title."""
    columns: Sequence[str]
    cells: Callable[[Outcome], Iterable[Cell]]
    conclude: Callable[[Sequence[Outcome]], Conclusion] = lambda _: Conclusion({}, [])
    stub: Callable[[Labels | None], str] | None = None
    """What begins a row, or with None the header, where the layout is fixed."""


@dataclass(frozen=True)
class Survey:
    cases: Iterable[Case]
    method: Method
    table: Table | None = None
    """Without one, each test is reported in full."""
    stops_at_failure: bool = False
    closing_remarks: Sequence[str] = ()

    @classmethod
    def checked(cls, cases: Sequence[Case], machine: Machine, method: Method, **rest: Any) -> "Survey":
        """Raises before anything runs, if any test cannot."""
        for transfers in {tuple(case.transfers): None for case in cases}:
            machine.check(transfers, method.offset)
        return cls(cases, method, **rest)

    def run(self, machine: Machine) -> Generator[Outcome, None, None]:
        """A test that fails has an error for its result."""
        # A series that is not a list makes each test only when its turn comes.
        ahead, cases = _COMPILED_AHEAD if isinstance(self.cases, Sequence) else 1, iter(self.cases)
        with closing(Rig(machine, self.method)) as rig:
            while batch := list(islice(cases, ahead)):
                rig.compile([(case.transfers, case.config) for case in batch])
                for case in batch:
                    _remark_on(case, machine, self.method)
                    try:
                        outcome = Outcome(case, rig.measure(case.transfers, case.config))
                    except (Mismatch, DeviceError, ConfigError, MemoryError, OSError) as error:
                        outcome = Outcome(case, None, str(error) or repr(error))
                    yield outcome
                    if (outcome.error and self.stops_at_failure) or not self.method.iterations:
                        return


def limit(tests: int, transfers: int, advice: str) -> None:
    for count, most, unit in (tests, MOST_TESTS, "tests"), (transfers, MOST_IN_ALL, "transfers"):
        if count > most:
            raise ValueError(f"that is more than the limit of {most:,} {unit}; {advice}")


def sized(transfers: Iterable[Transfer], nbytes: int) -> list[Transfer]:
    return [each if each.nbytes else replace(each, nbytes=nbytes) for each in transfers]


def _remark_on(case: Case, machine: Machine, method: Method) -> None:
    """Note where a figure will not mean what its settings suggest."""
    config, loads = case.config, dict.fromkeys((each.executor for each in case.transfers), 0)
    for transfer in case.transfers:
        executor, workers, floats = transfer.executor, transfer.workers, transfer.nbytes // 4
        if executor.letter == "D":
            continue
        each = method.launching.granule
        if executor.letter == "G":
            limits = machine.endpoints[executor.index].device.limits
            each = config.width(limits) * config.word_size if config.single_team else each
            loads[executor] += config.blocks(workers, limits)
            if limits.is_cpu:
                machine.note(f"{executor} is a CPU, where one core plays the threads of a block in turn")
            if limits.is_cpu and config.temporal & 1:
                machine.note(
                    f"{executor} cannot honour non-temporal loads: a CPU caches ordinary memory anyway"
                )
            elif config.temporal and not (limits.is_cpu or limits.takes_ptx):
                machine.note(f"on {executor}, non-temporal accesses are a hint that its compiler may drop")
        else:
            loads[executor] += workers
        if floats <= (workers - 1) * each:
            machine.note(f"some transfers on {executor} are too small to occupy all of their sub-executors")
    for executor, load in loads.items():
        if load > (units := machine.units(executor)):
            name = "cores" if executor.letter == "C" else "compute units"
            machine.note(f"{executor} has {units} {name}, which more sub-executors than that must share")
