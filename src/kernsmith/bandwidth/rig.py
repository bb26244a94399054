"""The engine: it holds a test's memory, runs all of its transfers at once, times them and verifies them."""

import gc
import signal
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from time import perf_counter

from ..codegen.clock import has_clock
from ..core.errors import ConfigError
from ..kernels.transfer import Job, TransferConfig, TransferStep, in_launches
from ..runtime.endpoint import Kind, Stream
from .buffers import Buffers
from .lanes import Crew, Lane, Launched, Queued, copies, extent
from .machine import Machine
from .method import Method
from .results import Result, Times
from .transfers import MEMORIES, Place, Transfer

_MOST_HELPERS = 16
"""Threads that fill, verify or compile. They are idle while anything is timed."""
_STAGGERED = 1.5
"""A test that takes this much longer than its longest transfer did not have all under way throughout."""


class Rig:
    """Memory is kept from one test to the next for as long as only kernels and sub-executors change."""

    def __init__(self, machine: Machine, method: Method) -> None:
        self._machine, self._method = machine, method
        cores = sum(len(node.cores) for node in machine.nodes.values())
        self._helpers = ThreadPoolExecutor(min(cores, _MOST_HELPERS))
        self._held: list[Transfer] = []
        self._buffers: list[Buffers] = []
        self._streams: defaultdict[Place, list[Stream]] = defaultdict(list)

    def close(self) -> None:
        self._helpers.shutdown(cancel_futures=True)
        self._held, self._buffers = [], []
        self._streams.clear()

    def compile(self, tests: Sequence[tuple[Sequence[Transfer], TransferConfig]]) -> None:
        """Compile the kernels of coming tests side by side. A failure shows when its test is run."""
        wanted = {}
        for transfers, config in tests:
            for executor, members in _by_executor(transfers).items():
                if executor.letter == "G":
                    device = self._machine.endpoints[executor.index].device
                    with suppress(ConfigError):
                        for _, plan in self._launches(executor, members, transfers, config):
                            wanted[device.cache_key(plan.step)] = device, plan.step
        for future in [self._helpers.submit(device.compile_ahead, step) for device, step in wanted.values()]:
            future.exception()

    def measure(self, transfers: Sequence[Transfer], config: TransferConfig) -> Result:
        if transfers[0].workers:
            return self._measure(transfers, config)
        fewest, most = self._method.search
        loads = Counter(each.executor for each in transfers)
        most = most or min(self._machine.units(executor) // load for executor, load in loads.items())
        results = {
            workers: self._measure([replace(each, workers=workers) for each in transfers], config)
            for workers in range(fewest, max(fewest, most) + 1)
        }
        speeds = {workers: result.total.speed for workers, result in results.items()}
        return replace(results[max(speeds, key=speeds.__getitem__)], search=speeds)

    def _measure(self, transfers: Sequence[Transfer], config: TransferConfig) -> Result:
        self._hold(transfers)
        method, groups = self._method, _by_executor(transfers)

        def times(members: Sequence[int]) -> Times:
            return Times(sum(transfers[i].nbytes for i in members), [] if method.keeps_samples else None)

        everything = range(len(transfers))
        executors = {executor: times(members) for executor, members in groups.items()}
        result = Result(transfers, [times([i]) for i in everything], executors, times(everything))
        with ExitStack() as stack:
            teams: dict[Place, list[Lane]] = {executor: [] for executor in groups}
            for executor, members in groups.items():
                for lane in self._lanes(executor, members, transfers, config):
                    stack.callback(lane.close)
                    teams[executor].append(lane)
            # Queueing takes microseconds and waking threads longer, so devices go first.
            lanes = sorted(
                (lane for team in teams.values() for lane in team), key=lambda x: isinstance(x, Crew)
            )
            self._reset(lanes)
            with _undisturbed():
                for _ in range(method.warmups):
                    _run(lanes)
                for _ in _turns(method.iterations):
                    if method.validate > 0:
                        self._reset(lanes)
                    self._record(result, _run(lanes), teams)
                    if method.validate > 0:
                        self._verify(lanes)
            if method.validate == 0:
                self._verify(lanes)
        if len(transfers) > 1 and result.total.mean > _STAGGERED * max(each.mean for each in result.each):
            self._machine.note(
                "some tests took much longer than their longest transfer: launching or waiting for a turn "
                "took the rest, so add up no figures, and go by the CPU-timed total"
            )
        return result

    def _record(self, result: Result, seconds: float, teams: dict[Place, list[Lane]]) -> None:
        repeats = self._method.launching.repeats
        result.total.add(seconds / repeats)
        for executor, team in teams.items():
            spans = [lane.span() for lane in team]
            start, end = extent(spans)
            result.executors[executor].add((end - start) / repeats)
            for lane, span in zip(team, spans, strict=True):
                for i, own in zip(lane.members, lane.seconds(span), strict=True):
                    result.each[i].add(own / repeats)

    def _reset(self, lanes: Sequence[Lane]) -> None:
        for buffers in self._buffers:
            buffers.reset()
        for lane in lanes:
            lane.reset()

    def _verify(self, lanes: Sequence[Lane]) -> None:
        checksums = {i: checksum for lane in lanes for i, checksum in lane.checksums().items()}
        for i, buffers in enumerate(self._buffers):
            buffers.verify(checksums.get(i))

    def _hold(self, transfers: Sequence[Transfer]) -> None:
        if (wanted := [replace(each, workers=1) for each in transfers]) != self._held:
            self._held, self._buffers = [], []
            self._buffers = [
                Buffers(self._machine, each, i, self._method, self._helpers) for i, each in enumerate(wanted)
            ]
            self._held = wanted

    def _lanes(
        self, executor: Place, members: list[int], transfers: Sequence[Transfer], config: TransferConfig
    ) -> Iterator[Lane]:
        machine, method, buffers = self._machine, self._method, self._buffers
        if executor.letter == "C":
            for i in members:
                yield Crew(i, transfers[i], buffers[i], method, machine.nodes[executor.index])
            return
        endpoint, streams, alone = (
            machine.endpoints[executor.index],
            self._streams[executor],
            len(transfers) == 1,
        )

        def stream(number: int) -> Stream:
            if number == len(streams):
                streams.append(endpoint.stream())
            return streams[number]

        if executor.letter == "D":
            staged = not endpoint.shares_memory and any(_holds_up_host(transfers[i]) for i in members)
            origin = stream(0) if method.events and not staged else None
            for number, i in enumerate(members):
                work = copies(stream(number), transfers[i], buffers[i], method)
                yield Queued([i], stream(number), work, origin, alone)
            return
        origin = stream(0) if method.events else None
        allocate = partial(endpoint.allocate, Kind.DEVICE, node=machine.nearest(executor.index))
        for number, (carried, plan) in enumerate(self._launches(executor, members, transfers, config)):
            theirs = [buffers[i] for i in carried]
            yield Launched(carried, stream(number), origin, alone, plan, theirs, endpoint, allocate)

    def _launches(
        self, executor: Place, members: list[int], transfers: Sequence[Transfer], config: TransferConfig
    ) -> Iterator[tuple[list[int], TransferStep]]:
        method, limits = self._method, self._machine.endpoints[executor.index].device.limits
        ours = [transfers[i] for i in members]
        jobs = [Job(len(each.sources), len(each.targets), each.nbytes // 4, each.workers) for each in ours]
        for group in in_launches(jobs, limits) if method.single_stream else ([i] for i in range(len(jobs))):
            stamped = has_clock(limits) and (method.stamped or len(group) > 1)
            plan = TransferStep([jobs[i] for i in group], config, method.launching, limits, stamped)
            yield [members[i] for i in group], plan


def _by_executor(transfers: Sequence[Transfer]) -> dict[Place, list[int]]:
    groups = defaultdict(list)
    for i, transfer in enumerate(transfers):
        groups[transfer.executor].append(i)
    return groups


def _holds_up_host(transfer: Transfer) -> bool:
    """A driver does all or part of such a copy in the calling thread, where no event sees it."""
    source, *targets = (MEMORIES[place.letter] for place in transfer.sources + transfer.targets)
    return Kind.PAGEABLE in (source, *targets) or (source.on_host and any(each.on_host for each in targets))


def _run(lanes: Sequence[Lane]) -> float:
    start = perf_counter()
    for lane in lanes:
        lane.start()
    for lane in lanes:
        lane.wait()
    return perf_counter() - start


def _turns(iterations: int) -> Iterator[object]:
    """At least one."""
    if iterations > 0:
        yield from range(iterations)
    elif iterations < 0:
        end = perf_counter() - iterations
        yield None
        while perf_counter() < end:
            yield None
    else:
        interrupts: list[object] = []
        usual = signal.signal(signal.SIGINT, lambda *_: interrupts.append(None))
        try:
            yield None
            while not interrupts:
                yield None
        finally:
            signal.signal(signal.SIGINT, usual)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """One garbage collection takes as long as many small transfers."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
