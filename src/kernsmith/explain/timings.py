"""Timing a call's steps where they run: in order, each with the caches as the one before left them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from math import ceil
from statistics import median
from time import perf_counter
from typing import NamedTuple, TypeAlias

from ..bench.ceilings import idler
from ..runtime import Launch, Queue, race
from .manifest import operands_of
from .standalone.arrays import make_blocks
from .subject import Subject

_SECONDS, _LEAST_RUNS, _MOST_RUNS = 1.0, 7, 200
"""The default."""
_IDLE_ROUNDS, _MOST_IDLES = 1 << 15, 1000
_PROBES, _PROBE_ROUNDS = 33, 1 << 12
"""Kernels that show what a reading costs. At some 10 us each, they outlast a launch's setup, as steps do."""

_Piece: TypeAlias = Callable[[Queue], object]


class Timings(NamedTuple):
    readings: list[list[float]]
    """For each run, the device's clock before the first step and after each."""
    wholes: list[float]
    """Of other runs between those, in which the clock is read only at the ends."""
    back_to_back: float
    launch: float
    """What a step that does nothing takes."""
    delay: float
    """What a reading between two steps adds. It has been taken out of `readings` and `launch`."""


class _StandIns:
    """Random arrays that lie as the call's do."""

    def __init__(self, subject: Subject, queue: Queue) -> None:
        operands, sizes = operands_of(subject)
        if sum(sizes) > (memory := subject.device.memory):
            raise queue.context.out_of_memory(sum(sizes), f"it has {memory:,} in all")
        host = make_blocks(subject.operation.name, subject.options, operands, sizes, "random", 0)
        self._memory = [queue.upload(block) for block in host]
        self.addresses = [self._memory[each["block"]].address + each["offset"] for each in operands]
        read, written = ({each["block"] for each in operands if each[role]} for role in ("read", "written"))
        self._spares = {block: (queue.upload(host[block]), sizes[block]) for block in read & written}
        queue.finish()

    def restore(self, queue: Queue) -> None:
        """Values that were worked on again and again would overflow or become subnormal, which is slow."""
        for block, (spare, nbytes) in self._spares.items():
            queue.copy(spare.address, self._memory[block].address, nbytes)


class _Course:
    """Pieces of work that are timed while the host is ahead: the device idles until all are queued."""

    def __init__(self, queue: Queue, pieces: Sequence[_Piece], apart: bool, idle: _Piece) -> None:
        """The clock is read after each piece if they are timed `apart`, and else only at the ends."""
        self.watch, self._idle, self._idles = queue.stopwatch(len(pieces) if apart else 1), idle, 4
        parts = [partial(piece, self.watch.queue) for piece in pieces]
        self._laps: Sequence[Callable[[], object]] = parts if apart else [lambda: [each() for each in parts]]

    def run(self) -> list[float]:
        for _ in range(self._idles):
            self._idle(self.watch.queue)
        start = perf_counter()
        self.watch.run(self._laps)
        self._queuing = perf_counter() - start
        return self.watch.readings()

    def fit(self, idling: float) -> float:
        """Idle for twice as long as the host needs, given one idle's time. Return the seconds of a run."""
        self.run()
        seconds = self.run()[-1]
        self._idles = min(_MOST_IDLES, 1 + ceil(2 * self._queuing / max(idling, 1e-5)))
        return seconds + self._idles * idling + self._queuing


def take_timings(subject: Subject, runs: int | None) -> Timings:
    schedule, own = subject.schedule, subject.binding.own_queue().lasting
    own.refuse_capture("profile a plan")
    stand_ins, scratch = _StandIns(subject, own), own.allocate(schedule.scratch_bytes)
    addresses = [*stand_ins.addresses, *[scratch.address] * (schedule.scratch_bytes > 0)]
    idle, courses = idler(own, _IDLE_ROUNDS), list[_Course]()

    def course(pieces: Sequence[_Piece], apart: bool) -> _Course:
        own.finish()
        courses.append(_Course(own, pieces, apart, idle))
        return courses[-1]

    def second_lap(piece: _Piece, count: int) -> float:
        pair = course([piece] * 2, apart=True)
        return median(end - start for _, start, end in (pair.run() for _ in range(count)))

    def afresh(steps: _Course) -> list[float]:
        stand_ins.restore(steps.watch.queue)
        return steps.run()

    try:
        launch, idling = second_lap(idler(own, 0), 15), second_lap(idle, 3)
        steps = [partial(_launch, each, addresses, subject.scalars) for each in schedule.launches]
        each, whole = course(steps, apart=True), course(steps, apart=False)
        probes = []
        if each.watch.delays and len(steps) > 1:
            probes = [course([idler(own, _PROBE_ROUNDS)] * _PROBES, apart) for apart in (True, False)]
        seconds = sum(one.fit(idling) for one in (each, whole, *probes))
        readings, wholes, delays = [], [], []
        for _ in range(runs or max(_LEAST_RUNS, min(_MOST_RUNS, round(_SECONDS / seconds)))):
            readings.append(afresh(each))
            wholes.append(afresh(whole)[-1])
            if probes:
                delays.append((probes[0].run()[-1] - probes[1].run()[-1]) / (_PROBES - 1))
        delay = min(max(0, median(delays or [0])), launch)
        stand_ins.restore(own)
        call = partial(schedule.launch, own, stand_ins.addresses, subject.scalars)
        back_to_back = race(own, {"call": call}, rounds=3)["call"]
        launch = max(launch - delay, launch / 4)  # on a shared device the probes can claim all of it
        return Timings([_without(delay, run) for run in readings], wholes, back_to_back, launch, delay)
    finally:
        for queue in (own, *(one.watch.queue for one in courses)):  # before the stand-ins go
            queue.finish()


def _launch(launch: Launch, addresses: list[int], scalars: Sequence[complex], queue: Queue) -> None:
    launch(queue, addresses, scalars)


def _without(delay: float, readings: Sequence[float]) -> list[float]:
    """As they would be if those between the steps took no time."""
    later = (max(0, end - start - delay) for start, end in pairwise(readings[1:]))
    return [readings[0], *accumulate(later, initial=readings[1])]
